"""A gradient keeps the fewest bytes of each step that its adjoint can start from."""

import pytest
from support import assert_close

import wavesim as ws
from wavesim.ops.matmul import MATMUL

pytestmark = pytest.mark.skipif("config.getoption('--device')", reason="is about the CPU's plans")
SHAPE = (192, 192)  # Of 288 KiB, and large enough for time tiles.


def laplacian(u):
    return sum(ws.roll(u, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * u


def wave(u, v, c):
    return 2 * u - v + c * laplacian(u), u


def clipped(u, v, c):
    return ws.where(u > v, u, 0.5 * v) + c, v - 0.1 * u


def steered_by_one_cell(u, v, c):
    return u + c * ws.sin(v[5, 7]), v + 0.1 * u


def product_of_sums(u, v, c):
    return 0.9 * u + c * ws.tanh(laplacian(u) + v), ws.where(u > 0, v, u)


@pytest.mark.parametrize(
    ("step", "kept"),
    [
        (wave, "288 KiB"),
        (clipped, "36 KiB"),
        (steered_by_one_cell, "8 B"),
        (product_of_sums, "324 KiB"),
    ],
)
def test_what_each_step_keeps(step, kept, rng):
    def loss(u, v, c):
        return sum(ws.sum(x**2) for x in ws.fori_loop(0, 30, lambda i, s: step(*s, c), (u, v)))

    arguments, both = rng.uniform(-0.1, 0.2, (3, *SHAPE)), ws.value_and_grad(loss, (0, 1, 2))
    compiled = ws.function(both)
    assert f"each step keeps {kept}," in compiled.explain(*arguments)
    with ws.options(eager=True):
        expected = both(*arguments)
    whole = compiled(*arguments)
    assert_close(whole, expected, 1e-10)
    for fields in 6, 16:
        with ws.options(memory=fields * arguments[0].nbytes):
            assert_close(compiled(*arguments), whole, 0)


@pytest.mark.parametrize("compiled", [lambda f: f, ws.function])
def test_an_adjoint_repeats_no_library_call_whose_result_it_could_keep(compiled, rng, monkeypatch):
    matrix, u = rng.standard_normal((600, 600)) / 25, rng.standard_normal(600)
    step, calls, evaluate = ws.function(lambda u: ws.tanh(matrix @ u)), [], MATMUL.evaluate_into
    slope = ws.grad(lambda u: ws.sum(ws.fori_loop(0, 7, lambda i, u: step(u), u)))
    with ws.options(eager=True):
        expected = slope(u)
    monkeypatch.setattr(MATMUL, "evaluate_into", lambda *given: calls.append(1) or evaluate(*given))
    assert_close(compiled(slope)(u), expected, 1e-10)
    assert len(calls) == 7 * 2
