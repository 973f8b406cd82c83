"""A loop whose history fits leaves it for its gradient, which then runs no step again."""

import gc

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.cpu.frame import REGISTERS
from wavesim.cpu.workspace import local
from wavesim.ops.fourier import FOURIER

pytestmark = pytest.mark.skipif("config.getoption('--device')", reason="is about the CPU's machine")


def filtered(u, steps=12):
    return ws.fori_loop(0, steps, lambda i, u: ws.fft.irfft2(0.9 * ws.fft.rfft2(u - u**3 / 9)), u)


@pytest.mark.parametrize("compiled", [lambda f: f, ws.function])
def test_each_step_runs_once_each_way(compiled, rng, monkeypatch):
    u, calls, evaluate = rng.standard_normal((6, 8)), [], FOURIER.evaluate
    both = ws.value_and_grad(lambda u: ws.sum(filtered(u) ** 2))
    with ws.options(eager=True):
        expected = both(u)
    monkeypatch.setattr(FOURIER, "evaluate", lambda *given: calls.append(1) or evaluate(*given))
    assert_close(compiled(both)(u), expected)
    assert len(calls) == 12 * 2 * 2


def passing_on_a_constant(u, c):
    def step(i, state):
        u, v = state
        return ws.sin(u * v), c

    return ws.fori_loop(0, 9, step, (u, u))[0]


def leapfrog(u, c):
    return ws.fori_loop(0, 9, lambda i, s: (ws.sin(s[0] * s[1] / 4) + c, s[0]), (u, c))[0]


def with_a_gradient_inside(u, c):
    inner = ws.grad(lambda u: ws.sum(leapfrog(u, c) ** 2))
    return ws.fori_loop(0, 3, lambda i, u: ws.cos(u) + 0.01 * inner(u), u)


def stopping_early(u, c):
    return ws.while_loop(lambda s: s[0] < 5, lambda s: (s[0] + 1, ws.sin(s[1] * c)), (0, u))[1]


@pytest.mark.parametrize("shape", [(7,), (190, 192)])
@pytest.mark.parametrize(
    "run", [passing_on_a_constant, leapfrog, with_a_gradient_inside, stopping_early]
)
def test_a_history_outlasts_other_work(run, shape, rng):
    u, c, seed = rng.uniform(0.5, 1, (3, *shape))

    def gradients():
        result, backward = ws.vjp(lambda u, c: run(u + 0, c + 0), u, c)
        gc.collect()
        ws.fori_loop(0, 4, lambda i, x: ws.cos(x) + result, ws.asarray(u))
        return result, backward(seed), backward(2 * seed)

    with ws.options(eager=True):
        expected = gradients()
    assert_close(gradients(), expected, 1e-10)


def test_histories_that_nobody_takes_up_do_not_pile_up(rng):
    u, c = rng.uniform(0.5, 1, (2, 100, 100))

    def blocks_after_a_run():
        ws.vjp(leapfrog, u, c)
        return sum(map(len, local.workspace._memory.values()))

    counts = [blocks_after_a_run() for _ in range(9)]
    assert counts[-1] == counts[1]
    assert local.workspace.history


def test_a_gradient_of_fewer_results_than_the_loop_expected(rng):
    start = rng.uniform(0.5, 1, (2, 50))

    def loss(x):
        pair = ws.fori_loop(0, 9, lambda i, s: (ws.sin(s[0]), s[1] * ws.cos(s[1])), tuple(x))
        return ws.sum(pair[1]), pair[0]

    with ws.options(eager=True):
        expected = ws.grad(loss, has_aux=True)(start)
    assert_close(ws.grad(loss, has_aux=True)(start), expected)
    assert np.all(expected[0][1] != 0)


@pytest.mark.parametrize(("steps", "memory"), [(20, None), (400, "1MiB")])
def test_a_batch_of_cotangents_leaves_what_one_run_kept(steps, memory, rng):
    u, *seeds = rng.standard_normal((3, 30, 40))

    def run(u):
        return ws.fori_loop(0, steps, lambda i, u: u + 0.01 * ws.sin(ws.roll(u, 1, 0)), u)

    expected = ws.stack([ws.vjp(run, u)[1](seed)[0] for seed in seeds])
    with ws.options(memory=memory):
        assert_close(ws.vmap(ws.vjp(run, u)[1])(np.stack(seeds))[0], expected)


def test_a_sweep_reads_nothing_that_another_program_left_in_the_frame(rng):
    u = rng.standard_normal((190, 192))
    slope = ws.function(ws.grad(lambda u: ws.sum(leapfrog(u, 0.5 * u) ** 2)))
    expected = slope(u)
    local.workspace.frame[REGISTERS:] = 8  # As an address, that is in no page.
    with ws.options(memory=8 * u.nbytes):
        assert_close(slope(u), expected, 0)
