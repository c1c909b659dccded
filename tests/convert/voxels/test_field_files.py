"""`--field` from tables and texts."""

import shlex

import numpy as np
import pytest

from shardmill.convert import npy2wds
from shardmill.formats import ShardmillError
from shardmill.readers import VoxelDataset
from tests.support import cli, everything, saved


@pytest.fixture(autouse=True)
def three_grids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "a.npy", np.ones((3, 2, 2, 2), np.uint8))


def test_columns_become_fields_and_keep_their_types_in_an_append(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("Houses\n\nname;m/s;ok\nhut;1,5;TRUE\nb;2;false\nc;1.250;true\nTotal;9;\n")
    fields = ["name=t.csv:name", "speed=t.csv:m/s", "ok=t.csv:ok"]
    npy2wds("a.npy", "d", field=fields)
    saved(tmp_path / "b.npy", np.ones((2, 2, 2), np.uint8))
    table.write_text("OK,Name,m/s\ntrue,12,7")
    npy2wds("b.npy", "d", field=fields, append=True)
    batch = everything(VoxelDataset("d"))
    assert batch["name"] == ["hut", "b", "c", "12"]
    assert batch["speed"].tolist() == [1.5, 2, 1250, 7]
    assert batch["ok"].dtype == bool and batch["ok"].tolist() == [True, False, True, True]


def test_a_table_without_its_column_suggests_one(tmp_path):
    (tmp_path / "my t.csv").write_text("n,my class\n0,5\n1,6\n2,7")
    with pytest.raises(ShardmillError, match="Did you mean my class"):
        npy2wds("a.npy", "d", field="c=my t.csv:my klass")
    said = cli("npy2wds", "a.npy", "d", "--field", "c=my t.csv", status=1).stderr
    cli("npy2wds", "a.npy", "d", *shlex.split(said.partition("as in")[2].rstrip(".\n")))
    assert everything(VoxelDataset("d"))["c"].tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("text", "values"),
    [("a\r\n\r\nc\r\n\r\n \r\n", ["a", "", "c"]), ("a\nb\n\n", ["a", "b", ""])],
)
def test_blank_last_lines_count_only_where_grids_are_left_for_them(tmp_path, text, values):
    (tmp_path / "t.txt").write_text(text)
    npy2wds("a.npy", "d", field="name=t.txt")
    assert everything(VoxelDataset("d"))["name"] == values


def test_the_summary_names_the_arrays_and_columns_that_are_not_stored(tmp_path):
    np.savez("w.npz", blocks=np.ones((1, 2, 2, 2), int), label=[3], biome=[4])
    (tmp_path / "t.csv").write_text("name,age\nhut,3")
    fields = ["label=w.npz:/label", "name=t.csv:name"]
    summary = npy2wds("w.npz:/blocks", "d", field=fields)
    assert "Not stored: biome of w.npz, age of t.csv." in str(summary)
    assert "Not stored" not in str(npy2wds("a.npy", "e"))
    summary = npy2wds(saved(tmp_path / "in" / "a.npy", np.ones((2, 2, 2))).parent, "f")
    assert "Not stored" not in str(summary)
    (tmp_path / "in" / "b.h5").touch()
    assert "Not stored, being no .npy or .npz: b.h5." in str(npy2wds("in", "g"))


def biomes(tmp_path, rows, heading="file,biome"):
    """Of g/1.npy, of the two grids of g/2.npy, and of g/10.npy."""
    for number, count in ((1, 1), (2, 2), (10, 1)):
        saved(tmp_path / "g" / f"{number}.npy", np.ones((count, 2, 2, 2), np.uint8))
    (tmp_path / "t.csv").write_text("\n".join([heading, *rows]))
    summary = npy2wds("g", "d", field="biome=t.csv:biome")
    return everything(VoxelDataset("d"))["biome"], summary.warnings


@pytest.mark.parametrize("folder", ["", "g/", "/home/else/g/", "C:\\data\\g\\"])
def test_rows_are_paired_by_a_column_of_file_names(tmp_path, folder):
    rows = [folder + row for row in ("1.npy,a", "2.npy,b", "10.npy,d", "2.npy,c")]
    assert biomes(tmp_path, rows) == (["a", "b", "c", "d"], [])


@pytest.mark.parametrize("heading", ["nearest,file,biome", "nearest,name,biome"])
def test_a_column_that_names_other_grids_moves_no_row(tmp_path, heading):
    rows = ["2.npy,1.npy,a", "10.npy,2.npy,b", "1.npy,2.npy,c", "2.npy,10.npy,d"]
    assert biomes(tmp_path, rows, heading) == (["a", "b", "c", "d"], [])


def test_names_that_fit_several_files_are_warned_of(tmp_path):
    for folder in "xy":
        saved(tmp_path / "g" / folder / "1.npy", np.ones((2, 2, 2), np.uint8))
    (tmp_path / "t.csv").write_text("folder,file,n\ny,1.npy,0\nx,1.npy,1")
    assert "fit several files" in npy2wds("g", "d", field="n=t.csv:n").warnings[0]


def test_a_table_that_names_another_file_in_the_place_of_one_is_refused(tmp_path):
    with pytest.raises(ShardmillError, match=r"column file .* too few rows for 10.npy"):
        biomes(tmp_path, ["1.npy,a", "2.npy,b", "2.npy,c", "3.npy,d"])


@pytest.mark.parametrize("suffix", ["", ".binvox"])
def test_names_without_the_files_extension_pair_nothing_and_are_warned_of(tmp_path, suffix):
    rows = [row.replace(",", f"{suffix},") for row in ("1,a", "10,d", "2,b", "2,c")]
    values, (warning,) = biomes(tmp_path, rows)
    assert values == ["a", "d", "b", "c"]
    assert "column file seems to name the files in another order" in warning
