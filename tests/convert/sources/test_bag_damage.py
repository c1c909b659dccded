"""ROS 1 bags and rosbag2 databases that are unfinished, damaged or hostile."""

import contextlib
import functools
import shutil
import sqlite3
import struct

import pytest

from shardmill.convert.sources.files import Source
from shardmill.convert.sources.logs.log import Log
from shardmill.formats import ShardmillError
from shardmill.formats.storage.opening import place_of
from tests import logs
from tests.bags import database_of, run_sql, write_bag, write_rosbag2
from tests.support import ROOT, contents

COUNT = 200
MESSAGES = logs.numbers("/a", range(COUNT))


def values(path, recover=False):
    with Log(Source.at(place_of(path)), None, recover) as log:
        topic = log.topic("/a")
        return [topic.message(number)["data"] for number in range(len(topic))]


def recovered(path, cause):
    before = contents(path.parent)
    with pytest.raises(ShardmillError, match=f"{cause}.*--recover"):
        values(path)
    found = values(path, recover=True)
    assert contents(path.parent) == before
    return found


def record(data=b"", **fields):
    pairs = [name.encode() + b"=" + value for name, value in fields.items()]
    header = b"".join(struct.pack("<I", len(pair)) + pair for pair in pairs)
    length = struct.pack("<I", len(data))
    return struct.pack("<I", len(header)) + header + length + data


def active_bag(records, **header):
    """As a killed recorder leaves it: no index, and a last chunk whose sizes are still 0."""
    details = record(type=b"std_msgs/Float64", message_definition=b"float64 data")[4:-4]
    connection = record(details, op=b"\7", conn=b"\0\0\1\0", topic=b"/a")
    start = b"#ROSBAG V2.0\n" + record(op=b"\3", index_pos=bytes(8), **header)
    return start + record(op=b"\5", compression=b"none", size=bytes(4)) + connection + records


def test_the_open_chunk_of_an_active_bag_is_recovered_whatever_its_headers(tmp_path):
    usual = {"conn": b"\0\0\1\0", "op": b"\2", "time": bytes(8)}
    headers = [usual, dict(reversed(usual.items())), usual | {"more": b"x"}, usual, usual]
    records = b"".join(record(struct.pack("<d", n), **each) for n, each in enumerate(headers))
    path = tmp_path / "a.bag.active"
    path.write_bytes(active_bag(records[:-1]))
    assert recovered(path, "no index") == [0, 1, 2, 3]


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_a_bag_that_is_cut_short_keeps_its_first_messages(compression, tmp_path):
    path = write_bag(tmp_path / "a.bag", MESSAGES, compression)
    whole = path.read_bytes()
    path.write_bytes(whole[:-3])
    assert recovered(path, "cut short") == list(range(COUNT))
    path.write_bytes(whole[: (len(whole) + 4096) // 2])
    found = recovered(path, "cut short")
    assert 0 < len(found) < COUNT
    assert found == list(range(len(found)))


def test_a_bags_index_must_agree_with_its_messages(tmp_path):
    path = write_bag(tmp_path / "a.bag", MESSAGES)
    time = struct.pack("<II", *divmod(logs.T0 + 5 * logs.MS, 10**9))
    before, _, after = path.read_bytes().rpartition(time)
    path.write_bytes(before + bytes(8) + after)
    assert recovered(path, "disagrees") == list(range(COUNT))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"#ROSRECORD V1.2\n" + bytes(40), "version 1.2.*rosbag fix"),
        (active_bag(b"", encryptor=b"rosbag/AesCbcEncryptor"), "encrypted.*rosbag decrypt"),
        (b"#ROSBAG V2.0\n\xff\xff\xff\xff" + bytes(40), "damaged"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"", "empty"),
    ],
    ids=["old", "encrypted", "huge header", "pointer", "empty"],
)
def test_a_bag_that_cannot_be_read_says_why(data, cause, tmp_path):
    (tmp_path / "a.bag").write_bytes(data)
    with pytest.raises(ShardmillError, match=cause):
        values(tmp_path / "a.bag", recover=True)


def test_damage_to_a_bz2_chunk_is_found_though_it_was_read_before(tmp_path):
    path = write_bag(tmp_path / "a.bag", MESSAGES, "bz2")
    assert values(path) == list(range(COUNT))
    data = bytearray(path.read_bytes())
    data[data.index(b"BZh") + 40] ^= 1
    path.write_bytes(data)
    with pytest.raises(ShardmillError, match="the chunk at byte"):
        values(path)


