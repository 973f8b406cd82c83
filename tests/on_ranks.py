"""Checks for `mpiexec -n N python -m on_ranks NAME...`. Each rank compares with a run alone."""

import sys
from pathlib import Path

import numpy as np
import pytest
from op_cases import CASES, Checked
from random_programs import random_program
from support import assert_close

import wavesim as ws
from wavesim import solvers as pde
from wavesim.mpi import arrays, blocks

arrays._SMALLEST_SPLIT = 200  # So that small fields stay split, as large ones do.
RANDOM = np.random.default_rng(0)
depths = []


def agree(function, *arguments, tolerance=1e-11):
    """Alone, NumPy computes it step by step."""
    depths.clear()
    result = function(*arguments)
    with ws.options(mpi=False, eager=True):
        expected = function(*ws.tree.map(np.asarray, arguments))
    assert_close(result, expected, tolerance)
    return result


def is_split(tensor):
    held = tensor._data.held
    return sum(part.size for part in held.values()) < tensor.size or len(tensor) < 200


def wave():
    grid = pde.Grid((101, 23), order=4, boundary=pde.Absorbing(6))
    record = {"u": pde.Probes("u", at=RANDOM.uniform(0, 22, (7, 2)) * [4.5, 1], every=3)}

    def misfit(speed, position):
        source = pde.PointSource(position, pde.Ricker(0.1, 5.0))
        wave = pde.Wave(grid, speed=speed, sources=source, max_speed=1.5)
        result = pde.Simulation(wave, dt=0.3, record=record).run(start, steps=70)
        return ws.sum(result.records["u"] ** 2) + ws.sum(result.state["u"] ** 2), result.state

    start = {"u": RANDOM.standard_normal(grid.shape)}
    both = ws.value_and_grad(misfit, (0, 1), has_aux=True)
    (_, state), _ = agree(both, RANDOM.uniform(1, 1.5, grid.shape), np.array([50.3, 9.1]))
    assert is_split(state["u"])
    assert min(depths) > 1


def periodic():
    grid = pde.Grid((211, 7), boundary="periodic")

    def loss(viscosity, u):
        def rates(t, state):
            u = state["u"]
            return {"u": viscosity * grid.laplacian(u) - u * grid.derivative(u, "x") + ws.sin(t)}

        record = {"peak": pde.Record(lambda t, state: ws.max(state["u"]))}
        equation = pde.Equation(grid, rates)
        simulation = pde.Simulation(equation, dt=0.1, record=record, check_stability=False)
        result = simulation.run({"u": u}, steps=9)
        return ws.sum(result.state["u"] ** 3), (result.state, result.records)

    agree(ws.value_and_grad(loss, (0, 1), has_aux=True), 0.3, RANDOM.standard_normal(grid.shape))
    assert depths


def feedback():
    """A mean over the grid drives each cell, and the step is chosen from the equation."""
    grid = pde.Grid((43, 6))

    def rates(t, state):
        return {"u": grid.laplacian(state["u"]) - state["u"] * grid.integral(state["u"] ** 2)}

    def loss(u, dt):
        simulation = pde.Simulation(pde.Equation(grid, rates), integrator=pde.Euler(), dt=dt)
        result = simulation.run({"u": u}, steps=5)
        return ws.sum(result.state["u"] ** 2), result.dt

    start = RANDOM.uniform(0, 0.1, grid.shape)
    _, dt = agree(loss, start, None)
    agree(ws.grad(lambda u: loss(u, dt)[0]), start)


def one_array_twice():
    """Large enough for the loop to work on the windows where they are."""

    @ws.function
    def mixed(a, b):
        def step(carry, _):
            u, v = map(ws.mpi.split, carry)
            return (0.5 * (u + v), v * ws.cos(u)), None

        return ws.scan(step, (a, b), length=5)[0]

    start = ws.mpi.split(RANDOM.standard_normal((200, 300)))
    for _ in range(2):
        agree(mixed, start, start)


def until_settled():
    def cooled(u):
        return ws.while_loop(lambda u: u.max() > 1, lambda u: 0.4 * (u + ws.roll(u, 1, 0)), u)

    start = ws.mpi.split(RANDOM.standard_normal((40, 6)))
    agree(ws.value_and_grad(lambda u: ws.sum(cooled(u) ** 2)), start)


def small_budget():
    grid = pde.Grid(301)

    def loss(diffusivity):
        heat = pde.Simulation(pde.Diffusion(grid, diffusivity=diffusivity), dt=0.1)
        return ws.sum(heat.run(np.sin(grid.axes[0]), steps=300).state["u"] ** 2)

    with ws.options(memory="24KiB"):
        agree(ws.function(ws.grad(loss)), RANDOM.uniform(0.5, 1, 301))


