"""The cases of an nnU-Net or Medical Decathlon folder.

nnU-Net has a file for each channel, `imagesTr/CASE_0000`, `CASE_0001` and so on. The Decathlon has
one, `imagesTr/CASE`. The label is `labelsTr/CASE`, and test cases are in `imagesTs` and `labelsTs`.
"""

import posixpath
from collections import defaultdict

from ....formats.errors import FileError, listing
from ....formats.kinds.volumes import Legend
from ....formats.storage.places import Place, is_clutter
from ...sources.arrays.opening import ITK_SUFFIXES, SUFFIXES
from ...sources.files import Source, natural_key
from ..cases import SPACING_FILE, Case, FoundVolumes, channel_key, nothing_found
from .nnunet import CHANNEL_FILE
from .nnunet_json import DESCRIPTION, Description, legend_of, read_description

_PICTURES = (".tif", ".tiff", ".png", ".bmp")
_ANY_ENDING = (*SUFFIXES, *ITK_SUFFIXES, ".bmp")


def set_root(place: Place) -> Place | None:
    """The folder of the set that a SRC stands for, if it is such a folder or its dataset.json."""
    if place.name == DESCRIPTION:
        return place.parent
    if not (place.can_list and place.is_dir() and (place / DESCRIPTION).is_file()):
        return None
    if (place / "imagesTr").is_dir():
        return place if (place / "labelsTr").is_dir() else None
    return place if (place / "labelsTr").is_dir() or _lists_cases(place / DESCRIPTION) else None


def _lists_cases(file: Place) -> bool:
    try:
        return bool(read_description(file).dataset)
    except FileError:  # Many programs have a file of that name.
        return False


def find_cases(root: Place) -> FoundVolumes:
    file = root / DESCRIPTION
    if not root.can_list:
        raise FileError(file, "a web server does not list a set's folders. Download the set.")
    description = read_description(file)
    folder = _SetFolder(root, description, legend_of(file, description))
    if description.dataset:
        folder.add_listed_cases()
    else:
        folder.add_cases("imagesTr", "labelsTr", is_test=False)
    folder.check_count()
    folder.add_cases("imagesTs", "labelsTs", is_test=True)
    if (root / "imagesVa").is_dir():  # As in AMOS.
        folder.found.warnings.append(
            f"{root}: imagesVa is left out. Convert it by itself, with --label labelsVa and "
            "--like this store."
        )
    return folder.found


class _SetFolder:
    def __init__(self, root: Place, description: Description, legend: Legend) -> None:
        self.found = nothing_found()._replace(legend=legend)
        self._root = root
        self._description = description
        ending = description.file_ending.lower()
        self._endings = ("." + ending.removeprefix("."),) if ending else _ANY_ENDING
        tests = [case if isinstance(case, str) else case.image for case in description.test]
        paths = [*(case.image for case in description.training), *tests]
        self._listed = {self._stem(posixpath.basename(path)) for path in paths}

    def add_listed_cases(self) -> None:
        for name, listed in self._description.dataset.items():
            paths = {channel_key(number): path for number, path in enumerate(listed.images)}
            if not paths or not listed.label:
                raise FileError(self._root / DESCRIPTION, f"{name} needs images and a label.")
            paths["label"] = listed.label
            files = {
                key: Source.at(self._root / path, path.lstrip("/").removeprefix("./"))
                for key, path in paths.items()
            }
            self.found.add(files, Case(name))

    def add_cases(self, images: str, labels: str, is_test: bool) -> None:
        label_files = self._files_in(labels)
        for name, channels in self._channels_by_case(images, label_files).items():
            files = {channel_key(n): channels[key] for n, key in enumerate(sorted(channels))}
            fault = self._fault_of_channels(name, channels)
            if name in label_files:
                files["label"] = label_files.pop(name)
            elif not is_test:
                fault = f"the case {name} has no label in {labels}. Add it, or move the case away."
            spacing = self._root / images / f"{name}.json"
            if files["image"].name.lower().endswith(_PICTURES) and spacing.exists():
                files[SPACING_FILE] = Source.at(spacing, f"{images}/{spacing.name}")
            self.found.add(files, Case(name, is_test, fault))
        if label_files:
            names = listing((label.name for label in label_files.values()), 4)
            self.found.warnings.append(f"{self._root}: {images} has no image for {names}.")

    def check_count(self) -> None:
        file, count = self._root / DESCRIPTION, len(self.found.images)
        if not count:
            raise FileError(file, f"imagesTr has no {listing(self._endings)} file.")
        promised = self._description.training_count or len(self._description.training)
        if promised and promised != count:
            self.found.warnings.append(
                f"{file} has {promised:,} training cases, but the folder has {count:,}."
            )

    def _channels_by_case(
        self, folder: str, labels: dict[str, Source]
    ) -> dict[str, dict[int, Source]]:
        cases: dict[str, dict[int, Source]] = defaultdict(dict)
        files = self._files_in(folder)
        has_first_channels = any(stem.endswith("_0000") for stem in files)
        for stem, source in files.items():
            match = CHANNEL_FILE.fullmatch(stem)
            # A Decathlon's case may itself end in four digits.
            if match and has_first_channels and stem not in labels and stem not in self._listed:
                cases[match["case"]][int(match["channel"])] = source
            else:
                cases[stem][0] = source
        return cases

    def _fault_of_channels(self, name: str, channels: dict[int, Source]) -> str:
        """One file may have all the channels. That is known only once it is opened."""
        expected = range(len(self.found.legend.channel_names))
        if set(channels) in ({0}, set(expected)):
            return ""
        return (
            f"the case {name} has the channels {listing(f'_{n:04d}' for n in sorted(channels))}, "
            f"but {DESCRIPTION} names {listing(f'_{n:04d}' for n in expected)}. Make them agree."
        )

    def _files_in(self, name: str) -> dict[str, Source]:
        """By their stems, in natural order."""
        folder = self._root / name
        places = folder.iterdir() if folder.is_dir() else ()
        files, others = {}, []
        for place in sorted(places, key=lambda place: natural_key(place.name)):
            lower = place.name.lower()
            if is_clutter(lower):
                continue
            if lower.endswith(self._endings) and self._stem(place.name) not in files:
                files[self._stem(place.name)] = Source.at(place, f"{name}/{place.name}")
            elif lower.endswith(_ANY_ENDING):
                others.append(place.name)
        if others:
            self.found.warnings.append(
                f"{folder}: {listing(others, 4)} left out, for another ending than the set's."
            )
        return files

    def _stem(self, name: str) -> str:
        ending = next((each for each in self._endings if name.lower().endswith(each)), "")
        return name[: len(name) - len(ending)]
