"""The parquet files of steps."""

import importlib
import io
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .....formats.codecs.images import encode_image
from .....formats.statistics.gathering import Gatherer
from .....formats.statistics.tallies import Tally
from ....runner.progress import tell_progress
from ....sources.lerobot.metadata import BOOKKEEPING, import_parquet
from .features import Column, Features
from .statistics import Measured, Measurer, frames_to_sample, statistics_shape, tally_pictures
from .stored import Dataset, Run, StoredEpisodes, in_batches

BOOKKEEPING_COLUMNS = [
    Column(key, key, "", "numbers", dtype, (1,)) for key, dtype in BOOKKEEPING.items()
]

_BATCH_BYTES = 1 << 25

ArrowArray = Any


class TableJob(NamedTuple):
    dataset: Dataset
    features: Features
    fps: float
    task_numbers: Mapping[str, int]
    """Of the tasks that these runs have."""
    files: list[list[Run]]


def write_tables(folder: Path, job: TableJob) -> Measured:
    """Each file is named by its place in the job."""
    parquet = import_parquet()
    stored = job.dataset.open()
    columns = [*job.features.in_tables, *BOOKKEEPING_COLUMNS]
    measurer = Measurer(column for column in columns if column.form != "string")
    for number, runs in enumerate(job.files):
        tables = (table for run in runs for table in _run_tables(stored, job, run, measurer))
        first = next(tables)
        with parquet.ParquetWriter(folder / str(number), first.schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
    return measurer.result()


def _run_tables(
    stored: StoredEpisodes, job: TableJob, run: Run, measurer: Measurer
) -> Iterator[Any]:
    """No table spans two runs, so that LeRobot can read an episode by itself."""
    arrow = importlib.import_module("pyarrow")
    columns = [*job.features.in_tables, *BOOKKEEPING_COLUMNS]
    pictures = [column for column in columns if column.is_picture]
    gatherers = {
        column.key: Gatherer(math.prod(statistics_shape(column)))
        for column in columns
        if column.form == "numbers"
    }
    # Hugging Face's `datasets` tells by this which columns it is to decode.
    images = {column.key: {"_type": "Image"} for column in pictures}
    metadata = {"huggingface": json.dumps({"info": {"features": images}})} if images else None
    batch = max(_BATCH_BYTES // sum(column.step_bytes for column in columns), 1)
    for steps in in_batches(run.steps, batch):
        own = _bookkeeping(stored, job, run, steps)
        arrays = {}
        for column in columns:
            if column.form == "numbers":
                values = stored.numbers(steps, column.member) if column.member else own[column.key]
                gatherers[column.key].add(values)
                arrays[column.key] = _number_array(values, column.shape)
            elif column.form == "string":
                arrays[column.key] = arrow.array(stored.values(steps, column.member), "string")
            else:
                arrays[column.key] = _image_array(_pictures(stored, column, steps))
        yield arrow.table(arrays, metadata=metadata)
        tell_progress(int(steps[-1]) + 1 - job.files[0][0].start)

    tallies: dict[str, Tally] = {}
    for key, gatherer in gatherers.items():
        tally = gatherer.result()
        assert tally is not None  # No run is empty.
        tallies[key] = tally
    for column in pictures:
        tallies[column.key] = tally_pictures(_pictures(stored, column, frames_to_sample(run.steps)))
    measurer.add_run(tallies, run.length)


def _bookkeeping(
    stored: StoredEpisodes, job: TableJob, run: Run, steps: np.ndarray
) -> dict[str, np.ndarray]:
    member = job.features.task_member
    tasks = [job.task_numbers[task] for task in stored.values(steps, member)] if member else 0
    return {
        "timestamp": ((steps - run.start) / job.fps).astype(np.float32),
        "frame_index": steps - run.start,
        "episode_index": np.full(len(steps), run.number, np.int64),
        "index": steps,
        "task_index": np.full(len(steps), tasks, np.int64),
    }


def _pictures(stored: StoredEpisodes, column: Column, steps: np.ndarray) -> Iterator[np.ndarray]:
    if column.form == "image":
        return stored.frames(column.member, steps)
    return (
        depth for some in in_batches(steps, 16) for depth in stored.numbers(some, column.member)
    )


def _number_array(values: np.ndarray, shape: tuple[int, ...]) -> ArrowArray:
    """As LeRobot has them: one number bare, a vector as a list of fixed size, more axes nested."""
    arrow = importlib.import_module("pyarrow")
    array = arrow.array(values.reshape(-1))
    if len(shape) == 1:
        return array if shape == (1,) else arrow.FixedSizeListArray.from_arrays(array, shape[0])
    for length in reversed(shape):
        offsets = np.arange(0, len(array) + 1, length, dtype=np.int32)
        array = arrow.ListArray.from_arrays(offsets, array)
    return array


def _image_array(pictures: Iterator[np.ndarray]) -> ArrowArray:
    arrow = importlib.import_module("pyarrow")
    files = arrow.array([_lossless_file(pixels) for pixels in pictures], arrow.binary())
    paths = arrow.nulls(len(files), arrow.string())
    return arrow.StructArray.from_arrays([files, paths], ["bytes", "path"])


def _lossless_file(pixels: np.ndarray) -> bytes:
    if pixels.dtype == np.uint8:
        return encode_image(np.ascontiguousarray(pixels), "png")
    file = io.BytesIO()
    if pixels.dtype == np.uint16:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    else:
        Image.fromarray(pixels).save(file, "TIFF")
    return file.getvalue()
