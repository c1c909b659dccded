"""The plan of `mcap2wds`: settle the fields, then write a few logs a task."""

import functools
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ...formats.episodes import RESERVED, TIMESTAMP, member_name, step_key
from ...formats.errors import UsageError
from ...formats.folder import Location
from ...formats.manifest import new_manifest
from ...formats.shard_series import DEFAULT_SHARD_SIZE, SeriesWriter, join_series, parse_shard_size
from ...formats.units import counted
from ..options import Assignments, assignments, check_field_names
from ..runner import Output, Run, RunFlags, Summary, convert
from ..sources import Locations, Source, find_sources, unique_names
from ..tasks import Task, grouped
from .bags import SUFFIXES, is_bag
from .choosing import make_field
from .clocks import Streams
from .log import Log
from .readings import Field
from .timing import match


def mcap2wds(
    src: Locations,
    out: Location,
    *,
    field: Assignments = None,
    sync: str | None = None,
    shard_size: int | str = DEFAULT_SHARD_SIZE,
    **flags: Unpack[RunFlags],
) -> Summary:
    """Convert MCAP logs into episodes, with a step for each message of the topic `sync`."""
    origins = assignments("--field", field, "NAME=TOPIC[:PATH]")
    check_field_names(origins, RESERVED)
    if not origins or not sync:
        raise UsageError("Give --sync TOPIC and at least one --field NAME=TOPIC[:PATH].")
    job = functools.partial(_convert, origins, sync, parse_shard_size(shard_size))
    return convert(job, find_sources(src, SUFFIXES, is_bag), out, flags)


def _convert(
    origins: dict[str, str], sync: str, shard_size: int, run: Run, sources: list[Source]
) -> Output:
    with Log(sources[0], run.scratch, recover=False) as log:
        fields = [make_field(Streams(log), name, origin) for name, origin in origins.items()]
    named = zip(sources, unique_names(source.stem for source in sources), strict=True)
    groups = grouped(named, lambda pair: pair[0].size, shard_size)
    written = run.write(
        [Task(_write, (g, fields, sync, shard_size), sum(s.size for s, _ in g)) for g in groups]
    )
    episodes = [episode for _, result in written for episode in result["episodes"]]
    manifest = new_manifest(
        "episodes", "mcap2wds", {"field": origins, "sync": sync, "shard_size": shard_size}
    )
    described = {
        f.name: {"member": _member(f), "kind": f.kind, "columns": f.columns} for f in fields
    }
    manifest["episodes"] = {"steps_per_sample": 1, "fields": described, "list": episodes}
    staged = join_series(manifest, [(folder, result["series"]) for folder, result in written])
    steps, early = sum(e["length"] for e in episodes), sum(result["early"] for _, result in written)
    run.notes.append(f"{counted(early, 'step')} left out, before every field had a message.")
    return Output(
        manifest, staged, steps, f"{counted(steps, 'step')} in {counted(len(episodes), 'episode')}"
    )


def _member(field: Field) -> str:
    return member_name(field.name, field.readings[0].extension)


def _write(
    folder: Path, logs: list[tuple[Source, str]], fields: list[Field], sync: str, shard_size: int
) -> Any:
    episodes, early = [], 0
    with SeriesWriter(folder, shard_size) as writer:
        for source, stem in logs:
            with Log(source, folder, recover=False) as log:
                streams = Streams(log)
                clock = streams.get(sync)
                tracks = [field.readings[0].tracks(streams)[0] for field in fields]
                matches = [match(track.stream, clock.times, clock) for track in tracks]
                kept = np.flatnonzero(np.all([m.found for m in matches], axis=0))
                if not len(kept):
                    raise source.error(
                        f"{sync} ends before every field has a message. Choose another --sync."
                    )
                for number, step in enumerate(kept):
                    values = {
                        _member(f): t.value(m.first[step])
                        for f, t, m in zip(fields, tracks, matches, strict=True)
                    }
                    writer.write(step_key(stem, number), {TIMESTAMP: clock.times[step], **values})
            early += len(clock.times) - len(kept)
            start = int(clock.times[kept[0]])
            episodes.append(
                {
                    "source": source.name,
                    "key": stem,
                    "length": len(kept),
                    "start": start,
                    "breaks": [],
                }
            )
        return {"series": writer.finish(), "episodes": episodes, "early": early}
