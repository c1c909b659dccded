"""The plan of `mcap2wds`: choose the fields from the first log, then write a few logs a task."""

import contextlib
import functools
from typing import NamedTuple

from ...formats.errors import UsageError, listing
from ...formats.kinds.clips import CLIP_VERSION
from ...formats.kinds.episodes import RESERVED, EpisodeSchema, EpisodeSet, FieldEntry
from ...formats.layouts import Layout
from ...formats.records import Json, Record, from_json
from ...formats.statistics.tallies import QUANTILES, Tally, merge_tallies
from ...formats.storage.opening import place_of
from ...formats.storage.places import Location, Place
from ...formats.units import counted
from ..options.keywords import takes_options
from ..options.parsers import check_field_names
from ..runner.appending import Existing
from ..runner.contents import Shards
from ..runner.conversion import run_converter
from ..runner.converter import Converter, Output, Plan
from ..runner.run import Run
from ..runner.summary import Summary
from ..runner.tasks import Task, Written
from ..sources.files import Locations, Source, unique_names
from ..sources.logs.container.unpacked import unpacked_chunks
from ..sources.logs.finding import find_logs
from ..sources.logs.log import Log
from ..sources.logs.messages.streams import LogScan, Streams
from .cameras import check_companions, encoding_of, for_choosing, with_cameras_settled
from .fields.choosing import Chosen, FieldMemo, choose, choose_again
from .fields.clocks import clocks_for
from .fields.constants import Constants, constant_member, read_constants
from .fields.tasks import has_constant_task
from .grouping import effort_of, group_logs
from .long_logs import count_shares, long_log, scan_long_logs
from .options import EpisodeOptions
from .selecting import select_logs
from .settings import Settings
from .summarizing import summarize
from .writing import LogToWrite, WrittenLogs, write_logs


class EpisodeMemo(Record, frozen=True):
    """What an append needs besides the manifest."""

    fields: dict[str, FieldMemo]
    tallies: dict[str, Tally]


ExistingEpisodes = Existing[EpisodeSchema, EpisodeMemo]


@takes_options(EpisodeOptions)
def mcap2wds(src: Locations, out: Location, options: EpisodeOptions) -> Summary:
    """Convert MCAP logs and ROS bags into shards of time-aligned episodes.

    `field` and `align` may be mappings, as in `field={"state": "/joint_states:position"}`. A
    duration is text with its unit, such as "50ms", or a number of seconds.
    """
    try:
        return run_converter(_Episodes(src, options), out)
    finally:
        long_log.close()
        unpacked_chunks.clear()


class _Episodes(Converter[EpisodeSchema, EpisodeMemo]):
    name = "mcap2wds"
    kind = "episodes"
    schema_type = EpisodeSchema
    memo_type = EpisodeMemo
    can_run_again = True

    def __init__(self, src: Locations, options: EpisodeOptions) -> None:
        super().__init__(options)
        self._src = src
        self._options = options
        self._constants: dict[Source, Constants] = {}

    def settings(self) -> Settings:
        return Settings.of(self._options)

    def find(self, run: Run, existing: ExistingEpisodes | None) -> list[Source]:
        sources, warnings = find_logs(self._src)
        run.warnings += warnings
        if existing:
            run.warnings += _changed_cut_warnings(existing.settings, run.settings)
        if self._options.select is not None:
            sources = select_logs(run, sources, self._options.select, self._options.select_overall)
        if self._options.episode_values is not None:
            table = place_of(self._options.episode_values)
            self._constants = read_constants(table, sources, _dtypes(existing) if existing else {})
        return sources

    def plan(
        self, run: Run, sources: list[Source], existing: ExistingEpisodes | None
    ) -> Plan[WrittenLogs]:
        settings = from_json(run.settings, Settings)
        encoding_of(settings)  # To refuse bad flags before any log is read.
        memos = existing.memo.fields if existing else {}
        origins = [memo.origin for memo in memos.values()] or list(settings.origins.values())
        shares = count_shares(sources, settings.shard_size)
        scans = scan_long_logs(run, shares, settings, origins)

        first = sources[0]
        chosen, scans[first] = run.scan_first(
            Task(_choose_from_log, (log, run.scratch, settings, memos, scans.get(log)), weight=0)
            for log in sources
        )
        entries = _field_entries(chosen, self._constants.get(first, {}))
        if existing:
            _check_same_fields(first, entries, existing.schema.episodes.fields)

        old_keys = [episode.key for episode in existing.schema.episodes.entries] if existing else []
        keys = unique_names((source.stem for source in sources), besides=old_keys)
        logs = [
            LogToWrite(source, key, self._constants.get(source, {}), scans.get(source))
            for source, key in zip(sources, keys, strict=True)
        ]
        like = existing.fields if existing else None
        tasks = [_task(group, chosen, like) for group in group_logs(logs, chosen)]
        assemble = functools.partial(_assemble, run, sources, chosen, entries, existing)
        return Plan(
            tasks,
            WrittenLogs,
            assemble,
            effort=effort_of(chosen),
            trials=lambda: [_task([log], chosen, like) for log in logs],
        )


