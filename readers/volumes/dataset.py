"""`VolumeDataset`: crops of 2D and 3D volumes."""

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from ...formats.arguments import one_of, switch, whole_number
from ...formats.errors import UsageError
from ...formats.records import Json
from ...formats.storage.places import Location
from ...formats.storage.staging import Intent
from ...formats.stores.chunks import Verify
from ...formats.units import parse_bytes, parse_shape
from ..dataset.base import Dataset
from ..dataset.batches import Batch, Sample
from ..dataset.fields import choose_fields
from ..dataset.keywords import suggests_keywords
from ..dataset.measuring import Values
from ..dataset.normalization import Normalize
from ..dataset.selection import Selection
from ..dataset.splitting import Groups, Holdout
from ..dataset.subclasses import overridable
from ..dataset.traits import Access, Contents, Fields, Identity, Split
from ..dataset.verifying import verification
from ..order.draws import Draws
from .augment.options import VolumeAugment, chosen_augment
from .batches import BatchFormat
from .choosing import Volumes, choose_volumes
from .listing import StoreVolumes
from .opening import open_volumes
from .orientation import Augmentation
from .pad_options import PadModes, PadValues, choose_paddings
from .reading import BatchArrays, read_roles
from .regions import Cropping, Region
from .samples import Samples
from .sampling import Sampling, choose_ignore_label
from .selection import CropOptions, VolumeSelection
from .splitting import describe_split, two_sides
from .statistics import make_scaler, raw_voxels
from .stitching.stitching import Stitcher, Stitching
from .targets import Targets, VolumeTargets
from .whole import read_whole


