"""Messages become steps: alignment, fields, containers and statistics."""

import json
import os
import pickle

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType, IndexType

from shardmill.convert import mcap2wds
from shardmill.convert.episodes import writing
from shardmill.convert.sources.files import Source
from shardmill.convert.sources.logs.topic import UnusableTopicError
from shardmill.formats import ShardmillError
from shardmill.formats.storage.opening import place_of
from shardmill.readers import EpisodeDataset
from tests.logs import MS, T0, header, joints, numbers, write_log
from tests.support import assert_same, cli, contents, everything, flip


@pytest.fixture
def steps(tmp_path):
    """Convert messages, and give all steps as lists."""

    def convert(messages, log=None, **flags):
        source = write_log(tmp_path / "run.mcap", messages, **(log or {}))
        convert.summary = mcap2wds(source, tmp_path / "d", overwrite=True, **flags)
        convert.dataset = EpisodeDataset(tmp_path / "d")
        batch = everything(convert.dataset)
        batch["ms"] = (batch["timestamp"] - T0) / MS
        return {name: np.asarray(values).tolist() for name, values in batch.items()}

    return convert


CAMERA, ARM = numbers("/cam", [0, 10, 20, 30]), numbers("/arm", [4, 10, 17, 21])
BOTH = {"sync": "/cam", "field": {"arm": "/arm"}}


@pytest.mark.parametrize(
    ("how", "times", "values"),
    [
        ("latest", [10, 20, 30], [10, 17, 21]),
        ("next", [0, 10, 20], [4, 10, 21]),
        ("nearest", [0, 10, 20, 30], [4, 10, 21, 21]),
        ("linear", [10, 20], [10, 20]),
    ],
)
def test_each_alignment_takes_its_message(steps, how, times, values):
    found = steps(CAMERA + ARM, **BOTH, align={"arm": how})
    assert (found["ms"], found["arm"]) == (times, values)
    assert found["elapsed"] == [(time - times[0]) / 1000 for time in times]
    assert f"{4 - len(times)} step" in str(steps.summary)


def test_the_sync_topic_gives_its_own_message_or_the_one_after(steps):
    messages = [("/a", "Int16", ms, {"data": n}) for n, ms in enumerate([0, 0, 5])]
    found = steps(messages, sync="/a", field=["now=/a", "then=/a"], align=["then=next"])
    assert (found["now"], found["then"], steps.dataset[0]["now"].dtype) == (
        [0, 1],
        [1, 2],
        np.int16,
    )


@pytest.mark.parametrize(
    "log",
    [
        {"compression": CompressionType.LZ4, "chunk_size": 100},
        {"compression": CompressionType.NONE, "chunk_size": 100, "sort": False},
        {"use_chunking": False, "enable_data_crcs": True},
        {"index_types": IndexType.NONE, "chunk_size": 100},
        {
            "index_types": IndexType.NONE,
            "use_statistics": False,
            "repeat_channels": False,
            "repeat_schemas": False,
        },
        {"repeat_channels": False},
    ],
)
def test_every_container_gives_the_same_steps(steps, log):
    messages = CAMERA + numbers("/arm", [17, 4]) + numbers("/arm#2", [21, 10])
    assert steps(messages, log, **BOTH)["arm"] == [10, 17, 21]


def test_a_split_bag_is_one_episode_and_a_latched_topic_holds_across_it(tmp_path):
    write_log(tmp_path / "bag" / "bag_0.mcap", numbers("/cam", [0, 10]) + numbers("/map", [0]))
    part = write_log(tmp_path / "plain.mcap", numbers("/cam", [20, 30]))
    (tmp_path / "bag" / "bag_1.mcap.zstd").write_bytes(zstandard.compress(part.read_bytes()))
    listed = "rosbag2_bagfile_information:\n  relative_file_paths: [bag_0.mcap, bag_1.mcap.zstd]"
    (tmp_path / "bag" / "metadata.yaml").write_text(listed)
    flags = {"sync": "/cam", "field": "map=/map", "align": "map=hold", "tolerance": "1ms"}
    mcap2wds(tmp_path / "bag", tmp_path / "d", **flags)
    assert [len(episode) for episode in EpisodeDataset(tmp_path / "d").episodes] == [4]
    (tmp_path / "bag" / "bag_0.mcap").unlink()
    with pytest.raises(ShardmillError, match=r"bag_0\.mcap is missing"):
        mcap2wds(tmp_path / "bag", tmp_path / "e", **flags)


