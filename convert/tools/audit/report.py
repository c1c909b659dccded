"""What `audit` gives."""

from typing import Any

from ....formats.errors import UsageError, listing, printable
from ....formats.records import Json, to_json
from ....formats.storage.manifests import load_manifest
from ....formats.storage.opening import open_folder
from ....formats.units import counted
from .checks import Checks, Dataset
from .findings import Finding, title_of


class Report:
    """What `audit` returns. Printed, it is the command's output. In an `if`, it counts as `ok`.

    Attributes:
        findings: A list of what is wrong. Each has `check`, `dataset`, `split`, `field`,
            `problem`, `why`, `remedy`, `unit`, `count`, `where` and `dropped`.
    """

    def __init__(self, parts: list[Checks[Any]]) -> None:
        self._parts = parts
        self.findings: list[Finding] = [found for checks in parts for found in checks.findings]

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def keep(self, dataset: Dataset) -> Dataset:
        """The good data of a dataset that was audited, or of a view of one.

        It leaves out what the findings name. The first of duplicates stays, and a sample that is
        in two splits leaves the one for training.
        """
        checks = self._checks_of(dataset)
        folder = open_folder(checks.part.folder.place.fresh(), use_cache=False)
        if load_manifest(folder).checksum != checks.part.manifest.checksum:
            raise UsageError(f"{folder.root} has changed since its audit. Audit it again.")
        dropped = checks.dropped()
        if not len(dropped) or not len(dataset):
            return dataset
        kept = checks.without(dataset, dropped)
        if not len(kept):
            raise UsageError("That leaves none: all of this dataset's samples have findings.")
        return kept

    def _checks_of(self, dataset: Dataset) -> Checks[Any]:
        path = getattr(dataset, "path", None)
        if path is None or not hasattr(dataset, "subset"):
            raise UsageError(
                f"keep takes a dataset of shardmill.readers, or a view of one, not {dataset!r:.80}."
                " For a mixture, give it each dataset before they are mixed."
            )
        for checks in self._parts:
            if checks.path == path:
                return checks
        audited = listing(checks.path for checks in self._parts)
        raise UsageError(f"This report is about {audited}, and not {path}. Audit that too.")

    def to_json(self) -> Json:
        """What `convert audit --json` prints, as plain values."""
        audited = [
            {
                "dataset": checks.part.dataset,
                "split": checks.part.split,
                "kind": checks.part.manifest.kind,
                "unit": checks.unit,
                "count": len(checks),
                "dropped": len(checks.dropped()),
            }
            for checks in self._parts
        ]
        return {"ok": self.ok, "audited": audited, "findings": to_json(self.findings)}

    def __str__(self) -> str:
        verdicts = "\n".join(map(_verdict, self._parts))
        return printable("\n\n".join([*map(str, self.findings), verdicts]))

    def __repr__(self) -> str:
        return f"<Report of {counted(len(self.findings), 'finding')}>"


def _verdict(checks: Checks[Any]) -> str:
    title = title_of(checks.part.dataset, checks.part.split)
    items = counted(len(checks), checks.unit)
    if not checks.findings:
        return f"{title}: nothing found in {items}."
    findings = counted(len(checks.findings), "finding")
    return f"{title}: {findings}; {len(checks.dropped()):,} of {items} to leave out."
