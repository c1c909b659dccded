import io
import json
import shutil
import tarfile

import numpy as np
import pytest

from shardmill.convert.tools.audit.auditing import audit_briefly
from shardmill.formats.errors import UsageError
from shardmill.readers import MixedDataset, ShardDataset
from tests.convert.images.pictures import image_file, noise
from tests.convert.tools.audit.reports import audit, found, keys, write
from tests.support import cli, flip


def sound(count=12, seed=0):
    arrays = np.random.default_rng(seed).random((count, 8, 8), np.float32)
    return [{"x.npy": x, "label.cls": number % 3} for number, x in enumerate(arrays)]


def test_each_planted_fault_is_named_and_left_out(tmp_path):
    samples = [{**each, "v.npy": each["x.npy"][0].copy(), "unit.txt": "m"} for each in sound(30)]
    samples[1]["x.npy"][2, 3] = np.nan
    samples[2]["v.npy"][0] = -np.inf
    samples[3]["x.npy"] *= 255
    samples[4]["x.npy"][:] = samples[5]["x.npy"][:] = 0
    samples[20] = samples[29] = samples[7]
    samples[21] = {**samples[8], "label.cls": 0}
    report = audit(write(tmp_path / "data", samples, shard_size=30_000))
    assert found(report) == {
        ("not-finite", "", "x.npy"): [1],
        ("not-finite", "", "v.npy"): [2],
        ("odd-intensity", "", "x.npy"): [3],
        ("blank", "", "x.npy"): [4, 5],
        ("constant", "", "unit.txt"): [],
        ("duplicate", "", None): [20, 21, 29],
    }
    assert "k20 = k7, k21 (with another label.cls) = k8, k29 = k7" in str(report)
    assert "all 30 samples have 'm'" in str(report)
    good = report.keep(ShardDataset(tmp_path / "data"))
    assert keys(good) == [f"k{n}" for n in range(30) if n not in (1, 2, 3, 4, 5, 20, 21, 29)]