def _dtypes(dataset: ExistingEpisodes) -> dict[str, str]:
    """Of each field, with "" for text."""
    fields = dataset.schema.episodes.fields
    return {name: dataset.fields[field.member].dtype or "" for name, field in fields.items()}


class _FirstLog(NamedTuple):
    chosen: Chosen
    scan: LogScan


def _choose_from_log(
    source: Source,
    scratch: Place,
    settings: Settings,
    memos: dict[str, FieldMemo],
    scan: LogScan | None,
) -> _FirstLog:
    """Only an append has `memos`, and only a long log has a `scan` yet."""
    with contextlib.ExitStack() as opened:
        if scan is None:
            log = opened.enter_context(Log(source, scratch, settings.recover, settings.definitions))
        else:
            log = long_log.open(source, settings)
        streams = Streams(log, clocks_for(log, settings), scan)
        plain = for_choosing(settings)
        chosen = choose_again(streams, plain, memos) if memos else choose(streams, plain)
        return _FirstLog(with_cameras_settled(chosen, settings.steps_per_sample), streams.scan)


def _field_entries(chosen: Chosen, from_table: Constants) -> dict[str, FieldEntry]:
    """What the manifest says of each field, the constant ones included."""
    fields, settings = chosen.fields, chosen.settings
    task: Constants = {"task": ""} if has_constant_task(fields, settings) else {}
    check_field_names([*(field.name for field in fields), *from_table, *task], RESERVED)
    entries = {}
    for field in fields:
        member = field.member(settings.steps_per_sample)
        entries[field.name] = FieldEntry(
            member, field.kind, field.columns, field.origin, field.align
        )
    for name, value in (from_table | task).items():
        member = constant_member(name, value, settings.steps_per_sample)
        entries[name] = FieldEntry(member, "text" if isinstance(value, str) else "number", [])
    check_companions({name: entry.member for name, entry in entries.items()})
    return entries


def _changed_cut_warnings(first: Json, now: Json) -> list[str]:
    """An append may cut its logs otherwise, but a cache's user expects all to be cut anew."""
    before, after = from_json(first, Settings), from_json(now, Settings)
    return [
        f"--{name.replace('_', '-')} differs from the dataset's, and holds only for logs that are "
        "added now. To apply it to all, convert them again."
        for name in ("trim", "tolerance", "split_gap")
        if getattr(before, name) != getattr(after, name)
    ]


def _check_same_fields(
    source: Source, new: dict[str, FieldEntry], old: dict[str, FieldEntry]
) -> None:
    if list(new) != list(old):
        raise UsageError(
            f"The dataset has the fields {listing(old)}, and this append has {listing(new)}. Give "
            "the same columns in --episode-values, in the same order."
        )
    for name in new:
        for part in ("member", "columns"):
            ours, theirs = getattr(new[name], part), getattr(old[name], part)
            if ours != theirs:
                raise source.error(
                    f"its {name} has the {part} {ours}, but the dataset's has {theirs}. Make a "
                    "separate dataset."
                )


def _task(
    logs: list[LogToWrite], chosen: Chosen, like: dict[str, Layout] | None
) -> Task[WrittenLogs]:
    shared = (chosen.fields, chosen.settings, like)
    # Which log has a scan depends on which comes first, and finished work is as good without.
    depends_on = ([log._replace(scan=None) for log in logs], shared)
    return Task(write_logs, (logs, *shared), sum(log.size for log in logs), depends_on)


def _assemble(
    run: Run,
    sources: list[Source],
    chosen: Chosen,
    entries: dict[str, FieldEntry],
    existing: ExistingEpisodes | None,
    written: list[Written[WrittenLogs]],
) -> Output:
    results = [each.result for each in written]
    episodes = [episode for result in results for episode in result.episodes]
    old_episodes = existing.schema.episodes.entries if existing else []
    old_tallies = existing.memo.tallies if existing else {}
    tallies = _merge_by_field(list(entries), [old_tallies, *(r.tallies for r in results)])
    listed = old_episodes + episodes
    clips = [length for episode in listed for length in episode.clips]
    schema = EpisodeSchema(
        EpisodeSet(max(clips, default=chosen.settings.steps_per_sample), entries, listed),
        _statistics(chosen, tallies),
    )
    series = [Written(each.folder, each.result.series) for each in written]
    summarize(run, sources, chosen, results)
    steps = sum(episode.length for episode in episodes)
    return Output(
        Shards(schema, series, CLIP_VERSION if clips else 1),
        samples=steps,
        headline=f"{counted(steps, 'step')} in {counted(len(episodes), 'episode')}",
        memo=EpisodeMemo({field.name: FieldMemo.of(field) for field in chosen.fields}, tallies),
        settings=chosen.settings,
    )


def _merge_by_field(names: list[str], parts: list[dict[str, Tally]]) -> dict[str, Tally]:
    found = {name: [part[name] for part in parts if name in part] for name in names}
    return {name: merge_tallies(tallies) for name, tallies in found.items() if tallies}


def _statistics(chosen: Chosen, tallies: dict[str, Tally]) -> dict[str, Json]:
    shapes = {field.name: field.statistics_shape for field in chosen.fields}
    return {
        name: tally.describe(shapes.get(name) or (), QUANTILES) for name, tally in tallies.items()
    }
