"""JointState messages, matched by the joints' names whatever their order or publisher."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...formats.errors import listing, suggest
from .clocks import Stream, Streams
from .log import Topic
from .paths import Path, select
from .readings import Numbers, Track
from .vectors import VectorLayout, exactly

QUANTITIES = ("position", "velocity", "effort")

_MOST_PATTERNS = 64


class Rosters(NamedTuple):
    """The distinct lists of names on a topic, and which one each message has (None if one)."""

    lists: list[tuple[str, ...]]
    of_message: np.ndarray | None


def is_joint_state(message: Any) -> bool:
    if not isinstance(message, dict) or "position" not in message:
        return False
    names = message.get("name")
    return isinstance(names, list) and bool(names) and all(isinstance(n, str) for n in names)


def find_rosters(streams: Streams, names: Iterable[str]) -> None:
    """Look at every message, so that a rare publisher is not missed, but decode hardly any."""
    topics = [
        streams.log.topic(n) for n in dict.fromkeys(names) if (Rosters, n) not in streams.made
    ]
    readers = {topic.name: _RosterReader(topic) for topic in topics}
    for topic, start, stop in streams.log.sweep(topics):
        if not (streams.glance and start):
            readers[topic.name].read(start, stop)
    for name, reader in readers.items():
        streams.made[Rosters, name] = Rosters(
            [*reader.lists], reader.found if len(reader.lists) > 1 else None
        )


class _RosterReader:
    def __init__(self, topic: Topic) -> None:
        self.lists: dict[tuple[str, ...], int] = {}
        self.found = np.zeros(len(topic), np.int32)
        self._topic = topic
        self._patterns: dict[int, list[tuple[int, int, bytes, int]]] = {}
        self._latest: tuple[int, int, bytes, int] | None = None

    def read(self, start: int, stop: int) -> None:
        # A message as long as a known one, with the same bytes around the names, has those names.
        if self._latest and self._topic.all_have(start, stop, *self._latest[:3]):
            self.found[start:stop] = self._latest[3]
            return
        found = []
        for number, (_, payload) in enumerate(self._topic.raw(start, stop), start):
            for low, high, known, roster in self._patterns.get(len(payload), ()):
                if payload[low:high].tobytes() == known:
                    found.append(roster)
                    self._latest = len(payload), low, known, roster
                    break
            else:
                found.append(self._learn(number, bytes(payload)))
        self.found[start:stop] = found

    def _learn(self, number: int, data: bytes) -> int:
        message = self._topic.message(number)
        names = tuple(message["name"]) if is_joint_state(message) else ()
        if len(set(names)) < len(names):
            raise self._topic.error(number, f"it names a joint twice: {listing(names)}.")
        roster = self.lists.setdefault(names, len(self.lists))
        words = [name.encode() for name in names]
        patterns = self._patterns.setdefault(len(data), [])
        if words and all(word in data for word in words) and len(patterns) < _MOST_PATTERNS:
            low = max(min(map(data.find, words)) - 8, 0)
            high = max(data.rfind(word) + len(word) for word in words) + 1
            patterns.append((low, high, data[low:high], roster))
        return roster


@dataclass(frozen=True)
class Joints(Numbers):
    """`layout.columns` are the joints. `all_joints` is empty if the user named those to take."""

    joints: tuple[str, ...]
    all_joints: tuple[str, ...]

    @classmethod
    def of(cls, streams: Streams, topic: str, path: Path, known: tuple[str, ...]) -> "Joints":
        """`known` is the topic's joints, if an earlier log has settled them. Raises ValueError."""
        stream, rosters = streams.get(topic), _rosters(streams, topic)
        used = (
            [0]
            if rosters.of_message is None
            else dict.fromkeys(rosters.of_message[stream.order].tolist())
        )
        known = known or tuple(
            dict.fromkeys(name for number in used for name in rosters.lists[number])
        )
        chosen: Any = path[1] if len(path) == 2 else ()
        if named := isinstance(chosen, tuple) and not all(
            n.lstrip("-").isdigit() and n not in known for n in chosen
        ):
            for name in (name for name in chosen if name not in known):
                raise ValueError(f"there is no joint {name}. {suggest(name, known)}")
        else:
            chosen = select(list(known), path[1:])
        joints = (chosen,) if isinstance(chosen, str) else tuple(chosen)
        if not joints:
            raise ValueError("the path selects no joint.")
        shape = () if isinstance(chosen, str) else (len(joints),)
        dtype = np.asarray(select(stream.message(0), path[:1])).dtype.name
        return cls(
            topic,
            path[:1],
            VectorLayout(shape, dtype, shape, joints),
            joints,
            () if named else known,
        )

    def tracks(self, streams: Streams) -> list[Track]:
        """One for each group of joints that always come together."""
        stream, rosters = streams.get(self.topic), _rosters(streams, self.topic)
        present = {name for roster in rosters.lists for name in roster}
        if odd := (set(self.joints) - present) or (
            self.all_joints and present - set(self.all_joints)
        ):
            raise streams.log.source.error(
                f"the joints of {self.topic} differ from the first log's in "
                f"{listing(sorted(odd))}. "
                f"Name those that every log has, as in {self.path[0]}[{self.joints[0]},...]."
            )
        groups: dict[tuple[bool, ...], list[int]] = {}
        for place, name in enumerate(self.joints):
            groups.setdefault(tuple(name in roster for roster in rosters.lists), []).append(place)
        tracks = []
        for within, places in groups.items():
            kept = (
                np.array([True])
                if rosters.of_message is None
                else np.array(within)[rosters.of_message[stream.order]]
            )
            tracks.append(self._group(stream.only(kept), places, len(groups) > 1))
        return tracks

    def _group(self, stream: Stream, places: list[int], partial: bool) -> Track:
        def value(number: int) -> Any:
            message = stream.message(number)
            names, values = message["name"], message.get(self.path[0])
            try:
                if not isinstance(values, np.ndarray) or values.shape != (len(names),):
                    raise ValueError(
                        f"it has {len(names)} names, but not as many numbers in {self.path[0]}."
                    )
                picked = exactly(
                    values[[names.index(self.joints[p]) for p in places]], self.layout.dtype
                )
            except ValueError as error:
                raise stream.error(number, error) from None
            return picked if self.layout.shape else picked[0]

        return Track(stream, value, np.array(places) if partial else None)


def _rosters(streams: Streams, topic: str) -> Rosters:
    find_rosters(streams, [topic])
    found: Rosters = streams.made[Rosters, topic]
    return found
