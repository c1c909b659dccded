"""Fuzz our own parsers. It needs Linux and `.venv/bin/pip install atheris`, and is not in CI.

.venv/bin/python scripts/fuzz.py mcap -max_total_time=60
.venv/bin/python scripts/fuzz.py all -max_total_time=600

The flags are libFuzzer's. Each parser's corpus is kept in build/fuzz, and a later run goes on from
it. Whatever is not a clear refusal is a finding, and belongs in tests/convert/test_untrusted.py.
"""

import contextlib
import importlib
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT))

# Only one module of `fuzzing` is imported, since instrumenting takes seconds.
MODULES = {
    "recordings": "mcap bag db3 flatbuffer ros schemas image cloud rvl h264 path",
    "members": "tar npy tfrecord tiff jpeg headers mp4 packets",
    "captures": "colmap ply llff flight",
    "sources": "itk arrays zarr table classes",
    "conversions": "nnunet dicom config episodes photos masks lerobot cameras",
    "stored": "manifest index store clip reply",
}
PARSERS = {name: module for module, names in MODULES.items() for name in names.split()}


def refuse_network(event, arguments):
    """A changed path may be a URL."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise OSError("The fuzzer has no network.")


def fuzz(name, flags):
    from fuzzing.mutating import mutate
    from fuzzing.target import SCRATCH

    target = importlib.import_module(f"fuzzing.{PARSERS[name]}").TARGETS[name]
    warnings.simplefilter("ignore")
    sys.addaudithook(refuse_network)
    corpus = ROOT / "build" / "fuzz" / name
    shutil.rmtree(SCRATCH, ignore_errors=True)
    for folder in (SCRATCH, corpus):
        folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        target.parse(seed)  # A seed that is refused would lead nowhere.
        (corpus / f"seed-{number}").write_bytes(seed)

    def run(data):
        with contextlib.suppress(target.refusal):
            target.parse(data)

    # The seeds of one folder reach the same code, so libFuzzer would keep only the shortest.
    usual = [str(corpus), f"-artifact_prefix={corpus}-", "-timeout=10", "-keep_seed=1"]
    atheris.Setup([sys.argv[0], *usual, *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


def fuzz_all(flags):
    """A minute each, unless the flags say otherwise."""
    failed = [
        name
        for name in PARSERS
        if subprocess.call([sys.executable, __file__, name, "-max_total_time=60", *flags])
    ]
    if failed:
        sys.exit(f"These have findings, in build/fuzz: {', '.join(failed)}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ("all", *PARSERS):
        sys.exit(f"{__doc__}\nThe parsers: {', '.join(PARSERS)}")
    if sys.argv[1] == "all":
        fuzz_all(sys.argv[2:])
    else:
        with atheris.instrument_imports(include=["shardmill"]):
            fuzz(sys.argv[1], sys.argv[2:])
