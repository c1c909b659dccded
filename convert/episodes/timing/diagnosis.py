"""What is wrong with a log's alignment: an error if it leaves no step, and otherwise warnings."""

import itertools

import numpy as np

from ....formats.units import counted
from ...sources.logs.log import Log
from ..settings import Settings
from .alignment import Alignment, FieldAlignment, live_streams
from .cadence import Cadence
from .durations import format_duration
from .losses import warn_of_losses
from .spans import Spans

_STALE_INTERVALS = 10
_SECOND = 1e9
_MANY_EPISODES = 10
_LOOKING_AHEAD = ("next", "nearest", "linear")


def check_alignment(log: Log, alignment: Alignment, settings: Settings) -> None:
    if not alignment.episodes:
        raise log.source.error(f"it gives no step: {_why_no_step(alignment)}")
    # Where the steps themselves pause or end, no field looks old, so those have their own warnings.
    _warn_of_pauses(log, alignment)
    if alignment.spans is not None and settings.episode_while:
        _warn_of_empty_spans(log, alignment, alignment.spans, settings.episode_while)
    if settings.split_on:
        _warn_of_tiny_episodes(log, alignment, settings.split_on)
    if settings.fps:
        _warn_of_copies(log, alignment)
    else:
        _warn_of_early_end(log, alignment, settings)
    if settings.tolerance is None:
        for aligned in alignment.parts:
            if aligned.field.align != "hold":
                _warn_of_old_values(log, alignment, aligned)
        for aligned in alignment.fields:
            _warn_of_sparse_sources(log, alignment, aligned)
    warn_of_losses(log, alignment, settings)


def _why_no_step(alignment: Alignment) -> str:
    worst = max(alignment.fields, key=lambda field: field.lost_steps).worst_part
    name = worst.field.name + (f"'s {worst.field.topic}" if worst.field.topic else "")
    times = alignment.times
    count = len(times) if alignment.spans is None else alignment.step_count
    if alignment.spans is not None and not count:
        first = (int(alignment.spans.starts[0]) - int(times[0])) / _SECOND
        return (
            f"none falls while the flag of --episode-while is true. The steps last "
            f"{(times[-1] - times[0]) / _SECOND:.3f} s, and it is first true at {first:.3f} s. "
            "Check --sync and --clock."
        )
    if not worst.lost_steps:
        return "--trim leaves nothing of it. Trim less."
    if worst.stale_steps > worst.missing_steps:
        return (
            f"{name} is older than the tolerance at {worst.stale_steps} of {count} steps. "
            f"Raise --tolerance, or use {worst.field.align_flag('hold')}."
        )
    first, last = (worst.field.streams[0].times[[0, -1]] - times[0]) / _SECOND
    return (
        f"{name} has no message for {worst.missing_steps} of {count} steps. The steps last "
        f"{(times[-1] - times[0]) / _SECOND:.3f} s, and its messages run from {first:.3f} s to "
        f"{last:.3f} s. Check --sync and --clock, or use {worst.field.align_flag('nearest')}."
    )


def _warn_of_empty_spans(log: Log, alignment: Alignment, spans: Spans, flag: str) -> None:
    """A flag and a value that change together are a moment apart. So short a span is no loss."""
    is_lost = spans.ends.astype(float) - spans.starts > 2 * alignment.cadence.period
    is_lost[spans.numbers_at(alignment.times[alignment.kept_steps])] = False
    if is_lost.any():
        first = (int(spans.starts[is_lost][0]) - int(alignment.times[0])) / _SECOND
        log.warn(
            f"no step is left of {counted(int(is_lost.sum()), 'episode')} of {flag}, the first at "
            f"{first:.3f} s. Check that every topic runs then, and --tolerance and --trim."
        )


def _warn_of_tiny_episodes(log: Log, alignment: Alignment, value: str) -> None:
    episodes, steps = len(alignment.episodes), len(alignment.kept_steps)
    if episodes > max(steps / 2, _MANY_EPISODES):
        log.warn(
            f"{value} changes at most steps, so --split-on makes {episodes:,} episodes of "
            f"{steps:,} steps. Name a value that stays the same through an episode."
        )


