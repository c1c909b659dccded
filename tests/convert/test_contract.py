"""What holds for all converters and their outputs."""

import json
import logging
import os
import shlex
import shutil
import signal

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from shardmill.convert import npy2zarr
from shardmill.convert.runner import scheduler
from shardmill.convert.samples import packing
from shardmill.formats import ShardmillError, ShardWriter, validate
from shardmill.formats.checksums import FileRecord
from shardmill.formats.manifest import NEWEST_VERSION
from shardmill.formats.storage.local.staging import LocalStaging
from shardmill.formats.storage.manifests import load_manifest
from shardmill.formats.storage.opening import open_folder, open_staging
from shardmill.formats.storage.staging import Intent
from shardmill.readers import Loader, ShardDataset
from tests.convert.volumes.test_sets import check_stored_cases
from tests.jobs import EVERY_JOB, JOBS, shrink_ray_shards
from tests.support import ROOT, assert_same, cli, contents, flip, numbered_shards, python, saved

STORED = ROOT / "tests" / "data" / "stored"


@pytest.fixture(params=EVERY_JOB)
def job(request, monkeypatch):
    shrink_ray_shards(monkeypatch.setattr)
    return EVERY_JOB[request.param]


# These stand for the ways to commit: shards, a store, and splits. The other jobs share them.
@pytest.mark.parametrize("kind", ["voxels", "volumes", "segmentation"])
def test_a_stop_at_any_point_loses_nothing_and_the_rerun_gives_the_same_bytes(kind, tmp_path):
    """scripts/kill_everywhere.py stops every job, and at every point."""
    code = "import runpy; runpy.run_module('tests.convert.interrupting', run_name='__main__')"
    stride = 7
    assert int(python(code, kind, tmp_path, stride, cwd=ROOT)) >= 11


