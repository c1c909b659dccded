"""`SegmentationDataset`: images and labels, through the pipeline of TensorFlow's Model Garden."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...formats.arguments import switch
from ...formats.checksums import Bytes
from ...formats.codecs.tiles import Picture
from ...formats.errors import UsageError
from ...formats.kinds.segmentation import SegmentationSchema
from ...formats.manifest import split_name
from ...formats.records import Json, to_json
from ...formats.runtime.cache import Cache
from ...formats.storage.places import Location
from ...formats.stores.chunks import Verify
from ...formats.units import parse_bytes
from ..dataset.backend import float_name
from ..dataset.base import Dataset
from ..dataset.batches import Batch
from ..dataset.fields import choose_fields, field_list
from ..dataset.keywords import suggests_keywords
from ..dataset.measuring import Values
from ..dataset.normalization import Normalize
from ..dataset.selection import Selection
from ..dataset.splitting import Holdout
from ..dataset.traits import Fields, Split
from ..images.base import ImageBacked
from ..images.finishing import ImageFinisher
from ..order.draws import Draws
from .colour import NO_JITTER, ColourJitter
from .geometry import DRAWS_A_PLAN, CropPlan, Pipeline, image_info
from .labels import choose_ignore_label, finish_labels, mask_labels
from .scenes import MOST_TOGETHER, Scene, in_groups, make_room, open_field, render
from .statistics import raw_pixels

_DECODING_ERRORS = ValueError, RuntimeError, IndexError

_Files = Mapping[str, Bytes]
"""A sample's fields, still encoded."""


