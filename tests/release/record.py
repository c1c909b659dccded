"""python -m tests.release.record NAME

Writes what the installed shardmill does to tests/data/released/NAME, for later ones to be held to.
"""

import json
import sys
import tempfile
from pathlib import Path

from shardmill.convert import audit
from shardmill.formats import ShardWriter, validate
from tests.jobs import JOBS
from tests.release import interface, runs
from tests.support import ROOT

RELEASED = ROOT / "tests" / "data" / "released"


def describe_attributes(folder):
    """Of the objects that a program makes or is given."""
    JOBS["voxels"].sources(folder / "in")
    objects = {kind: open_dataset() for kind, open_dataset in runs.STORED.items()}
    objects["mixture"] = runs.stored_loader("samples mixture").dataset
    objects["loader"] = runs.stored_loader("samples whole")
    objects["report"] = validate(runs.V1 / "samples")
    objects["audit"] = audit(runs.V1 / "samples", quiet=True)
    objects["normalizer"] = objects["episodes"].normalizer
    objects["summary"] = JOBS["voxels"].run(folder / "in", folder / "out")
    with ShardWriter(folder / "written") as objects["writer"]:
        objects["writer"].write({"n.cls": 1})
    return {name: interface.public_attributes(value) for name, value in objects.items()}


def _resumed(run):
    loader = runs.stored_loader(run)
    runs.next_batches(loader, 1)
    state = loader.state_dict()
    loader.load_state_dict(state)
    return {"state": state, "batches": runs.next_batches(loader)}


def record(target):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs.write_sources(folder)
        files = {
            "names": interface.describe_names(),
            "attributes": describe_attributes(folder),
            "commands": interface.describe_commands(),
            "states": {run: _resumed(run) for run in runs.STORED_RUNS},
            "draws": {r: runs.next_batches(runs.made_loader(r, folder)) for r in runs.MADE_RUNS},
        }
    target.mkdir()
    for name, entries in files.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (target / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(RELEASED / sys.argv[1])
