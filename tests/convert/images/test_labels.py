"""Splits, classes, captions and tables; appending; and the commands that `inspect` gives."""

import shlex

import pytest

from shardmill.formats import ShardmillError
from tests.convert.images.pictures import column, convert, entry_of, stored, write_files
from tests.support import cli

WORDS = ["bus", "car", "ship", "sled", "taxi", "test", "train"]


def test_classes_are_numbered_as_torchvision_does_and_alike_in_all_splits(tmp_path):
    names = ["train/b/x.jpg", "train/Z/deep/x.jpg", "train/10/x.jpg", "train/2/x.jpg"]
    src = write_files(tmp_path / "in", [*names, "valid/b/y.jpg", "test/z.jpg", "teaser.jpg"])
    (src / "train" / "a").mkdir()
    (src / "train" / ".ipynb_checkpoints").mkdir()
    warnings = " ".join(convert(src, tmp_path / "d").warnings)
    assert "teaser.jpg" in warnings
    assert "numbered as classes: a." in warnings
    for split in ("train", "val", "test"):
        assert entry_of(tmp_path / "d" / split).classes == ["10", "2", "Z", "a", "b"]
    assert column(tmp_path / "d" / "val", "label.cls") == {"b-y": "4"}
    assert entry_of(tmp_path / "d" / "train").counts == [1, 1, 1, 0, 1]
    assert "label.cls" not in stored(tmp_path / "d" / "test")["z"]


@pytest.mark.parametrize(
    ("names", "given", "split", "classes"),
    [
        (["bus/a.jpg", "train/a.jpg"], "", "", ["bus", "train"]),
        ([f"{name}/a.jpg" for name in WORDS], "", "", WORDS),
        (
            [f"{name}/{name}-1/a.jpg" for name in WORDS[:-2] + WORDS[-1:]],
            "",
            "",
            WORDS[:-2] + WORDS[-1:],
        ),
        ([f"{name}/cat/a.jpg" for name in WORDS], "", "bus", ["cat"]),
        (["train/a/1.jpg", "train/z/1.jpg", "pred/pred/1.jpg"], "", "train", ["a", "z"]),
        (["PetImages/Cat/a.jpg", "PetImages/Dog/a.jpg"], "", "", ["Cat", "Dog"]),
        (["images/train2017/a.jpg", "images/val2017/a.jpg"], "", "val", []),
        (["train/images/a.jpg", "valid/images/a.jpg"], "", "val", []),
        (["val/cat/a.jpg", "train/dog/a.jpg"], "val", "val", ["cat"]),
        (["cat/a.jpg", "dog/a.jpg"], "*/*.jpg", "", ["cat", "dog"]),
        (["cat/a.jpg", "dog/a.jpg"], "*", "", ["cat", "dog"]),
        (["cat/a.jpg", "dog/a.jpg"], "cat/a.jpg dog/a.jpg", "", ["cat", "dog"]),
        (["cat/a.jpg", "dog/a.jpg"], "cat dog", "", ["cat", "dog"]),
        (["1/cat/a.jpg", "2/dog/a.jpg"], "1 2", "", ["cat", "dog"]),
    ],
)
def test_usual_layouts(tmp_path, names, given, split, classes):
    src = write_files(tmp_path / "in", names)
    convert([src / part for part in given.split(" ")], tmp_path / "d")
    assert entry_of(tmp_path / "d" / split).classes == classes


def test_classes_are_mixed_in_the_shards_and_no_two_keys_are_alike(tmp_path):
    names = [f"{name}/{number:02}.jpg" for name in "ab" for number in range(20)]
    src = write_files(tmp_path / "in", [*names, "b/00.jpeg", "b/猫.v2.jpg"])
    convert(src, tmp_path / "d", paths=True)
    assert 5 < [*column(tmp_path / "d", "label.cls").values()][:20].count("0") < 15
    paths = sorted(column(tmp_path / "d", "path.txt").values())
    assert len(paths) == 42
    convert(src, tmp_path / "e", paths=True, no_shuffle=True)
    assert [*column(tmp_path / "e", "path.txt").values()] == paths


