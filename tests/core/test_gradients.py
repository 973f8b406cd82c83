"""Gradients are right, or their absence is an error."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wavesim as ws
from wavesim.errors import DTypeError, GradientError, ShapeError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_ways = pytest.mark.parametrize("way", [lambda f: f, ws.function], ids=["eager", "compiled"])


@both_ways
def test_gradients_flow_through_assignments(way):
    v, x = ws.Variable(1.0), ws.asarray(2.0)
    with ws.GradientTape() as tape:
        tape.watch(x)
        way(lambda: v.assign_add(x))()
        loss = v * v
    assert [g.item() for g in tape.gradient(loss, [x, v])] == [6, 6]


def test_a_later_assignment_does_not_change_the_gradient():
    x = ws.Variable(3.0)
    with ws.GradientTape() as tape:
        y = x * x
    x.assign(10.0)
    assert tape.gradient(y, x).item() == 6


def test_variables_made_from_one_tensor_have_their_own_gradients():
    start = ws.asarray(1.0)
    a, b = ws.Variable(start), ws.Variable(start)
    with ws.GradientTape() as tape:
        y = 2 * a + 3 * b + 5 * start
    assert ws.tree.map(float, tape.gradient(y, {"a": a, "b": b})) == {"a": 2, "b": 3}


@both_ways
def test_an_unconnected_source_is_an_error_that_names_it(way):
    w, b = ws.Variable(1.0, name="w"), ws.Variable(1.0, name="b")
    with ws.GradientTape() as tape:
        y, _ = way(lambda: (2 * w + ws.stop_gradient(b), b * b))()
    with pytest.raises(GradientError, match="Variable 'b'"):
        tape.gradient(y, [w, b])
    assert [g.item() for g in tape.gradient(y, [w, b], unconnected="zero")] == [2, 0]
    with pytest.raises(GradientError, match="persistent"):
        tape.gradient(y, w)


def test_a_source_that_was_not_watched_is_an_error():
    x = ws.asarray(1.0)
    with ws.GradientTape() as tape:
        y = x * x
    with pytest.raises(GradientError, match=r"tape\.watch"):
        tape.gradient(y, x, unconnected="zero")


def test_tapes_nest_and_persist():
    x = ws.Variable(2.0)
    with ws.GradientTape(persistent=True) as outer:
        with ws.GradientTape() as inner:
            square = x * x
            y = square * x
        slope = inner.gradient(y, x)
    assert [outer.gradient(t, x).item() for t in (y, slope)] == [12, 12]
    assert outer.gradient(y, square).item() == 2


def test_nested_derivatives_are_not_confused():
    assert ws.grad(lambda x: x * ws.grad(lambda y: x + y)(x))(3.0).item() == 1
    assert ws.jvp(lambda x: x * ws.jvp(lambda y: x + y, (x,), (1.0,))[1], (3.0,), (1.0,))[1] == 1


@both_ways
def test_the_side_not_taken_and_zero_fields_give_zero_not_nan(way):
    x = np.array([-1.0, 0.0, 4.0])
    root = ws.grad(lambda x: ws.sum(ws.where(x > 0, ws.sqrt(x), 0)))
    entropy = ws.grad(lambda x: ws.sum(ws.where(x > 0, x * ws.log(x), 0)))
    norm = ws.grad(lambda x: ws.sqrt(ws.sum(x * x)) ** 2)
    assert way(root)(x).tolist() == [0, 0, 0.25]
    assert way(entropy)(x).tolist() == pytest.approx([0, 0, np.log(4) + 1])
    assert way(norm)(np.zeros(3)).tolist() == [0, 0, 0]


def test_the_second_derivative_is_right_at_a_zero_residual():
    assert ws.grad(ws.grad(lambda x: (ws.sqrt(x) - 2) ** 2))(4.0).item() == pytest.approx(1 / 8)


def test_numpy_functions_stay_differentiable_or_raise():
    x = np.array([0.0, 1.0])
    slope = ws.grad(lambda x: np.sum(np.sin(x) + np.array([2.0, 3.0]) * x))(x)
    assert slope.tolist() == pytest.approx(np.cos(x) + [2, 3])  # noqa: RUF005
    for escape in (np.asarray, np.linalg.eig, np.cbrt, lambda x: float(x[0])):
        with pytest.raises(GradientError, match="drop the gradient"):
            ws.grad(escape)(x)
    with pytest.raises(GradientError, match="drop the gradient"):
        ws.grad(lambda k: ws.scan(lambda c, _: (c * float(2 * k), None), 1.0, length=2)[0])(1.0)
    assert ws.grad(lambda x: x * x.item())(3.0).item() == 3


def test_another_thread_cannot_lose_a_gradient():
    with ThreadPoolExecutor(1) as pool, pytest.raises(GradientError, match="another thread"):
        ws.grad(lambda x: x + pool.submit(ws.sin, x).result())(1.0)


def test_calling_conventions():
    def loss(p, scale, y):
        return scale * ws.sum(p["w"] * y) + p["b"][0], "extra"

    arguments = ({"w": np.ones(2, np.float32), "b": (1.0,)}, 2, np.array([3, 4], np.float32))
    (value, extra), (dp, dy) = ws.value_and_grad(loss, (0, -1), has_aux=True)(*arguments)
    assert (value.item(), value.dtype, extra) == (15, ws.float32, "extra")
    assert (dp["w"].tolist(), dp["b"][0].item(), dy.tolist()) == ([6, 8], 1, [2, 2])
    assert dp["b"][0].weak
    with pytest.raises(DTypeError, match=r"2\.0 rather than 2"):
        ws.grad(loss, 1)(*arguments)
    with pytest.raises(ShapeError, match=r"float64\[2\]"):
        ws.grad(ws.sin)(np.ones(2))
    with pytest.raises(ShapeError, match=r"shape \(3,\), not \(2,\)"):
        ws.vjp(ws.sin, np.ones(2))[1](np.ones(3))
