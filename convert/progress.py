"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import time
from typing import Self

from tqdm import tqdm

from ..formats.units import format_bytes

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Counts the source bytes that one phase of a conversion has dealt with."""

    def __init__(self, label: str, total: int, done: int, quiet: bool) -> None:
        self._label, self._total, self._first, self._done = label, max(total, 1), done, done
        self._plain = not quiet and not sys.stderr.isatty()
        self._started = self._printed = time.monotonic()
        self._bar = None
        if not quiet and not self._plain:
            self._bar = tqdm(
                desc=label, total=total, initial=done, unit="B", unit_scale=True, leave=False
            )

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif self._plain and (time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES):
            self._print()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._plain and kind is None and self._done > self._first:
            self._print()

    def _print(self) -> None:
        self._printed = time.monotonic()
        rate = max(self._done - self._first, 1) / max(self._printed - self._started, 1e-6)
        left = tqdm.format_interval(max(self._total - self._done, 0) / rate)
        print(
            f"{self._label}: {self._done / self._total:.0%} of {format_bytes(self._total)}, "
            f"{format_bytes(rate)}/s, {left} left",
            file=sys.stderr,
            flush=True,
        )
