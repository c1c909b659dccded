"""A table of classes, as people keep one: CSV, JSON or plain lines. See `read_classes`."""

import json
import re
from collections import Counter
from collections.abc import Mapping

from ....formats.errors import FileError, listing
from ....formats.kinds.segmentation import WIDE_IGNORE
from ....formats.records import Record, load_json
from ....formats.storage.places import Place
from ...options.handwritten import read_text
from ...sources.tables import read_table
from .reading import Color

_COLUMNS = {
    "name": ("name", "classname", "labelname", "classnames", "names", "title", "readable"),
    "id": (
        *("id", "idx", "index", "classid", "labelid", "categoryid", "classindex"),
        *("value", "pixelvalue", "number", "code"),
    ),
    "train_id": ("trainid",),
    "color": ("color", "colour", "rgb", "hex", "colorrgb", "rgbvalues", "hexcolor", "colorcode"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
}
"""The headings of each, without case, spaces or signs. Of several, the earliest here is taken."""
_NAME_OR_ID = ("class", "label", "category", "classes", "labels")
_HEADINGS = {*_NAME_OR_ID, *(word for words in _COLUMNS.values() for word in words)}
_LISTS = ("id2label", "classes", "labels", "categories", "names", "label2id")
"""Where a JSON object may keep its classes."""

_WHOLE = re.compile(r"[+-]?\d+(\.0*)?")
_GAP = r"[\s,;:=|]+"
_COLOR = r"#[0-9a-fA-F]{6}|(?:rgb)?[(\[]?\s*\d+[\s,;]+\d+[\s,;]+\d+\s*[)\]]?"
_A_NAME = r"(?P<name>.*?[^\W\d].*?)"
_AN_ID = r"(?P<id>-?\d+)\.?"
_A_COLOR = f'"?(?P<color>{_COLOR})"?'
_LINES = [
    re.compile(form + r"[\s,;:]*")
    for form in (
        _AN_ID + _GAP + _A_COLOR + _GAP + _A_NAME,
        _AN_ID + _GAP + _A_NAME + _GAP + _A_COLOR,
        _A_NAME + _GAP + _AN_ID + _GAP + _A_COLOR,
        _A_COLOR + _GAP + _A_NAME,
        _A_NAME + _GAP + _A_COLOR,
        _AN_ID + _GAP + _A_NAME,
        _A_NAME + r"\s*[\t,;:=|]\s*" + _AN_ID,
    )
]
"""The forms of a line in a table that has no heading."""


class ClassRow(Record, frozen=True):
    name: str
    id: int | None = None
    """Its value in the masks. None where the table only lists its classes in order."""
    color: Color | None = None
    train_id: int | None = None
    """The label that it becomes, where the table says."""


_Cells = Mapping[str, object]
"""One class, under the table's own headings."""


def read_classes(path: Place) -> list[ClassRow]:
    if path.can_list and path.is_dir():
        raise FileError(path, "it is a folder. With --masks, --classes takes a file of classes.")
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json" or text.lstrip().startswith(("{", "[")):
            entries = _from_json(_parse_json(text))
        else:
            entries = _from_text(path, text)
        rows = [_row(cells) for cells in entries]
        _check(rows)
    except ValueError as error:
        raise FileError(path, f"{error}. Mend the table of classes.") from None
    return rows


def parse_color(value: object) -> Color | None:
    """From "#804080", "128,64,128" or three numbers. None for anything else."""
    if isinstance(value, str):
        if re.fullmatch(r"#?[0-9a-fA-F]{6}", value.strip()):
            red, green, blue = bytes.fromhex(value.strip().removeprefix("#"))
            return red, green, blue
        value = re.findall(r"\d+", value) if re.fullmatch(_COLOR, value.strip()) else None
    if not isinstance(value, list | tuple) or len(value) != 3 or not all(map(_is_whole, value)):
        return None
    if not all(0 <= float(str(part)) < 256 for part in value):
        return None
    red, green, blue = (int(float(part)) for part in value)
    return red, green, blue


def _parse_json(text: str) -> object:
    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        _refuse_repeats("key", [key for key, _ in pairs])
        return dict(pairs)

    try:
        return load_json(text, object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


def _from_json(found: object) -> list[_Cells]:
    if isinstance(found, list):
        return [entry if isinstance(entry, dict) else {"name": entry} for entry in found]
    if not isinstance(found, dict):
        raise ValueError("it holds neither a list nor an object")
    for key in _LISTS:
        if isinstance(found.get(key), list | dict) and not parse_color(found[key]):
            return _from_json(found[key])
    return [_from_pair(key, value) for key, value in found.items()]


def _from_pair(key: str, value: object) -> _Cells:
    """Such as "1": "road", "road": 1, "road": [128, 64, 128] or "road": {"id": 1}."""
    if isinstance(value, dict):
        return {"id" if _is_whole(key) else "name": key, **value}
    if isinstance(value, list) or re.fullmatch(_COLOR, str(value)):
        return {"id" if _is_whole(key) else "name": key, "color": value}
    if _is_whole(key):
        return {"id": key, "name": value}
    return {"name": key, "id": value}


def _from_text(path: Place, text: str) -> list[_Cells]:
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line.strip(",;") and not re.match(r"#(?!\w{6}\b)", line)]
    for line in lines[:10]:
        cells = [cell.strip(' "') for cell in re.split(r"[\t,;|]", line)]
        headings = [cell for cell in cells if _plain(cell) in _HEADINGS]
        if len(headings) > 1 and not any(map(_is_whole, cells)):
            table = read_table(path, column=headings[0])
            columns = [table.cells(position) for position in range(len(table.names))]
            return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]
    if lines and all(_plain(word) in _HEADINGS for word in re.split(_GAP, lines[0]) if word):
        lines = lines[1:]
    return _from_lines(lines)


def _from_lines(lines: list[str]) -> list[_Cells]:
    """Lines without a heading, which must all have one form."""
    for form in _LINES:
        matches = [form.fullmatch(line) for line in lines]
        if 2 * sum(match is not None for match in matches) > len(lines):
            if None in matches:
                raise ValueError(f"the line {lines[matches.index(None)]!r} is unlike the others")
            return [match.groupdict() for match in matches if match]
    # `cat 1` has an id, but `class 1` among its like is a name.
    ids = dict(line.rsplit(" ", 1) for line in lines if " " in line)
    if len(ids) == len(lines) and all(map(_is_whole, ids.values())):
        return [{"name": name, "id": number} for name, number in ids.items()]
    for line in lines:
        cells = re.split(r"[\t,;|]", line)
        if len(cells) > 1 and any(map(_is_whole, cells)):
            raise ValueError(
                f"the line {line!r} is not understood. Give the table a heading, such as "
                "id,name,color"
            )
    return [{"name": line} for line in lines]


def _row(given: _Cells) -> ClassRow:
    cells = {_plain(key): value for key, value in given.items() if value not in (None, "")}
    found = {
        column: next((cells[word] for word in words if word in cells), None)
        for column, words in _COLUMNS.items()
    }
    for word in _NAME_OR_ID:
        column = "id" if _is_whole(cells.get(word)) else "name"
        if found[column] is None:
            found[column] = cells.get(word)
    name = found["id"] if found["name"] is None else found["name"]
    if not isinstance(name, str | int):
        raise ValueError(f"a class has no name or id among {listing(given)}")
    name = str(name).strip().strip('"')
    channels = [found["red"], found["green"], found["blue"]]
    written = found["color"] if channels == [None] * 3 else channels
    color = parse_color(written)
    if written is not None and color is None:
        raise ValueError(
            f"the colour of {name} is {written}, and not #RRGGBB or three numbers from 0 to 255"
        )
    return ClassRow(name, _id(name, found["id"]), color, _id(name, found["train_id"]))


def _id(name: str, value: object) -> int | None:
    if value is None:
        return None
    if not _is_whole(value) or abs(float(str(value))) > WIDE_IGNORE:
        raise ValueError(f"the id of {name} is {value}, and no whole number up to {WIDE_IGNORE}")
    return int(float(str(value)))


def _check(rows: list[ClassRow]) -> None:
    if not rows:
        raise ValueError("it lists no class")
    for what, ids in ("id", [r.id for r in rows]), ("train id", [r.train_id for r in rows]):
        if None in ids and set(ids) != {None}:
            raise ValueError(f"{rows[ids.index(None)].name} has no {what}, though others have")
    _refuse_repeats("id", [row.id for row in rows if row.id is not None])


def _refuse_repeats(what: str, values: list[str] | list[int]) -> None:
    repeated = [value for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise ValueError(f"it has the {what} {repeated[0]} twice")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _is_whole(value: object) -> bool:
    return bool(_WHOLE.fullmatch(str(value).strip()))
