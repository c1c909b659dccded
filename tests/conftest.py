import gc
import os
import threading
import time

import numpy as np
import pytest
from hypothesis import settings

os.environ.setdefault("JAX_PLATFORMS", "cpu")

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    for _ in range(50):
        if not any(thread.name == "shardmill" for thread in threading.enumerate()):
            return
        gc.collect()
        time.sleep(0.05)
    pytest.fail("a loader thread outlived its test")
