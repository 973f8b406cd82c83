"""These tests use the GPU. Without one, NVRTC compiles each kernel and a stand-in runs it."""

import functools
import importlib.util
import shutil

import pytest

from wavesim import devices
from wavesim.errors import DeviceError


@functools.cache
def _real_gpu():
    try:
        return devices.start_gpu()
    except DeviceError:
        return None


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    if _real_gpu() is None and not (importlib.util.find_spec("cupy") and shutil.which("g++")):
        pytest.skip("needs CuPy, and a GPU or g++")
    from emulated_gpu import emulated

    monkeypatch.setattr(devices, "gpu", _real_gpu() or emulated())
    return devices.gpu


@pytest.fixture
def has_gpu():
    return _real_gpu() is not None


@pytest.fixture
def real_gpu(has_gpu):
    if not has_gpu:
        pytest.skip("needs a GPU")
