"""Where tasks run: in this process, or in a pool of others. `ray_engine` adds a cluster."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Executor, as_completed
from typing import Any

from ..formats.processes import process_pool, usable_cores
from .tasks import Task, run_tasks

_WORTH_A_POOL = 1 << 27  # Less than this is converted before the workers have started.


class Engine(contextlib.ExitStack):
    """Its workers start when they are first needed, and end with the `with` block."""

    def __init__(self, workers: int | None, tolerant: bool) -> None:
        super().__init__()
        self._workers, self._tolerant = workers, tolerant
        self._pool: Executor | None = None

    def width(self, weight: int) -> int:
        """How many workers there are for this much work."""
        if self._workers is None and (self._pool or weight > _WORTH_A_POOL):
            return usable_cores()
        return self._workers or 1

    def finished(self, batches: list[list[Task]], width: int) -> Iterator[tuple[int, list[Any]]]:
        """Each batch's number and results, as it ends."""
        if width <= 1 or len(batches) <= 1:
            yield from enumerate(run_tasks(batch, self._tolerant) for batch in batches)
            return
        self._pool = self._pool or self.enter_context(process_pool(width))
        futures = {
            self._pool.submit(run_tasks, b, self._tolerant): n for n, b in enumerate(batches)
        }
        for future in as_completed(futures):
            yield futures[future], future.result()
