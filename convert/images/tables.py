"""Tables with a row for each image: `--table`, and Hugging Face's metadata files."""

import json
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...formats.errors import FileError, listing, suggest
from ...formats.kinds.images import IMAGE, ORIGINAL
from ...formats.layouts import Layout
from ...formats.records import load_json
from ...formats.storage.places import Place
from ..options.handwritten import read_text
from ..sources.files import safe_name
from ..sources.images.records import ImageFile
from ..sources.tables import read_table

_NAME_COLUMNS = re.compile(r"(image|img|file)?[ _-]?(file)?[ _-]?(name|path|id)?", re.IGNORECASE)
_LABEL_COLUMNS = ("label", "class")
_RESERVED = (IMAGE, ORIGINAL.partition(".")[0], "label", "path")
_SAMPLED_ROWS = 200
_LONGEST_FIELD = 32
_AMBIGUOUS = -1


class Row(NamedTuple):
    label: str
    """The name of its class, if the table has classes."""
    split: str
    members: tuple[str, ...]
    values: tuple[object, ...]


class Joined(NamedTuple):
    rows: dict[int, Row]
    """By the number of the image, among those that were given."""
    unmatched: list[str]
    """The names in rows that have no image."""


class _Columns:
    """A CSV file or JSON lines. A cell's type is settled only once its column's use is."""

    def __init__(self, file: Place, name_column: str) -> None:
        self.file = file
        if file.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            self._table = None
            self._objects = _read_objects(file)
            self.names = list(dict.fromkeys(name for each in self._objects for name in each))
        else:
            self._table = read_table(file, column=name_column)
            self.names = [name for name in self._table.names if name]  # pandas's index has none.

    def named(self, name: str) -> str:
        found = [each for each in self.names if each.casefold() == name.casefold()]
        if not found:
            raise FileError(self.file, f"it has no column {name}. {suggest(name, self.names)}")
        return name if name in found else found[0]

    def texts(self, name: str) -> list[str]:
        if self._table is not None:
            return self._table.cells(self._table.position(name))
        return ["" if each.get(name) is None else str(each[name]) for each in self._objects]

    def values(self, name: str, as_text: bool) -> Sequence[object]:
        if self._table is None:
            return [each.get(name) for each in self._objects]
        cells = self.texts(name)
        is_code = any(re.fullmatch(r"0\d+", cell) for cell in cells)  # Such as 007.
        column = self._table.column(self._table.position(name), "" if as_text or is_code else None)
        if isinstance(column, list):
            return column
        if not np.isfinite(column).all():
            cell = cells[int(np.isfinite(column).argmin())]
            raise FileError(
                self.file,
                f"the column {name} has {cell!r} among its numbers. Fill it in, or use JSON lines "
                "with null.",
            )
        return list(column.tolist())


def _read_objects(file: Place) -> list[dict[str, object]]:
    def refuse(constant: str) -> None:
        raise FileError(file, f"it has {constant}, which JSON does not allow. Use null.")

    text = read_text(file)
    is_list = text.lstrip().startswith("[")
    objects = []
    for before, part in enumerate([text] if is_list else text.split("\n")):
        where = "it" if is_list else f"line {before + 1}"
        try:
            value = load_json(part, parse_constant=refuse) if part.strip() else []
        except json.JSONDecodeError as error:
            line = before + error.lineno
            raise FileError(file, f"line {line} is not JSON: {error.msg}. Mend it.") from None
        except ValueError as error:
            raise FileError(file, f"{where} cannot be used: {error}. Mend it.") from None
        _check_storable(file, value, where)
        objects += value if isinstance(value, list) else [value]
    if not objects or not all(isinstance(each, dict) for each in objects):
        raise FileError(file, 'each line must be an object, such as {"file_name": "a.jpg"}.')
    return objects


def _check_storable(file: Place, value: object, where: str) -> None:
    """Python reads 1e999 as infinity, and a file name's odd byte as text that is not UTF-8."""
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise FileError(file, f"{where} has {half}, half of a character. Remove it.") from None
    except ValueError:
        raise FileError(file, f"{where} has a number too large for a float. Use null.") from None


