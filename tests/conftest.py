import os

import numpy as np
import pytest


def pytest_configure(config):
    # Tests fill a cache of their own, which `pytest --cache-clear` empties.
    if hasattr(config, "cache"):
        os.environ.setdefault("WAVESIM_CACHE", str(config.cache.mkdir("wavesim")))
    os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