@pytest.mark.parametrize("log", [{"compression": CompressionType.NONE}, {"use_chunking": False}])
def test_a_cut_file_is_an_error_and_recover_keeps_every_whole_message(tmp_path, log):
    path = write_log(tmp_path / "cut.mcap", numbers("/a", range(100)), **log)
    os.truncate(path, path.read_bytes().index(np.float64(60).tobytes()))
    assert "--recover" in cli("mcap2wds", path, tmp_path / "d", status=1).stderr
    assert "recovered 60 messages" in cli("mcap2wds", path, tmp_path / "d", "--recover").stderr
    assert everything(EpisodeDataset(tmp_path / "d"))["a"].tolist() == [*range(60)]


@pytest.mark.parametrize(
    "log",
    [{"compression": CompressionType.NONE}, {"use_chunking": False, "enable_data_crcs": True}],
)
def test_a_flipped_bit_fails_the_crc(tmp_path, log):
    path = write_log(tmp_path / "bad.mcap", numbers("/a", range(100)), **log)
    flip(path, path.read_bytes().index(np.float64(60).tobytes()))
    assert "CRC" in cli("mcap2wds", path, tmp_path / "d", status=1).stderr


def point(ms, x, stamped=None):
    message = {
        "header": header(ms if stamped is None else stamped),
        "point": {"x": x, "y": 2.0, "z": 3.0},
    }
    return "/p", "PointStamped", ms, message


def test_paths_slices_joins_and_columns(steps):
    messages = [
        point(0, 1.0),
        ("/v", "Floats", 0, {"data": [5, 6, 7]}),
        *numbers("/s", [0], str, "String"),
    ]
    fields = {
        "p": "/p",
        "observation.State": "/p:point.z + /v:data[1:]",
        "last": "/v:data[-1]",
        "s": "/s",
    }
    found = steps(messages, field=fields)
    assert [found[name] for name in fields] == [[[1, 2, 3]], [[3, 6, 7]], [7], ["0"]]
    assert steps.dataset.columns == {
        "p": [*"xyz"],
        "observation.State": ["/p:point.z", "/v:data[0]", "/v:data[1]"],
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"field": "x=/pp"}, "Did you mean /p"),
        ({"field": "x=/p:piont.x"}, "Did you mean point"),
        ({"field": "x=/v:data[0:5]"}, "past the end of an array of 2"),
        ({"field": "step=/p"}, "reserved"),
        ({"field": "x=/v"}, "message 1 of /v: a vector's length changes from 2 to 3"),
        ({"field": "x=/big+/p", "sync": "/p"}, "cannot be held exactly"),
        ({"field": ["p=/p", "v=/big"], "by_index": True}, "/p has 2, /big has 1"),
        ({"field": "x=/v:data[0]", "sync": "/p", "clock": "header"}, "clocks are never mixed"),
        ({"field": "x=/late", "sync": "/p"}, "no step: x has no message for 2 of 2 steps"),
        ({"field": "x=/p", "tolerance": "50"}, "with its unit"),
        ({"sync": "/p", "fps": 3}, "Give one of them"),
    ],
)
def test_mistakes_are_named(steps, flags, message):
    messages = [
        point(0, 1.0),
        point(9, 1.0),
        ("/v", "Floats", 0, {"data": [1, 2]}),
        ("/v", "Floats", 9, {"data": [1, 2, 3]}),
    ]
    with pytest.raises(ShardmillError, match=message):
        steps(
            messages + numbers("/big", [0], lambda _: 2**60 + 1, "Int64") + numbers("/late", [99]),
            **flags,
        )


def test_joints_are_matched_by_name(steps):
    messages = [joints("/j", 0, a=1, b=2), joints("/j", 1, b=2, a=1)]
    found = steps(
        messages, field={"q": "/j:position", "v": "/j:velocity[b,a]", "one": "/j:position[1]"}
    )
    assert (found["q"], found["v"], found["one"]) == ([[1, 2]] * 2, [[-2, -1]] * 2, [2, 2])
    assert steps.dataset.columns["v"] == ["b", "a"]


def test_two_publishers_are_merged_even_if_one_is_rare(steps):
    messages = [joints("/j", ms, a=ms) for ms in range(0, 900, 2)] + [
        joints("/j", 701, b=5),
        joints("/j", 801, b=6),
    ]
    found = steps(messages + numbers("/cam", [700, 750, 850]), sync="/cam", field="q=/j")
    assert (found["q"], steps.dataset.columns["q"]) == ([[750, 5], [850, 6]], ["a", "b"])


