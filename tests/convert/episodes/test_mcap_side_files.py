"""What `mcap2wds` takes from beside the messages: metadata, a table and a config file."""

import pytest

from shardmill.convert import mcap2wds
from shardmill.convert.episodes.options import EpisodeOptions
from shardmill.formats import ShardmillError
from shardmill.readers import EpisodeDataset
from tests.logs import numbers, write_log
from tests.support import cli, contents, everything

CAMERA = numbers("/cam", [0, 10, 20, 30])


def test_metadata_is_copied_only_by_name_and_values_come_from_csv_and_toml(tmp_path):
    records = {"upload": {"password": "hunter2"}, "info": {"goal": "stack"}}
    attached = [("calibration", "application/json", b'{"k": [1, 2]}')]
    for name in ("a", "b"):
        write_log(tmp_path / "in" / f"{name}.mcap", CAMERA, metadata=records, attachments=attached)
    (tmp_path / "v.csv").write_bytes(
        '\ufefflog;success;score;note\r\nb;FALSE;1,5;"x;y"\r\na.mcap;TRUE;2;007\r\n'.encode()
    )
    config = 'sync = "/cam"\ntask = "info:goal"\nepisode-values = "v.csv"\n'
    config += '[field]\nobs.cam = "/cam"\nk = "calibration:k"'
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf" + config.replace("\n", "\r\n").encode())
    cli(
        "mcap2wds",
        tmp_path / "in",
        tmp_path / "d",
        "--config",
        tmp_path / "c.toml",
        "--metadata",
        "info",
    )
    dataset = EpisodeDataset(tmp_path / "d")
    found = [
        [dataset[n][name] for name in ("task", "success", "score", "note", "obs.cam")]
        for n in (1, 7)
    ]
    assert found == [["stack", True, 2, "007", 10], ["stack", False, 1.5, "x;y", 30]]
    assert dataset[0]["k"].tolist() == [1, 2]
    assert dataset.episodes[1].metadata == {"info": {"goal": "stack"}}
    assert not any(b"hunter2" in data for data in contents(tmp_path / "d").values())


def test_one_csv_row_never_labels_two_logs(tmp_path):
    for name in ("good", "bad"):
        write_log(tmp_path / "in" / name / "0.mcap", CAMERA)
    (tmp_path / "v.csv").write_text("log,success\n0.mcap,true")
    with pytest.raises(ShardmillError, match="one row fits both"):
        mcap2wds(tmp_path / "in", tmp_path / "d", episode_values=tmp_path / "v.csv")


@pytest.mark.parametrize("cell", ["#DIV/0!", "12 kg", ""])
def test_a_stray_cell_does_not_turn_a_column_of_numbers_into_text(tmp_path, cell):
    (tmp_path / "v.csv").write_text(f"log,score\na,1.5\nb,{cell}")
    with pytest.raises(ShardmillError, match="among its numbers"):
        mcap2wds(
            write_log(tmp_path / "a.mcap", CAMERA),
            tmp_path / "d",
            episode_values=tmp_path / "v.csv",
        )


def test_episode_values_are_read_as_a_spreadsheet_saves_them(tmp_path):
    for name in ("a", "total"):
        write_log(tmp_path / "in" / f"{name}.mcap", CAMERA[:1])
    table = "Trials;;\n\nlog;dry mass;turns\na;1,5;1.250\ntotal;2,25;980\nSum;3,75;2.230\n\n"
    (tmp_path / "v.csv").write_text(table)
    mcap2wds(tmp_path / "in", tmp_path / "d", episode_values=tmp_path / "v.csv")
    found = everything(EpisodeDataset(tmp_path / "d"))
    assert (found["dry_mass"].tolist(), found["turns"].tolist()) == ([1.5, 2.25], [1250, 980])


def test_a_switch_that_is_given_as_off_overrides_a_config_file(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text("recover = true")
    assert EpisodeOptions(config=config).recover is True
    assert EpisodeOptions(config=config, recover=False).recover is False
