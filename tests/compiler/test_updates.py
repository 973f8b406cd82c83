"""A loop that fills an array row by row, from its earlier rows, never copies that array."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws

PLACES = np.array([3, 1, 3, 0])
STEPS = {
    "row": lambda a, i: a.at[i].set(ws.sin(a[i - 1]) * a[i - 2]),
    "part of a row": lambda a, i: a.at[i, 1:-1].set(ws.sin(a[i - 1, 2:] - a[i - 1, :-2])),
    "places that repeat": lambda a, i: a.at[i, PLACES].set(a[i - 1, :4] * a[i - 2, 1:]),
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
        assert "copy of" not in both.explain(start).partition("adjoint step")[2]


def test_a_copy_that_is_needed_is_shown():
    def changed(a, i):
        return a * a.at[i].set(2.0)

    with ws.options(device="cpu"):
        assert "copy of float64[70, 5]" in ws.function(changed).explain(
            np.ones((70, 5)), np.array(1)
        )