def test_a_chunk_may_not_claim_any_size(tmp_path):
    path = write_bag(tmp_path / "a.bag", MESSAGES, "bz2")
    before, _, after = path.read_bytes().partition(b"size=")
    path.write_bytes(before + b"size=" + struct.pack("<I", 1 << 30) + after[4:])
    with pytest.raises(ShardmillError, match="over 2,000 times"):
        values(path)


@pytest.fixture
def database(tmp_path):
    texts = logs.numbers("/a", range(COUNT), lambda ms: f"{ms:0500}", "String")
    return database_of(write_rosbag2(tmp_path / "a", texts))


@pytest.mark.parametrize("lost_bytes", [40960, 41000])
def test_a_database_that_is_cut_short_keeps_its_first_messages(database, lost_bytes):
    database.write_bytes(database.read_bytes()[:-lost_bytes])
    found = [int(text) for text in recovered(database, "cut short")]
    assert 100 < len(found) < COUNT
    assert found == list(range(len(found)))


def test_a_damaged_page_costs_only_its_own_messages(database):
    data = bytearray(database.read_bytes())
    page = data.index(f"{100:0500}".encode()) // 4096 * 4096
    lost = [n for n in range(COUNT) if f"{n:0500}".encode() in data[page : page + 4096]]
    data[page : page + 4096] = bytes(4096)
    database.write_bytes(data)
    found = [int(text) for text in recovered(database, "damaged")]
    assert found == [n for n in range(COUNT) if n not in lost]


@pytest.mark.parametrize("words", ["sqlite_master", "FROM topics", "typeof(data)", "SELECT data"])
def test_a_row_that_claims_too_much_memory_is_damage(database, words, monkeypatch):
    """Which damage makes SQLite say so depends on its version."""

    class Failing(sqlite3.Connection):
        def execute(self, query, *values):
            if words in query:
                raise MemoryError
            return super().execute(query, *values)

    monkeypatch.setattr(sqlite3, "connect", functools.partial(sqlite3.connect, factory=Failing))
    with pytest.raises(ShardmillError, match=r"damaged .*a row is too long"):
        values(database)


def test_recovery_goes_on_after_thousands_of_lost_rows(tmp_path):
    path = database_of(write_rosbag2(tmp_path / "a", MESSAGES))
    run_sql(path, "UPDATE messages SET id = id + 5000 WHERE id > 9")
    run_sql(path, "UPDATE messages SET data = 'text' WHERE id = 5010")
    assert recovered(path, "malformed") == [n for n in range(COUNT) if n != 9]


def test_a_closed_database_in_wal_mode_gets_no_file_beside_it(database):
    run_sql(database, "PRAGMA journal_mode = WAL")
    with Log(Source.at(place_of(database)), None, recover=False) as log:
        assert len(log.topic("/a")) == COUNT
        assert {file.name for file in database.parent.iterdir()} == {"a.db3", "metadata.yaml"}


@pytest.mark.parametrize(("mode", "count"), [("wal", 2 * COUNT), ("journal", COUNT)])
def test_a_database_that_is_still_open_is_repaired_in_a_copy(database, tmp_path, mode, count):
    double = "INSERT INTO messages SELECT NULL, topic_id, timestamp, data FROM messages"
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("PRAGMA journal_mode = WAL" if mode == "wal" else "BEGIN")
        connection.execute(double)
        shutil.copytree(database.parent, tmp_path / "killed")
    assert len(recovered(tmp_path / "killed" / "a.db3", f"a.db3-{mode}")) == count


def test_an_endless_view_is_not_taken_for_the_messages(database):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    run_sql(database, f"DROP TABLE messages; CREATE VIEW messages AS {endless}")
    with pytest.raises(ShardmillError, match="lacks rosbag2's tables"):
        values(database)


@pytest.mark.parametrize("recover", [False, True])
def test_damage_that_sqlite_takes_for_a_lack_of_memory_is_named_as_damage(recover):
    with pytest.raises(ShardmillError, match=r"schema\.db3: .*(damaged|cut short)"):
        values(ROOT / "tests/data/damaged/schema.db3", recover)
