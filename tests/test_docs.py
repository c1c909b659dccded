"""The manual's examples run as they are written."""

import contextlib
import io
import re
import runpy
import shlex
import shutil
import sys
import types

import numpy as np
import pytest

from shardmill.formats import ShardWriter
from tests.convert.images.pictures import write_files
from tests.lerobot_datasets import write_lerobot
from tests.mask_sets import ids, write_pair
from tests.support import ROOT, cli, saved, script
from tests.videos import Film

sys.path.append(str(ROOT / "scripts"))
import synthetic
from synthetic_session import session_log

PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if "```python" in page.read_text()
]


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """The files that the examples speak of."""
    folder, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(0)
    grids, (image, label) = synthetic.terrain(rng, 6, 8), synthetic.cells(rng, (16, 64, 80))
    for name, array in {
        "grids": grids,
        "more": grids[:2],
        "labels": np.arange(6),
        "image": image,
        "label": label,
    }.items():
        np.save(folder / name, array)
    (folder / "logs").mkdir()
    synthetic.arm_log(
        folder / "logs" / "0.mcap", rng, 1, [synthetic.jpeg(np.dstack([image[0]] * 3))]
    )
    session_log(folder / "sessions" / "monday.mcap", episodes=2)
    (folder / "results.csv").write_text("log,success\nmonday.mcap,true\n")
    (folder / "broken.npy").write_bytes((folder / "grids.npy").read_bytes()[:200])
    actions = np.random.default_rng(1).random((2, 2, 20, 6), "float32")
    for name, chunks in zip(("pick_cube", "stack_cups"), actions, strict=True):
        episodes = [
            {"observation.images.front": Film(count=40), "action": chunk} for chunk in chunks
        ]
        write_lerobot(folder / name, episodes, tasks=[name.replace("_", " the ")])
    synthetic.nnunet_folder(folder / "Dataset001_Ball", rng, cases=5)
    synthetic.street_tree(folder / "cityscapes", rng, {"train": 2})
    for name in "abcd":
        write_pair(folder / "pets", name, ids([0, 1, 2]))
    (folder / "pets" / "classes.csv").write_text("id,name\n0,background\n1,cat\n2,dog\n")
    write_files(folder / "animals", ["train/cat/1.jpg", "train/dog/1.jpg", "val/cat/2.jpg"])
    write_files(folder / "photos", ["1.jpg", "2.jpg"])
    write_files(folder / "photos", {"1.txt": "A cat on a mat", "2.txt": "A dog asleep"})
    (folder / "breeds.csv").write_text("file_name,breed\n1.jpg,siamese\n2.jpg,beagle\n")
    for name, grid in zip(("chair", "table"), grids, strict=False):
        saved(folder / "shapes" / name / "1.npy", grid)
    synthetic.ball_capture(folder / "capture", 8)
    return folder


def run(language, code, names):
    """What a block of code prints."""
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()
    lines = [line for line in code.replace("\\\n", "").splitlines() if line.startswith("convert ")]
    return "".join(cli(*shlex.split(line, comments=True)[1:]).stdout for line in lines)


def shows(shown, printed):
    """Whether it is the start of what was printed, but for times and sizes. `...` skips lines."""
    shown, printed = (re.sub(r"[\d.]+ (s|[kMG]?B)\b", "N", text) for text in (shown, printed))
    parts = re.split(r"^ *\.\.\.\n", shown, flags=re.MULTILINE)
    return re.match(".*".join(map(re.escape, parts)), printed, re.DOTALL)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, raw, web, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(raw, tmp_path / "work"))
    if page.name in ("loader.md", "remote.md"):
        with ShardWriter("out/mine") as writer:
            for number in range(100):
                writer.write({"x.npy": np.zeros(3), "meta.json": {"label": number % 10}})
    monkeypatch.setenv("WIDS_CACHE", str(tmp_path / "wids"))
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    names, module.url = vars(module), f"{web.url}/work/out/mine"
    before = len(names)
    printed = ""
    for language, code in re.findall(r"```(sh|python|output)\n(.*?)```", page.read_text(), re.S):
        if language == "output":
            assert shows(code, printed), printed
        else:
            printed = run(language, code, names)
    assert len(names) > before + 1


def test_the_manuals_config_file_converts_its_recording(raw, tmp_path):
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / "episodes.md").read_text(), re.S)
    (config := tmp_path / "robot.toml").write_text(text)
    printed = cli("mcap2wds", raw / "sessions", tmp_path / "d", "--config", config).stdout
    assert "observation.state" in printed


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    for page in pages:
        assert page.parent.name != "docs" or f"(docs/{page.name})" in pages[0].read_text()
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page, anchor)


def test_the_chart_shows_the_readmes_figures():
    assert "\n".join(script("bench/chart.py")) + "\n" == (ROOT / "docs" / "speed.svg").read_text()


def test_the_sites_navigation_has_every_page():
    listed = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text().partition("\nnav:")[2])
    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    assert {name for name in listed if "/" not in name} == pages | {"index.md"}


def test_the_sites_navigation_has_every_page_of_the_reference():
    hook = runpy.run_path(ROOT / "scripts" / "site" / "navigation.py")
    listings = set(hook["LISTINGS"].values())
    listed = {file for listing in listings for file in hook["listed_pages"](listing)}
    assert listed | listings == {page.name for page in hook["REFERENCE"].glob("*.md")}
