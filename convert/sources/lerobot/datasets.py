"""Finding LeRobot datasets, and reading what their `meta` folders say."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from ....formats.errors import FileError, UsageError
from ....formats.records import Json, from_json, load_json
from ....formats.storage.opening import places_of
from ....formats.storage.places import Place
from ..blame import blamed_on
from ..files import Locations, Source, find_sources, natural_key, told_apart
from . import metadata
from .metadata import Info, TaskLine, import_parquet

T = TypeVar("T")

_HUB_ID = re.compile(r"\w[\w-]*/\w[\w.-]*")
_V1_INFO = "meta_data/info.json"
_POINTER_START = b"version https://git-lfs"
_MOST_POINTER_BYTES = 1024
POINTER = (
    "a Git LFS pointer, and not the file itself. Run `git lfs pull` in the dataset, or download "
    "it again with `hf download`."
)
PLACEHOLDER = re.compile(r"\{(\w+)(?::(0?\d?d))?\}")


class Dataset(NamedTuple):
    root: Place
    name: str
    info: Info

    @property
    def is_v2(self) -> bool:
        return self.info.codebase_version.lstrip("v").startswith("2")

    @property
    def data_path(self) -> str:
        return self.info.data_path or (metadata.V2_DATA if self.is_v2 else metadata.V3_DATA)

    @property
    def video_path(self) -> str:
        return self.info.video_path or (metadata.V2_VIDEO if self.is_v2 else metadata.V3_VIDEO)

    def fill(self, template: str, **values: object) -> str:
        """The name of a file within the dataset."""
        try:
            name = PLACEHOLDER.sub(lambda part: format(values[part[1]], part[2] or ""), template)
        except (KeyError, ValueError, TypeError):
            name = ""
        if not stays_inside(name):
            cause = f"the path {template!r} names no file within the dataset. Correct it."
            raise FileError(self.root / metadata.INFO, cause)
        return name

    def v2_file(self, template: str, episode: int, camera: str = "") -> str:
        chunk = episode // (self.info.chunks_size or metadata.CHUNK_SIZE)
        return self.fill(template, episode_chunk=chunk, episode_index=episode, video_key=camera)

    def v3_file(self, template: str, chunk: object, file: object, camera: str = "") -> str:
        return self.fill(template, chunk_index=chunk, file_index=file, video_key=camera)

    def files_like(self, template: str) -> list[str]:
        """The files whose names fit. On the web, those that are numbered in a row from 0."""
        if self.root.can_list:
            found = self.root.glob(PLACEHOLDER.sub("*", self._within(template)))
            names = (file.name_within(self.root) for file in found if file.name[0] != ".")
            return sorted(names, key=natural_key)
        numbered: list[str] = []
        for chunk in itertools.count():
            before = len(numbered)
            for file in range(self.info.chunks_size or metadata.CHUNK_SIZE):
                name = self.v3_file(template, chunk, file)
                if name in numbered[-1:] or not (self.root / name).exists():
                    break
                numbered.append(name)
            if len(numbered) == before:
                break
        return numbered

    def _within(self, template: str) -> str:
        self.fill(template, **{name: 0 for name, _ in PLACEHOLDER.findall(template)})
        return template


def stays_inside(name: str) -> bool:
    path = PurePosixPath(name)
    return bool(name) and not path.is_absolute() and ".." not in path.parts


def is_lerobot(folder: Place) -> bool:
    if folder.can_list and not folder.is_dir():
        return False
    return (folder / metadata.INFO).exists() or (folder / _V1_INFO).exists()


def is_pointer(source: Source) -> bool:
    return source.size < _MOST_POINTER_BYTES and source.file.read_bytes().startswith(_POINTER_START)


def find_datasets(src: Locations) -> list[Dataset]:
    """Each SRC is a dataset, or a folder or glob of some."""
    places = places_of(src)
    if not places:
        raise UsageError(f"No source was given. Name a folder that has {metadata.INFO}.")
    roots: dict[str, tuple[Place, str]] = {}
    for place in places:
        for root, name in _roots_at(place):
            roots.setdefault(root.canonical_name(), (root, name))
    names = [name for _, name in roots.values()]
    if len(set(names)) < len(names):
        infos = [Source.at(root / metadata.INFO, name) for root, name in roots.values()]
        names = [each.name.removesuffix(f"/{metadata.INFO}") for each in told_apart(infos)]
    return [
        Dataset(root.listed(), name, _read_info(root))
        for (root, _), name in zip(roots.values(), names, strict=True)
    ]


def _roots_at(place: Place) -> Iterator[tuple[Place, str]]:
    if is_lerobot(place):
        yield place, place.absolute().name
        return
    cause = f"it is no LeRobot dataset. Give the folder that has {metadata.INFO}."
    if not place.can_list:
        raise FileError(place, cause)
    if _HUB_ID.fullmatch(str(place)) and not place.parent.exists():
        raise FileError(
            place,
            "no such folder. If it is a dataset on the Hub, download it first: "
            f"`hf download --repo-type dataset {place} --local-dir {place.name}`.",
        )
    for found in find_sources(place, (metadata.INFO,), is_lerobot):
        if not is_lerobot(found.file):
            raise FileError(found.file, cause)
        yield found.file, found.name


def _read_info(root: Place) -> Info:
    file = root / metadata.INFO
    version = "v1"
    if file.exists():
        given = _parse(file, _read_text(file), Json)
        version = str(given.get("codebase_version", "none"))
    if version.lstrip("v").startswith("1"):
        raise FileError(
            root,
            "it has version 1 of LeRobot's format, and 2.0, 2.1 and 3.0 are read. Download a "
            "later revision, or convert it with LeRobot's convert_dataset_v1_to_v2.py.",
        )
    if not re.fullmatch(r"v?[23](\.\d+)*", version):
        raise FileError(file, f"its codebase_version is {version}, and 2.0, 2.1 and 3.0 are read.")
    info = _parse(file, json.dumps(given | {"codebase_version": version}), Info)
    if not (math.isfinite(info.fps) and info.fps > 0):
        raise FileError(file, f"its fps is {info.fps}, and must be above 0. Correct it.")
    if info.storage_format not in (None, "lerobot", "parquet"):
        raise FileError(file, f"its data is stored as {info.storage_format}, and parquet is read.")
    return info


def _read_text(file: Place) -> str:
    source = Source.at(file)
    with blamed_on(source):
        if is_pointer(source):
            raise source.error(f"it is {POINTER}")
        data = file.read_bytes()
        return data.decode(json.detect_encoding(data))


def _parse(file: Place, text: str, kind: type[T], where: str = "it") -> T:
    try:
        return from_json(load_json(text), kind)
    except ValueError as error:
        raise FileError(file, f"{where} is malformed ({error}). Correct it.") from None


def _read_lines(file: Place, kind: type[T]) -> list[T]:
    lines = enumerate(_read_text(file).split("\n"), start=1)
    return [_parse(file, line, kind, f"line {number}") for number, line in lines if line.strip()]


def _read_rows(file: Place) -> list[Json]:
    """Without the statistics, which are most of a table of episodes."""
    source = Source.at(file)
    parquet = import_parquet()
    with blamed_on(source), file.open("rb") as opened:
        if is_pointer(source):
            raise source.error(f"it is {POINTER}")
        table = parquet.ParquetFile(opened, pre_buffer=False)
        names = [name for name in table.schema_arrow.names if not name.startswith("stats/")]
        rows = table.read(names, use_threads=False).to_pylist()
    return [{name: _whole_if_possible(value) for name, value in row.items()} for row in rows]


def _whole_if_possible(value: object) -> object:
    """JavaScript writes every number as a float, and so does pandas if one is missing."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_tasks(dataset: Dataset) -> dict[int, str]:
    """Each task's text, by its `task_index`."""
    lines, table = dataset.root / metadata.V2_TASKS, dataset.root / metadata.V3_TASKS
    if lines.exists() and (dataset.is_v2 or not table.exists()):
        return {line.task_index: line.task for line in _read_lines(lines, TaskLine)}
    tasks = {}
    for place, row in enumerate(_read_rows(table) if table.exists() else []):
        # The text is pandas' index, which has a name only in later datasets.
        text = row.get("task", row.get("__index_level_0__"))
        if isinstance(text, str):
            tasks[row.get("task_index", place)] = text
    return tasks


def read_listing(dataset: Dataset) -> dict[int, Json]:
    """What the metadata says of each episode, by its number."""
    file = dataset.root / metadata.V2_EPISODES
    if dataset.is_v2:
        rows = _read_lines(file, Json) if file.exists() else []
    else:
        names = dataset.files_like(metadata.V3_EPISODES)
        rows = [row for name in names for row in _read_rows(dataset.root / name)]
    if not all(isinstance(row.get("episode_index"), int) for row in rows):
        raise FileError(dataset.root, "its list of episodes lacks an episode_index. Correct it.")
    return {row["episode_index"]: row for row in rows}
