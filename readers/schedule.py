"""Cutting an epoch's positions into one rank's steps."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..formats.errors import FileError
from .dataset import Dataset
from .draws import Draws
from .hashing import derive
from .order import BufferOrder
from .permutation import permute
from .state import Place, Shuffle

_POSITIONS_AT_ONCE = 1 << 15  # Batches share the fixed cost of computing the order.


class Window:
    """A part of the shuffle buffer. The first step to need it reads it; the last lets it go."""

    def __init__(self, read: Callable[[], object]) -> None:
        self._read: Callable[[], object] | None = read
        self._lock = threading.Lock()

    def load(self) -> None:
        with self._lock:
            read, self._read = self._read, None
            # Each sample is then read by itself, which finds just the damaged ones.
            with contextlib.suppress(FileError):
                if read:
                    self._held = read()

    def start(self) -> None:
        """Load it in the background."""
        if self._read and not self._lock.locked():
            threading.Thread(target=self.load, name="shardmill", daemon=True).start()


class Step(NamedTuple):
    dataset: Dataset
    indexes: np.ndarray
    draws: Draws
    pad: np.ndarray
    windows: list[Window]
    after: Place
    """Where all ranks are once they have taken this step."""
    coming: Window | None = None

    def read_ahead(self) -> None:
        for window in self.windows:
            window.load()
        if self.coming:
            self.coming.start()


@dataclass(frozen=True)
class Schedule:
    dataset: Dataset
    shuffle: Shuffle
    batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    pad_last: bool

    def count(self, position: int = 0) -> int:
        """The steps that every rank takes from this position to the epoch's end."""
        left, stride = len(self.dataset) - position, self.batch_size * self.world_size
        return left // stride if self.drop_last else -(-left // stride)

    def steps(self, start: Place) -> Iterator[Step]:
        """The rest of one epoch."""
        length, size, stride = len(self.dataset), self.batch_size, self.batch_size * self.world_size
        count, seed = self.count(start.position), self.shuffle.seed
        each = count * size
        if not (self.drop_last or self.pad_last):
            each = -(-(length - start.position) // self.world_size)
        key = derive("order", seed, start.epoch)
        buffer = self._buffer(key)
        windows: dict[int, Window] = {}
        at_once = max(_POSITIONS_AT_ONCE // size, 1) * size
        for first in range(0, each, at_once):
            positions = np.arange(first, min(first + at_once, each)) * self.world_size
            positions += start.position + self.rank
            pad = positions >= length
            if pad[-1]:
                positions %= length
            if buffer:
                indexes = buffer.samples(positions)
            else:
                indexes = (
                    permute(positions, length, key) if self.shuffle.enabled else positions.copy()
                )
            for at in range(0, len(positions), size):
                part, taken = slice(at, at + size), (first + at) // size + 1
                draws = Draws(seed, start.epoch, positions[part])
                after = Place(start.epoch, start.position + taken * stride)
                after = Place(start.epoch + 1, 0) if taken == count else after
                step = Step(self.dataset, indexes[part], draws, pad[part], [], after)
                # From a server, the first batch is read by itself, and each window before its time.
                if buffer and not (self.dataset._remote and taken == 1):
                    numbers = np.unique(buffer.windows(positions[part][~pad[part]])).tolist()
                    wanted = numbers + [n + 1 for n in numbers[-1:] if self.dataset._remote]
                    windows = {n: windows.get(n) or self._window(buffer, n, start) for n in wanted}
                    needed = [windows[n] for n in numbers]
                    coming = windows[wanted[-1]] if wanted != numbers else None
                    step = step._replace(windows=needed, coming=coming)
                yield step

    def _buffer(self, key: int) -> BufferOrder | None:
        size, lanes = self.shuffle.buffer_size, self.shuffle.lanes
        if size is None or lanes is None or not len(self.dataset):
            return None
        return BufferOrder(self.dataset._blocks(), size, lanes, key)

    def _window(self, buffer: BufferOrder, number: int, start: Place) -> Window:
        # Each rank reads whole lanes, so no two ranks read the same bytes if the lanes divide.
        step = math.gcd(buffer.lanes, self.world_size)
        lanes = np.arange((start.position + self.rank) % step, buffer.lanes, step)
        draws = Draws(self.shuffle.seed, start.epoch, np.empty(0, np.int64))
        return Window(lambda: self.dataset._hold(buffer.window_samples(number, lanes), draws))