def test_an_append_keeps_labels_and_tells_images_by_path_and_content(tmp_path):
    src, out = write_files(tmp_path / "in", ["train/m/1.jpg", "val/z/1.jpg"]), tmp_path / "d"
    convert(src, out)
    assert "has 1 of these" in str(convert(src / "val", out, append=True))
    assert convert(write_files(src, ["train/a/1.jpg"]), out, append=True).samples == 1
    assert entry_of(out / "val").classes == ["m", "z", "a"]
    other = {"train/m/1.jpg": (src / "val/z/1.jpg").read_bytes()}
    convert(write_files(tmp_path / "next", other), out, append=True)
    assert column(out / "train", "label.cls") == {"m-1": "0", "a-1": "2", "m-1-2": "0"}
    write_files(src, {"train/a/1.jpg": other["train/m/1.jpg"]})
    with pytest.raises(ShardmillError, match=r"a/1\.jpg: it has changed"):
        convert(src, out, append=True)
    with pytest.raises(ShardmillError, match="others in none"):
        convert(write_files(tmp_path / "flat", ["m/2.jpg"]), out, append=True)


def test_keys_differ_even_where_a_file_is_named_as_a_numbered_one(tmp_path):
    src = write_files(tmp_path / "in", ["a.jpg", "a.png", "A.jpeg", "a-2.jpg"])
    convert(src, tmp_path / "d", paths=True)
    convert(write_files(src, ["a.jfif"]), tmp_path / "d", append=True)
    keys = {"A": "A.jpeg", "a-2": "a-2.jpg", "a-3": "a.jpg", "a-4": "a.png", "a-5": "a.jfif"}
    assert column(tmp_path / "d", "path.txt") == keys


def test_a_val_without_labels_is_warned_of_but_not_a_test(tmp_path):
    src = write_files(
        tmp_path / "in", ["train/a/1.jpg", "train/b/1.jpg", "val/1.jpg", "test/1.jpg"]
    )
    (warning,) = convert(src, tmp_path / "d").warnings
    assert warning.startswith("The images of val have no labels.")


@pytest.mark.parametrize("given", [[""], ["a.jpg", "a.png"]])
def test_a_caption_with_the_whole_name_comes_first(tmp_path, given):
    src = write_files(tmp_path / "in", ["a.jpg", "a.png"])
    write_files(src, {"a.txt": "general", "a.png.txt": "its own"})
    convert([src / name for name in given], tmp_path / "d")
    assert column(tmp_path / "d", "caption.txt") == {"a": "general", "a-2": "its own"}


def test_classes_come_from_a_file_or_a_dataset(tmp_path):
    src = write_files(tmp_path / "in", ["a/1.jpg", "b/1.jpg"])
    write_files(tmp_path, {"names.txt": "b\r\nc\r\na\r\n", "few.txt": "a"})
    convert(src, tmp_path / "d", classes=tmp_path / "names.txt")
    convert(src, tmp_path / "e", classes=tmp_path / "d")
    assert column(tmp_path / "e", "label.cls") == {"a-1": "2", "b-1": "0"}
    with pytest.raises(ShardmillError, match="lacks b"):
        convert(src, tmp_path / "f", classes=tmp_path / "few.txt")


