"""What a target is, and how one reads its input from a file or a folder."""

import functools
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from shardmill.convert.sources.files import Source
from shardmill.formats import ShardmillError
from shardmill.formats.storage.opening import place_of

SCRATCH = Path("/dev/shm/shardmill-fuzz") / str(os.getpid())
"""In memory, since writing each input to a disk can take many times as long as parsing it."""


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: Callable[[], Iterable[bytes]]
    refusal: type[Exception] = ValueError
    """What it may raise. A codec raises ValueError; what knows a file's name does better."""


def as_file(data, name="input"):
    path = SCRATCH / name
    path.write_bytes(data)
    return path


def as_source(data, name="input"):
    return Source.at(place_of(as_file(data, name)))


def folder_target(make, patterns, read):
    """An input replaces one of the matching files in a folder, and its first byte says which.

    `make` fills a folder with examples, a subfolder each. `read` is given the one that has changed.
    """

    @functools.cache
    def files():
        root = SCRATCH / make.__name__
        shutil.rmtree(root, ignore_errors=True)
        root.mkdir()
        make(root)
        found = sorted({file for each in patterns for file in root.rglob(each) if file.is_file()})
        return [(root / file.relative_to(root).parts[0], file, file.read_bytes()) for file in found]

    def parse(data):
        example, file, sound = files()[sum(data[:1]) % len(files())]
        file.write_bytes(data[1:])
        try:
            read(example)
        finally:
            file.write_bytes(sound)

    def seeds():
        return [bytes([number]) + sound for number, (_, _, sound) in enumerate(files())]

    return Target(parse, seeds, ShardmillError)
