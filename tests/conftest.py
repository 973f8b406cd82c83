import os

import pytest


def pytest_configure(config):
    # Tests fill a cache of their own, which `pytest --cache-clear` empties.
    os.environ.setdefault("WAVESIM_CACHE", str(config.cache.mkdir("wavesim")))
    os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def rng():
    import numpy as np

    return np.random.default_rng(0)