class SegmentationDataset(ImageBacked):
    """What `images2wds --masks` or `cityscapes2wds` wrote.

    A sample has `image`, `label`, `valid_mask`, `image_info` and `__key__`.
    Sizes are (height, width).

    Args:
        path: The dataset's folder or URL, or that of one of its splits.
        split: "train", "val", "test", or another that was converted.
        crop_size: In training, the size of a random crop, and of the output.
        output_size: The size to fit images into; in training with a crop, to resize them to first.
        scale: In training, the range of a random zoom.
        fields: The only fields to read. `valid_mask` comes with `label`.
        normalize: True for ImageNet's statistics, False for 0 to 1, "minmax" for -1 to 1, a
            `Normalizer`, or `{"image": {"mean": ..., "std": ...}}` on the scale of 0 to 1.
        channels_last: Images are `(H,W,3)`, or else `(3,H,W)`.
        cache: Keep the encoded samples in memory, up to a size such as "10GB".
        verify: Check what is read against its checksum.
        augment: Whether this is training. By default only the split "train" is.
        order: "crop-scale" is Model Garden's. "scale-crop" zooms the whole image, then crops.
        color_jitter: How far brightness, contrast and saturation vary: one share, or three.
        full_size_labels: In evaluation, leave labels at their own size.
        ignore_label: The label of void pixels and of padding: 255, or -100 if 255 is a class.
        dtype: The image's: float32, float16 or bfloat16.

    Attributes:
        classes: A dict for each label, with its name.
        split: The split that is read.
        ignore_label: The label to leave out of the loss.
    """

    @suggests_keywords
    def __init__(
        self,
        path: Location,
        split: str = "train",
        crop_size: Sequence[int] | str | None = None,
        output_size: Sequence[int] | str | None = None,
        scale: Sequence[float] = (0.5, 2.0),
        *,
        fields: Iterable[str] | None = None,
        normalize: Normalize = True,
        channels_last: bool = False,
        cache: int | str | None = None,
        verify: Verify = True,
        augment: bool | None = None,
        order: str = "crop-scale",
        color_jitter: float | Sequence[float] = 0.0,
        full_size_labels: bool = False,
        ignore_label: int | None = None,
        dtype: object = "float32",
    ) -> None:
        split = "train" if split == "training" else split
        super().__init__(path, verify, "segmentation", split=split_name(split))
        self._members = {name.removesuffix(".webp"): each for name, each in self._members.items()}
        described = self._reader.manifest.parse(SegmentationSchema).segmentation
        self.split: str = described.split
        self.classes: list[Json] = to_json(described.classes)
        if split != "train" and split_name(split) != self.split:
            raise UsageError(
                f"{self._reader.folder.root} is the split {self.split}, not {split}. Give the "
                "folder above it."
            )
        augment = self.split == "train" if augment is None else switch("augment", augment)
        full_size_labels = switch("full_size_labels", full_size_labels)
        channels_last = switch("channels_last", channels_last)
        if full_size_labels and augment:
            raise UsageError("full_size_labels is for evaluation. Pass augment=False too.")
        self.ignore_label = choose_ignore_label(ignore_label, len(self.classes))
        self._choose_fields(fields)
        pipeline = Pipeline.checked(augment, crop_size, output_size, scale, order)
        # Cityscapes' frames have one size, so a crop that exceeds it is a mistake.
        has_any_sizes = self._reader.manifest.made.by != "cityscapes2wds"
        self._pipeline = dataclasses.replace(pipeline, takes_small_images=has_any_sizes)
        jitter = ColourJitter.checked(color_jitter)
        self._jitter = jitter if augment else NO_JITTER
        self._full_size_labels = full_size_labels
        self._finish_images = ImageFinisher(normalize, float_name(dtype), channels_last)
        self._cache: Cache[tuple[int, tuple[str, ...]], _Files] | None = None
        if cache:
            self._cache = Cache(parse_bytes("cache", cache))

    def fetch(self, indexes: np.ndarray, draws: Draws) -> Batch:
        batch: Batch = {}
        plans: list[CropPlan] = []
        scenes = self._scenes(indexes, draws.uniform("geometry", DRAWS_A_PLAN).tolist())
        for group in in_groups(scenes):
            make_room(batch, self._fields, group, len(indexes))
            rows = slice(len(plans), len(plans) + len(group))
            self._render(group, {name: values[rows] for name, values in batch.items()})
            plans += [scene.plan for scene in group]
        filled = [plan.filled for plan in plans]
        if "image" in batch and self._jitter != NO_JITTER:
            self._jitter.apply(batch["image"], filled, draws)
        return batch | {"image_info": image_info(plans), "filled": np.array(filled)}

    def finish(self, batch: Batch) -> Batch:
        finished = {name: values for name, values in batch.items() if name != "filled"}
        if "image" in batch:
            finished["image"] = self._finish_images(batch["image"], batch["filled"])
        if "label" in batch:
            finished |= finish_labels(batch["label"], self.ignore_label)
        return finished

    def _describe_fields(self) -> Fields[Dataset]:
        def raw_values(samples: Selection, names: list[str] | None) -> Iterator[Values]:
            if names is not None and set(names) != {"image"}:
                raise UsageError(f"Only `image` has statistics here; not {names}.")
            return raw_pixels(self._reader, self._members["image"], samples)

        fields = super()._describe_fields()
        return fields._replace(
            raw_values=raw_values,
            mask_padding=lambda batch, pad: mask_labels(batch, pad, self.ignore_label),
            legend=[(f"label {value}", each["name"]) for value, each in enumerate(self.classes)],
        )

    def _describe_split(self, holdout: Holdout) -> Split[Dataset]:
        plain = copy.copy(self)
        plain._pipeline = dataclasses.replace(self._pipeline, augment=False)
        plain._jitter = NO_JITTER
        return super()._describe_split(holdout)._replace(val=plain)

    def _choose_fields(self, wanted: Iterable[str] | None) -> None:
        names = field_list(wanted)
        if names is not None:
            names = ["label" if name == "valid_mask" else name for name in names]
        self._fields = choose_fields(self._members, names, always=["image_info"])

    def _scenes(self, indexes: np.ndarray, draws: list[list[float]]) -> Iterator[Scene]:
        # Requests go out together. From a disk, only as many as can stay in the CPU's cache.
        together = len(indexes) if self._reader.folder.high_latency else MOST_TOGETHER
        for first in range(0, len(indexes), together):
            part = slice(first, first + together)
            numbers = indexes[part].tolist()
            yield from map(self._open_scene, numbers, self._read_files(numbers), draws[part])

    def _read_files(self, indexes: list[int]) -> list[_Files]:
        """Each sample's fields, from the cache or else from the shards."""
        names = self._fields or ("label",)  # With no field, one still has to give the image's size.
        cache = self._cache
        files: dict[int, _Files] = {}
        if cache is not None:
            for index in indexes:
                cached = cache.get((index, names))
                if cached:
                    files[index] = cached
        absent = [index for index in dict.fromkeys(indexes) if index not in files]
        found = self._reader.read(np.array(absent), [self._members[name] for name in names])
        for row, index in enumerate(absent):
            files[index] = {name: found[self._members[name]][row] for name in names}
            if cache is not None:
                # Copies, since a view would keep a shuffle buffer's whole run in memory.
                copies = {name: bytes(data) for name, data in files[index].items()}
                cache.put((index, names), copies, sum(map(len, copies.values())))
        return [files[index] for index in indexes]

    def _open_scene(self, index: int, files: _Files, draws: list[float]) -> Scene:
        pictures: dict[str, Picture] = {}
        for name, data in files.items():
            try:
                picture = open_field(name, self._members[name], data, pictures.values())
            except _DECODING_ERRORS as error:
                raise self._undecodable(index, name, error) from None
            pictures[name] = picture
        plan = self._pipeline.plan(picture.shape[:2], draws)  # All the fields have one size.
        return Scene(index, pictures, plan, self._full_size_labels)

    def _render(self, scenes: list[Scene], outs: Batch) -> None:
        with contextlib.suppress(*_DECODING_ERRORS):  # Going one by one then finds which it is.
            render(scenes, outs)
            return
        for row, scene in enumerate(scenes):
            for name, out in outs.items():
                try:
                    render([scene], {name: out[row : row + 1]})
                except _DECODING_ERRORS as error:
                    raise self._undecodable(scene.index, name, error) from None
