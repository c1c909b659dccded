"""MkDocs' hooks. The pages are written for a code host, and these fit them to the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

HERE = Path(__file__).parent
README = HERE.parents[1] / "README.md"


def on_config(config):
    config.watch += [str(README), str(HERE)]


def on_files(files, config):
    home = README.read_text("utf-8").replace("](docs/", "](")
    hide_sidebar = "---\nhide: [navigation]\n---\n"
    files.append(File.generated(config, "index.md", content=hide_sidebar + home))
    for name in ("site.css", "search.js"):
        files.append(File.generated(config, name, abs_src_path=str(HERE / name)))
    return files


def on_page_markdown(markdown, **_):
    """In a table, GitHub needs a backslash before a bar within code. MkDocs would show it."""
    return re.sub(r"^\|.*", _unescape_code, markdown, flags=re.MULTILINE)


def _unescape_code(row):
    return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])