def test_captions_stay_text_and_a_missing_one_is_named(tmp_path):
    src = write_files(tmp_path / "in", ["a.jpg", "b.jpg", "c.jpg"])
    write_files(src, {"a.txt": "\ufeff007\r\n", "b.jpg.txt": "un\r\ncafé".encode("utf-16")})
    with pytest.raises(ShardmillError, match=r"c\.jpg: it has no caption"):
        convert(src, tmp_path / "d")
    convert(src, tmp_path / "d", captions="some")
    assert column(tmp_path / "d", "caption.txt") == {"a": "007", "b": "un\ncafé", "c": ""}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label,Body mass,code\nx/a.jpg,dog,1.5,007\nx/b.jpg,cat,2,1\n"),
        ("t.csv", "Pets\n\nLabel;id;Body mass;code\ncat;b;2;1\ndog;a;1,5;007\n"),
        ("t.csv", ",path,class,Body mass,code\n0,C:\\x\\a.jpg,dog,1.5,007\n1,./x/b.jpg,cat,2,1\n"),
        (
            "x/metadata.jsonl",
            '{"file_name":"a.jpg","label":"dog","body_mass":1.5,"code":"007"}\n'
            '{"file_name":"b.jpg","label":"cat","body_mass":2.0,"code":"1"}\n',
        ),
    ],
)
def test_tables_give_classes_and_values_and_inspect_finds_them(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_files(write_files(tmp_path / "in", ["x/a.jpg", "x/b.jpg"]), {name: text})
    cli(*shlex.split(cli("inspect", "in").stdout.splitlines()[-1])[1:])
    out = tmp_path / "out" / "in"
    assert column(out, "label.cls") == {"x-a": "1", "x-b": "0"}
    assert column(out, "body_mass.json") == {"x-a": "1.5", "x-b": "2.0"}
    assert column(out, "code.txt") == {"x-a": "007", "x-b": "1"}


def test_a_tables_numbers_are_labels_and_its_gaps_are_named(tmp_path):
    src = write_files(tmp_path / "in", ["a.jpg", "b.jpg", "c.jpg"])
    table = "image,digit,split\na.jpg,10,train\nb.jpg,2,validation\ngone.jpg,0,train\n"
    flags = {"table": write_files(tmp_path, {"t.csv": table}) / "t.csv", "label": "digit"}
    with pytest.raises(ShardmillError, match=r"c\.jpg: the table has no row"):
        convert(src, tmp_path / "d", **flags)
    assert "gone.jpg" in convert(src, tmp_path / "d", skip_bad=True, **flags).warnings[0]
    assert column(tmp_path / "d" / "train", "label.cls") == {"a": "10"}
    assert column(tmp_path / "d" / "val", "label.cls") == {"b": "2"}
    write_files(tmp_path, {"t.csv": table + "a.jpg,3,train\n"})
    with pytest.raises(ShardmillError, match=r"a\.jpg has rows that differ"):
        convert(src, tmp_path / "e", **flags)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "image,w\na.jpg,1.5\nb.jpg,NaN\n", "the column w has 'NaN'"),
        ("t.jsonl", '{"image":"a.jpg","w":1e999}', "line 1 has a number too large"),
        ("t.jsonl", '\n{"image":"a.jpg","w":"\\ud83d"}', "line 2 .*ud83d.*half of a"),
    ],
)
def test_a_value_that_cannot_be_stored_is_named(tmp_path, name, text, cause):
    src = write_files(tmp_path / "in", ["a.jpg", "b.jpg"])
    with pytest.raises(ShardmillError, match=f"{name}: {cause}"):
        convert(src, tmp_path / "d", table=write_files(tmp_path, {name: text}) / name)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("cat", "Cat.", ["'Cat.' and 'cat'"]),
        ("A", "a", []),
        ("-1", "0", ["-1 is 0"]),
        ("0", "5", []),
    ],
)
def test_doubtful_classes_are_warned_of(tmp_path, first, second, expected):
    src = write_files(tmp_path / "in", ["a.jpg", "b.jpg"])
    write_files(src, {"metadata.csv": f"file_name,label\na.jpg,{first}\nb.jpg,{second}\n"})
    warnings = convert(src, tmp_path / "d").warnings
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


@pytest.mark.parametrize(("name", "remedy"), [("0.tar", "convert index"), ("a.zip", "Unpack the")])
def test_a_folder_of_archives_gets_a_remedy(tmp_path, name, remedy):
    with pytest.raises(ShardmillError, match=remedy):
        convert(write_files(tmp_path / "in", {name: "x"}), tmp_path / "d")


@pytest.mark.parametrize(("table", "left"), [("in/a.csv", "1 other .csv file"), ("a.csv", "b.csv")])
def test_the_table_is_not_among_the_files_that_are_not_stored(tmp_path, table, left):
    src = write_files(tmp_path / "in", ["1.jpg"])
    write_files(tmp_path, {table: "id,breed\n1,pug\n", "in/b.csv": "x"})
    summary = str(convert(src, tmp_path / "d", table=tmp_path / table))
    assert f"Not stored: {left}." in summary
    assert "name it with --label" in summary


def test_a_table_made_anew_moves_no_image_to_another_split_and_may_reorder_its_columns(tmp_path):
    src, table = write_files(tmp_path / "in", ["a.jpg", "b.jpg"]), tmp_path / "t.csv"
    table.write_text("file,split,w,h\na.jpg,train,1,2\nb.jpg,val,3,4")
    convert(src, tmp_path / "d", table=table)
    write_files(src, ["c.jpg"])
    table.write_text("file,h,w,split\na.jpg,2,1,val\nb.jpg,4,3,val\nc.jpg,6,5,train")
    summary = convert(src, tmp_path / "d", table=table, append=True)
    assert ["Not added to val: a.jpg." in warning for warning in summary.warnings] == [True]
    assert column(tmp_path / "d" / "train", "w.json") == {"a": "1", "c": "5"}
    assert column(tmp_path / "d" / "val", "w.json") == {"b": "3"}
