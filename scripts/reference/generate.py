"""Writes docs/reference from the flags' declarations and the public signatures and docstrings.

python scripts/reference/generate.py
"""

from pathlib import Path

import command_pages
import docstrings
import python_pages

from shardmill import convert, formats, readers
from shardmill.convert.cli import main
from shardmill.convert.runner.summary import Summary
from shardmill.convert.tools.audit.report import Report as AuditReport
from shardmill.formats.validation.report import Report as ValidationReport
from shardmill.readers.volumes.stitching.stitching import Stitcher

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
NOTICE = "<!-- Made by scripts/reference/generate.py. Edit the declarations, and run it again. -->"
RETURNED = {
    "audit-report.md": ("`Report` of `audit`", AuditReport),
    "validation-report.md": ("`Report` of `validate`", ValidationReport),
    "stitcher.md": ("`Stitcher`", Stitcher),
    "summary.md": ("`Summary`", Summary),
}


def pages() -> dict[str, str]:
    """Each page's text, by its file's name."""
    found = {"commands.md": command_pages.overview()}
    found |= {f"{name}.md": command_pages.page(name) for name in main.commands}
    listing = ["# All classes and functions", "Only these names are public."]
    for package in (readers, convert, formats):
        rows = []
        for name in package.__all__:
            file = python_pages.page_name(name)
            if file not in found:
                found[file] = [f"# `{name}`", *command_pages.describe_function(package, name)]
            link = f"{file}#in-python" if name in main.commands else file
            summary = docstrings.parse(getattr(package, name).__doc__).summary
            rows.append([f"[`{name}`]({link})", summary])
        listing += [f"## `{package.__name__}`", docstrings.table(["name", "about"], rows)]
    rows = []
    for file, (title, returned) in RETURNED.items():
        found[file] = [f"# {title}", *python_pages.describe_returned(returned)]
        rows.append([f"[{title}]({file})", docstrings.parse(returned.__doc__).summary])
    listing += ["## Returned objects", "You do not import these."]
    found["python.md"] = [*listing, docstrings.table(["name", "about"], rows)]
    return {file: "\n\n".join([*page, NOTICE]) + "\n" for file, page in found.items()}


if __name__ == "__main__":
    texts = pages()
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.md"):
        if old.name not in texts:
            old.unlink()
    for file, text in texts.items():
        (FOLDER / file).write_text(text, encoding="utf-8")