def test_a_rerun_keeps_finished_tasks_but_not_those_of_a_changed_source(job, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    job.sources(tmp_path / "in")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(LocalStaging, "commit", stop)
        job.run(tmp_path / "in", tmp_path / "out")
    with pytest.raises(ShardmillError, match="unfinished"):
        job.open(tmp_path / "out")
    job.make(tmp_path / "in", "s1", 3)
    reused, find = [], scheduler.find_written
    monkeypatch.setattr(
        scheduler, "find_written", lambda folder: reused.append(find(folder)) or reused[-1]
    )
    job.run(tmp_path / "in", tmp_path / "out")
    assert {written is None for written in reused} == {False, True}
    job.run(tmp_path / "in", tmp_path / "fresh", workers=2)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_dead_worker_is_a_clear_error(tmp_path):
    sources = [saved(tmp_path / f"{n}.npy", np.zeros((9, 9))) for n in range(2)]
    with pytest.raises(ShardmillError, match="a worker died"):
        npy2zarr(
            sources,
            tmp_path / "d",
            workers=2,
            preprocess=lambda arrays: os.kill(os.getpid(), signal.SIGKILL),
        )


def test_overwrite_is_needed_removes_only_our_files_and_has_one_writer(job, made, tmp_path):
    with pytest.raises(ShardmillError, match="--overwrite"):
        job.run(tmp_path / "in", made)
    (made / "notes.txt").write_text("mine")
    with ShardWriter(made, overwrite=True) as writer:
        with pytest.raises(ShardmillError, match="another conversion"):
            job.run(tmp_path / "in", made, overwrite=True)
        writer.write({"x.txt": ""})
    assert len(contents(made)) == 4
    assert (made / "notes.txt").read_text() == "mine"


def test_a_bad_source_stops_the_run_or_is_listed(job, made, tmp_path):
    bad = job.make(tmp_path / "in", "s1b", 9)
    os.truncate(bad, 60)
    with pytest.raises(ShardmillError, match=bad.name):
        job.run(tmp_path / "in", tmp_path / "e")
    assert [*job.run(tmp_path / "in", tmp_path / "e", skip_bad=True).skipped] == [str(bad)]
    assert (
        bad.name
        in json.loads(cli("inspect", tmp_path / "e", "--json").stdout)["skipped"][0]["source"]
    )
    assert_same(job.read(tmp_path / "e"), job.read(made))


def test_any_flip_cut_or_deletion_gives_the_right_data_or_names_the_file(job, made, rng):
    expected = job.read(made)
    for name, data in contents(made).items():
        places = rng.integers(0, len(data), 60 if name in ("manifest.json", "zarr.json") else 4)
        flips = [data[:n] + bytes([data[n] ^ 1 << n % 8]) + data[n + 1 :] for n in places]
        for damaged in (*flips, data[: max(places[0] - 1, 0)], b"", None):
            if damaged is None:
                (made / name).unlink()
            else:
                (made / name).write_bytes(damaged)
            try:
                assert_same(job.read(made), expected)
            except ShardmillError as error:
                assert os.path.basename(name) in str(error)
            assert any(
                os.path.basename(name) in str(p) for p in validate(made, workers=1).problems
            ), name
        (made / name).write_bytes(data)
    assert validate(made, deep=True).ok


def test_a_newer_format_says_to_upgrade_and_no_path_leaves_the_folder(job, made, tmp_path):
    manifest = load_manifest(open_folder(made))
    (tmp_path / "victim").write_text("mine")
    outside = {"files": {"../victim": FileRecord(4, "0")}}
    for change, message in (
        ({"format_version": NEWEST_VERSION + 1}, "Upgrade shardmill"),
        (outside, "outside its folder"),
    ):
        (made / manifest.file_name).write_bytes(replace(manifest, **change).encode())
        for action in (job.open, lambda out: job.run(tmp_path / "in", out, overwrite=True)):
            with pytest.raises(ShardmillError, match=message):
                action(made)
    assert (tmp_path / "victim").exists()


@pytest.mark.parametrize(
    "path", sorted(STORED.glob("*/*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_datasets_of_every_format_version_still_read_and_grow(path, tmp_path):
    assert validate(path, deep=True).ok
    if path.name == "samples":
        assert [sample["label"] for sample in ShardDataset(path)] == [0, 1, 2]
        assert [sample["label"] for sample in ShardDataset(path).to_webdataset()] == [0, 1, 2]
        return
    if path.name == "cases":
        check_stored_cases(path, tmp_path)
        return
    job = EVERY_JOB[path.name]
    job.sources(tmp_path / "in")
    job.run(tmp_path / "in", tmp_path / "out")
    assert_same(job.read(path), job.read(tmp_path / "out"))
    job.make(tmp_path / "in", "s3", 0)
    for out in (shutil.copytree(path, tmp_path / "grown"), tmp_path / "out"):
        job.run(tmp_path / "in", out, append=True)
    assert_same(job.read(tmp_path / "grown"), job.read(tmp_path / "out"))


def test_ordinary_paths_just_work(job, made, tmp_path):
    odd = tmp_path / "my [données] 数据"
    shutil.copytree(tmp_path / "in", odd / "real")
    for path in [*(odd / "real").glob("*.npy"), *(odd / "real").glob("*.mcap")]:
        path.rename(path.with_suffix(path.suffix.upper()))
    (odd / "link").symlink_to(odd / "real")
    job.run(f"{odd}/link/", f"{odd}/out {{1}}/")
    before = contents(odd / "out {1}")
    for path in (odd / "out {1}").rglob("*"):
        path.chmod(0o555)
    assert_same(job.read(f"{odd}/out {{1}}/"), job.read(made))
    assert contents(odd / "out {1}") == before


@pytest.mark.parametrize("job", JOBS, indirect=True)
def test_inspect_gives_a_command_that_works_and_preview_draws(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job.sources(tmp_path / "raw data")
    command = shlex.split(cli("inspect", "raw data").stdout.splitlines()[-1])
    cli(*command[1:])
    assert f"by: {command[1]}" in cli("inspect", command[3]).stdout
    job.run("raw data", "d")
    cli("preview", "d", "d.png")
    assert len(np.unique(np.array(Image.open("d.png"))[30:].reshape(-1, 3), axis=0)) > 5


def test_damaged_samples_can_be_replaced_with_the_ranks_in_step(tmp_path, caplog):
    first, second = sorted(numbered_shards(tmp_path / "d", 12).glob("*.tar"))
    flip(first, 2048 + 650)
    second.unlink()
    loaders = [
        Loader(
            ShardDataset(tmp_path / "d"),
            4,
            rank=r,
            world_size=2,
            on_damage="replace",
            buffer_size=8,
        )
        for r in (0, 1)
    ]
    with caplog.at_level(logging.WARNING, "shardmill"):
        batches = [batch for pair in zip(*loaders, strict=True) for batch in pair]
    assert sorted(n for b in batches for n in b["label"][~b["__pad__"]].tolist()) == [
        0,
        *range(2, 10),
    ]
    assert sum(loader.stats()["replaced"] for loader in loaders) == len(caplog.records) == 3


def test_parts_run_together_and_the_plain_command_commits_the_same_bytes(
    job, made, tmp_path, monkeypatch
):
    with open_staging(
        tmp_path / "parts", Intent(shared=True)
    )._lock:  # As if a third part were running.
        for part in ("1/2", "0/2"):
            assert f"Part {part} is done" in str(
                job.run(tmp_path / "in", tmp_path / "parts", part=part)
            )
        with pytest.raises(ShardmillError, match="another conversion"):
            job.run(tmp_path / "in", tmp_path / "parts")
    with pytest.raises(ShardmillError, match="unfinished"):
        job.open(tmp_path / "parts")
    with pytest.raises(ShardmillError, match="from 0 to N-1"):
        job.run(tmp_path / "in", tmp_path / "parts", part="2/2")
    left, write = set(), scheduler.write_durably
    monkeypatch.setattr(
        scheduler, "write_durably", lambda task, to: left.add(task.function) or write(task, to)
    )
    job.run(tmp_path / "in", tmp_path / "parts")
    assert left <= {packing._join}
    assert contents(tmp_path / "parts") == contents(made)


def test_a_stop_while_a_store_replaces_shards_keeps_the_shards_and_can_be_rerun(
    tmp_path, monkeypatch
):
    def stop(path):
        raise KeyboardInterrupt

    out, source = numbered_shards(tmp_path / "d", 3), saved(tmp_path / "a.npy", np.ones((2, 2)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(out), "unlink", stop)  # With both manifests in place.
        npy2zarr(source, out, overwrite=True)
    assert len(ShardDataset(out)) == 3
    npy2zarr(source, out, overwrite=True)
    npy2zarr(source, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_part_may_follow_a_commit_that_was_stopped(job, tmp_path, monkeypatch):
    def stop(paths):
        if tmp_path / "out" in paths:  # The files have moved, and the manifest has not.
            raise KeyboardInterrupt

    job.sources(tmp_path / "in")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("shardmill.formats.storage.local.staging.sync_all", stop)
        job.run(tmp_path / "in", tmp_path / "out")
    job.run(tmp_path / "in", tmp_path / "out", part="0/2")
    job.run(tmp_path / "in", tmp_path / "out")
    assert validate(tmp_path / "out").ok
