import os

import numpy as np
import pytest

import wavesim as ws
from wavesim import devices

_ON_ONE_THREAD = ("inversion", "scenarios", "solvers")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cuda", "emulated"],
        help="run every test on the GPU, or on its stand-in",
    )


def pytest_configure(config):
    # Tests fill a cache of their own, which `pytest --cache-clear` empties.
    if hasattr(config, "cache"):
        os.environ.setdefault("WAVESIM_CACHE", str(config.cache.mkdir("wavesim")))
    os.environ.setdefault("MPLBACKEND", "Agg")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Many tests start a Python of their own.


@pytest.fixture(autouse=True)
def _on_the_chosen_device(request, monkeypatch):
    device = request.config.getoption("--device")
    if device == "emulated":
        from emulated_gpu import emulated

        monkeypatch.setattr(devices, "gpu", emulated(also_nvrtc=False))
    # Parallel workers already fill the cores. The tests of threads ask for theirs.
    alone = "PYTEST_XDIST_WORKER" in os.environ and request.path.parent.name in _ON_ONE_THREAD
    with ws.options(device=device and "cuda", threads=1 if alone else None):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)
