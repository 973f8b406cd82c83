"""Seeded programs that nest loops, branches, batches and derivatives in one another."""

import os

import numpy as np

import wavesim as ws

SEEDS = range(12, 12 + int(os.environ.get("WAVESIM_RANDOM_PROGRAMS", 3)))
STEPS = [
    lambda u, k: u + 0.1 * k * ws.sin(ws.roll(u, 1, 0) * u),
    lambda u, k: u / (1 + abs(k * u).max(-1, keepdims=True)),
    lambda u, k: u.at[1].set(k * u[2]) - 0.3 * u.mean(),
]


def looped(step, u, k):
    return ws.fori_loop(0, 3, lambda i, u: step(u, k * ws.cos(i)), u)


def until_late(step, u, k):
    def trip(state):
        time, u = state
        return time + 0.5 + 0.2 * ws.sin(u[0].sum()), step(u, k)

    return ws.while_loop(lambda state: state[0] < 1, trip, (0.1 * k, u))[1]


def scanned(step, u, k):
    last, rows = ws.scan(lambda u, k: (step(u, k), u[1]), u, k * np.array([0.5, 1]))
    return last + 0.1 * ws.sin(rows).mean(0)


def branched(step, u, k):
    return ws.cond(u[0].sum() > 0, lambda: step(u, k), lambda: step(-u, k))


def mapped(step, u, k):
    return ws.map(lambda scale: scale * step(u, k), k * np.array([0.5, 1])).mean(0)


def batched(step, u, k):
    return ws.vmap(lambda u: step(u, k))(ws.stack([u, ws.sin(u)])).mean(0)


def descended(step, u, k):
    return u - 0.1 * ws.tanh(ws.grad(lambda u: ws.sin(step(u, k)).sum())(u))


def pulled_back_twice(step, u, k):
    result, back = ws.vjp(lambda u: step(u, k), u)
    return result + 0.1 * ws.tanh(ws.vmap(back)(ws.stack([u, ws.cos(u)]))[0]).mean(0)


NESTINGS = [looped, until_late, scanned, branched, mapped, batched, descended, pulled_back_twice]


def random_nesting(seed):
    """A value with its gradients, as a function, and its arguments."""
    rng = np.random.default_rng(seed)

    def around(inner):
        nesting = NESTINGS[rng.integers(len(NESTINGS))]
        return lambda u, k: nesting(inner, u, k)

    step = around(around(around(STEPS[rng.integers(len(STEPS))])))
    both = ws.value_and_grad(lambda u, k: ws.sin(step(u, k)).sum(), (0, 1))
    return both, (rng.standard_normal([(3, 4), (37, 31, 3)][seed % 2]), np.float64(0.7))