def every_op():
    for case in CASES:
        checked = Checked(case)
        with ws.options(eager=True):
            agree(lambda xs, c=checked: c.everything([*map(ws.mpi.split, xs)]), checked.floats)


def programs(*seeds):
    for seed in seeds or [0, 2]:
        loss, (fields, c, k) = random_program(seed)
        both = ws.value_and_grad(
            lambda *x, f=loss: f(*ws.tree.map(ws.mpi.split, x)), (0, 1, 2), has_aux=True
        )
        agree(ws.function(both), fields, c, k, tolerance=1e-9)


def maps():
    seen = set()

    def item(row, k):
        ws.callback(lambda x: seen.add(x.item()), row[0])
        return ws.sin(k * row)

    for count in (1, 7):
        rows = RANDOM.standard_normal((count, 3))
        loss = ws.value_and_grad(
            lambda xs, k: ws.sum(ws.map(lambda x: item(x, k), xs) ** 2), (0, 1)
        )
        seen.clear()
        loss(rows, 0.5)
        assert len(seen) <= -(-count // ws.mpi.size())
        agree(loss, rows, 0.5)
        agree(ws.function(loss), rows, 0.5)

    def model(k):
        return ws.map(lambda x: ws.exp(-k * x), ws.arange(5.0))

    observed = np.exp(-0.7 * np.arange(5))
    fitted = ws.fit(model, {"k": 0.1}, observed=observed, checkpoint="fit.h5")
    least = ws.minimize(
        lambda k: ws.sum((model(k) - observed) ** 2), {"k": 0.1}, checkpoint="least.h5"
    )
    assert [fitted.values["k"], least.values["k"]] == pytest.approx([0.7, 0.7], rel=1e-4)
    with pytest.raises(ValueError, match=r"4\.0 is too large"):
        ws.map(lambda x: ws.ensure(x, x < 4, "{} is too large", x), ws.arange(5.0))


def _pond(folder):
    grid = pde.Grid((41, 12), boundary={"x": pde.Sponge(4)})
    speed = grid.field(lambda x, y: 1 + x / 100 + 0 * y)
    record = {"u": pde.Probes("u", at=[(3.5, 2.0), (39.0, 7.0)])}
    files = {
        "output": pde.Snapshots(Path(folder, "frames.h5"), every=5),
        "checkpoint": pde.Checkpoint(Path(folder, "state.h5"), every=10),
    }
    start = {"u": np.random.default_rng(1).standard_normal(grid.shape)}
    return pde.Simulation(pde.Wave(grid, speed=speed), dt=0.3, record=record), start, files


def files(steps=None):
    """Go on from whatever is in the folder, and compare with a run in one piece."""
    steps = steps or 10 * ws.mpi.size()
    simulation, start, files = _pond("shared")
    result = simulation.resume(start, steps=steps, **files)
    with ws.options(mpi=False):
        simulation, start, alone = _pond(f"alone{ws.mpi.rank()}")
        expected = simulation.run(start, steps=steps, **alone)
    assert_close([result.state, result.records], [expected.state, expected.records])
    with pde.open(files["output"].path) as ours, pde.open(alone["output"].path) as theirs:
        assert_close(np.asarray(ours["ut"]), np.asarray(theirs["ut"]))
        assert ours.run == theirs.run


def refusals():
    with pytest.raises(pde.SetupError, match=f"too small for {ws.mpi.size()} ranks"):
        pde.Simulation(pde.Wave(pde.Grid((1, 50)))).run(steps=1)
    with pytest.raises(ws.errors.RankError, match=r"different values.*seed"):
        ws.map(ws.sin, ws.arange(4.0) + ws.mpi.rank())
    with pytest.raises(ws.errors.RankError, match=r"Rank 0 is computing .* while rank 1"):
        ws.map(ws.cos if ws.mpi.rank() else ws.sin, ws.arange(4.0))
    with pytest.raises(FileNotFoundError):
        ws.mpi.on_first(open, "missing")
    grid = pde.Grid(250)
    growth = pde.Equation(grid, lambda t, state: {"u": state["u"] ** 2})
    simulation = pde.Simulation(growth, dt=1.0, integrator=pde.Euler(), check_stability=False)
    with pytest.raises(pde.BlowUpError, match=r"step 11 .*index \(240,\)"):
        simulation.run({"u": np.eye(250)[240]}, steps=20)


if __name__ == "__main__":
    call = blocks.Blocks.__call__
    blocks.Blocks.__call__ = lambda self, *given: depths.append(self.depth) or call(self, *given)
    for argument in sys.argv[1:]:
        name, *numbers = argument.split(":")
        globals()[name](*map(int, numbers))
