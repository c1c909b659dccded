"""What `validate` gives."""

import dataclasses
from dataclasses import dataclass

from ..errors import FileError
from ..records import Json
from ..units import counted, format_bytes


@dataclass(frozen=True)
class Problem:
    file: str
    message: str
    key: str | None = None

    def __str__(self) -> str:
        if self.key:
            return f"{self.file}: sample {self.key}: {self.message}"
        return f"{self.file}: {self.message}"


@dataclass(frozen=True)
class Report:
    """What `validate` returns. Printed, it is the command's output. In an `if`, it counts as `ok`.

    Attributes:
        path: The dataset's folder or URL.
        files: How many files were checked.
        bytes: Their size together.
        problems: A list of the damage. Each has `file`, `message`, and a sample's `key` or None.
    """

    path: str
    files: int
    bytes: int
    problems: list[Problem]

    @property
    def ok(self) -> bool:
        """Whether the dataset is whole."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> Json:
        """What `convert validate --json` prints, as plain values."""
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        if self.ok:
            return f"{self.path}: whole ({counted(self.files, 'file')}, {format_bytes(self.bytes)})"
        verdict = f"{self.path}: {counted(len(self.problems), 'problem')}."
        remedy = " Restore these files, or convert again." if self.files else ""
        return "\n".join([*map(str, self.problems), verdict + remedy])


def problem_of(error: FileError) -> Problem:
    return Problem(error.path, error.cause)
