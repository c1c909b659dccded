import ast
import tomllib

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("formats", {"convert", "readers"}),
        ("convert", {"readers", "torch"}),
        ("readers", {"convert"}),
    ],
)
def test_imports_run_one_way(package, forbidden):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                modules = names[:1] if isinstance(node, ast.ImportFrom) and node.module else names
                assert not forbidden & {part for name in modules for part in name.split(".")}, path


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    inits = [
        path
        for top in ("convert", "formats", "readers")
        for path in (ROOT / top).rglob("__init__.py")
    ]
    assert {".".join(["shardmill", *path.parent.relative_to(ROOT).parts]) for path in inits} == {
        *listed
    }
