"""A log's topics as streams: messages in the order of one clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...formats.errors import SourceError
from .log import Log


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    times: np.ndarray
    message: Callable[[int], Any]
    error: Callable[[int, object], SourceError]


class Streams:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._streams: dict[str, Stream] = {}

    def get(self, name: str) -> Stream:
        if name not in self._streams:
            topic = self.log.topic(name)
            if not len(topic):
                raise self.log.source.error(
                    f"{name} has no message. Choose other topics with --field."
                )
            order = np.argsort(topic.log_times, kind="stable")
            self._streams[name] = Stream(
                name,
                topic.log_times[order],
                lambda number: topic.message(int(order[number])),
                lambda number, cause: topic.error(int(order[number]), cause),
            )
        return self._streams[name]
