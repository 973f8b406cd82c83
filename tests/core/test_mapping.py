"""`vmap` and `map` give what a Python loop over the items gives."""

import gc
import weakref

import numpy as np
import pytest
from support import assert_close, pond

import wavesim as ws
from wavesim.errors import ShapeError, TracingError

WAYS = {"vmap": lambda f, xs: ws.vmap(f)(xs), "map": ws.map}
both_ways = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def in_python(function, xs):
    return ws.stack([function(x) for x in ws.asarray(xs)])


@both_ways
def test_shots_and_their_gradients_to_second_order(way, rng):
    start, dampings = rng.standard_normal((20, 30)), rng.uniform(0, 1, 5)

    def derivatives(over):
        def loss(u, dampings):
            return ws.sum(over(lambda d: ws.mean(pond(u, u, d, 30) ** 2), dampings) ** 2)

        slope = ws.value_and_grad(loss, (0, 1))
        return ws.jvp(slope, (start, dampings), (start, dampings))

    expected = derivatives(in_python)
    assert_close(derivatives(way), expected)
    assert_close(ws.function(lambda: derivatives(way))(), expected)


def test_map_gives_the_same_bits_on_any_number_of_threads(rng):
    start, dampings = rng.standard_normal((20, 30)).astype(np.float32), rng.uniform(0, 1, 7)
    slope = ws.grad(
        lambda u: ws.sum(ws.map(lambda d: pond(u, u, d, 9) ** 2, dampings.astype(np.float32)))
    )
    results = []
    for threads in (1, 2, 3):
        with ws.options(threads=threads):
            results.append(slope(start))
    assert_close(results[1:], [results[0]] * 2, 0)


def test_axes_and_shared_arguments(rng):
    a, b = rng.standard_normal((3, 4)), rng.standard_normal(3)
    mapped = ws.vmap(lambda p, n, k: p["a"] * p["b"] ** n + k, ({"a": 1, "b": None}, None), 1)
    assert_close(mapped({"a": a, "b": b}, 2, k=np.arange(4.0)), a * b[:, None] ** 2 + np.arange(4))
    assert_close(ws.vmap(ws.vmap(ws.multiply, (None, 0)), (0, None))(b, a[0]), np.outer(b, a[0]))


@both_ways
def test_bad_batches_and_side_effects_are_refused(way):
    with pytest.raises(ShapeError, match=r"\(2,\), \(3,\)"):
        way(sum, (np.ones(2), np.ones(3)))
    with pytest.raises(TracingError, match="random"):
        way(lambda x: x + ws.random.normal(), np.ones(2))
    with pytest.raises(IndexError, match="Index 7"):
        way(lambda i: ws.ones(3)[i], np.array([0, 7, 1]))


def test_a_gradient_through_a_map_frees_its_tape_without_the_cycle_collector():
    seen = []

    def loss(x):
        seen.append(weakref.ref((y := ws.sin(x))._data))
        return ws.sum(y * ws.sum(ws.map(lambda row: row * x[0], x[:2])))

    gc.disable()
    try:
        ws.grad(loss)(np.ones(9))
        assert seen[0]() is None
    finally:
        gc.enable()


def test_a_list_of_records_is_mapped():
    weights, rows = [1.0, 2.0], np.arange(6.0).reshape(2, 3)
    pairs = list(zip(weights, rows, strict=True))
    assert ws.map(lambda item: item[0] * ws.sum(item[1]), pairs).numpy().tolist() == [3, 24]
    named = [{"weight": weight, "row": row} for weight, row in pairs]
    assert ws.map(lambda item: item["weight"] * item["row"][0], named).numpy().tolist() == [0, 6]
    with pytest.raises(ws.errors.DTypeError, match="numbers for each item"):
        ws.map(lambda item: item, [object()])