def _warn_of_pauses(log: Log, alignment: Alignment) -> None:
    intervals = np.diff(alignment.times)
    for number, episode in enumerate(alignment.episodes):
        within = slice(episode.steps[0], episode.steps[-1])
        pause = intervals[within][alignment.pauses[within]].max(initial=0)
        if pause:
            log.warn(
                f"in its episode {number} the steps pause for {format_duration(pause)}. Windows "
                "stop there; --split-gap would begin a new episode."
            )


def _warn_of_early_end(log: Log, alignment: Alignment, settings: Settings) -> None:
    streams = live_streams([aligned.field for aligned in alignment.fields])
    last_message = max((int(stream.times[-1]) for stream in streams), default=0)
    if alignment.spans is not None:
        last_message = min(last_message, int(alignment.spans.ends[-1]))
    rest = last_message - int(alignment.times[-1])
    cadence = alignment.cadence
    if rest > max(cadence.longest_interval(settings.tolerance) + cadence.wait, _SECOND):
        log.warn(
            f"the steps end {format_duration(rest)} before its last message. Check the "
            "--sync topic."
        )


def _warn_of_copies(log: Log, alignment: Alignment) -> None:
    """A simulator's messages fall on the very ticks of --fps, so the next one is the latest."""
    taken = [
        (aligned.field, stream, match.item)
        for aligned in alignment.parts
        for stream, match in zip(aligned.field.streams, aligned.matches, strict=True)
        if not stream.is_constant
    ]
    kept = alignment.kept_steps
    for (ahead, stream, items), (present, other, others) in itertools.permutations(taken, 2):
        are_meant_to_differ = ahead.align == "next" and present.align != "next"
        if not are_meant_to_differ or stream.name != other.name:
            continue
        if np.mean(items[kept] == others[kept]) > 0.5:
            log.warn(
                f"at most steps, {ahead.name} has the same message of {stream.name} as "
                f"{present.name}, since `next` takes one at a step's own time. For the following "
                "step's value, read it with a window."
            )
            return


def _warn_of_old_values(log: Log, alignment: Alignment, aligned: FieldAlignment) -> None:
    name = aligned.field.name
    for stream, match in zip(aligned.field.streams, aligned.matches, strict=True):
        cadence = Cadence.of(stream.times)
        interval = cadence.period
        usually = f"comes every {format_duration(interval)}" if interval else "comes once"
        limit = _STALE_INTERVALS * max(interval, alignment.cadence.period) + 1.5 * cadence.wait
        for number, episode in enumerate(alignment.episodes):
            age = match.age[episode.steps].max()
            if 0 < limit < age:
                log.warn(
                    f"in its episode {number}, {name} is up to {format_duration(age)} old, "
                    f"though {stream.name} {usually}. Drop such steps with --tolerance, or allow "
                    f"them with {aligned.field.align_flag('hold')}."
                )


def _warn_of_sparse_sources(log: Log, alignment: Alignment, aligned: FieldAlignment) -> None:
    """An alignment that suits a joined field's quick sources shows a sparse one's future."""
    if not aligned.sources or aligned.field.align not in _LOOKING_AHEAD:
        return
    most = max(len(stream) for stream in aligned.field.streams)
    for source in aligned.sources:
        for stream, match in zip(source.field.streams, source.matches, strict=True):
            age = match.age[alignment.kept_steps].max()
            is_sparse = _STALE_INTERVALS * len(stream) < most and not stream.is_constant
            if is_sparse and age > _STALE_INTERVALS * alignment.cadence.period:
                log.warn(
                    f"{aligned.field.name} sees the future of {stream.name}, whose messages are "
                    f"up to {format_duration(age)} from their steps. If that topic is sent only "
                    f"when it changes, use {source.field.align_flag('hold')}."
                )