class VolumeDataset(Dataset):
    """Crops of what `npy2zarr` wrote, or of any Zarr array or OME-Zarr image.

    A sample has `image`, and `label`, `label_aux` and `mask` where stored, each `(C,*patch_size)`;
    `volume`, its number; and `position`, the crop's corner.

    Args:
        path: The store's folder or URL.
        patch_size: A crop's size in voxels: `(z, y, x)`, or `(y, x)` for 2D images.
        samples_per_epoch: The dataset's length, or None for one crop of each volume. "grid"
            ignores it, and has a sample for each tile.
        mode: "train" draws crops, "val" has fixed ones, and "grid" tiles every volume.
        fields: The only ones of `image`, `label`, `label_aux` and `mask` to give.
        normalize: True for the store's mean and deviation of `image`, "minmax" or "quantile" for
            -1 to 1, saved statistics, or a `Normalizer`.
        channels_last: Give `(*patch_size,C)`.
        cache: Keep decoded chunks, up to a size such as "2GB".
        verify: Check each chunk against its checksum. An uncompressed one on a disk is checked
            only when it is first read, unless this is "always".
        volumes: The only volumes to use: names, numbers, or a slice.
        split: "test" for the store's test cases, which are otherwise left out; or "all".
        region: The only part of each volume to use: for each axis a slice of voxels, or of shares.
        pad_size: A margin around each volume, filled by `pad_mode`, that crops may reach into.
        pad_mode: Any mode of `np.pad`; or one for each array, as in `{"image": "edge"}`.
        pad_value: Pad with this constant; or one for each array, as in `{"image": -1000}`.
        output_size: For "grid", the middle of a tile that the model predicts. Those cover a volume.
        ignore_label: The label of voxels that count in no loss. "auto" is the store's own.
        targets: Affinities, boundaries or instances to make from each crop's label.
        overlap: Between the tiles of "grid": a share of the patch, or voxels for each axis.
        weighting: "uniform" draws all volumes equally often, and "size" draws larger ones more.
        foreground_threshold: Draw again until this share of the label is above 0.
        max_attempts: How often to draw one crop, at most. Then the best attempt is used.
        foreground_prob: This share of crops is centred on a voxel of a uniformly drawn class.
            The others must still meet `foreground_threshold`: set that to 0, as in nnU-Net, to
            have them anywhere.
        crop_to_nonzero_mask: Every crop overlaps the mask's bounding box.
        sample_nonzero_mask: Every crop is centred on a voxel of the mask.
        flip: Flip training crops at random, along all axes or the given ones.
        rotate: Turn them by right angles, between axes of equal spacing and patch size: all such
            axes, or the given ones. `[1, 2]` turns in that plane only.
        augment: A `VolumeAugment` for training crops, or "nnunet" for nnU-Net's. Warps and changes
            of intensity make `image` float32.

    Attributes:
        volumes: A dict of facts for each volume, such as its name and shape.
        channel_names: The names of the channels of `image`, where the store has them.
        label_names: The names of the labels, where the store has them.
        ignore_label: The label to leave out of the loss, or None.
    """

    @suggests_keywords
    def __init__(
        self,
        path: Location,
        patch_size: str | Sequence[int],
        samples_per_epoch: int | None = 500,
        mode: str = "train",
        *,
        fields: Iterable[str] | None = None,
        normalize: Normalize = False,
        channels_last: bool = False,
        cache: int | str | None = None,
        verify: Verify = True,
        volumes: Volumes | None = None,
        split: str | None = None,
        region: Region | None = None,
        pad_size: int | Sequence[int] = 0,
        pad_mode: PadModes = "reflect",
        pad_value: PadValues = None,
        output_size: str | Sequence[int] | None = None,
        ignore_label: int | str | None = "auto",
        targets: VolumeTargets | None = None,
        overlap: float | Sequence[int] = 0.25,
        weighting: str = "uniform",
        foreground_threshold: float | None = 0.05,
        max_attempts: int = 10,
        foreground_prob: float = 0.0,
        crop_to_nonzero_mask: bool = False,
        sample_nonzero_mask: bool = False,
        flip: bool | Sequence[int] = False,
        rotate: bool | Sequence[int] = False,
        augment: VolumeAugment | str | None = None,
    ) -> None:
        self.patch_size = parse_shape("patch_size", patch_size)
        dimensions = len(self.patch_size)
        if dimensions not in (2, 3):
            raise UsageError(f"patch_size must have 2 or 3 numbers, not {patch_size!r}.")
        one_of("mode", mode, ("train", "val", "grid"))
        if samples_per_epoch is not None:
            samples_per_epoch = whole_number("samples_per_epoch", samples_per_epoch)
        elif weighting == "size":
            raise UsageError("samples_per_epoch=None takes each volume once. Leave out weighting=.")
        if output_size is not None and mode != "grid":
            raise UsageError('output_size is for mode="grid". Use pad_size to train on the edges.')
        output = self.patch_size if output_size is None else parse_shape("output_size", output_size)
        cache_bytes = parse_bytes("cache", cache) if cache else 0
        self._store = store = open_volumes(path, dimensions, verification(verify), cache_bytes)
        self.channel_names = store.legend.channel_names
        self.label_names = store.legend.label_names
        self.label_regions = store.legend.regions
        self.ignore_label = choose_ignore_label(ignore_label, store.legend.ignore_label)
        store.make_room("label", "ignore_label", self.ignore_label or 0)
        paddings = choose_paddings(store.roles, pad_mode, pad_value)
        for role, padding in paddings.items():
            store.make_room(role, "pad_value", padding.value)
        options = CropOptions(
            Cropping(self.patch_size, region, pad_size, overlap, output),
            Sampling(
                weighting=weighting,
                foreground_threshold=foreground_threshold or 0.0,
                max_attempts=max_attempts,
                foreground_prob=foreground_prob,
                crop_to_nonzero_mask=switch("crop_to_nonzero_mask", crop_to_nonzero_mask),
                sample_nonzero_mask=switch("sample_nonzero_mask", sample_nonzero_mask),
                ignore_label=self.ignore_label,
            ),
            Augmentation(flip, rotate),
            paddings,
            chosen_augment(augment, self.patch_size),
        )
        channels_last = switch("channels_last", channels_last)
        scaler = make_scaler(store, normalize, 0 if channels_last else dimensions)
        made = None if targets is None else Targets(targets, store, self.patch_size)
        batches = BatchFormat(store, (), scaler, channels_last, self.ignore_label, made)
        self._batches = batches.with_fields(fields)
        selection = VolumeSelection(store, choose_volumes(store, volumes, split), options)
        self._samples = Samples(selection, mode, samples_per_epoch)
        self._list_volumes(selection.numbers, None)

    def __len__(self) -> int:
        return self._samples.length()

    @overridable
    def path(self) -> str:
        """The whole path or URL of its folder."""
        return self._store.place.canonical_name()

    @property
    def missed_crops(self) -> int:
        """How many crops, in this process, never reached the foreground threshold or the mask."""
        return self._selection.random_crops.missed

    def fetch(self, indexes: np.ndarray, draws: Draws) -> Batch:
        selection = self._selection
        arrays = BatchArrays(self._store, len(indexes), self.patch_size)
        crops, is_read = self._samples.crops(indexes, draws, arrays)
        readers = {role: selection.readers[role] for role in self._batches.roles_to_read()}
        if self._samples.mode == "train" and selection.augmenter.is_enabled:
            selection.augmenter.read(readers, crops, is_read, arrays, draws)
        else:
            read_roles(readers, crops, is_read, arrays)
        batch = self._batches.compact(arrays, selection.readers, crops)
        return batch | {"volume": selection.numbers[crops.regions], "position": crops.starts}

    def finish(self, batch: Batch) -> Batch:
        return self._batches.finish(batch)

    def read_volume(self, volume: int | str) -> Sample:
        """One of the store's volumes, by name or number, as a single sample that is not augmented.

        It also has `name`, `spacing`, `unit` and `affine`. With `region=`, it is only that part.
        """
        return read_whole(volume, self._selection.options, self._batches)

    def stitcher(
        self, out: Location, blend: str = "hann", *, predictions: int = 1, overwrite: bool = False
    ) -> Stitcher:
        """Writes predictions for the tiles of `mode="grid"` to a store; use it in a `with`.

        Where tiles overlap, "hann" and "average" blend them, and "crop" takes the nearer one.
        Each tile gets so many `predictions`, as from an ensemble, and they are averaged.
        """
        mode = self._samples.mode
        if mode != "grid":
            raise UsageError(f'A stitcher needs mode="grid", and this dataset has mode="{mode}".')
        samples = Selection(range(len(self))) if self._in_view is None else self._in_view
        options = Stitching(blend, predictions, self._batches.channels_last)
        return Stitcher(
            self._selection, samples, options, out, Intent(switch("overwrite", overwrite))
        )

    def train_val_split(self, fraction: float = 0.1, seed: int = 0) -> tuple[Dataset, Dataset]:
        """Training and validation, split by whole volumes. Validation has fixed crops."""
        return two_sides(self._samples, Holdout.of_fraction(fraction, seed), self._with_samples)

    def _without_stored(self, numbers: np.ndarray) -> Dataset:
        """For an audit's `keep`: this dataset or view, less these of the store's volumes."""
        samples, view = self._samples, self._in_view
        is_kept = ~np.isin(self._selection.numbers, numbers)
        if not is_kept.any():
            raise UsageError("That leaves none: all of this dataset's volumes have findings.")
        if view is None:
            return self._with_samples(samples.of_volumes(is_kept))
        if samples.draws_volumes or (samples.is_refilled and view.is_prefix()):
            fewer = self._with_samples(samples.of_volumes(is_kept))
            return fewer.subset(range(len(view)) if view.is_prefix() else view.numbers())
        indexes = view.numbers()
        return self._with_samples(samples).subset(indexes[is_kept[samples.regions_of(indexes)]])

    def _name_samples(self, indexes: np.ndarray, epoch: int = 0) -> list[str]:
        return self._samples.keys(indexes)

    def _describe_identity(self) -> Identity[Dataset]:
        numbers = self._selection.numbers
        return Identity(
            fingerprint=self._samples.fingerprint(),
            growth=int(numbers.max()) + 1,
            rewound=lambda count: self._with_samples(self._samples.of_volumes(numbers < count)),
        )

    def _describe_access(self) -> Access:
        access = super()._describe_access()
        return access._replace(
            is_parallel=True,
            high_latency=self._store.high_latency,
            sample_bytes=0
            if self._store.is_foreign
            else self._batches.sample_bytes(self.patch_size),
        )

    def _describe_fields(self) -> Fields[Dataset]:
        def raw_values(samples: Selection, names: list[str] | None) -> Iterator[Values]:
            roles = choose_fields(self._store.roles, ["image"] if names is None else names)
            return raw_voxels(self._store, self._samples, samples, roles)

        def normalized(normalize: Normalize) -> Dataset:
            other = copy.copy(self)
            trailing = 0 if self._batches.channels_last else len(self.patch_size)
            scaler = make_scaler(self._store, normalize, trailing)
            other._batches = dataclasses.replace(self._batches, scaler=scaler)
            return other

        legend = [(f"channel {n}", name) for n, name in enumerate(self.channel_names)]
        legend += [(f"label {value}", name) for name, value in self.label_names.items()]
        fields = super()._describe_fields()
        return fields._replace(
            legend=legend,
            scaler=self._batches.scaler,
            mask_padding=self._batches.mask_padding,
            narrowed=self._with_fields,
            raw_values=raw_values,
            normalized=normalized,
        )

    def _describe_contents(self) -> Contents[Dataset]:
        return Contents(("volumes", "volume_numbers", "stitcher"), self._listing)

    def _describe_groups(self, samples: Selection) -> Groups:
        is_refilled = self._samples.is_refilled and samples.is_prefix()
        numbers = (self if is_refilled else self._listing(samples)).volume_numbers
        names = [self._store.volumes[number].name for number in numbers]
        return Groups("volume", names, self._store.folds)

    def _describe_split(self, holdout: Holdout) -> Split[Dataset]:
        return describe_split(self._samples, holdout, self._with_samples)

    def _listing(self, samples: Selection) -> Self:
        numbers = self._selection.numbers
        if not self._samples.draws_volumes:
            numbers = numbers[np.unique(self._samples.regions_of(samples.numbers()))]
        listing = copy.copy(self)
        listing._list_volumes(numbers, samples)
        return listing

    def _list_volumes(self, numbers: np.ndarray, in_view: Selection | None) -> None:
        self._in_view = in_view
        """The samples of the view that this form of the dataset answers for."""
        self.volume_numbers: list[int] = list(dict.fromkeys(numbers.tolist()))
        """Those of `volumes` that the samples come from."""
        facts = [volume.facts for volume in self._store.volumes]
        uses_all = len(self.volume_numbers) == len(facts)
        self.volumes: list[Json] = facts if uses_all else StoreVolumes(facts)
        """All of the store's volumes, so that a batch's `volume` is an index into it."""

    def _with_samples(self, samples: Samples) -> Self:
        other = copy.copy(self)
        other._samples = samples
        other._list_volumes(samples.selection.numbers, None)
        return other

    def _with_fields(self, names: list[str] | None) -> Self:
        if self._samples.mode == "train":
            raise UsageError(
                "Training crops are drawn anew each time, so they cannot be filtered. Use "
                "foreground_threshold."
            )
        narrow = copy.copy(self)
        narrow._batches = self._batches.narrowed(names)
        return narrow

    @property
    def _selection(self) -> VolumeSelection:
        return self._samples.selection