def test_joints_keep_the_first_logs_order_and_may_not_change(tmp_path):
    for number, positions in enumerate(
        [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2, "c": 3}]
    ):
        write_log(tmp_path / "in" / f"{number}.mcap", [joints("/j", 0, **positions)])
    assert (
        "differ from the first log's in c"
        in cli("mcap2wds", tmp_path / "in", tmp_path / "d", status=1).stderr
    )
    cli("mcap2wds", tmp_path / "in", tmp_path / "d", "--select", ":2")
    assert everything(EpisodeDataset(tmp_path / "d"))["j"].tolist() == [[1, 2]] * 2


def test_clocks_order_and_align_messages(steps):
    messages = [point(0, 1.0, -5000), point(10, 2.0, -5010)]
    assert steps(messages, field="x=/p:point.x", clock="header")["x"] == [2, 1]
    assert steps(CAMERA + ARM, {"delay": {"/arm": 4}}, **BOTH, clock="publish")["arm"] == [
        4,
        10,
        21,
        21,
    ]


def test_fps_gaps_and_trimming(steps):
    messages = numbers("/a", [*range(0, 50, 5), *range(1000, 1035, 5)])
    found = steps(messages, fps=100, split_gap="100ms")
    assert found["a"] == [0, 10, 20, 30, 40, 1000, 1010, 1020, 1030]
    assert found["episode"] == [0] * 5 + [1] * 4
    assert steps(messages, split_gap=0.1, trim="25ms,5ms")["a"] == [25, 30, 35, 40, 1025]
    assert len({*map(steps.dataset.key, range(5))}) == 5


def test_a_dead_camera_is_warned_of_or_dropped_and_windows_stop_there(steps, tmp_path):
    messages = numbers("/t", range(0, 300, 10)) + numbers("/cam", [0, 10, 20, 280, 290])
    flags = {"sync": "/t", "field": ["t=/t", "cam=/cam"]}
    assert len(steps(messages, **flags)["t"]) == 30
    assert "run.mcap: in its episode 0, cam is up to 250 ms old" in steps.summary.warnings[0]
    assert steps(messages, **flags, tolerance="10ms")["t"] == [0, 10, 20, 30, 280, 290]
    (warning,) = steps.summary.warnings
    assert "run.mcap: 24 of its 30 steps are dropped: cam has no message of /cam" in warning
    sample = EpisodeDataset(tmp_path / "d", {"t": [-1, 0, 1]})[3]
    assert (sample["t"].tolist(), sample["t_is_pad"].tolist()) == (
        [20, 30, 30],
        [False, False, True],
    )


def test_with_no_fields_it_says_what_it_chose(steps):
    changing = [("/v", "Floats", ms, {"data": [0] * ms}) for ms in (1, 30)]
    assert steps(CAMERA + numbers("/imu", range(31)) + changing).keys() >= {"cam", "imu"}
    assert "each message of /cam" in str(steps.summary)
    assert "Left out /v (message 1 of /v: a vector's length" in str(steps.summary)


