import gc
import os
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import settings

from shardmill.formats import native
from tests import servers
from tests.jobs import JOBS, shrink_ray_shards

os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The tests' tensors are tiny, so more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Containers often set this, and then each of the tests' many processes compiles the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Nothing may leave this machine, or find its owner's credentials.
for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_", "RAY_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray to 127.0.0.1.
    "no_proxy": "127.0.0.1",
}

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """The imports have made a million lasting objects, which no collection need visit again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["native", "twins"])
def kernels(request, monkeypatch):
    """Runs a test on the C kernels, and again on their NumPy twins."""
    if request.param == "twins":
        monkeypatch.setattr(native, "core", None)
    elif not native.core:
        pytest.skip("the native core is not in use")


@pytest.fixture(params=JOBS)
def job(request, monkeypatch):
    shrink_ray_shards(monkeypatch.setattr)
    return JOBS[request.param]


@pytest.fixture
def made(job, tmp_path):
    job.sources(tmp_path / "in")
    job.run(tmp_path / "in", tmp_path / "out")
    return tmp_path / "out"


@pytest.fixture
def web(tmp_path):
    with servers.Web(tmp_path) as server:
        yield server


@pytest.fixture(scope="session")
def s3_host():
    """moto's, unless scripts/test-peers has started a real server."""
    if host := os.environ.get("SHARDMILL_TEST_S3"):
        yield host
    else:
        with servers.moto() as host:
            yield host


@pytest.fixture
def bucket(s3_host, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_host}")
    return servers.Bucket(s3_host)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    for _ in range(50):
        if not any(thread.name == "shardmill" for thread in threading.enumerate()):
            return
        gc.collect()
        time.sleep(0.05)
    pytest.fail("a loader thread outlived its test")
