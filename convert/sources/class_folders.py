"""Classes that are named by folders: a SRC of another depth must not make new ones."""

from collections.abc import Collection, Mapping
from pathlib import Path

from ...formats.errors import UsageError, listing
from ...formats.storage.places import Place

_LEVELS_LOOKED_UP = 4
_CLASSES_LOOKED_FOR = 20


def check_new_classes(examples: Mapping[str, Place], known: Collection[str]) -> None:
    """Refuse a class `red` for `shapes/sofa/red/1.npy`, if `shapes` has the `known` classes.

    `examples` has a file of each class. Only local folders are looked into, since a server may
    allow nothing above SRC.
    """
    wanted = sorted(known)[:_CLASSES_LOOKED_FOR]
    for name, file in examples.items():
        path = file.absolute().local_path
        if name in known or path is None:
            continue
        folders = path.parents[:_LEVELS_LOOKED_UP]
        own = [folder for folder in folders if folder.name == name]
        if any(_known_beside(folder, wanted) for folder in own):
            continue
        beside_known = [
            folder for folder in folders if 2 * _known_beside(folder, wanted) > len(wanted)
        ]
        if beside_known:
            folder = beside_known[0]
            raise UsageError(
                f"{file} would get the new class {name}, but the folder that lies beside the "
                f"dataset's classes ({listing(known, 4)}) is {folder.name}. Give SRC as the first "
                f"conversion did, since old files are passed over. If {name} is a class, move it "
                f"into {folder.parent}."
            )


def _known_beside(folder: Path, classes: list[str]) -> int:
    return sum((folder.parent / name).is_dir() for name in classes)
