"""One SQLite file of rosbag2: where its messages lie, and when each was logged.

The table `messages` is cut into stretches of rows. Each gives a chunk for each bulky topic, such as
a camera, and one for all the others, so that reading joints fetches no image.
"""

import bisect
import contextlib
import itertools
import sqlite3
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mcap.records import Schema

from .reframed import HEAD_BYTES, ROW, ReframedFile, UnsupportedFileError, write_heads

DATABASE_MAGIC = b"SQLite format 3\0"

_STRETCH_BYTES = 1 << 21
_BULKY_BYTES = 1 << 12  # Of a topic's mean message.
_LISTED_ROWS = 1 << 15
_MOST_TOPIC_ROWS = (1 << 16) + 1
_LEAST_ROW_BYTES = 8
_LEAST_ID = -(1 << 63)
_MOST_ID = 1 << 62
_LIST = """
    SELECT rowid, topic_id, timestamp, {size} FROM messages WHERE rowid >= ? ORDER BY rowid LIMIT ?
"""
# SQLite knows a blob's type and length without reading it. Only reading it shows that it is whole.
_SIZE = "CASE typeof(data) WHEN 'blob' THEN length(data) END"
_SIZE_IF_WHOLE = "CASE typeof(data) WHEN 'blob' THEN length(CAST(data || '' AS BLOB)) END"
_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class _Listed(NamedTuple):
    """Some consecutive messages. Each array has a number for each."""

    ids: np.ndarray
    topic_ids: np.ndarray
    log_times: np.ndarray
    sizes: np.ndarray


class _Chunk(NamedTuple):
    first_id: int
    topic_ids: str
    """With commas between them."""


