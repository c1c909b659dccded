"""`EpisodeDataset`: the time-aligned steps of robot logs."""

from collections.abc import Iterable

import numpy as np

from ..formats.episodes import TIMESTAMP, EpisodeTable
from ..formats.folder import Location
from .batches import Batch
from .draws import Draws
from .shards import ShardBacked


class EpisodeDataset(ShardBacked):
    """What `mcap2wds` wrote: each field, and `episode`, `step`, `timestamp` and `elapsed`."""

    def __init__(
        self, path: Location, *, fields: Iterable[str] | None = None, verify: bool = True
    ) -> None:
        super().__init__(path, verify, "episodes")
        self._table = EpisodeTable(self._reader.manifest)
        described = self._reader.manifest["episodes"]["fields"]
        self._members = {name: field["member"] for name, field in described.items()}
        self.columns = {
            name: field["columns"] for name, field in described.items() if field["columns"]
        }
        self._choose_fields(self._members, fields)

    def fetch(self, indexes: np.ndarray, draws: Draws) -> Batch:
        episode, step, _, _ = self._table.locate(indexes)
        times = self._reader.read_batch(indexes, [TIMESTAMP])[TIMESTAMP]
        elapsed = (times - self._table.start_times[episode]) / 1e9
        place = {"episode": episode, "step": step, "timestamp": times, "elapsed": elapsed}
        return super().fetch(indexes, draws) | place
