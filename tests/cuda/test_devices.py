"""Placing tensors, exchanging them with other libraries, and the errors of devices."""

import sys

import h5py
import numpy as np
import pytest
from support import assert_close, run_script

import wavesim as ws
from wavesim import devices
from wavesim import solvers as pde
from wavesim.cli import main
from wavesim.errors import DeviceError


def test_results_and_gradients_are_where_their_tensors_are():
    x = ws.asarray([1.0, 2.0])
    y = x.to_device("cuda") * np.array([2.0, 3.0]) + 1
    assert (x.device, y.device, y.to_device("cpu").device) == ("cpu", "cuda", "cpu")
    assert "device='cuda'" in repr(y)
    slope = ws.grad(lambda x: ws.sum(x.to_device("cuda") ** 2))(x)
    assert (slope.device, slope.numpy().tolist(), y.numpy().tolist()) == ("cpu", [2, 4], [3, 7])


def test_tensors_on_different_devices_are_refused():
    here, there = ws.ones(3, device="cpu"), ws.ones(3, device="cuda")
    for mix in (lambda: here + there, lambda: ws.concat([here, there])):
        with pytest.raises(DeviceError, match=r"CPU .* GPU .*to_device"):
            mix()
    with pytest.raises(DeviceError, match="no device 'gpu'"):
        pde.Grid(5, device="gpu")


def test_a_missing_cupy_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(devices, "gpu", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert main(["run", "pond", "--device", "cuda", "--out", str(tmp_path)]) == 2
    assert "`cuda` extra" in capsys.readouterr().err
    assert not [*tmp_path.iterdir()]


def test_a_missing_gpu_is_named(tmp_path):
    script = """
import sys, wavesim as ws
print("cupy" in sys.modules)
try:
    ws.zeros(3, device="cuda")
except ws.errors.DeviceError as error:
    print(error)
"""
    output = run_script(tmp_path / "script.py", script, CUDA_VISIBLE_DEVICES="")
    assert output.startswith("False\nThe device 'cuda' needs an NVIDIA GPU")


def test_a_full_gpu_is_named_and_stays_usable(real_gpu):
    x = ws.ones(1 << 20, device="cuda")
    with pytest.raises(DeviceError, match=r"out of memory.*float32"):
        x[:, None] + x
    assert ws.sum(x).item() == 1 << 20


def test_a_check_inside_a_loop_is_reported():
    @ws.function
    def grow(x):
        for _ in ws.range(60):
            x = ws.ensure(2 * x, x[0] < 100, "{} is too large", x[0])
        return x

    with pytest.raises(ValueError, match=r"128\.0 is too large"):
        grow(ws.ones(3, device="cuda"))


def test_a_run_on_the_gpu_writes_frames_and_resumes_on_the_cpu(tmp_path, rng):
    def simulation(device):
        grid = pde.Grid((12, 9), device=device)
        equation = pde.Equation(grid, lambda t, s: {"u": grid.laplacian(s["u"])})
        return pde.Simulation(equation, dt=0.1, integrator=pde.Euler(), check_stability=False)

    start = {"u": rng.standard_normal((12, 9))}
    files = {
        "output": pde.Snapshots(tmp_path / "frames.h5", every=5),
        "checkpoint": pde.Checkpoint(tmp_path / "state.h5", every=10),
    }
    assert simulation("cuda").run(start, steps=10, **files).state["u"].device == "cuda"
    resumed = simulation(None).resume(steps=20, **files).state
    assert_close(resumed, simulation(None).run(start, steps=20).state)
    with h5py.File(tmp_path / "frames.h5") as file:
        assert len(file["u"]) == 5


def test_a_fit(real_gpu):
    t = np.linspace(0, 4, 50)
    with ws.options(device="cuda"):
        data = 3 * np.exp(-0.7 * t)
        result = ws.fit(lambda a, b: a * ws.exp(-b * t), {"a": 1.0, "b": 0.1}, observed=data)
    assert [float(result.values[k]) for k in "ab"] == pytest.approx([3, 0.7])


def _foreign(name):
    module = pytest.importorskip(name)
    if name == "torch":
        return module.arange(6.0, device="cuda"), module.from_dlpack, module.Tensor.data_ptr
    if name == "jax":
        return (
            module.numpy.arange(6.0),
            module.dlpack.from_dlpack,
            lambda x: x.unsafe_buffer_pointer(),
        )
    return module.arange(6.0), module.from_dlpack, lambda x: x.data.ptr


@pytest.mark.parametrize("name", ["cupy", "torch", "jax"])
def test_dlpack_copies_nothing(name, real_gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    theirs, take, address = _foreign(name)
    ours = ws.from_dlpack(theirs)
    assert ours.device == "cuda"
    assert address(take(ours)) == address(theirs)
    assert take(2 * ours).tolist() == [0, 2, 4, 6, 8, 10]


def test_dlpack_copies_when_asked(real_gpu):
    x = ws.ones(3, device="cuda")
    pytest.importorskip("cupy").from_dlpack(x, copy=True).fill(5)
    assert x.numpy().tolist() == [1, 1, 1]


def test_dlpack_waits_for_work_on_other_streams(real_gpu):
    torch = pytest.importorskip("torch")
    slowly = ws.function(lambda x: ws.scan(lambda x, _: (x + 1, None), x, length=3000)[0])
    slowly(ws.zeros(1 << 24, ws.float32, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 24, device="cuda")
        for _ in range(2000):
            x += 1
        assert torch.from_dlpack(slowly(ws.from_dlpack(x))).unique().tolist() == [5000]


def test_a_torch_op_stays_on_the_gpu(real_gpu):
    torch = pytest.importorskip("torch")
    x = torch.arange(3.0, device="cuda", requires_grad=True)
    y = ws.interop.to_torch(lambda x: ws.sum(x**3))(x)
    y.backward()
    assert (y.is_cuda, y.item(), x.grad.tolist()) == (True, 9, [0, 3, 12])
