"""Compiled functions as ops of PyTorch and JAX."""

import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde
from wavesim.interop import InteropError, to_jax, to_torch

GRID = pde.Grid(shape=(5, 4), spacing=0.1)
SPEED = 1 + 0.2 * np.random.default_rng(0).random(GRID.shape)


def gather(speed, damping):
    source = pde.PointSource(at=(0.2, 0.1), signal=pde.Ricker(frequency=4.0, delay=0.1))
    wave = pde.Wave(GRID, speed=speed, damping=damping, sources=[source])
    probes = {"u": pde.Probes("u", at=[(0.1, 0.2), (0.3, 0.1)])}
    return pde.Simulation(wave, dt=0.02, record=probes).run(steps=12).records["u"]


def mixed(parts, scale, *, power=2):
    assert parts["n"] > 0
    return {"y": scale * ws.sin(parts["x"]) ** power, "n": parts["n"] + 1, "label": "done"}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64():
        yield jax


def test_torch_gradcheck_passes_through_the_wave_solver(torch):
    speed = torch.tensor(SPEED, requires_grad=True)
    damping = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    op = to_torch(gather)
    assert op(speed, damping).abs().max() > 0.01
    assert torch.autograd.gradcheck(op, (speed, damping), atol=1e-9, rtol=1e-5)


def test_torch_takes_trees_and_every_mode(torch):
    op = to_torch(mixed)
    x = torch.tensor([0.3, 1.1], dtype=torch.float64, requires_grad=True)
    parts = {"x": x, "n": torch.tensor(3)}
    result = op(parts, 2.0)
    assert (result["n"].item(), result["label"], result["n"].requires_grad) == (4, "done", False)

    def ours(x):
        return op(parts | {"x": x}, 2.0)["y"].sum()

    assert torch.autograd.gradcheck(ours, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(ours, x)
    torch.testing.assert_close(torch.func.hessian(ours)(x), torch.diag(4 * torch.cos(2 * x)))


def test_torch_gradients_use_a_variable_as_it_was_at_the_call(torch):
    gain = ws.Variable(2.0)
    op, x = to_torch(lambda x: gain * x), torch.ones(2, requires_grad=True)
    first = op(x)
    gain.assign(5.0)
    assert (op(x).tolist(), first.dtype) == ([5, 5], torch.float32)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [2, 2]


def test_torch_refuses_what_it_cannot_differentiate(torch):
    x, total = torch.ones(2, requires_grad=True), ws.Variable(0.0, name="total")
    with pytest.raises(InteropError, match="random draw"):
        to_torch(lambda x: x * ws.random.normal())(x)
    with pytest.raises(InteropError, match="total"):
        to_torch(lambda x: x * total.assign_add(1.0))(x)
    with pytest.raises(InteropError, match="bfloat16"):
        to_torch(ws.sin)(x.bfloat16())
    with pytest.raises(InteropError, match="complex"):
        to_torch(ws.sin)(x * 1j)
    with pytest.raises(InteropError, match="another framework"):
        ws.grad(lambda k: ws.asarray(to_torch(ws.multiply)(x, k).sum().item()))(1.0)
    with pytest.raises(RuntimeError, match="requires grad"):
        to_torch(lambda y: y * ws.asarray(x))(x)
    assert total.item() == 0


def test_jax_differentiates_the_wave_solver_under_jit(jax):
    op = to_jax(gather)
    slopes = jax.jit(jax.grad(lambda c, d: (op(c, d) ** 2).sum(), (0, 1)))(SPEED, 0.5)
    step = 1e-6 * np.random.default_rng(1).normal(size=GRID.shape)
    up, down = (np.sum(np.asarray(op(SPEED + s * step, 0.5 + s * 1e-6)) ** 2) for s in (1, -1))
    assert np.sum(slopes[0] * step) + slopes[1] * 1e-6 == pytest.approx((up - down) / 2, rel=1e-6)


def test_jax_takes_trees_batches_and_second_derivatives(jax):
    op, x = to_jax(mixed), np.array([0.3, 1.1])

    def ours(x):
        return op({"x": x, "n": jax.numpy.asarray(3)}, 2.0)["y"]

    np.testing.assert_allclose(jax.jit(jax.vmap(jax.grad(ours)))(x), 2 * np.sin(2 * x))
    np.testing.assert_allclose(jax.grad(jax.grad(ours))(0.3), 4 * np.cos(0.6))
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(ours, (0.3,), (1.0,))


def test_jax_never_uses_a_variable_that_went_stale(jax):
    gain = ws.Variable(2.0)
    op, x = to_jax(lambda x: gain * x), jax.numpy.ones(2, "float32")
    jitted = jax.jit(op)
    assert jitted(x).tolist() == [2, 2]
    gain.assign(5.0)
    assert op(x).tolist() == [5, 5]
    with pytest.raises(Exception, match="has changed since JAX traced"):
        jitted(x).block_until_ready()