class Database(ReframedFile):
    """`path` is only read: SQLite takes no lock on it, and makes no file beside it."""

    def __init__(self, path: Path, recover: bool, opened: contextlib.ExitStack) -> None:
        super().__init__(path.stat().st_size, recover)
        self._chunks: list[_Chunk] = []
        self._bytes_left = self._size
        try:
            self._connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False
            )
            opened.callback(self._connection.close)
            self._connection.text_factory = lambda text: text.decode(errors="replace")
            self._connection.execute("PRAGMA trusted_schema = OFF")
            self._connection.execute("PRAGMA cell_size_check = ON")
            if recover:  # Otherwise SQLite reads nothing of a file that is cut short.
                self._connection.execute("PRAGMA writable_schema = ON")
            with _reading_rows():
                self._read_topics()
            for listed in self._salvage_messages() if recover else self._list_messages():
                self._add_messages(listed)
        except _ERRORS as error:
            raise _damage(error) from None
        self._check_channels()

    def read_chunk(self, number: int) -> memoryview:
        rows = self._rows_of(number)
        first_id, topic_ids = self._chunks[number]
        query = f"""
            SELECT data FROM messages NOT INDEXED WHERE rowid >= ? AND topic_id IN ({topic_ids})
            ORDER BY rowid LIMIT ?
        """
        try:
            with _reading_rows():
                found = self._connection.execute(query, (first_id, len(rows))).fetchall()
            data = bytearray(HEAD_BYTES).join([b"", *itertools.chain.from_iterable(found)])
        except (*_ERRORS, TypeError) as error:
            raise _damage(error) from None
        if len(data) != self.chunk_sizes[number]:
            raise _damage("its messages are out of order")
        ends = np.append(rows["offset"][1:], len(data))
        return write_heads(data, rows, ends - rows["offset"] - HEAD_BYTES)

    def _has_table(self, name: str) -> bool:
        """Only a stored one counts: a view or a computed column could run for ever."""
        query = "SELECT sql LIKE 'CREATE TABLE%' FROM sqlite_master WHERE lower(name) = ?"
        if self._connection.execute(query, (name,)).fetchall() != [(1,)]:
            return False
        columns = self._connection.execute(f"PRAGMA table_xinfo({name})")
        return not any(is_computed for *_, is_computed in columns.fetchall())

    def _select(self, columns: str, table: str) -> list[tuple[object, ...]]:
        """Nothing if the table is missing, as it is from older files."""
        if not self._has_table(table):
            return []
        query = f"SELECT {columns} FROM {table} LIMIT {_MOST_TOPIC_ROWS}"
        rows = []
        for row in self._connection.execute(query):
            self._spend(sum(len(value) for value in row if isinstance(value, str | bytes)))
            rows.append(row)
        return rows

    def _spend(self, size: int) -> None:
        """Pages that point to each other could otherwise give rows without end."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _damage("its rows are larger than the file")

    def _read_topics(self) -> None:
        if not (self._has_table("topics") and self._has_table("messages")):
            raise UnsupportedFileError(
                "it is an SQLite database, but lacks rosbag2's tables of topics and messages. "
                "Check that it is the recording."
            )
        distributions = self._select("ros_distro", "schema")
        self.distribution = str(distributions[0][0]) if distributions else ""
        stored = self._select(
            "topic_type, encoding, CAST(encoded_message_definition AS BLOB)", "message_definitions"
        )
        schemas = {
            name: Schema(0, text, str(language), str(name))
            for name, language, text in stored
            if language in ("ros2msg", "ros2idl") and isinstance(text, bytes)
        }
        topics = self._select("rowid, name, type, serialization_format", "topics")
        for topic_id, topic, type_name, encoding in topics:
            schema = schemas.get(type_name) or Schema(0, b"", "", str(type_name))
            self._declare(int(str(topic_id)), str(topic), str(encoding), schema)

    def _list_messages(self) -> Iterator[_Listed]:
        query = _LIST.format(size=_SIZE)
        with _reading_rows():
            found = self._connection.execute(query, (_LEAST_ID, -1))
        while True:
            with _reading_rows():
                rows = found.fetchmany(_LISTED_ROWS)
            if not rows:
                return
            yield _as_arrays(rows)

    def _salvage_messages(self) -> Iterator[_Listed]:
        """Those that can be read whole."""
        next_id: int | None = 0
        while next_id is not None and next_id < _MOST_ID:
            rows, _ = self._rows_before_damage(next_id, _LISTED_ROWS)
            if not rows:  # Python reads a row ahead, and so drops the last one before damage.
                rows, is_damaged = self._rows_before_damage(next_id, 1)
                if not rows:
                    next_id = self._id_after_damage(next_id) if is_damaged else None
                    continue
            yield _as_arrays(rows)
            next_id = rows[-1][0] + 1

    def _id_after_damage(self, damaged: int) -> int | None:
        """It tries the next ids in turn, and then ever further ones."""

        def is_readable(row_id: int) -> bool:
            self.limits.add_record()
            return not self._rows_before_damage(row_id, 1)[1]

        last_tried = damaged
        for distance in itertools.chain(range(1, 1 << 10), (1 << n for n in range(10, 48))):
            if is_readable(damaged + distance):
                between = range(last_tried + 1, damaged + distance)
                return between.start + bisect.bisect_left(between, True, key=is_readable)
            last_tried = damaged + distance
        return None

    def _rows_before_damage(self, first_id: int, count: int) -> tuple[list[tuple[int, ...]], bool]:
        """Up to `count` rows, and whether damage ended them."""
        query = _LIST.format(size=_SIZE_IF_WHOLE)
        rows: list[tuple[int, ...]] = []
        try:
            with _reading_rows():
                for row in self._connection.execute(query, (first_id, count)):
                    is_sound = all(isinstance(value, int) for value in row) and row[2] >= 0
                    if not is_sound or row[0] < (rows[-1][0] + 1 if rows else first_id):
                        raise sqlite3.DatabaseError("a message's row is malformed")
                    rows.append(row)
        except _ERRORS as error:
            self._lose(_damage(error))
            return rows, True
        return rows, False

    def _add_messages(self, listed: _Listed) -> None:
        self._spend(int(listed.sizes.sum()) + _LEAST_ROW_BYTES * len(listed.ids))
        topic_ids, topics = np.unique(listed.topic_ids, return_inverse=True)
        channels = np.array([self._channel_number(topic_id) for topic_id in topic_ids.tolist()])
        is_bulky = np.bincount(topics, listed.sizes) > _BULKY_BYTES * np.bincount(topics)
        groups = np.where(is_bulky[topics], topics, -1)
        record_sizes = listed.sizes + HEAD_BYTES
        stretches = (np.cumsum(record_sizes) - record_sizes) // _STRETCH_BYTES
        order = np.lexsort((groups, stretches))
        is_edge = (np.diff(stretches[order]) != 0) | (np.diff(groups[order]) != 0)
        for members in np.split(order, np.flatnonzero(is_edge) + 1):
            sizes = record_sizes[members]
            rows = np.empty(len(members), ROW)
            rows["channel"] = channels[topics[members]]
            rows["log_time"] = listed.log_times[members]
            rows["offset"] = np.cumsum(sizes) - sizes
            wanted = ",".join(map(str, np.unique(listed.topic_ids[members]).tolist()))
            self._chunks.append(_Chunk(listed.ids.item(members[0]), wanted))
            self._add_chunk(int(sizes.sum()), rows)


def apply_journals(copy: Path) -> None:
    """Finish or undo the changes in the journals beside a database. It is written to."""
    try:
        with contextlib.closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            with _reading_rows():
                connection.execute("SELECT 1 FROM sqlite_master LIMIT 0")
            connection.execute("PRAGMA journal_mode = DELETE")
    except _ERRORS as error:
        raise _damage(error) from None


@contextlib.contextmanager
def _reading_rows() -> Iterator[None]:
    """SQLite runs out of memory on a row whose length is damaged. Sound ones take little."""
    try:
        yield
    except MemoryError:
        raise sqlite3.DatabaseError("a row is too long to be read") from None


def _as_arrays(rows: list[tuple[int, ...]]) -> _Listed:
    try:
        # Unlike NumPy, an `array` refuses whatever is not an integer.
        numbers = array("q", list(itertools.chain.from_iterable(rows)))
    except TypeError:
        raise _damage("a message's row is malformed") from None
    listed = _Listed(*np.frombuffer(numbers, np.int64).reshape(len(rows), -1).T)
    if listed.log_times.min() < 0 or (listed.ids[1:] <= listed.ids[:-1]).any():
        raise _damage("a message's row is malformed")
    return listed


def _damage(cause: object) -> ValueError:
    return ValueError(f"the database is damaged or cut short ({cause})")
