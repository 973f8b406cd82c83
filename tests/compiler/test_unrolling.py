"""Solves, determinants and sorts of a few items, which compiled code writes out."""

import itertools

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import GradientError


def awkward_matrices(rng, size):
    """Each order of pivots, with zeros, tiny items and huge ones in the way."""
    swaps = np.array([np.eye(size)[list(order)] for order in itertools.permutations(range(size))])
    noise = rng.standard_normal(swaps.shape)
    return np.concatenate([swaps, noise, 1e-20 * noise - swaps, 1e150 * noise])


@pytest.mark.parametrize("size", [1, 3, 4])
def test_solves_and_determinants_match_lapack(size, rng):
    def both(xp, a, b):
        return xp.linalg.solve(a, b), *xp.linalg.slogdet(a)

    a = awkward_matrices(rng, size)
    b = a @ rng.standard_normal((size, 2))
    compiled = ws.function(lambda a, b: both(ws, a, b))
    assert "library call" not in compiled.explain(a, b)
    for actual, expected in zip(compiled(a, b), both(np, a, b), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-10, 1e-12)


def test_an_ill_conditioned_float32_solve_keeps_its_digits():
    hilbert = 1 / (1 + np.add.outer(*[np.arange(4, dtype=np.float32)] * 2))
    np.testing.assert_allclose(ws.function(ws.linalg.inv)(hilbert), np.linalg.inv(hilbert), 2e-7)


@pytest.mark.parametrize("size", [3, 4])
def test_rounding_does_not_hide_a_singular_matrix(size, rng):
    invert = ws.function(ws.linalg.inv)
    for _ in range(50):
        left, right = rng.integers(-5, 6, (2, size, size - 1)).astype(float)
        with pytest.raises(np.linalg.LinAlgError, match="Singular"):
            invert(left @ right.T)
    regular = rng.standard_normal((size, size)) * np.geomspace(1e-30, 1e30, size)
    np.testing.assert_allclose(invert(regular), np.linalg.inv(regular), 1e-10)


def test_a_sort_is_stable_and_puts_nan_last():
    rows = np.array(list(itertools.product([np.nan, -np.inf, 1.0, 2.0], repeat=4)))
    np.testing.assert_array_equal(ws.function(ws.sort)(rows), np.sort(rows))

    def ranked(u):
        return ws.sum(ws.fori_loop(0, 2, lambda _, u: 2 * ws.sort(u), u) * np.arange(4))

    rows = np.tile(rows, (5, 1))
    assert "library call" not in ws.function(ws.grad(ranked)).explain(rows)
    ranks = np.argsort(np.argsort(rows, stable=True))
    np.testing.assert_array_equal(ws.function(ws.grad(ranked))(rows), 4 * ranks)


def in_a_loop(function):
    return lambda a: ws.sum(ws.fori_loop(0, 2, lambda _, a: a + 0.1 * function(a), a) ** 2)


def test_gradients_through_a_field_of_matrices(rng):
    total = in_a_loop(lambda a: ws.linalg.inv(a) * ws.linalg.det(a)[:, None, None])
    a = rng.standard_normal((1100, 2, 2))
    with ws.options(eager=True):
        expected = ws.value_and_grad(total)(a)
    assert_close(ws.function(ws.value_and_grad(total))(a), expected, 1e-9)


@pytest.mark.parametrize("count", [1, 1100])
def test_a_singular_matrix_is_an_error_where_it_is_one_eagerly(count):
    a = np.tile(np.eye(2), (count, 1, 1))
    a[-1] = [[1, 3], [3, 9]]
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        ws.function(in_a_loop(ws.linalg.inv))(a)
    total = in_a_loop(lambda a: a * ws.linalg.det(a)[:, None, None])
    with ws.options(eager=True):
        expected = total(a)
    assert_close(ws.function(total)(a), expected, 1e-12)
    with pytest.raises(GradientError, match="singular"):
        ws.function(ws.grad(total))(a)


def test_many_calls_in_one_step_are_left_to_the_library():
    def chain(a):
        for _ in range(17):
            a = ws.linalg.inv(a) + 1
        return a

    assert ws.function(chain).explain(np.eye(2)).count("library call") == 17
