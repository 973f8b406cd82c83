"""`for ... in ws.range` compiles to what Python would do."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import ShapeError, TracingError

X = np.array([1.0, 2.0, 3.0], np.float32)


def indexed(x):
    out = ws.zeros((4, 3), x.dtype)
    for i in ws.range(7, -1, -2):
        out = out.at[i // 2].set(x * i * 0.5)
    return out, i


def sum_from_a_number(x):
    total, count = 0.0, 0
    for _ in ws.range(4):
        total += x / ws.sum(total + 1)
        count += 1
    return total, count


def settling_dtype(x):
    total = ws.zeros(3, ws.int32)
    for _ in ws.range(3):
        total = total + x[0] / 4
    return total


def nested(x):
    for i in ws.range(3):
        for j in ws.range(i):
            x = x * 1.1 + j
        for k in range(2):
            x = x + k
    return x


def temporaries(x):
    last = ws.ones((5, 5))
    for _ in ws.range(2):
        size: int = x.shape[0]
        last = x[:2] * size
        fresh = {"a": x + 1}
        x = fresh["a"]
    else:
        x = x * 2
    return x, last, fresh, ws.zeros(size)


def first_trip_differs(x):
    previous = None
    for _ in ws.range(3):
        x, previous = x + (1 if previous is None else previous), x
    return x


def swapping(x):
    state = {"a": x, "b": (x * 2, x * 3)}
    for _ in ws.range(5):
        state = {"b": (state["a"], state["a"]), "a": state["b"][0] + state["b"][1]}
    return state["a"], state["b"]


def through_closures(x):
    def advanced():
        return x * 1.5

    for _ in ws.range(3):
        x = advanced()
    return x


def branching(x):
    hits = ws.Variable(0)
    for i in ws.range(5):
        x = ws.cond(i % 2 == 0, lambda x: x * hits.assign_add(1).astype(x.dtype), ws.sqrt, x)
    return x, hits * 1


class Base:
    def advance(self, x):
        for _ in ws.range(2):
            x = x + 1
        return x


class Derived(Base):
    __gain = 3

    def __call__(self, x):
        for _ in ws.range(2):
            x = x * self.__gain
        return super().advance(x)


def in_helpers(x):
    return Derived()(sum_from_a_number(x)[0]), ws.grad(lambda x: nested(x).sum())(x)


PROGRAMS = [indexed, sum_from_a_number, settling_dtype, nested, temporaries, first_trip_differs]
PROGRAMS += [swapping, through_closures, branching, in_helpers]


@pytest.mark.parametrize("program", PROGRAMS)
def test_compiled_matches_python(program):
    compiled = ws.function(program)
    assert_close(compiled(X), program(ws.asarray(X)), 1e-6)
    assert "loop" in compiled.explain(X)


def test_the_count_may_be_a_tensor():
    @ws.function
    def power(k, count):
        u = 1.0
        for _ in ws.range(count):
            u = last = k * u
        return u, last

    assert [power(2.0, ws.asarray(n))[0].item() for n in (1, 5)] == [2, 32]
    assert power.trace_count == 1
    with pytest.raises(NameError, match="`last`"):
        power(2.0, ws.asarray(0))


def test_gradients_of_plain_empty_and_nested_loops():
    @ws.function
    def power(k, outer, inner):
        u = 1.0
        for _ in ws.range(outer):
            for _ in ws.range(inner):
                u = k * u
        return u

    for counts, expected in (((4, 1), 32), ((0, 1), 0), ((2, 2), 32)):
        k = ws.Variable(2.0)
        with ws.GradientTape() as tape:
            u = power(k, *counts)
        assert tape.gradient(u, k).item() == ws.grad(power)(2.0, *counts).item() == expected


def appending(x):
    frames = []
    for _ in ws.range(3):
        frames.append(x)


def setting_an_item(x):
    state = {"u": x}
    for _ in ws.range(3):
        state["u"] = state["u"] + 1


def growing(x):
    for _ in ws.range(3):
        x = ws.concat([x, x])


def comprehension(x):
    return [x for _ in ws.range(3)]


@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (appending, TracingError, r"changes `frames`.*ws\.scan"),
        (setting_an_item, TracingError, r"changes `state`"),
        (growing, ShapeError, r"`x` enters the loop with shape \(\d+,\)"),
        (comprehension, TracingError, "comprehension"),
    ],
)
def test_what_cannot_compile_names_the_way_out(program, error, words):
    with pytest.raises(error, match=words):
        ws.function(program)(X)


def test_scan_checks_its_carry_and_lengths():
    with pytest.raises(ShapeError, match=r"carry\['u'\] enters the loop with shape \(3,\)"):
        ws.scan(lambda c, _: ({"u": c["u"][:2]}, None), {"u": X}, length=2)
    with pytest.raises(ShapeError, match="one length"):
        ws.scan(lambda c, x: (c, None), 0.0, (X, X[:2]))
    carry, ys = ws.scan(lambda c, x: (c + x, c), 5.0, X[:0])
    assert (carry.item(), ys.shape) == (5, (0,))
    assert ws.fori_loop(2, ws.asarray(5), lambda i, total: total + i, 0).item() == 9


@pytest.mark.parametrize("transform", [ws.grad, ws.vmap])
def test_a_name_that_an_empty_loop_left_unset_may_be_used_again(transform):
    @ws.function
    def twice(x, count):
        for _ in ws.range(count):
            change = ws.sin(x)
            x = x + change
        for _ in ws.range(count):
            change = ws.cos(x)
            x = x * change
        return ws.sum(x * x)

    none = ws.asarray(0)
    assert transform(lambda x: twice(x, none))(np.full(3, 2.0)).tolist() == [4, 4, 4]


@pytest.mark.parametrize("eager", [False, True])
def test_a_callback_gets_plain_values_under_a_gradient(eager):
    logged = []

    @ws.function
    def square(x):
        ws.callback(lambda x: logged.append(float(x)), x)
        return x * x

    with ws.options(eager=eager):
        assert (ws.grad(square)(3.0).item(), logged) == (6, [3])
