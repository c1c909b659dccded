"""Sources that lie in splits such as train and val, and so need a command for each."""

import posixpath
import re
from collections.abc import Iterable
from functools import partial

from ....formats.errors import listing
from ....formats.storage.places import Place
from ...sources.files import Source
from ...sources.images.splits import split_named
from .commands import command, out_for
from .files import SPLITS, Files


def by_split(sources: list[Source]) -> dict[str, list[Source]]:
    """For `train/1.npy`, `chair/train/1.npy` or `x_train.npy`, with train first. Else empty."""
    for split_of in (partial(_split_at, 0), partial(_split_at, 1), _among_words):
        splits = [split_of(source) for source in sources]
        if all(splits) and len(set(splits)) > 1:
            groups: dict[str | None, list[Source]] = {}
            for source, split in zip(sources, splits, strict=True):
                groups.setdefault(split, []).append(source)
            return {split: groups[split] for split in ("train", "val", "test") if split in groups}
    return {}


def _split_at(depth: int, source: Source) -> str | None:
    parts = posixpath.splitext(source.name)[0].split("/")
    return split_named(parts[depth]) if depth < len(parts) else None


def _among_words(source: Source) -> str | None:
    """None if it has several, since in `train/1_test.npy` one of them is a class."""
    splits = set(map(split_named, _split_words(source.name)))
    return splits.pop() if len(splits) == 1 else None


def _split_words(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z]+", name.lower()) if word in SPLITS]


def split_folders(root: Place, sources: list[Source]) -> list[Place]:
    """Where the sources of one split lie: `train`, or `chair/train` and `table/train`."""
    for depth in (0, 1):
        if all(_split_at(depth, source) for source in sources):
            names = ["/".join(source.name.split("/")[: depth + 1]) for source in sources]
            break
    else:
        names = [_up_to_split_word(source.name) for source in sources]
    return [root / name for name in dict.fromkeys(names)]


def _up_to_split_word(name: str) -> str:
    parts = name.split("/")
    depth = next(depth for depth, part in enumerate(parts) if _split_words(part))
    return "/".join(parts[: depth + 1])


def files_by_split(files: Files) -> dict[str, Files]:
    """Each split's images with their own labels. It is empty unless every file is in a split."""
    companions = [source for sources in files.companions.values() for source in sources]
    splits = {}
    for name, sources in by_split(files.images + companions).items():
        members = set(sources)
        images = [image for image in files.images if image in members]
        if not images:
            return {}
        roles = companions_among(members, files.companions)
        splits[name] = files._replace(images=images, companions=roles)
    return splits


def companions_among(
    members: set[Source], companions: dict[str, list[Source]]
) -> dict[str, list[Source]]:
    """A role that has none of the `members` is left out."""
    return {
        role: [source for source in of_role if source in members]
        for role, of_role in companions.items()
        if not members.isdisjoint(of_role)
    }


def split_command(
    converter: str, root: Place, flags: list[str], src: list[Place], split: str, first: str
) -> str:
    """The command for one split. Those after the `first` are converted `--like` it."""
    suffix = ".zarr" if converter.endswith("zarr") else ""
    like = [] if split == first else ["--like", f"{out_for(root)}-{first}{suffix}"]
    return command(converter, root, [*flags, *like], src, f"{out_for(root)}-{split}{suffix}")


def merged_splits(images: Iterable[Source]) -> list[str]:
    """The warning for one command that takes all these, if they are of several splits."""
    splits = sorted({word for source in images for word in _split_words(source.name)})
    return [f"The command puts {listing(splits)} into one store."] if len(splits) > 1 else []
