"""`VolumeDataset`: random crops of volumes."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..formats.errors import UsageError, whole_number
from ..formats.folder import Folder, Location
from ..formats.manifest import load_manifest
from ..formats.memory import recycled_array
from ..formats.store_reader import Store
from ..formats.units import parse_shape
from .batches import Batch
from .dataset import Dataset
from .draws import Draws


class VolumeDataset(Dataset):
    """Uniform random crops of what `npy2zarr` wrote."""

    _parallel = True

    def __init__(
        self,
        path: Location,
        patch_size: str | Sequence[int],
        samples_per_epoch: int = 500,
        *,
        fields: Iterable[str] | None = None,
        verify: bool = True,
    ) -> None:
        folder = Folder(path)
        self._store = Store(folder, load_manifest(folder, "volumes"), verify)
        self._volumes = self._store.manifest["volumes"]
        self._patch = parse_shape("patch_size", patch_size)
        self._length = whole_number("samples_per_epoch", samples_per_epoch)
        self._choose_fields(self._volumes[0]["arrays"], fields)
        shapes = np.array([volume["shape"] for volume in self._volumes])
        if shapes.shape[1] != len(self._patch) or (shapes < self._patch).any():
            raise UsageError(f"patch_size {self._patch} does not fit into every volume.")
        self._places = shapes - self._patch + 1

    def __len__(self) -> int:
        return self._length

    def fetch(self, indexes: np.ndarray, draws: Draws) -> Batch:
        volumes = (draws.uniform("volume")[:, 0] * len(self._volumes)).astype(np.int64)
        positions = (draws.uniform("position", len(self._patch)) * self._places[volumes]).astype(
            np.int64
        )
        batch = {"volume": volumes, "position": positions}
        for role in self._fields:
            arrays = [
                self._store.array(self._volumes[volume]["arrays"][role]) for volume in volumes
            ]
            batch[role] = recycled_array((len(indexes), 1, *self._patch), arrays[0].dtype)
            for array, position, out in zip(arrays, positions.tolist(), batch[role], strict=True):
                array.read_into(position, out[0])
        return batch

    def _fingerprint(self) -> str:
        return f"volumes-{self._store.fingerprint()}"