def test_statistics_equal_numpys_with_any_workers(tmp_path, rng):
    values = rng.normal(size=(3, 200, 2)).astype(np.float32)
    for number, rows in enumerate(values):
        write_log(
            tmp_path / "in" / f"{number}.mcap",
            [("/v", "Floats", ms, {"data": row.tolist()}) for ms, row in enumerate(rows)],
        )
    for workers in (1, 2):
        mcap2wds(
            tmp_path / "in",
            tmp_path / str(workers),
            workers=workers,
            shard_size="6kB",
            steps_per_sample=99,
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    stats, rows = (
        json.loads((tmp_path / "1" / "manifest.json").read_text())["stats"]["v"],
        values.reshape(-1, 2),
    )
    for name in ("min", "max", "mean", "std"):
        assert_same(np.array(stats[name]), getattr(rows.astype(float), name)(0), atol=1e-9)
    assert_same((rows < stats["q01"]).mean(0), np.full(2, 0.01), atol=0.002)


def test_packed_steps_stay_within_twice_their_payload(tmp_path):
    source = write_log(tmp_path / "a.mcap", numbers("/a", range(5000)))
    assert "--steps-per-sample" in str(mcap2wds(source, tmp_path / "one"))
    assert mcap2wds(source, tmp_path / "many", steps_per_sample=1024).bytes < 1.2 * 5000 * 16
    assert_same(
        *(
            everything(EpisodeDataset(tmp_path / n, {"a": [-2, 1500]}), shuffle=True)
            for n in ("one", "many")
        )
    )


@pytest.mark.parametrize("pace", [{"sync": "/j"}, {"by_index": True}])
def test_the_next_state_is_never_the_present_one(steps, pace):
    messages = [joints("/j", -1), *(joints("/j", ms, a=ms) for ms in range(3))]
    found = steps(messages, field=["now=/j", "then=/j"], align="then=next", **pace)
    assert (found["now"], found["then"]) == ([[0], [1]], [[1], [2]])


@pytest.mark.parametrize(("fps", "is_a_copy"), [(50, True), (70, False)])
def test_a_next_field_that_fps_makes_a_copy_of_another_is_warned_of(steps, fps, is_a_copy):
    messages = numbers("/p", range(0, 90, 10))
    found = steps(messages, fps=fps, field=["now=/p", "then=/p"], align="then=next")
    assert (found["now"] == found["then"]) == is_a_copy
    assert ("then has the same message of /p as now" in str(steps.summary.warnings)) == is_a_copy


def test_a_pause_of_the_sync_topic_stops_windows(steps, tmp_path):
    steps(
        numbers("/cam", [0, 33, 66, 5000, 5033]) + numbers("/x", range(0, 9000, 100)), sync="/cam"
    )
    assert [
        w for w in steps.summary.warnings if "pause for 4.9 s" in w or "steps end 3.9 s before" in w
    ] == steps.summary.warnings
    assert EpisodeDataset(tmp_path / "d", {"cam": [0, 1]})[2]["cam_is_pad"].tolist() == [
        False,
        True,
    ]


def test_one_unset_header_stamp_is_refused(steps):
    with pytest.raises(ShardmillError, match="message 1 of /p: its header time is 0"):
        steps([point(0, 1.0), point(1, 1.0, -T0 // MS)], clock="header", field="p=/p")


def test_a_topic_is_left_out_whatever_words_its_name_holds(steps):
    name = "/v --recover. Choose other"
    changing = [(name, "Floats", ms, {"data": [0] * ms}) for ms in (1, 30)]
    assert steps(CAMERA + changing)["cam"] == [0, 10, 20, 30]
    assert f"Left out {name} (message 1 of {name}: a vector's length" in str(steps.summary)


def test_an_unusable_topic_keeps_its_source_and_reason_on_the_way_from_a_worker(tmp_path):
    source = Source.at(place_of(write_log(tmp_path / "a.mcap", CAMERA)))
    error = pickle.loads(pickle.dumps(UnusableTopicError(source, "/a has no message")))
    assert (error.source, error.reason) == (source, "/a has no message")
    assert error.cause == "/a has no message. Choose other topics with --field."


def test_skipping_the_first_log_writes_no_other_log_again(tmp_path, monkeypatch):
    def log(name, lengths):
        messages = [("/v", "Floats", ms, {"data": [0] * n}) for ms, n in enumerate(lengths)]
        return write_log(tmp_path / "in" / name, messages)

    bad = log("a.mcap", [1, 2])
    log("b.mcap", [1, 1])
    log("c.mcap", [1, 1])
    aligned = []
    align = writing.AlignedLog
    monkeypatch.setattr(
        writing,
        "AlignedLog",
        lambda streams, *rest: aligned.append(streams.log.source.name) or align(streams, *rest),
    )
    flags = {"field": "v=/v", "clock": "publish", "shard_size": 100, "workers": 1}
    summary = mcap2wds(tmp_path / "in", tmp_path / "d", skip_bad=True, **flags)
    assert (summary.samples, list(summary.skipped)) == (4, [str(bad)])
    assert aligned == ["a.mcap", "b.mcap", "c.mcap"]


def test_options_that_are_given_come_before_those_of_a_config_file(steps, tmp_path):
    config = tmp_path / "c.toml"
    config.write_text('fps = 1000\ntrim = ["0ms", "1ms"]\n[fields]\narm = "/cam"\ncam = "/cam"')
    found = steps(CAMERA + ARM, config=config, sync="/cam", field="arm=/arm")
    assert (found["cam"], found["arm"]) == ([10, 20], [10, 17])


@pytest.mark.parametrize(
    ("flags", "warned"),
    [
        ({}, []),
        ({"trim": "10ms"}, []),
        ({"trim": "0ms"}, ["--trim"]),
        ({"split_gap": "1s"}, ["--split-gap"]),
    ],
)
def test_a_cache_that_was_cut_otherwise_says_so(tmp_path, flags, warned):
    log = write_log(tmp_path / "a.mcap", CAMERA)
    mcap2wds(log, tmp_path / "d", trim="10ms")
    summary = mcap2wds(log, tmp_path / "d", append=True, **flags)
    assert [warning.split()[0] for warning in summary.warnings] == warned
