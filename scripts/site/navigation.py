"""An MkDocs hook: each section of the reference gets the pages that its first page lists."""

import re
from pathlib import Path

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"
LISTINGS = {"Commands": "commands.md", "Python": "python.md"}
ROW = re.compile(r"^\| \[(?P<title>[^]]+)\]\((?P<file>[\w-]+\.md)\)", re.MULTILINE)


def listed_pages(listing):
    """Each page's title, by its file's name."""
    rows = ROW.finditer((REFERENCE / listing).read_text("utf-8"))
    return {row["file"]: row["title"].replace("`", "") for row in rows}


def on_config(config):
    for section in config.nav:
        for name in section.keys() & LISTINGS.keys() if isinstance(section, dict) else ():
            pages = listed_pages(LISTINGS[name])
            section[name] += [{title: f"reference/{file}"} for file, title in pages.items()]
