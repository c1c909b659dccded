"""A first look at each run, which reads its times, tasks and packet tables."""

from typing import NamedTuple

from .....formats.errors import FileError
from .....formats.kinds.clips import is_video
from .....formats.kinds.episodes import TIMESTAMP
from .copying import Footage, survey_copy
from .features import Column, Features
from .rate import Pace
from .stored import Dataset, Run, StoredEpisodes


class Survey(NamedTuple):
    pace: Pace
    tasks: list[str]
    """In the order of their first steps."""
    copies: dict[str, Footage | str]
    """For each camera that becomes video: what copying would give, or why it cannot be copied."""


def survey_runs(dataset: Dataset, features: Features, runs: list[Run]) -> list[Survey]:
    stored = dataset.open()
    return [
        Survey(
            Pace.of(stored.numbers(run.steps, TIMESTAMP)),
            _tasks(stored, features, run),
            {camera.key: _copy(stored, camera, run) for camera in features.videos},
        )
        for run in runs
    ]


def _tasks(stored: StoredEpisodes, features: Features, run: Run) -> list[str]:
    if features.task_member is None:
        return [features.task]
    return list(dict.fromkeys(stored.values(run.steps, features.task_member)))


def _copy(stored: StoredEpisodes, camera: Column, run: Run) -> Footage | str:
    if not is_video(camera.member):
        return "it is stored as images"
    try:
        return survey_copy(stored, camera, run)
    except ValueError as error:
        cause = f"{camera.member} cannot be decoded at {stored.name_of(run.start)}: {error}."
        raise FileError(stored.root, cause) from None
