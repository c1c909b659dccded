"""Worker processes that never outlive their parent.

They are loky's: started afresh, so threads in the parent do no harm, and given their work by
cloudpickle, so scripts need no `__main__` guard and lambdas work.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import Any


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def process_pool(
    workers: int, setup: Callable[..., None] | None = None, *arguments: Any
) -> Iterator[Executor]:
    """A pool whose workers each call `setup(*arguments)` first, and are killed at the end."""
    import loky

    pool = loky.ProcessPoolExecutor(
        workers,
        initializer=_start,
        initargs=(os.getpid(), setup, arguments),
        env={
            name: os.environ.get(name, "1") for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        },
    )
    try:
        yield pool
    finally:
        pool.shutdown(wait=True, kill_workers=True)


def _start(parent: int, setup: Callable[..., None] | None, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    if setup:
        setup(*arguments)


def _follow(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
