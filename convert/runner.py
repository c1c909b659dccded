"""The one runner behind every converter: scan, plan, write, commit."""

import contextlib
import errno
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from dataclasses import dataclass, field, fields
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from ..formats.checksums import sync, write_file
from ..formats.errors import (
    FileError,
    ShardmillError,
    SourceError,
    UsageError,
    check_options,
    whole_number,
)
from ..formats.folder import Location
from ..formats.manifest import READERS, Manifest, listed_files
from ..formats.processes import process_pool, usable_cores
from ..formats.staging import Staging
from ..formats.units import counted, format_bytes
from .arrays.raw import forget_unpacked
from .progress import Progress
from .sources import Source
from .tasks import Task, Written, find_written, grouped, run_tasks, write_durably

_MOST_WARNINGS = 100
_WORTH_A_POOL = 1 << 27  # Less than this is converted before the workers have started.


class RunFlags(TypedDict, total=False):
    """The flags that every converter takes."""

    workers: int | None
    overwrite: bool
    skip_bad: bool
    quiet: bool
    part: str | None


@dataclass(frozen=True)
class _Options:
    workers: int | None = None
    overwrite: bool = False
    skip_bad: bool = False
    quiet: bool = False
    part: str | None = None

    @property
    def share(self) -> slice:
        """The tasks that this run does."""
        if self.part is None:
            return slice(None)
        if (match := re.fullmatch(r"(\d+)/(\d+)", str(self.part))) and int(match[1]) < int(
            match[2]
        ):
            return slice(int(match[1]), None, int(match[2]))
        raise UsageError(
            f"--part must be i/N with i from 0 to N-1, such as 0/8; not {self.part!r}."
        )


class Output(NamedTuple):
    """A converter's finished work, ready for the commit."""

    manifest: Manifest
    staged: dict[str, Path]
    samples: int
    headline: str
    load_arguments: str = ""


@dataclass(frozen=True)
class Summary:
    """What a conversion made. Printed, it is the command's closing summary."""

    path: str
    samples: int
    bytes: int
    skipped: dict[str, str]
    """Why each source that `skip_bad` left out is bad."""
    warnings: list[str]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


class _BadSourcesError(Exception):
    def __init__(self, errors: list[SourceError]) -> None:
        self.errors = errors


class _PartDoneError(Exception):
    """Ends a converter once its share of the tasks is written."""


