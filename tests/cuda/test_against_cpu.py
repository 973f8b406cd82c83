"""Values and gradients on the GPU against the CPU's eager ones, which NumPy computes."""

import numpy as np
import pytest
from op_cases import Checked, every_case
from random_nestings import SEEDS, random_nesting
from random_programs import random_program
from support import assert_close, numpy_pond, pond
from validation import adjoints

import wavesim as ws
from wavesim import solvers as pde
from wavesim.cuda import tiles

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def on_gpu(function, *arguments, **options):
    with ws.options(device="cuda", **options):
        result = ws.function(function)(*arguments)
    assert {x.device for x in ws.tree.leaves(result) if np.ndim(x)} <= {"cuda"}
    return result


def on_cpu(function, *arguments):
    with ws.options(device="cpu", eager=True):
        return function(*arguments)


@pytest.fixture
def tiled_steps(monkeypatch):
    """The depth of each tiled loop that is run."""
    depths, run = [], tiles.Tiled.__call__

    def counted(self, *arguments):
        depths.append(self.choice.depth)
        return run(self, *arguments)

    monkeypatch.setattr(tiles.Tiled, "__call__", counted)
    return depths


@every_case
def test_every_op(case, has_gpu):
    with ws.options(device="cpu"):
        checked = Checked(case)
    expected = on_cpu(checked.everything, checked.floats)
    assert_close(on_gpu(checked.everything, checked.floats), expected, 1e-10)
    if has_gpu:
        with ws.options(device="cuda", eager=True):
            assert_close(checked.everything(checked.floats), expected, 1e-10)


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_give_the_same_bits_under_any_budget(seed, has_gpu):
    if seed > 2 and not has_gpu:
        pytest.skip("too slow without a GPU")
    loss, arguments = random_program(seed)
    both = ws.value_and_grad(loss, (0, 1, 2), has_aux=True)
    result = on_gpu(both, *arguments)
    assert_close(result, on_cpu(both, *arguments), 1e-9)
    if has_gpu or seed == 0:
        state = sum(field.nbytes + 1000 for field in arguments[0])
        assert_close(on_gpu(both, *arguments, memory=16 * state), result, 0)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_nested_control_flow(seed):
    both, arguments = random_nesting(seed)
    assert_close(on_gpu(both, *arguments), on_cpu(both, *arguments), 1e-9)


@pytest.mark.parametrize("kind", adjoints.COMPILED)
def test_dot_products(kind, real_gpu):
    with ws.options(device="cuda"):
        assert adjoints.compiled_mismatch(kind) < 1e-11


@pytest.mark.parametrize(("shape", "steps"), [((131, 257), 29), ((1, 77), 3), ((37, 3), 101)])
def test_the_pond_at_odd_sizes(shape, steps, rng, tiled_steps):
    u, ut = rng.standard_normal((2, *shape), np.float32)
    result = pond(ws.asarray(u, device="cuda"), ut, 0.04, steps)
    assert result.device == "cuda"
    assert_close(result, numpy_pond(u, ut, np.float32(0.04), steps), 1e-5)
    assert max(tiled_steps) > 1


@pytest.mark.parametrize(
    ("shape", "layered"), [((83, 41), "x-"), ((83, 61), "default"), ((21, 18, 23), "default")]
)
def test_shots_and_their_gradient(shape, layered, rng, has_gpu):
    if layered == "default" and not has_gpu:
        pytest.skip("too slow without a GPU")
    grid = pde.Grid(shape, order=4, boundary={layered: pde.Absorbing(5)})
    probes = {"u": pde.Probes("u", at=rng.uniform(0, 17, (9, len(shape))))}

    def misfit(speed, positions):
        def shot(position):
            source = pde.PointSource(position, pde.Ricker(0.1, 3.0))
            wave = pde.Wave(grid, speed=speed, sources=source, max_speed=1.5)
            return pde.Simulation(wave, dt=0.2, record=probes).run(steps=23).records["u"]

        return ws.sum(ws.map(shot, positions) ** 2)

    arguments = rng.uniform(1, 1.5, shape), rng.uniform(0, 17, (3, len(shape)))
    both = ws.value_and_grad(misfit, (0, 1))
    assert_close(on_gpu(both, *arguments), on_cpu(both, *arguments), 1e-10)


def test_a_periodic_equation_runs_in_tiles(rng, tiled_steps):
    def run(u, device):
        grid = pde.Grid(u.shape, boundary="periodic", device=device)
        equation = pde.Equation(grid, lambda t, s: {"u": grid.laplacian(s["u"]) - s["u"] ** 3})
        options = {"dt": 0.1, "integrator": pde.Euler(), "check_stability": False}
        return pde.Simulation(equation, **options).run({"u": u}, steps=21).state["u"]

    u = rng.uniform(-1, 1, (97, 131))
    result = run(u, "cuda")
    assert result.device == "cuda"
    assert max(tiled_steps) > 1
    assert_close(result, on_cpu(run, u, None))


def test_sums_are_repeatable_and_accurate(rng):
    x = rng.uniform(0, 1, 300_007).astype(np.float32)
    totals = {ws.sum(ws.asarray(x, device="cuda")).item() for _ in range(3)}
    assert len(totals) == 1
    assert totals.pop() == pytest.approx(x.sum(dtype=np.float64), rel=1e-7)
