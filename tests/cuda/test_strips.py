"""Steps that change strips of a field, and what their gradients store and run."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.cuda.loops import Loops


def layered_wave(shape, seed):
    """A loss after a few steps whose strips, with memories of their own, lie anywhere."""
    rng = np.random.default_rng(seed)
    reach, axes = int(rng.integers(1, 4)), range(len(shape))
    kernel = rng.uniform(-0.02, 0.02, (2 * reach + 1, 3, 3)[: len(shape)])
    widths = [(size // 2, size // 2) for size in kernel.shape]
    mode = ("symmetric", "constant", "wrap", "edge")[seed % 4]
    strips = []
    for axis in (*axes, *rng.choice(axes, 1)):
        width = int(rng.integers(2, shape[axis] // 4))
        start = rng.choice([0, shape[axis] - width, rng.integers(shape[axis] - width)])
        strips.append((*[slice(None)] * axis, slice(start, start + width)))

    def loss(u, gain):
        before, memories = u, [u[strip] for strip in strips]
        for _ in ws.range(11):
            force = ws.correlate(ws.pad(u, widths, mode=mode), kernel, mode="valid")
            after = 2 * u - before + gain * force
            memories = [0.9 * m + 0.1 * force[s] for m, s in zip(memories, strips, strict=True)]
            for strip, memory in zip(strips, memories, strict=True):
                after = after.at[strip].add(gain[strip] * memory)
            u, before = after.at[strips[-1]].set(0.5 * memories[-1]), u
        return ws.sum(u**2)

    return ws.value_and_grad(loss, (0, 1)), rng.uniform(0.5, 1, (2, *shape))


@pytest.mark.parametrize("seed", range(12))
def test_strips_anywhere(seed, has_gpu):
    if seed > 1 and not has_gpu:
        pytest.skip("too slow without a GPU")
    both, arguments = layered_wave([(71, 93), (13, 37, 41), (130, 43)][seed % 3], seed)
    with ws.options(device="cuda"):
        result = ws.function(both)(*arguments)
    with ws.options(device="cpu", eager=True):
        assert_close(result, both(*arguments), 1e-10)


@pytest.fixture
def histories(monkeypatch):
    """The shapes that each forward run of a loop stores."""
    shapes, advance = [], Loops.advance

    def watched(*arguments):
        made = advance(*arguments)
        shapes.append([stack.shape for stack in made[2]])
        return made

    monkeypatch.setattr(Loops, "advance", watched)
    return shapes


def coupled(gain, a):
    b = a
    for _ in ws.range(9):
        a, b = b + gain * (a - ws.roll(b, 1)), a
    return ws.sum(a**2)


@pytest.mark.parametrize(
    "mapped", [lambda f, rows: ws.map(f, rows), lambda f, rows: f(rows[0])], ids=["map", "one"]
)
def test_a_gradient_runs_its_loop_once_and_stores_only_what_it_reads(mapped, histories, rng):
    slope = ws.grad(lambda gain, rows: ws.sum(mapped(lambda a: coupled(gain, a), rows) ** 2))
    arguments = rng.uniform(0, 0.3, 7), rng.standard_normal((3, 7))
    with ws.options(device="cuda"):
        result = ws.function(slope)(*arguments)
    assert [len(stored) for stored in histories] == [1]
    with ws.options(device="cpu", eager=True):
        assert_close(result, slope(*arguments), 1e-12)


def test_residuals_give_the_same_bits_from_snapshots(histories, rng):
    slope, arguments = ws.function(ws.grad(coupled)), rng.uniform(0, 0.3, (2, 500))
    with ws.options(device="cuda"):
        whole = slope(*arguments)
        with ws.options(memory=60_000):
            assert_close(slope(*arguments), whole, 0)
    assert 1 < max(stored[0][0] for stored in histories[1:] if stored) < 9


def swayed(u):
    return ws.fori_loop(0, 3, lambda i, u: u + ws.sin(u * u), u)


def a_map_of_one_shared_run(u):
    return ws.map(lambda k: k * swayed(u), np.arange(1.0, 3))


def a_loop_of_gradients(u):
    return ws.fori_loop(0, 2, lambda i, u: ws.cos(ws.grad(lambda u: swayed(u).sum())(u) / 9), u)


@pytest.mark.parametrize("run", [a_map_of_one_shared_run, a_loop_of_gradients])
def test_residuals_stay_with_their_own_loop(run, rng):
    u, slope = rng.uniform(0, 1, (3, 4)), ws.grad(lambda u: ws.sum(run(u) ** 2))
    with ws.options(eager=True):
        expected = slope(u)
    assert_close(ws.function(slope)(ws.asarray(u, device="cuda")), expected, 1e-10)
