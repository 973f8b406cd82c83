"""Long matrices, and stacks that broadcast: their values, their gradients and their memory."""

import tracemalloc

import numpy as np
import pytest
from support import assert_close

import wavesim as ws

modes = pytest.mark.parametrize("run", [lambda f: f, ws.function], ids=["eager", "compiled"])


def summed_to(x, shape):
    x = x.sum(tuple(range(x.ndim - len(shape))))
    return x.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@modes
@pytest.mark.parametrize(
    ("left", "right"),
    [((9, 2, 3, 40), (40, 50)), ((1, 50, 40), (30, 40, 2)), ((4, 1, 40, 50), (1, 6, 50, 3))],
)
def test_a_product_and_its_gradients(run, left, right, rng):
    a, b = rng.standard_normal(left), rng.standard_normal(right)
    seed = rng.standard_normal((a @ b).shape)

    def both(turned, b):
        product, pull = ws.vjp(lambda turned, b: turned.mT @ b, turned, b)
        return product, *pull(seed)

    expected = a @ b, summed_to(seed @ b.mT, left).mT, summed_to(a.mT @ seed, right)
    assert_close(run(both)(a.mT.copy(), b), expected)


@modes
def test_a_solve_whose_matrices_are_shared(run, rng):
    a, b = rng.random((2, 1, 6, 6)) + 6 * np.eye(6), rng.random((4, 1, 3, 6, 2))
    expected = np.linalg.solve(a, b)
    assert_close(run(ws.linalg.solve)(a, b), expected)
    assert_close(run(ws.vmap(lambda b: ws.linalg.solve(a, b)))(b), expected)


@pytest.mark.parametrize(
    "use",
    [
        lambda w, rows: ws.vmap(lambda x: x @ w)(rows),
        lambda w, rows: ws.vmap(lambda x: w @ x)(rows),
        lambda w, rows: ws.vmap(lambda x: ws.linalg.solve(w, x))(rows),
        lambda w, rows: ws.linalg.solve(w, rows[..., None]),
        lambda w, rows: ws.einsum("...ij,...j->...i", w[None], rows),
        lambda w, rows: ws.einsum("ni,nj,ij->n", rows, rows, w),
    ],
)
def test_a_shared_matrix_is_not_repeated_for_each_item(use, rng):
    matrix, rows = 9 * np.eye(100) + rng.random((100, 100)), rng.random((300, 100))

    def total(w):
        return ws.sum(use(w, rows) ** 2)

    with ws.options(eager=True, device="cpu"):
        ws.check_gradients(total, matrix)
        assert peak_bytes(ws.grad(total), matrix) < 20 * rows.nbytes


@pytest.mark.parametrize("shape", [(2000, 5), (5, 2000)])
def test_a_long_matrix_is_not_squared_for_the_gradient_of_its_inverse(shape, rng):
    matrix, weights = rng.standard_normal((2, *shape))

    def total(a):
        return ws.sum(ws.linalg.pinv(a).T * weights)

    with ws.options(eager=True, device="cpu"):
        ws.check_gradients(total, matrix)
        assert peak_bytes(ws.grad(total), matrix) < 40 * matrix.nbytes
