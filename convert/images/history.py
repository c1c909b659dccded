"""Giving each image a key, and telling new images from those that a dataset has.

The ledger has three hashes for each image, so that a million of them stay small.
"""

import base64
import os
import unicodedata
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from ...formats.checksums import checksum
from ...formats.errors import FileError, SourceError, listing
from ...formats.storage.places import Place
from ..runner.run import Run
from ..runner.tasks import Task
from ..sources.images.reading import read_files
from ..sources.images.records import ImageFile, ImageFiles
from .samples import Sample, Samples

_ROW = np.dtype([("path", "<u8"), ("key", "<u8"), ("content", "<u8")])
_CHECKED_A_TASK = 1 << 24
_DEEPEST_PATH = 6
"""How many parts a stored path may have, for its image to be recognised from another SRC."""
WEIGHT_OF_A_FILE = 1 << 14
"""Opening one takes about as long as copying this much."""


def path_hash(split: str, path: str) -> int:
    """The same on any machine. `path` leads from the split's folder."""
    return checksum(os.fsencode(unicodedata.normalize("NFC", f"{split}/{path}")))


def key_hash(split: str, key: str) -> int:
    return checksum(f"{split}/{key.lower()}".encode())


def encode_entries(entries: "array[int]") -> str:
    """`entries` has the hashes of each stored image's path, key and content."""
    return base64.b64encode(np.asarray(entries, "<u8").tobytes()).decode()


class History:
    """The images of the dataset that an append adds to. A new dataset has none."""

    def __init__(self, memo: list[str], splits: list[str]) -> None:
        """`memo` has what `encode_entries` gave for each earlier task."""
        self._splits = splits
        self._rows = np.frombuffer(b"".join(map(base64.b64decode, memo)), _ROW)

    def number_namesakes(self, split: str, samples: Samples) -> np.ndarray:
        """Make each sample's key unlike any other of the split, and give the keys' hashes."""
        hashes = np.fromiter((key_hash(split, each.key) for each in samples), np.uint64)
        taken = np.concatenate([self._rows["key"], hashes])
        order = np.argsort(taken, kind="stable")
        taken.sort()
        repeats = np.sort(order[1:][taken[1:] == taken[:-1]]) - len(self._rows)
        last_numbers: dict[int, int] = {}
        for position, sample in zip(repeats, samples.take(repeats), strict=True):
            base = key = int(hashes[position])
            sample.namesake = last_numbers.get(base, 1)
            while _holds(taken, key):
                sample.namesake += 1
                key = key_hash(split, sample.key)
            last_numbers[base] = samples.namesakes[position] = sample.namesake
            hashes[position] = key
        return hashes

    def without_old(self, run: Run, roots: list[Place], split: str, samples: Samples) -> Samples:
        """An image is old if the split has its content, under a path that its own ends with.

        So it does not matter whether SRC is `pets` one day, and `pets/cat` the next. An image that
        another split has is old too, or it would leak.
        """
        if not len(self._rows):
            return samples
        old_paths = np.sort(self._rows["path"])
        paths = np.fromiter((path_hash(split, sample.path) for sample in samples), np.uint64)
        is_known = _holds(old_paths, paths)
        other_splits = [each for each in self._splits if each != split]
        unknown = samples.take(~is_known)
        other_paths = _other_paths(roots, split, other_splits, unknown)
        may_be_old = is_known.copy()
        may_be_old[~is_known] = _holds(old_paths, other_paths).any(axis=1)
        contents = np.zeros(len(samples), np.uint64)
        contents[may_be_old] = _read_contents(run, roots, samples.images.take(may_be_old))

        old_pairs = np.sort(self._rows["path"] ^ self._rows["content"])
        is_old = _holds(old_pairs, paths ^ contents)
        other_paths ^= contents[~is_known, None]
        matches = _holds(old_pairs, other_paths)
        is_old[~is_known] = matches.any(axis=1)
        has_moved = np.flatnonzero(matches[:, _DEEPEST_PATH:].any(axis=1))
        _warn_of_moved(run, split, unknown.images.take(has_moved))
        _check_namesakes(run, roots, samples.images.take(is_known), is_old[is_known])
        return samples.take(~is_old)


def _other_paths(
    roots: list[Place], split: str, other_splits: list[str], samples: Samples
) -> np.ndarray:
    """A row of hashes each: of `1.jpg`, `cat/1.jpg` and so on, then one for each other split."""
    above = [str(root.absolute()).rstrip("/").split("/") for root in roots]

    def hashes(sample: Sample) -> list[int]:
        parts = above[sample.image.root] + sample.image.name.split("/")
        endings = [path_hash(split, "/".join(parts[-n:])) for n in range(1, _DEEPEST_PATH + 1)]
        return endings + [path_hash(other, sample.path) for other in other_splits]

    row = np.dtype((np.uint64, _DEEPEST_PATH + len(other_splits)))
    return np.fromiter(map(hashes, samples), row, len(samples))


def _warn_of_moved(run: Run, split: str, images: ImageFiles) -> None:
    if images:
        run.warnings.append(
            f"Not added to {split}: {listing((image.name for image in images), 4)}. The dataset "
            "has them in another split, where they stay."
        )


def _read_contents(run: Run, roots: list[Place], images: ImageFiles) -> np.ndarray:
    batches = [images[each] for each in runs_of(map(weight_of, images), _CHECKED_A_TASK)]
    tasks = [Task(_contents, (roots, each), sum(map(weight_of, each))) for each in batches]
    return np.concatenate([np.empty(0, np.uint64), *run.scan(tasks, "comparing")])


def _holds(sorted_hashes: np.ndarray, hashes: np.ndarray | int) -> np.ndarray:
    """As `np.isin`, which takes several times the memory."""
    wanted = np.asarray(hashes, np.uint64)
    return np.asarray(sorted_hashes.take(sorted_hashes.searchsorted(wanted), mode="clip") == wanted)


def runs_of(weights: Iterable[int], most: int) -> Iterator[slice]:
    """Neighbours that weigh at most `most` together. A heavier one is a run by itself."""
    ends = np.fromiter(weights, np.int64).cumsum()
    start = 0
    while start < len(ends):
        before = ends[start - 1] if start else 0
        end = max(int(ends.searchsorted(before + most, "right")), start + 1)
        yield slice(start, end)
        start = end


def weight_of(image: ImageFile) -> int:
    return image.size + WEIGHT_OF_A_FILE


def _contents(roots: list[Place], images: ImageFiles) -> np.ndarray:
    """A file that cannot be read is taken for another, and is named when it is to be stored."""
    files = read_files(roots, images)
    return np.array([0 if isinstance(f, SourceError) else checksum(f) for f in files], np.uint64)


def _check_namesakes(run: Run, roots: list[Place], known: ImageFiles, is_old: np.ndarray) -> None:
    """A known path alone proves nothing, since each day's folder may have its 0001.jpg."""
    others = known.take(~is_old)
    roots_with_old = {image.root for image in known.take(is_old)}
    for image in others:
        if image.root in roots_with_old:
            raise FileError(
                image.source(roots),
                "it has changed since it went into the dataset, and an append changes nothing "
                "that is there. Convert everything again; or, if it is new, rename it.",
            )
    if others:
        run.warnings.append(
            f"The dataset has other images named {listing((each.name for each in others), 4)}. "
            "These are added too, as they differ."
        )
