"""A log's topics as streams: messages in the order of one clock."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...formats.errors import SourceError
from .log import Log, Topic

CLOCKS = ("log", "publish", "header")

_STAMP_FIELDS = (("sec", "nanosec"), ("secs", "nsecs"), ("sec", "nsec"), ("seconds", "nanos"))


@dataclass(frozen=True, eq=False)
class Stream:
    """`order` has each message's number in its topic.

    A `constant` stream has one value for all time. In a `stepwise` one, item i belongs to step i.
    """

    name: str
    times: np.ndarray
    order: np.ndarray
    decode: Callable[[int], Any]
    blame: Callable[[int, object], SourceError]
    constant: bool = False
    stepwise: bool = False
    is_video: bool = False

    def __len__(self) -> int:
        return len(self.times)

    def message(self, number: int) -> Any:
        return self.decode(int(self.order[number]))

    def error(self, number: int, cause: object) -> SourceError:
        return self.blame(int(self.order[number]), cause)

    def only(self, kept: np.ndarray) -> "Stream":
        if kept.all():
            return self
        return Stream(self.name, self.times[kept], self.order[kept], self.decode, self.blame)


class Streams:
    def __init__(self, log: Log, clock: str, glance: bool = False) -> None:
        """With `glance`, only the start of each topic is searched for joints."""
        self.log, self.clock, self.glance = log, clock, glance
        self.made: dict[object, Any] = {}
        """What readings have worked out about this log, so that several can share it."""
        self._streams: dict[str, Stream] = {}

    def get(self, name: str) -> Stream:
        self.prepare([name])
        return self._streams[name]

    def prepare(self, names: Iterable[str]) -> None:
        """Find the times of several topics in one pass over the log."""
        topics = [
            self.log.topic(name) for name in dict.fromkeys(names) if name not in self._streams
        ]
        for topic in topics:
            if not len(topic):
                raise self.log.source.error(
                    f"{topic.name} has no message. Choose other topics with --field."
                )
        times = {topic.name: topic.log_times.copy() for topic in topics}
        for topic, start, stop in self.log.sweep(topics if self.clock != "log" else []):
            if self.clock == "publish":
                found = [published for published, _ in topic.raw(start, stop)]
            else:
                found = [_header_time(topic, number) for number in range(start, stop)]
            if not all(0 <= time < 1 << 63 for time in found):
                raise topic.error(
                    start, f"a {self.clock} time from here on is out of range. Use --clock log."
                )
            times[topic.name][start:stop] = found
        for topic in topics:
            order = np.argsort(found_times := times[topic.name], kind="stable")
            if self.clock != "log" and found_times.max() > 10**17 and not found_times.all():
                raise topic.error(
                    int(order[0]),
                    f"its {self.clock} time is 0, unlike the others'. Use --clock log.",
                )
            if self.clock != "log" and len(topic) > 1 and not found_times.any():
                raise topic.error(
                    0, f"its {self.clock} time is 0, like all the others. Use --clock log."
                )
            self._streams[topic.name] = Stream(
                topic.name, found_times[order], order, topic.message, topic.error
            )


def stamp_of(message: Any) -> int | None:
    """The time in a message's header, in nanoseconds."""
    if not isinstance(message, dict):
        return None
    holder = message["header"] if isinstance(message.get("header"), dict) else message
    stamp: Any = holder.get("stamp", holder.get("timestamp"))
    for names in _STAMP_FIELDS if isinstance(stamp, dict) else ():
        if all(
            isinstance(stamp.get(name), np.number) and np.isfinite(stamp[name]) for name in names
        ):
            return int(stamp[names[0]]) * 10**9 + int(stamp[names[1]])
    return None


def _header_time(topic: Topic, number: int) -> int:
    if (time := stamp_of(topic.message(number))) is None:
        raise topic.error(
            number,
            "it has no header stamp, and clocks are never mixed. Use --clock log or publish.",
        )
    return time