def _plain_path(text: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", text).replace("\\", "/"))


class _Finder:
    """Finds an image by its path, or by any end of that, with or without its extension."""

    def __init__(self, images: Iterable[ImageFile], folder: str) -> None:
        self._paths = [_plain_path(each.name.removeprefix(folder)) for each in images]
        self._exact = self._index(depth=None, stems=False)
        self._by_end: dict[tuple[int, bool], dict[str, int]] = {}

    def find(self, cell: str) -> int | None:
        path = _plain_path(cell)
        if path in self._exact:
            return self._exact[path]
        parts = path.split("/")
        # A cell may begin above SRC, as an absolute path does.
        for start in range(1, len(parts)):
            if "/".join(parts[start:]) in self._exact:
                return self._exact["/".join(parts[start:])]
        for stems in (False, True):
            if (len(parts), stems) not in self._by_end:
                self._by_end[len(parts), stems] = self._index(len(parts), stems)
            if path in self._by_end[len(parts), stems]:
                return self._by_end[len(parts), stems][path]
        return None

    def _index(self, depth: int | None, stems: bool) -> dict[str, int]:
        index: dict[str, int] = {}
        for number, path in enumerate(self._paths):
            end = "/".join(path.split("/")[-depth:]) if depth else path
            end = end.rpartition(".")[0] if stems else end
            index[end] = _AMBIGUOUS if end in index else number
        return index


class TableJoin(NamedTuple):
    """One table, and how to read it."""

    file: Place
    folder: str
    """The part of an image's name that its cells leave out."""
    name_column: str
    label_column: str | None
    """With None, `label` or `class` if there is one. With "", there are no classes."""
    stored: Mapping[str, Layout]
    """The members of the dataset that an append adds to."""

    def join(self, images: Iterable[ImageFile]) -> Joined:
        is_metadata = self.file.stem.lower() == "metadata"
        columns = _Columns(self.file, self.name_column or ("file_name" if is_metadata else ""))
        finder = _Finder(images, self.folder)
        name_column = self._name_column(columns, finder)
        names = columns.texts(name_column)
        label_column = self._label_column(columns)
        split_column = next((name for name in columns.names if name.lower() == "split"), "")
        others = [name for name in columns.names if name not in (name_column, label_column)]
        fields = self._values(columns, [name for name in others if name != split_column])
        labels = columns.texts(label_column) if label_column else [""] * len(names)
        splits = columns.texts(split_column) if split_column else [""] * len(names)

        joined, members = Joined({}, []), tuple(fields)
        for name, label, split, *values in zip(
            names, labels, splits, *fields.values(), strict=True
        ):
            number = finder.find(name)
            if number is None:
                joined.unmatched.append(name)
                continue
            if number == _AMBIGUOUS:
                raise FileError(self.file, f"several images are named {name}. Write their paths.")
            row = Row(label, split, members, tuple(values))
            if joined.rows.setdefault(number, row) != row:
                raise FileError(self.file, f"{name} has rows that differ. Keep one for each image.")
        return joined

    def _name_column(self, columns: _Columns, finder: _Finder) -> str:
        """The one that names the most images."""
        if self.name_column:
            return columns.named(self.name_column)
        hits: Counter[str] = Counter()
        for name in sorted(columns.names, key=lambda name: not _NAME_COLUMNS.fullmatch(name)):
            cells = columns.texts(name)
            spread = cells[:: len(cells) // _SAMPLED_ROWS + 1] + cells[-_SAMPLED_ROWS:]
            hits[name] = len({cell for cell in spread if finder.find(cell) is not None})
        if not any(hits.values()):
            raise FileError(
                self.file,
                f"none of its columns ({listing(columns.names)}) names an image of SRC. Its first "
                "row must name the columns, and one column must hold the images' paths.",
            )
        return hits.most_common(1)[0][0]

    def _label_column(self, columns: _Columns) -> str:
        if self.label_column is not None:
            return self.label_column and columns.named(self.label_column)
        for wanted in _LABEL_COLUMNS:
            for name in columns.names:
                # Scores and lists of tags are no classes.
                if name.lower() == wanted and not any(map(_is_no_class, columns.texts(name))):
                    return name
        return ""

    def _values(self, columns: _Columns, names: list[str]) -> dict[str, Sequence[object]]:
        """By member."""
        fields: dict[str, Sequence[object]] = {}
        taken = set(_RESERVED)
        for name in names:
            field = safe_name(re.sub(r"\s+", "_", name), _LONGEST_FIELD).lower()
            while field in taken:
                field += "_"
            taken.add(field)
            values = columns.values(name, as_text=f"{field}.txt" in self.stored)
            is_text = all(isinstance(value, str) for value in values)
            fields[f"{field}.{'txt' if is_text else 'json'}"] = values
        in_stored_order = {member: fields[member] for member in self.stored if member in fields}
        return in_stored_order | fields


def _is_no_class(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d*[.,]\d+|[\[{].*", cell))
