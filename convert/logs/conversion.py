"""The plan of `mcap2wds`: settle the fields from the first log, then write a few logs a task."""

import dataclasses
import functools
import itertools
import os
from typing import Any, Unpack

from ...formats.episodes import RESERVED, rgb_layout
from ...formats.errors import UsageError
from ...formats.folder import Location
from ...formats.layouts import describe_layout, plain_size
from ...formats.manifest import Manifest, new_manifest
from ...formats.shard_series import join_series
from ...formats.units import counted
from ..options import check_field_names
from ..runner import Output, Run, Summary, convert
from ..sources import Locations, Source, find_sources, unique_names
from ..statistics import describe, merge_tallies, quantile
from ..tasks import Task, grouped
from .bags import SUFFIXES, is_bag
from .choosing import choose
from .clocks import Streams
from .episode_values import read_table
from .joints import Joints
from .log import Log
from .options import LogFlags, LogOptions, parse_selection, take_options
from .readings import Field
from .timing import format_duration
from .writing import Recording, constant_member, member_of, stats_shape, write_logs

_QUANTILES = {"q01": 0.01, "q99": 0.99}
_LOGS_A_TASK = 256  # Small logs are slow for their size, and should still spread over workers.


def mcap2wds(src: Locations, out: Location, **flags: Unpack[LogFlags]) -> Summary:
    """Convert MCAP logs into shards of time-aligned episodes.

    Args:
        field: `{"state": "/joint_states:position"}`. By default, every topic that can be a field.
        sync: A step for each message of this topic. Or `fps`, or `by_index`.
        align: `{"action": "next"}`; also "latest" (the default), "nearest", "linear" or "hold".
        tolerance: Drop the steps with an older value: "50ms", or a number of seconds.
        config: A TOML file of these options, which `convert mcap2wds --help` lists in full.
    """
    given = take_options(flags)
    options, chosen = LogOptions.parse(given), parse_selection(given.get("select"))
    folders: dict[str, list[Source]] = {}
    for source in (found := find_sources(src, SUFFIXES, is_bag)):
        folders.setdefault(os.path.dirname(os.path.abspath(source.path)), []).append(source)
    sources = [s for each in folders.values() for s in each[chosen]] if "select" in given else found
    if not sources:
        raise UsageError(f"--select {given['select']} leaves none of the {len(found)} logs.")
    values = read_table(given["episode_values"], sources) if "episode_values" in given else {}
    return convert(functools.partial(_convert, options, values), sources, out, flags)


def _convert(
    options: LogOptions, values: dict[Source, dict[str, Any]], run: Run, sources: list[Source]
) -> Output:
    with Log(sources[0], run.scratch, options.recover) as log:
        fields, timing = choose(streams := Streams(log, options.clock), options, run.notes)
    options = dataclasses.replace(options, timing=timing)
    constants = values.get(sources[0], {}) | ({"task": ""} if options.task else {})
    check_field_names(
        [*(f.name for f in fields), *values.get(sources[0], ()), *["task"] * bool(options.task)],
        RESERVED,
    )
    recordings = [
        Recording(source, stem, values.get(source, {}), {} if number else streams.made)
        for number, (source, stem) in enumerate(
            zip(sources, unique_names(s.stem for s in sources), strict=True)
        )
    ]
    groups = grouped(
        recordings,
        lambda r: max(r.source.size, min(options.shard_size // _LOGS_A_TASK, 1 << 20)),
        options.shard_size,
    )
    written = run.write(
        [Task(write_logs, (g, fields, options), sum(r.source.size for r in g)) for g in groups]
    )
    results = [result for _, result in written]

    made = dataclasses.asdict(options) | {"images": options.images._asdict()}
    manifest = new_manifest("episodes", "mcap2wds", made)
    described = {
        f.name: {
            "member": member_of(f.name, f.readings[0].extension, options),
            "kind": f.kind,
            "columns": f.columns,
            "from": f.origin,
            "align": f.align,
        }
        for f in fields
    }
    for name, value in constants.items():
        described[name] = {
            "member": constant_member(name, value, options),
            "kind": "text" if isinstance(value, str) else "number",
            "columns": [],
        }
    episodes = [episode for result in results for episode in result["episodes"]]
    manifest["episodes"] = {
        "steps_per_sample": options.steps_per_sample,
        "fields": described,
        "list": episodes,
    }
    shapes = {
        field.name: stats_shape(field) for field in fields if field.kind in ("number", "array")
    }
    manifest["stats"] = {
        name: describe(merge_tallies(tallies), shapes.get(name, ()), _QUANTILES)
        for name in described
        if (tallies := [result["stats"][name] for result in results if name in result["stats"]])
    }
    staged = join_series(manifest, [(folder, result["series"]) for folder, result in written])
    for a, b in itertools.combinations(fields, 2):
        if (
            isinstance(a.readings[0], Joints)
            and a.readings[0].all_joints
            and a.columns != b.columns
            and {*a.columns} == {*b.columns}
        ):
            run.warnings.append(
                f"{a.name} and {b.name} have the same joints in different orders. Name "
                f"them, as in position[{','.join(a.columns)}]."
            )
    run.notes += _notes(manifest, fields, results)
    run.warnings += [warning for result in results for warning in result["warnings"]]
    steps = sum(episode["length"] for episode in episodes)
    return Output(
        manifest, staged, steps, f"{counted(steps, 'step')} in {counted(len(episodes), 'episode')}"
    )


def _notes(manifest: Manifest, fields: list[Field], results: list[dict[str, Any]]) -> list[str]:
    notes, packed = [], manifest["episodes"]["steps_per_sample"] > 1
    for number, field in enumerate(fields):
        reports = [result["reports"][number] for result in results]
        total = {
            key: sum(r[key] for r in reports) for key in ("intervals", "span", "missing", "stale")
        }
        ages = merge_tallies([report["ages"] for report in reports])
        layout = manifest["fields"][manifest["episodes"]["fields"][field.name]["member"]]
        if field.kind == "number":
            layout = layout | {"shape": field.shape}
        elif field.kind == "image":
            layout = rgb_layout(layout)
        facts = [describe_layout(layout) or "text"]
        facts += [f"{total['intervals'] / total['span'] * 1e9:.4g} Hz"] if total["span"] else []
        facts += [
            f"{field.align}, age {format_duration(quantile(ages, 0.5))} (worst "
            f"{format_duration(ages['max'][0])})"
        ]
        facts += [f"no message for {counted(total['missing'], 'step')}"] * bool(total["missing"])
        facts += [f"too old at {counted(total['stale'], 'step')}"] * bool(total["stale"])
        notes.append(f"{field.name} = {field.origin}: {', '.join(facts)}")
    notes.append(f"{counted(sum(result['dropped'] for result in results), 'step')} dropped.")
    sizes = [plain_size(layout) for layout in manifest["fields"].values()]
    if (
        not packed
        and all(f.kind in ("number", "text") for f in fields)
        and sum(sizes) < 256 * len(sizes)
    ):
        notes.append("Tar headers are most of this. --steps-per-sample 1024 makes it far smaller.")
    return notes
