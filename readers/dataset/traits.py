"""What a dataset says about itself: its `Identity`, `Access`, `Fields`, `Contents`, `Split`.

Each has a method `in_view`, which gives the same for a view of some of the samples. It renumbers
whatever takes sample numbers, and makes a view of whatever gives a dataset. The rest is passed on.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .backend import Array
from .batches import Batch, Column
from .measuring import Values
from .normalization import Normalize, Scaler
from .selection import Selection
from .splitting import Holdout, mask_of
from .subclasses import is_ours

D = TypeVar("D")
"""`Dataset`, whose module imports this one."""

SampleQuestion: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Gives a bool for each of these samples."""
Growth: TypeAlias = Any
"""How far the stored data has grown, in any form that JSON holds: a count of shards, say."""
StockPipeline: TypeAlias = Any
"""A `webdataset.DataPipeline`."""


class Identity(NamedTuple, Generic[D]):
    """What a saved state knows a dataset by."""

    fingerprint: str
    """Says which samples these are, wherever they lie and however they are finished."""
    growth: Growth
    rewound: Callable[[Growth], D]
    """Gives the dataset as it opened at an earlier `growth`. Samples keep their numbers."""

    def in_view(self, selection: Selection, view_of: Callable[[D], D]) -> "Identity[D]":
        return self._replace(
            fingerprint=f"{self.fingerprint}[{selection.fingerprint()}]",
            rewound=lambda growth: view_of(self.rewound(growth)),
        )


class StreamRequest(NamedTuple):
    """The arguments of `to_webdataset`, and the samples that it is asked for."""

    shuffle: int
    seed: int
    only: np.ndarray | None
    """None stands for all samples."""


class Access(NamedTuple):
    """How a dataset is best read."""

    is_parallel: bool
    """Whether fetching is mostly work that releases the GIL, so that threads pay."""
    high_latency: bool
    """Whether fetching waits for a server, so that many threads pay."""
    sample_bytes: int
    """About how large a finished sample is, if it takes no Python of its own; or else 0.

    The loader then fetches several small batches in one call.
    """
    blocks: Callable[[], np.ndarray]
    """Gives the bounds of the runs of samples that are best read in sequence."""
    hold: Callable[[np.ndarray, int], object]
    """Reads these samples of this epoch ahead. They stay in memory while the result lives."""
    stream: Callable[[StreamRequest], StockPipeline] | None
    """Makes a `webdataset` pipeline. Only shards have one."""

    def allowed_for(self, dataset: object) -> "Access":
        """A user's `fetch` or `finish` may mix a batch's samples, so it gets one batch a call."""
        return self if is_ours(dataset) else self._replace(sample_bytes=0)

    def in_view(self, selection: Selection) -> "Access":
        def stream(request: StreamRequest) -> StockPipeline:
            assert self.stream
            only = selection.numbers() if request.only is None else selection.in_whole(request.only)
            return self.stream(request._replace(only=only))

        return self._replace(
            blocks=lambda: selection.blocks(self.blocks()),
            hold=lambda indexes, epoch: self.hold(selection.in_whole(indexes), epoch),
            stream=stream if self.stream else None,
        )


class Fields(NamedTuple, Generic[D]):
    """What the values in a dataset's batches mean."""

    scaler: Scaler
    meanings: Mapping[str, str]
    """What a field's numbers stand for, where datasets that are mixed must agree on that."""
    mask_padding: Callable[[Batch, Array], None]
    """Keeps these rows of a finished batch out of losses and metrics, in place."""
    narrowed: Callable[[list[str] | None], D]
    """Gives the dataset for a filter to read: it does no more work than these fields need.

    None keeps the fields as they are. A dataset whose samples are not fixed raises UsageError.
    """
    raw_values: Callable[[Selection, list[str] | None], Iterator[Values]]
    """Gives what the statistics of these samples are of: for these fields, or the usual ones."""
    normalized: Callable[[Normalize], D]
    """Gives the dataset with another `normalize=`. One that has no such option raises."""
    column: Callable[[np.ndarray, str], Column] | None = None
    """Gives one field of these samples, as it is stored."""
    scalars: Collection[str] = ()
    """The fields that are one number, although a window may give them an axis."""
    legend: Collection[tuple[str, str]] = ()
    """Such as ("label 1", "liver"). A mixture only warns where these differ, since a model may
    have a head for each `source`."""

    def in_view(self, selection: Selection, view_of: Callable[[D], D]) -> "Fields[D]":
        def column(indexes: np.ndarray, name: str) -> Column:
            assert self.column
            return self.column(selection.in_whole(indexes), name)

        return self._replace(
            narrowed=lambda names: view_of(self.narrowed(names)),
            raw_values=lambda inner, names: self.raw_values(inner.within(selection), names),
            normalized=lambda normalize: view_of(self.normalized(normalize)),
            column=column if self.column else None,
        )


class Contents(NamedTuple, Generic[D]):
    """The public attributes that depend on which samples a dataset has, such as `episodes`."""

    names: Collection[str]
    among: Callable[[Selection], D]
    """Gives a form of the dataset in which those attributes answer for only these samples."""

    def in_view(self, selection: Selection) -> "Contents[D]":
        return self._replace(among=lambda inner: self.among(inner.within(selection)))


class Split(NamedTuple, Generic[D]):
    """How a dataset divides into training and validation, for one `Holdout`.

    `train` and `val` are the forms of the dataset that the two sides are taken from: `val` without
    augmentation, say. Each has as many samples as the dataset.
    """

    train: D
    val: D
    is_held_out: SampleQuestion | None
    """Says which of these samples are validation's.

    None where samples are drawn anew each time. `train` and `val` then draw from separate data,
    and are the two sides as they are.
    """
    refilled: tuple[D, D] | None = None
    """Where the length is just an option, two sides that each make it up from their own data.

    A view of the first samples only shortens the dataset, so it has them too. Any other view has
    chosen its samples, and divides those.
    """
    own_sides: Callable[[], tuple[D, D]] | None = None
    """Gives the two sides without a pass over the samples. A view does not have it."""
    is_left_out: SampleQuestion | None = None
    """Says which of these samples are on neither side, where a stored fold has such."""

    def divide(
        self, length: int, subset: Callable[[D, np.ndarray], D], holdout: Holdout
    ) -> tuple[D, D]:
        if self.own_sides:
            return self.own_sides()
        if self.refilled:
            return self.refilled
        if self.is_held_out is None:
            return self.train, self.val
        is_val = mask_of(self.is_held_out, length)
        holdout.warn_if_one_sided(is_val, stacklevel=4)
        is_train = ~is_val & ~mask_of(self.is_left_out, length) if self.is_left_out else ~is_val
        return subset(self.train, is_train), subset(self.val, is_val)

    def in_view(self, selection: Selection, view_of: Callable[[D], D]) -> "Split[D]":
        def renumbered(question: SampleQuestion | None) -> SampleQuestion | None:
            return (lambda indexes: question(selection.in_whole(indexes))) if question else None

        refilled = None
        if self.refilled and selection.is_prefix():
            refilled = view_of(self.refilled[0]), view_of(self.refilled[1])
        train, val = view_of(self.train), view_of(self.val)
        is_held_out, is_left_out = renumbered(self.is_held_out), renumbered(self.is_left_out)
        return Split(train, val, is_held_out, refilled, None, is_left_out)
