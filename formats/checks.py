"""`validate`: finding every file, member and chunk of a dataset that is not as it was written."""

import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from . import tar
from .checksums import FileRecord, RunningChecksum, checksum
from .errors import FileError, whole_number
from .folder import Folder, Location
from .manifest import Manifest, is_store, listed_files, load_manifest, manifest_name
from .processes import usable_cores
from .shard_index import load_indexes
from .units import counted, format_bytes


@dataclass(frozen=True)
class Problem:
    file: str
    message: str
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.file}: {f'sample {self.key}: ' if self.key else ''}{self.message}"


@dataclass(frozen=True)
class Report:
    """What `validate` found. It is true if the dataset is whole."""

    path: str
    files: int
    bytes: int
    problems: list[Problem]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        if self.ok:
            return f"{self.path}: whole ({counted(self.files, 'file')}, {format_bytes(self.bytes)})"
        verdict = f"{self.path}: {counted(len(self.problems), 'problem')}."
        remedy = " Restore these files, or convert again." if self.files else ""
        return "\n".join([*map(str, self.problems), verdict + remedy])


def validate(path: Location, *, workers: int | None = None) -> Report:
    """Check every byte of a dataset. Damage is reported, not raised: look at `.ok`."""
    threads = usable_cores() if workers is None else whole_number("workers", workers, 1)
    folder = Folder(path)
    try:
        manifest = load_manifest(folder)
    except FileError as error:
        return Report(folder.root, 0, 0, [Problem(error.path, error.cause)])
    files = listed_files(manifest)
    shards = {shard["url"]: shard for shard in manifest.get("shardlist", ())}

    def check(name: str) -> list[Problem]:
        try:
            if not (cause := _compare(folder, name, files[name])):
                return []
            inside = _check_members(folder, manifest, shards[name]) if name in shards else ()
            return [Problem(folder.path(name), cause), *inside]
        except FileError as error:
            return [Problem(folder.path(name), error.cause)]

    with ThreadPoolExecutor(threads) as pool:
        problems = [problem for found in pool.map(check, files) for problem in found]
    problems += _strays(folder, manifest, files)
    return Report(folder.root, len(files), sum(file["size"] for file in files.values()), problems)


def _compare(folder: Folder, name: str, record: FileRecord) -> str | None:
    if (size := folder.size(name)) != record["size"]:
        return f"the file has {size:,} bytes, not {record['size']:,}"
    running = RunningChecksum()
    with folder.stream(name) as file:
        while block := file.read(1 << 20):
            running.update(block)
    return (
        None
        if running.hexdigest() == record["checksum"]
        else "the file does not match its checksum"
    )


def _check_members(folder: Folder, manifest: Manifest, shard: dict[str, Any]) -> Iterator[Problem]:
    name = shard["url"]
    try:
        (rows,) = load_indexes(folder, [shard])
    except FileError:
        return  # The index's own check reports it.
    with folder.stream(name) as file:
        for row in rows:
            for column, member in enumerate(manifest["fields"]):
                file.seek(int(row["block"][column]) * tar.BLOCK)
                if checksum(file.read(row["size"][column])) != int(row["checksum"][column]):
                    yield Problem(folder.path(name), f"{member} is damaged", row["key"].decode())


def _strays(folder: Folder, manifest: Manifest, files: dict[str, FileRecord]) -> Iterator[Problem]:
    """Files that other readers would take for a part of the dataset."""
    nodes = {name.partition("/")[0] for name in files}
    for name in folder.names():
        hidden = any(part.startswith(".") for part in name.split("/"))
        belongs = name.partition("/")[0] in nodes if is_store(manifest) else name.endswith(".tar")
        if belongs and not hidden and name not in files and name != manifest_name(manifest):
            yield Problem(folder.path(name), "the manifest does not list this file")
