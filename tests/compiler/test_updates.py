"""A loop that reads or writes a few rows of a long array takes no pass over all of it."""

import re

import numpy as np
import pytest
from support import assert_close

import wavesim as ws

PLACES = np.array([3, 1, 3, 0])
STEPS = {
    "row": lambda a, i: a.at[i].set(ws.sin(a[i - 1]) * a[i - 2]),
    "part of a row": lambda a, i: a.at[i, 1:-1].set(ws.sin(a[i - 1, 2:] - a[i - 1, :-2])),
    "places that repeat": lambda a, i: a.at[i, PLACES].set(a[i - 1, :4] * a[i - 2, 1:]),
    "in a branch": lambda a, i: ws.cond(
        i % 3 == 0, lambda u: a.at[i].set(ws.sin(u)), lambda u: a.at[i].set(u * u), a[i - 1]
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_history_and_its_gradient(name, rng):
    start, weights = rng.uniform(0.5, 1, (2, 70, 5))

    def total(a):
        return ws.sum(ws.fori_loop(2, 9, lambda i, a: STEPS[name](a, i), a) * weights)

    with ws.options(eager=True):
        expected = ws.value_and_grad(total)(start)
    both = ws.function(ws.value_and_grad(total))
    assert_close(both(start), expected)
    ws.check_gradients(total, start)
    with ws.options(device="cpu"):
        plan = both.explain(start)
    assert "copy of" not in plan.partition("adjoint step")[2]
    assert re.search(r"each step keeps \d+ B,", plan)


READS = {
    "at its ends": lambda table, i, u: u * table[i] + table[0] - table[-1],
    "in a branch": lambda table, i, u: ws.cond(i % 3 == 0, lambda: u * table[i], lambda: u),
    "in a loop": lambda table, i, u: ws.fori_loop(0, 2, lambda j, u: u * table[i + j], u),
}


@pytest.mark.parametrize("name", READS)
def test_the_gradient_of_a_table(name, rng):
    table = rng.uniform(0.5, 1, (300, 5))

    def total(table):
        return ws.sum(ws.fori_loop(0, 9, lambda i, u: ws.sin(READS[name](table, i, u)), table[7]))

    with ws.options(eager=True):
        expected = ws.grad(total)(table)
    slope = ws.function(ws.grad(total))
    assert_close(slope(table), expected)
    with ws.options(device="cpu"):
        lines = slope.explain(table).splitlines()
    assert not [line for line in lines if line.startswith(" " * 4) and "over 300 x 5" in line]


def test_a_copy_that_is_needed_is_shown():
    def changed(a, i):
        return a * a.at[i].set(2.0)

    with ws.options(device="cpu"):
        assert "copy of float64[70, 5]" in ws.function(changed).explain(
            np.ones((70, 5)), np.array(1)
        )