class Run:
    """What a converter works with: `scan` and `write` run its tasks, in parallel if that pays."""

    def __init__(self, staging: Staging, options: _Options, cleanup: contextlib.ExitStack) -> None:
        self.scratch = staging.folder / "scratch"
        self.skips_bad = options.skip_bad
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.owners: dict[str, Source] = {}
        """The source that goes, under `skip_bad`, if another file is bad: a label's image."""
        self._tasks = staging.folder / "tasks"
        self._options, self._cleanup = options, cleanup
        self._pool: Executor | None = None
        self._scanned: dict[str, Any] = {}
        self._version = metadata.version("shardmill")
        if options.part is None:  # Other parts may be using it.
            shutil.rmtree(self.scratch, ignore_errors=True)
            for unfinished in self._tasks.glob("*-*"):
                shutil.rmtree(unfinished, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)

    def scan(self, tasks: Sequence[Task], label: str = "") -> list[Any]:
        names = [task.identity() for task in tasks]
        new = {n: task for n, task in zip(names, tasks, strict=True) if n not in self._scanned}
        self._scanned.update(zip(new, self._run([*new.values()], label, 0), strict=True))
        return _unless_bad([self._scanned[name] for name in names])

    def write(self, tasks: Sequence[Task]) -> list[Written]:
        """Run the tasks that no earlier run has finished."""
        folders = [
            self._tasks / task.identity(f"{self._version} {n}") for n, task in enumerate(tasks)
        ]
        found: list[Any] = [find_written(folder) for folder in folders]
        ours = range(len(tasks))[self._options.share]
        left = [n for n in ours if found[n] is None]
        calls = [Task(write_durably, (tasks[n], folders[n]), tasks[n].weight) for n in left]
        done = sum(tasks[n].weight for n in ours) - sum(call.weight for call in calls)
        if done and not self._options.quiet:
            print(
                f"{len(ours) - len(left)} of {len(ours)} tasks are done already.", file=sys.stderr
            )
        for n, written in zip(left, self._run(calls, "writing", done), strict=True):
            found[n] = written
        _unless_bad(found)
        if self._options.part is not None:
            raise _PartDoneError(
                f"Part {self._options.part} is done: {len(ours)} of {len(tasks)} tasks."
            )
        return found

    def attach(self, output: Output, name: str, data: bytes) -> None:
        """Add a file of the converter's own, whose name must differ if its content does."""
        path = self.scratch / f"attachment-{len(output.staged)}"
        output.manifest.setdefault("files", {})[name] = write_file(path, data)
        sync(path)
        output.staged[name] = path

    def has_finished_tasks(self) -> bool:
        return self._tasks.exists() and any(self._tasks.iterdir())

    def _run(self, tasks: list[Task], label: str, done: int) -> list[Any]:
        total = sum(task.weight for task in tasks)
        workers = self._options.workers
        if not workers:
            workers = usable_cores() if workers is None and total > _WORTH_A_POOL else 1
        # Many light tasks travel together.
        batches = grouped(tasks, lambda t: t.weight + 1, min(total // (8 * workers) + 64, 1 << 24))
        results: list[list[Any]] = [[] for _ in batches]
        with Progress(label, total + done, done, self._options.quiet or not label) as progress:
            for number, result in self._finished(batches, workers):
                results[number] = result
                progress.advance(sum(task.weight for task in batches[number]))
        return [result for batch in results for result in batch]

    def _finished(self, batches: list[list[Task]], workers: int) -> Iterator[tuple[int, list[Any]]]:
        tolerant = self._options.skip_bad
        if workers <= 1 or len(batches) <= 1:
            yield from enumerate(run_tasks(batch, tolerant) for batch in batches)
            return
        if self._pool is None:
            self._pool = self._cleanup.enter_context(process_pool(workers))
        futures = {self._pool.submit(run_tasks, b, tolerant): n for n, b in enumerate(batches)}
        for future in as_completed(futures):
            yield futures[future], future.result()


def _unless_bad(results: list[Any]) -> list[Any]:
    if errors := [result for result in results if isinstance(result, SourceError)]:
        raise _BadSourcesError(errors)
    return results


Converter = Callable[[Run, list[Source]], Output]


def convert(
    converter: Converter,
    sources: list[Source],
    out: Location,
    flags: RunFlags,
    beside: bool = False,
) -> Summary:
    """Run a converter under the lock of `out`, and commit its output."""
    started, options = time.monotonic(), _options(flags)
    staging = Staging(out, options.overwrite, options.share != slice(None), beside)
    run, committed = None, False
    try:
        with contextlib.ExitStack() as cleanup:
            run = Run(staging, options, cleanup)
            cleanup.callback(forget_unpacked)
            output, skipped = _without_bad_sources(converter, run, sources, options.skip_bad)
        if skipped:
            output.manifest["skipped"] = [
                {"source": s.name, "cause": c} for s, c in skipped.items()
            ]
        staging.commit(output.manifest, output.staged)
        committed = True
    except _PartDoneError as done:
        text = f"{done} Once all parts are, run the same command without --part to commit."
        if not options.quiet:
            print(text)
        return Summary(os.fspath(out), 0, 0, {}, [], text)
    except BrokenExecutor:
        raise FileError(
            out,
            "a worker died, most likely for lack of memory. Run the same command again with "
            "fewer --workers; it goes on from the finished tasks.",
        ) from None
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
        raise FileError(
            error.filename or out,
            f"{error.strerror or error}. {remedy}, then run the same command again; it goes on "
            "from the finished tasks.",
        ) from None
    finally:
        staging.close(keep=not committed and (run is None or run.has_finished_tasks()))
    summary = _summarise(os.fspath(out), output, run, skipped, time.monotonic() - started)
    if not options.quiet:
        print(summary, flush=True)
    for line in _alerts(summary):
        print(line, file=sys.stderr)
    return summary


def _options(flags: RunFlags) -> _Options:
    check_options(flags, [option.name for option in fields(_Options)])
    if flags.get("workers") is not None:
        whole_number("workers", flags["workers"], 0)
    return _Options(**flags)


def _without_bad_sources(
    converter: Converter, run: Run, sources: list[Source], skip_bad: bool
) -> tuple[Output, dict[Source, str]]:
    """Plan again whenever sources turn out bad, so that they leave no trace in the output."""
    skipped: dict[Source, str] = {}
    while True:
        run.notes, run.warnings = [], []
        good = [source for source in sources if source not in skipped]
        try:
            return converter(run, good), {s: skipped[s] for s in sources if s in skipped}
        except SourceError as error:
            if not skip_bad:
                raise
            errors = [error]
        except _BadSourcesError as found:
            errors = found.errors
        by_name = run.owners | {str(source): source for source in good}
        for bad in errors:
            if bad.path not in by_name:
                raise bad
            owner = by_name[bad.path]
            skipped.setdefault(
                owner,
                bad.cause
                if str(owner) == bad.path
                else f"{os.path.basename(bad.path)}: {bad.cause}",
            )
        if all(source in skipped for source in sources):
            raise ShardmillError(
                f"Every source is bad, so there is nothing to convert. {errors[0]}"
            )


def _summarise(
    out: str, output: Output, run: Run, skipped: dict[Source, str], seconds: float
) -> Summary:
    manifest = output.manifest
    files = listed_files(manifest)
    size = sum(file["size"] for file in files.values())
    shards = [name for name in files if name.endswith(".tar")]
    pieces = counted(len(shards), "shard") if shards else counted(len(files) + 1, "file")
    reader = READERS[manifest["kind"]]
    lines = [
        f"Wrote {output.headline} to {out}: {pieces}, {format_bytes(size)}, in {seconds:.1f} s.",
        *(f"  {note}" for note in run.notes),
        "Load it with:",
        f"  from shardmill.readers import Loader, {reader}",
        f"  loader = Loader({reader}({out!r}{output.load_arguments}), "
        f"batch_size={4096 if manifest['kind'] == 'rays' else 32})",
    ]
    causes = {str(source): cause for source, cause in skipped.items()}
    return Summary(out, output.samples, size, causes, run.warnings, "\n".join(lines))


def _alerts(summary: Summary) -> list[str]:
    """What must be seen even with `quiet`."""
    skipped = [f"Skipped {source}: {cause}" for source, cause in summary.skipped.items()]
    warnings = [f"Warning: {warning}" for warning in summary.warnings[:_MOST_WARNINGS]]
    more = len(summary.warnings) - len(warnings)
    return skipped + warnings + [f"... and {counted(more, 'more warning')}."] * bool(more)
