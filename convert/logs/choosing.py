"""Settling a dataset's fields from its first log."""

from .clocks import Streams
from .paths import Path, parse_path, select
from .readings import Field, Numbers, Reading
from .vectors import STAMPS, VectorLayout


def make_field(streams: Streams, name: str, origin: str) -> Field:
    topic, _, path = origin.partition(":")
    return Field(name, origin, (_reading(streams, topic, parse_path(path)),))


def _reading(streams: Streams, topic: str, path: Path) -> Reading:
    stream = streams.get(topic)
    try:
        value = select(stream.message(0), path)
        while isinstance(value, dict) and len(names := [n for n in value if n not in STAMPS]) == 1:
            path, value = (*path, names[0]), value[names[0]]
        if isinstance(value, str):
            return Reading(topic, path)
        last = next((step for step in reversed(path) if isinstance(step, str)), "")
        return Numbers(topic, path, VectorLayout.of(value, last))
    except ValueError as error:
        raise stream.error(0, error) from None
