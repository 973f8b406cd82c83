"""Which loops run in time tiles, and that tiles change no bit of a simulation."""

import pytest
from support import assert_close

import wavesim as ws
from wavesim import solvers as pde
from wavesim.cpu import compiled, frame, launches
from wavesim.cpu.workspace import Workspace


def shot(shape, boundary):
    grid, middle = (
        pde.Grid(shape, spacing=10.0, order=4, boundary=boundary),
        (203.0,)[: len(shape) - 2],
    )
    source = pde.PointSource(at=(203.0, *middle, 47.0), signal=pde.Ricker(15.0))
    probes = pde.Probes("u", at=[(x, *middle, 33.0) for x in range(5, 10 * shape[0] - 10, 70)])

    def loss(speed, u):
        wave = pde.Wave(grid, speed=speed, sources=[source], max_speed=2000.0)
        result = pde.Simulation(wave, dt=2e-3, record={"u": probes}).run({"u": u}, steps=40)
        return ws.sum(result.records["u"] ** 2)

    return ws.value_and_grad(loss, (0, 1))


@pytest.mark.parametrize(
    ("shape", "boundary"),
    [
        ((210, 190), "periodic"),
        ((210, 190), pde.Absorbing(12)),
        ((90, 70, 150), dict.fromkeys(["x-", "y+", "z-"], pde.Absorbing(8))),
    ],
    ids=["ring", "strips", "slabs"],
)
def test_tiles_give_the_bits_of_plain_sweeps(shape, boundary, rng, monkeypatch):
    arguments = rng.uniform(1500, 2000, shape), rng.standard_normal(shape)
    function = ws.function(shot(shape, boundary))
    report = function.explain(*arguments)
    assert (report.count("time tiles: a step"), report.count("plain sweeps")) == (3, 0)
    results = []
    for threads in (1, 2, 7):
        with ws.options(threads=threads, memory=40 * arguments[0].nbytes):
            results.append(function(*arguments))
    compiled.cache_clear()
    monkeypatch.setattr(launches, "tiling", lambda *_: "turned off")
    plain = ws.function(shot(shape, boundary))(*arguments)
    compiled.cache_clear()
    assert_close(results, [plain] * 3, 0)


@pytest.mark.parametrize(
    ("step", "verdict"),
    [
        (lambda u: (0.5 * (u + ws.roll(u, 1, 0)), (u[5, 7], u[:, 3], u.sum())), "on a ring"),
        (lambda u: (u - u.mean(), None), "plain sweeps: a reduction"),
        (lambda u: (0.5 * (u + u[::-1]), None), "plain sweeps: a nest reads rows that are far"),
        (lambda u: (0.5 * (u + u.T), None), "plain sweeps: a nest reads or sums a field across"),
        (lambda u: (u / u.sum(0), None), "plain sweeps: a nest reads or sums a field across"),
        (lambda u: (0.5 * u, u), "plain sweeps: each step saves a whole field"),
    ],
)
def test_explain_says_whether_a_loop_is_tiled(step, verdict, rng):
    start = rng.standard_normal((200, 200))
    run = ws.function(lambda u: ws.scan(lambda u, _: step(u), u, length=20))
    assert verdict in run.explain(start)
    with ws.options(eager=True):
        expected = run(start)
    assert_close(run(start), expected)


def test_a_gradient_is_right_whichever_loop_left_snapshots_last(rng):
    start, k = rng.standard_normal((40, 50)), ws.Variable(0.3)

    def run(u):
        return ws.scan(lambda u, _: (u + k * ws.sin(ws.roll(u, 1, 0) - u), None), u, length=60)[0]

    def gradients():
        with ws.GradientTape(persistent=True) as tape:
            first, second = ws.sum(run(start) ** 2), ws.sum(run(2 * start) ** 2)
        return [tape.gradient(target, k) for target in (second, second, first, [first, second])]

    with ws.options(eager=True):
        expected = gradients()
    with ws.options(memory=30 * start.nbytes):
        assert_close(gradients(), expected, 1e-10)


def test_blocks_that_queued_kernels_use_are_not_lost():
    workspace = Workspace()
    for _ in range(2):
        workspace.supply(100, frozenset([100]))
    first, second = workspace._memory[100].values()
    assert second[0, frame.LINK] == first.ctypes.data
