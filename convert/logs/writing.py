"""One task of `mcap2wds`: a few logs, aligned and written."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...formats.episodes import TIMESTAMP, member_name, step_key
from ...formats.layouts import Layout
from ...formats.shard_series import SeriesWriter
from ..sources import Source
from ..statistics import Gatherer
from .clocks import Streams
from .episode_values import metadata_record, task_of
from .joints import Joints, find_rosters
from .log import Log
from .options import LogOptions
from .readings import Field, Track
from .timing import Alignment, Match, align
from .vectors import exactly

_MOST_COLUMNS = 256  # A longer vector gets one set of statistics for all its numbers.


class Recording(NamedTuple):
    source: Source
    stem: str
    values: dict[str, Any]
    """Fields that are the same at every step."""
    known: dict[object, Any]
    """What choosing the fields has already found out about it."""


def member_of(name: str, extension: str, options: LogOptions) -> str:
    return member_name(
        name, "json" if extension == "txt" and options.steps_per_sample > 1 else extension
    )


def constant_member(name: str, value: Any, options: LogOptions) -> str:
    return member_of(name, "txt" if isinstance(value, str) else "npy", options)


def stats_shape(field: Field) -> tuple[int, ...]:
    if field.kind == "array":
        return (len(field.columns),) if field.columns else ()
    return field.shape if np.prod(field.shape) <= _MOST_COLUMNS else ()


def write_logs(
    folder: Path,
    recordings: list[Recording],
    fields: list[Field],
    options: LogOptions,
    like: dict[str, Layout] | None,
) -> Any:
    with SeriesWriter(folder, options.shard_size, like) as writer:
        task = _Task(writer, fields, options)
        for recording in recordings:
            with Log(recording.source, folder, options.recover) as log:
                task.add(recording, log)
        return task.result()


@dataclass
class _Report:
    """What the summary says of a field."""

    ages: Gatherer
    intervals: int = 0
    span: int = 0
    missing: int = 0
    stale: int = 0


class _Task:
    def __init__(self, writer: SeriesWriter, fields: list[Field], options: LogOptions) -> None:
        self._writer, self._fields, self._options = writer, fields, options
        self._episodes: list[dict[str, Any]] = []
        self._warnings: list[str] = []
        self._dropped = 0
        self._reports = [_Report(Gatherer(1)) for _ in fields]
        self._stats = {
            f.name: Gatherer(int(np.prod(stats_shape(f))))
            for f in fields
            if f.kind in ("number", "array")
        }

    def add(self, recording: Recording, log: Log) -> None:
        options, streams = self._options, Streams(log, self._options.clock)
        streams.made |= recording.known
        readings = [reading for field in self._fields for reading in field.readings]
        streams.prepare(r.topic for r in readings if r.topic in log.channels)
        find_rosters(streams, (r.topic for r in readings if isinstance(r, Joints)))
        parts = [[reading.tracks(streams) for reading in field.readings] for field in self._fields]
        tracks = [[*itertools.chain(*each)] for each in parts]
        fields = [
            dataclasses.replace(f, align="latest")
            if f.seems_latched and len(each[0].stream) > 1
            else f
            for f, each in zip(self._fields, tracks, strict=True)
        ]
        alignment = align(streams, fields, tracks, options.timing)
        constants = recording.values | (
            {"task": task_of(log, options.task)} if options.task else {}
        )
        extras = (
            {"metadata": {n: metadata_record(log, n) for n in options.metadata}}
            if options.metadata
            else {}
        )
        getters = [
            _getter(*each) for each in zip(self._fields, parts, alignment.matches, strict=True)
        ]
        written = 0
        for steps, breaks in alignment.episodes:
            rows = self._rows(alignment.times, steps, getters, constants)
            for first in range(0, len(steps), size := options.steps_per_sample):
                sample = _packed([*itertools.islice(rows, size)]) if size > 1 else next(rows)
                try:
                    self._writer.write(step_key(recording.stem, written + first), sample)
                except ValueError as error:
                    raise log.source.error(f"step {written + first}: {error}.") from None
            place = {"source": recording.source.name, "key": recording.stem, "first_step": written}
            times = {
                "length": len(steps),
                "start": int(alignment.times[steps[0]]),
                "breaks": breaks,
            }
            self._episodes.append(place | times | extras)
            written += len(steps)
        self._note(tracks, alignment)
        self._warnings += log.warnings

    def result(self) -> dict[str, Any]:
        return {
            "series": self._writer.finish(),
            "episodes": self._episodes,
            "warnings": self._warnings,
            "dropped": self._dropped,
            "reports": [vars(report) | {"ages": report.ages.result()} for report in self._reports],
            "stats": {
                name: found for name, each in self._stats.items() if (found := each.result())
            },
        }

    def _rows(
        self,
        times: np.ndarray,
        steps: np.ndarray,
        getters: list[Callable[[int], Any]],
        constants: dict[str, Any],
    ) -> Iterator[dict[str, Any]]:
        fixed = {constant_member(n, v, self._options): v for n, v in constants.items()}
        members = [member_of(f.name, f.readings[0].extension, self._options) for f in self._fields]
        for name, value in constants.items():
            if not isinstance(value, str):
                self._stats.setdefault(name, Gatherer(1)).add(np.full(len(steps), value))
        for step in steps.tolist():
            row = {TIMESTAMP: times[step]}
            for field, member, getter in zip(self._fields, members, getters, strict=True):
                row[member] = value = getter(step)
                if field.name in self._stats:
                    self._stats[field.name].add(value)
            yield row | fixed

    def _note(self, tracks: list[list[Track]], alignment: Alignment) -> None:
        steps = np.concatenate([episode.steps for episode in alignment.episodes])
        self._dropped += len(alignment.times) - len(steps)
        for number, report in enumerate(self._reports):
            slowest = min((track.stream.times for track in tracks[number]), key=len)
            report.intervals += len(slowest) - 1
            report.span += int(slowest[-1] - slowest[0])
            report.missing += alignment.missing[number]
            report.stale += alignment.stale[number]
            report.ages.add(
                np.max([match.age[steps] for match in alignment.matches[number]], axis=0)
            )


def _packed(rows: list[dict[str, Any]]) -> dict[str, Any]:
    columns = {member: [row[member] for row in rows] for member in rows[0]}
    return {
        m: values if isinstance(values[0], str) else np.stack(values)
        for m, values in columns.items()
    }


def _getter(field: Field, parts: list[list[Track]], matches: list[Match]) -> Callable[[int], Any]:
    """The field's value at a step."""
    tracks = [*itertools.chain(*parts)]
    dtype = field.dtype if field.kind == "number" else None
    getters = [
        _track_getter(track, match, dtype) for track, match in zip(tracks, matches, strict=True)
    ]
    if len(tracks) == 1:
        return getters[0]
    sizes = [int(np.prod(layout.shape)) for layout in field.layouts]
    places = [
        start + (np.arange(size) if track.places is None else track.places)
        for each, size, start in zip(parts, sizes, np.cumsum([0, *sizes]), strict=False)
        for track in each
    ]

    def joined(step: int) -> np.ndarray:
        vector = np.empty(sum(sizes), dtype)
        for where, getter in zip(places, getters, strict=True):
            vector[where] = np.ravel(getter(step))
        return vector

    return joined


def _track_getter(track: Track, match: Match, dtype: str | None) -> Callable[[int], Any]:
    @functools.lru_cache(maxsize=2)  # A slow topic's message serves many steps.
    def value(index: int) -> Any:
        found = track.value(index)
        try:
            return exactly(found, dtype) if dtype else found
        except ValueError as error:
            raise track.stream.error(index, error) from None

    def at(step: int) -> Any:
        first = value(index := int(match.message[step]))
        if not (weight := match.weight[step]):
            return first
        return (first * (1 - weight) + value(index + 1) * weight).astype(dtype)

    return at
