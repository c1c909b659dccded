"""`--append`: telling new sources from those that a dataset has, and keeping to its options."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..formats.checksums import RunningChecksum, hex_checksum, json_checksum
from ..formats.errors import UsageError, listing
from ..formats.places import Place, size_of
from ..formats.remote.path import RemotePath
from ..formats.units import counted
from .arrays.base import blamed_on
from .run import Run
from .sources import Source, relative, walk
from .tasks import Task

Identify = Callable[[Source], str]
Entry = dict[str, str]
"""A source's `name` and `id`, and checksums of its `content`, its `start` and its `others`."""

_READ_WHOLE = 1 << 20
_PIECES, _PIECE = 32, 1 << 13
_GOLDEN = 0.6180339887498949  # Its multiples fall in step with no array's rows.


def unseen_sources(
    run: Run, sources: list[Source], identify: Identify | None
) -> list[tuple[Source, Entry]]:
    """Those that the dataset lacks, each with its entry for the ledger."""
    entries = (
        [{"id": identify(source)} for source in sources] if identify else _by_content(run, sources)
    )
    old: dict[str, list[Entry]] = {}
    for entry in run.ledger["sources"]:
        old.setdefault(entry["id"], []).append(entry)
    new = []
    for source, entry in zip(sources, entries, strict=True):
        if entry["id"] not in old:
            new.append((source, entry))
        elif all(entry.get("others") != each.get("others") for each in old[entry["id"]]):
            raise source.error(
                "it is in the dataset, but with other labels or masks, and an append changes "
                "nothing that is there. Give the same ones, or convert everything again."
            )
    if seen := len(sources) - len(new):
        run.notes.append(f"Passed over {counted(seen, 'source')} that it had already.")
    if run.old and not identify:
        _check_lookalikes(run, new, bool(seen))
    return new


def continued(
    run: Run, given: Mapping[str, Any], defaults: Mapping[str, Any], free: Collection[str] = ()
) -> dict[str, Any]:
    """An append's options: the dataset's, unless given. Only the `free` ones may differ."""
    options = dict(given)
    for name, before in run.old["made"]["options"].items() if run.old else ():
        if name not in given:
            continue
        if name in defaults and given[name] == defaults[name]:
            options[name] = before
        elif name not in free and json.loads(json.dumps(given[name])) != before:
            raise UsageError(
                f"The dataset was made with {name}={before!r}, so an append cannot have "
                f"{name}={given[name]!r}. Give the same, or make a separate dataset."
            )
    return options


def _by_content(run: Run, sources: list[Source]) -> list[Entry]:
    others: dict[Source, list[Source]] = {source: [] for source in sources}
    for file, owner in run.owners.items():
        others.get(owner, []).append(file)
    files = [*others, *(file for each in others.values() for file in each)]
    tasks = [Task(_marks, (file,), min(file.size, _PIECES * _PIECE)) for file in files]
    marks = dict(zip(files, run.scan(tasks), strict=True))
    return [
        {
            "name": source.name,
            "id": json_checksum([source.file.name, marks[source]["content"]]),
            **marks[source],
            "others": json_checksum([marks[file]["content"] for file in others[source]]),
        }
        for source in sources
    ]


def _marks(source: Source) -> dict[str, str]:
    """Of a large source only samples are read, so that an append need not read all old ones."""
    with blamed_on(source):
        files = [*walk(source.file)] if source.file.is_dir() else [source.file]
        names = [(relative(file, source.file), size_of(file)) for file in files]
        content = RunningChecksum(json.dumps([source.key, names]).encode())
        chosen = files[:: max(len(files) // 8, 1)]
        starts = [_sample(file, content) for file in [*chosen, *{files[-1]}.difference(chosen)]]
    return {"content": content.hexdigest(), "start": hex_checksum(starts[0])}


def _sample(file: Place, content: RunningChecksum) -> bytes:
    """Add a file's bytes, or enough of them, to a checksum. Gives its first ones."""
    if (size := size_of(file)) > _READ_WHOLE:
        last = size - _PIECE
        starts = [0, *(int(n * _GOLDEN % 1 * last) for n in range(1, _PIECES - 1)), last]
        if isinstance(file, RemotePath):
            pieces = file.read_ranges(starts, [_PIECE] * _PIECES)
        else:
            with file.open("rb", 0) as opened:
                pieces = [os.pread(opened.fileno(), _PIECE, start) for start in starts]
        if len(set(pieces)) > _PIECES // 4:  # Else it is mostly blank, and the samples say little.
            content.update(b"".join(pieces))
            return pieces[0]
    with file.open("rb") as stream:
        content.update(first := stream.read(_PIECE))
        while block := stream.read(1 << 20):
            content.update(block)
    return first


def _check_lookalikes(run: Run, new: list[tuple[Source, Entry]], among_old_ones: bool) -> None:
    old = run.ledger["sources"]
    names, starts = {e["name"] for e in old}, {(e["name"], e["start"]) for e in old}
    contents = {entry["content"]: entry["name"] for entry in old}
    namesakes = []
    for source, entry in new:
        if (source.name, entry["start"]) in starts or (among_old_ones and source.name in names):
            raise source.error(
                "it has changed since it went into the dataset, and an append changes nothing that "
                "is there. Convert everything again; or, if it is a new source, rename it."
            )
        namesakes += [source.name] * (source.name in names)
        if entry["content"] in contents:
            run.warnings.append(
                f"{source} is added, though it seems a copy of {contents[entry['content']]}."
            )
    if namesakes:
        run.warnings.append(
            f"The dataset has other sources named {listing(namesakes, 4)}. These differ from them, "
            "and are added too."
        )