@pytest.mark.parametrize(
    "sample_of",
    [
        lambda n, x: {"x.npy": x, "label.cls": n % 2, "mask.npy": np.eye(8) * (n % 2)},
        lambda n, x: {"a.cls": n % 2, "b.json": n % 3},
        lambda n, x: {"text.txt": f"sentence {x.sum()}", "hot.npy": np.eye(30)[n % 3]},
        lambda n, x: {"x.png": noise(n // 4), "q.txt": f"question {x.sum()}"},
        lambda n, x: {"x.npy": x, "label.cls": int(x.sum() * 1e6)},
        lambda n, x: {
            "jpg": noise(n),
            "png": np.eye(8, dtype="u1") * (255 if n % 9 else 1) * (n % 2),
        },
    ],
    ids=[
        "shared masks",
        "tiny samples",
        "one-hot labels",
        "several captions",
        "ids as labels",
        "PNG masks",
    ],
)
def test_what_many_samples_share_is_no_duplicate(tmp_path, sample_of):
    arrays = np.random.default_rng(0).random((2, 24, 8, 8))
    for name, first, some in zip(("train", "val"), (0, 24), arrays, strict=True):
        write(tmp_path / name, [sample_of(n, x) for n, x in enumerate(some, first)])
    assert audit(tmp_path / "train", tmp_path / "val").findings == []


@pytest.mark.parametrize(
    ("names", "loser", "check"),
    [
        (("train", "val"), 0, "leak"),
        (("pets-val", "pets-train"), 1, "leak"),
        (("test", "val"), 1, "leak"),
        (("a", "b"), 0, "leak"),
        (("train1", "train2"), 1, "duplicate"),
    ],
)
def test_a_leak_leaves_the_training_side(tmp_path, names, loser, check):
    samples = sound(seed=0), sound(seed=1)
    samples[1][5] = {**samples[0][3], "label.cls": 2}
    paths = [write(tmp_path / name, some) for name, some in zip(names, samples, strict=True)]
    report = audit(*paths)
    (finding,) = report.findings
    (where,) = finding.where
    assert (finding.check, where.dataset, where.number) == (check, str(paths[loser]), (3, 5)[loser])
    assert (where.same_as.dataset, where.same_as.number) == (str(paths[1 - loser]), (5, 3)[loser])
    assert [len(report.keep(ShardDataset(path))) for path in paths] == [11 + loser, 12 - loser]


def test_the_same_inputs_in_two_classes_are_duplicates_however_many(tmp_path):
    samples = [{**each, "label.cls": label} for label in (0, 1) for each in sound(6)]
    report = audit(write(tmp_path / "data", samples))
    assert found(report) == {("duplicate", "", None): [6, 7, 8, 9, 10, 11]}


def test_a_class_that_one_split_lacks_is_named(tmp_path):
    train = write(tmp_path / "train", sound())
    val = write(tmp_path / "val", [each for each in sound(seed=1) if each["label.cls"] != 1])
    (finding,) = audit(train, val).findings
    assert (finding.check, finding.dataset) == ("missing-class", str(val))
    assert finding.problem == "it lacks 1 of the 3 classes that occur: 1."


def test_keep_takes_views_and_refuses_what_was_not_audited(tmp_path, monkeypatch):
    samples = sound()
    samples[9] = samples[2]
    monkeypatch.chdir(tmp_path)
    report, dataset = audit(write("data", samples)), ShardDataset(tmp_path / "data")
    assert keys(report.keep(dataset[::-1].subset([9, 2, 2, 0]))) == ["k2", "k11"]
    with pytest.raises(UsageError, match="leaves none"):
        report.keep(dataset.subset([9]))
    shutil.copytree("data", "copy")
    with pytest.raises(UsageError, match=r"about .*data, and not .*copy"):
        report.keep(ShardDataset("copy")[:5])
    with pytest.raises(UsageError, match="before they are mixed"):
        report.keep(MixedDataset([dataset, dataset], [1, 1]))
    for wrong in (dataset, ["data"], None):
        with pytest.raises(UsageError, match="audit takes paths or URLs"):
            audit(wrong)
    with pytest.raises(UsageError, match="given twice"):
        audit("data", tmp_path / "data")
    write("data", sound(), overwrite=True)
    with pytest.raises(UsageError, match="has changed since its audit"):
        report.keep(ShardDataset("data"))


def test_damage_is_a_finding_that_points_to_validate(tmp_path):
    path = write(tmp_path / "data", sound(16), shard_size=4 * 2048 + 1024)
    tars, indexes = sorted(path.glob("*.tar")), sorted(path.glob(".shardmill/*.npy"))
    flip(tars[0], 2048 + 700)
    tars[1].unlink()
    flip(indexes[3], 200)
    report = audit(path)
    assert found(report) == {("damaged", "", None): [1, 4, 5, 6, 7, 12, 13, 14, 15]}
    assert "convert validate" in report.findings[0].remedy
    assert [each["__key__"] for each in report.keep(ShardDataset(path))] == [
        f"k{n}" for n in (0, 2, 3, 8, 9, 10, 11)
    ]


def test_other_peoples_tars_whose_keys_recur(tmp_path):
    photos = [image_file(noise(seed)) for seed in range(12)]
    photos[7], photos[8] = photos[1], image_file(np.full((24, 32, 3), (200, 0, 0), np.uint8))
    for first in (0, 6):
        with tarfile.open(tmp_path / f"{first}.tar", "w") as tar:
            for key, photo in enumerate(photos[first : first + 6]):
                score = float("nan") if first + key == 3 else first + key
                meta = json.dumps({"score": score, "camera": "NaN"}).encode()
                for name, data in {f"{key}.jpg": photo, f"{key}.json": meta}.items():
                    info = tarfile.TarInfo(name)
                    info.size = len(data)
                    tar.addfile(info, io.BytesIO(data))
    cli("index", tmp_path, "--workers", 0)
    report = audit(tmp_path)
    assert found(report) == {
        ("blank", "", "jpg"): [8],
        ("not-finite", "", "json"): [3],
        ("duplicate", "", None): [7],
    }
    kept = [each["json"]["score"] for each in report.keep(ShardDataset(tmp_path))]
    assert kept == [0, 1, 2, 4, 5, 6, 9, 10, 11]


def test_a_url_is_audited_as_a_folder_is(tmp_path, web):
    samples = sound()
    samples[9] = samples[2]
    write(tmp_path / "data", samples)
    report = audit(f"{web.url}/data")
    assert found(report) == {("duplicate", "", None): [9]}
    assert len(report.keep(ShardDataset(f"{web.url}/data/"))) == 11


def test_the_command_exits_with_1_on_a_finding(tmp_path):
    path = write(tmp_path / "a", sound())
    assert cli("audit", path).stdout == f"{path}: nothing found in 12 samples.\n"
    other = write(tmp_path / "b", sound(2))
    printed = json.loads(cli("audit", path, other, "--json", status=1).stdout)
    assert printed == audit(path, other).to_json()
    assert [each["dropped"] for each in printed["audited"]] == [2, 0]
    assert printed["findings"][0]["where"][1]["same_as"]["name"] == "k1"
    assert "not a dataset" in cli("audit", tmp_path, status=1).stderr


def test_a_finding_lists_a_thousand_and_counts_all(tmp_path):
    report = audit(write(tmp_path / "data", sound(2) * 600))
    (finding,) = report.findings
    assert (finding.count, len(finding.where)) == (1198, 1000)
    assert keys(report.keep(ShardDataset(tmp_path / "data"))) == ["k0", "k1"]


def test_an_audit_that_runs_out_of_time_says_so(tmp_path):
    path = write(tmp_path / "data", sound())
    report, share_read = audit_briefly(path, -1)
    assert (share_read, report.findings) == (0, [])
    assert audit_briefly(path, 60).share_read == 1
