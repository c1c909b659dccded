"""Many files take little memory, and show their progress."""

import pickle
import tracemalloc

import numpy as np

from shardmill.convert import images2wds
from shardmill.convert.images.folders import arrange
from shardmill.convert.images.history import History, runs_of
from shardmill.convert.images.samples import gather
from shardmill.convert.runner.tasks import grouped
from shardmill.convert.sources.images.listing import Listing
from shardmill.convert.sources.images.records import ImageFile, ImageFiles
from shardmill.formats.storage.opening import place_of
from tests.convert.images.pictures import write_files


def packed(files):
    images = ImageFiles()
    images.extend(files)
    return images


def test_a_selection_travels_without_the_other_files():
    files = [ImageFile(0, f"caf\udce9/{n}.jpg", n, -(10**20)) for n in range(4)]
    files.append(ImageFile(1, "猫.png", 5, 2**64, ".txt", 6, 7))
    sent = pickle.dumps(packed(files).take(np.array([4, 1])))
    assert list(pickle.loads(sent)) == [files[4], files[1]]
    assert sent == pickle.dumps(packed([files[4], files[1]]))


def test_runs_are_the_runners_groups():
    weights = np.random.default_rng(0).integers(1, 15, 200).tolist()
    assert [weights[run] for run in runs_of(weights, 12)] == grouped(weights, int, 12)


def test_planning_takes_under_200_bytes_a_file(tmp_path):
    count = 4000
    names = (f"train/n{n // 500:08}/n{n // 500:08}_{n}.JPEG" for n in range(count))
    tracemalloc.start()
    try:
        images = packed(ImageFile(0, name, 100_000, 2**61) for name in names)
        groups = arrange(Listing([place_of(tmp_path)], images, [[]]), has_classes=True).groups
        History([], []).number_namesakes("train", gather(groups, []).splits["train"])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200 * count


def test_progress_counts_images(tmp_path, capsys):
    src = write_files(tmp_path / "in", [f"{n}.jpg" for n in range(12)])
    images2wds(src, tmp_path / "d", workers=0)
    assert "writing: 100% of 12 images" in capsys.readouterr().err


def test_planning_many_files_shows_its_progress(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("shardmill.convert.images.conversion._MANY_FILES", 2)
    src = write_files(tmp_path / "in", ["train/1.jpg", "train/2.jpg", "val/1.jpg"])
    images2wds(src, tmp_path / "d", workers=0)
    assert "planning: 100% of 3 files" in capsys.readouterr().err
