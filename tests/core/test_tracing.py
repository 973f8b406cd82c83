"""A compiled function gives the eager result, or an error at the user's line."""

import dataclasses
import functools
import linecache
import math
import pickle
import traceback
import types

import numpy as np
import pytest
from support import assert_close, run_script

import wavesim as ws
from wavesim.errors import DTypeError, GradientError, ShapeError, TracingError

X = ws.asarray([1.0, 2.0])
GAIN = 2.0
TABLE = np.array([1.0, 1.0])


def gained(x):
    return GAIN * TABLE * x


@ws.function
def doubled(x):
    return 2 * x


class Model:
    offset = 0.0

    def __init__(self):
        self.k, self.x, self.log, self.parts = 2.0, ws.asarray(8.0), [], {"a": [1.0]}

    @property
    def inner(self):
        return self.parts["a"][0]

    @ws.function
    def apply(self, x):
        return self.k * self.inner * x + self.offset

    @ws.function
    def halve(self):
        self.x = self.x / 2


def raised_at(error):
    return [frame.line for frame in traceback.extract_tb(error.tb) if frame.filename == __file__][
        -1
    ]


def test_attributes_never_go_stale(monkeypatch):
    model = Model()
    assert model.apply(1.0).item() == 2
    model.k = 3.0
    assert model.apply(1.0).item() == 3
    model.parts["a"][0] = 2.0
    assert model.apply(1.0).item() == 6
    monkeypatch.setattr(Model, "offset", 1.0)
    assert model.apply(1.0).item() == 7
    model.offset = 2.0
    assert model.apply(1.0).item() == 8
    count = model.apply.trace_count
    model.log.append("not read by the function")
    assert model.apply(1.0).item() == 8
    assert model.apply.trace_count == count


def test_globals_of_a_helper_never_go_stale(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    compiled = ws.function(lambda x: gained(x))
    assert compiled(X).tolist() == [2, 4]
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert compiled(X).tolist() == [3, 6]
    TABLE[1] = 10
    assert compiled(X).tolist() == [3, 60]


@pytest.mark.parametrize("size", [3, 100_000])
def test_closures_never_go_stale(size):
    k, array, settings = 1.0, np.ones(size), types.SimpleNamespace(shift=0.0)
    compiled = ws.function(
        functools.partial(lambda name: k * ws.sum(array) + vars(settings)[name], "shift")
    )
    assert compiled().item() == size
    k = 2.0
    array[-1] = 3
    assert compiled().item() == 2 * (size + 2)
    array[0] = 0
    assert compiled().item() == 2 * (size + 1)
    settings.shift = 1.0
    assert compiled().item() == 2 * (size + 1) + 1


def test_rebinding_an_attribute_to_a_tensor_is_refused_and_undone():
    model = Model()
    with pytest.raises(TracingError, match=r"\.x`, a side effect"):
        model.halve()
    assert model.x.item() == 8


def test_python_side_effects_happen_on_every_call():
    model, counter = Model(), iter(range(9))
    model.x = 8.0
    for _ in range(3):
        model.halve()
    assert model.x == 1
    compiled = ws.function(lambda x: x * next(counter))
    assert [compiled(1.0).item() for _ in range(3)] == [0, 1, 2]


def test_changing_an_argument_in_place_is_refused():
    @ws.function
    def step(state):
        state["u"] = state["u"] + 1

    with pytest.raises(TracingError, match="in place"):
        step({"u": X})


def test_numbers_keep_their_type_and_sign():
    compiled = ws.function(lambda x: ws.asarray(x) * 1)
    for number in (1, 1.0, True, 0.0, -0.0):
        assert repr(compiled(number).item()) == repr(number * 1)
    count = compiled.trace_count
    assert all(math.isnan(compiled(float("nan")).item()) for _ in range(10))
    assert compiled.trace_count == count
    assert ws.function(lambda x, k: x * ws.exp(k))(X.astype(ws.float32), 0.1).dtype == ws.float32


def test_new_floats_need_no_new_trace():
    @ws.function
    def step(u, dt, damping=0.5, *, edge=0.0):
        if dt <= 0:
            raise ValueError("dt")
        return u * dt - damping + edge

    for dt in np.linspace(0.1, 1, 100).tolist():
        assert_close(step(X, dt), X * dt - 0.5)
        assert_close(step(edge=dt, dt=dt, u=X, damping=1.0), X * dt - 1 + dt)
    assert step.trace_count == 1
    with pytest.raises(ValueError, match="dt"):
        step(X, -1.0)


def test_a_float_whose_value_is_needed_is_specialised():
    @ws.function
    def run(u, dt):
        for _ in ws.range(int(1 / dt)):
            u = u + math.sqrt(dt) + dt
        return u

    for dt, steps in ((0.25, 4), (0.5, 2), (0.25, 4)):
        assert run(0.0, dt).item() == pytest.approx(steps * (math.sqrt(dt) + dt))
    assert run.trace_count == 2


def test_trees_in_and_out():
    @dataclasses.dataclass
    class Pair:
        a: object
        name: str

    result = ws.function(lambda pair: {"x": Pair(pair.a * 2, pair.name), "n": (3, None)})(
        Pair(X, "p")
    )
    assert (result["x"].a.tolist(), result["x"].name, result["n"]) == ([2, 4], "p", (3, None))


def test_results_never_share_memory_with_arguments():
    array = np.ones(100_000)
    same, again = ws.function(lambda x: (x, x))(array)
    array[:] = 0
    assert same.sum().item() == again.sum().item() == 100_000


def test_variables_are_read_and_assigned_in_order():
    total = ws.Variable(0.0)

    @ws.function
    def bump(v, x):
        before = v * 1
        v.assign_add(x)
        total.assign_add(v)
        return v, before

    v = ws.Variable(1.0)
    same, before = bump(v, 2.0)
    assert same is v
    assert (before.item(), v.item(), total.item()) == (1, 3, 3)
    bump(total, 1.0)
    assert total.item() == 8


def test_a_variable_made_inside_starts_afresh_on_each_call():
    @ws.function
    def count(x):
        total = ws.Variable(1.0)
        for _ in ws.range(3):
            total.assign_add(x)
        return total * 1

    assert [count(2.0).item(), count(3.0).item(), count.trace_count] == [7, 10, 1]


@pytest.mark.parametrize("looped", [False, True])
def test_an_optimisers_first_step_inside_a_compiled_function(looped):
    def train(compile):
        w, optimizer = ws.Variable([0.0, 0.0]), ws.optimizers.Adam(0.1)

        def step():
            with ws.GradientTape() as tape:
                loss = ws.sum((w * X - 1) ** 2)
            optimizer.apply_gradients([(tape.gradient(loss, w), w)])

        def five_steps():
            for _ in ws.range(5):
                step()

        compiled = compile(five_steps if looped else step)
        for _ in range(2 if looped else 10):
            compiled()
        return w.numpy(), optimizer.iterations.numpy()

    assert_close(train(ws.function), train(lambda step: step))


def test_random_numbers_are_new_on_each_call_and_match_eager():
    def draws(generator):
        return ws.scan(lambda c, _: (c, generator.normal(size=3)), 0, length=2)[1]

    compiled, first, second = ws.function(draws), ws.random.Generator(1), ws.random.Generator(1)
    results = [compiled(first), compiled(first)]
    assert len(set(np.ravel(results))) == 12
    with ws.options(eager=True):
        assert_close(results, [draws(second), draws(second)])


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),
        np.random.default_rng(0).normal,
        lambda: np.random.default_rng().normal(),
    ],
)
def test_numpys_random_numbers_are_refused(draw):
    with pytest.raises(TracingError, match=r"ws\.random"):
        ws.function(lambda x: x + draw())(X)


def test_errors_point_at_the_users_line():
    @ws.function
    def step(u, v):
        for _ in ws.range(3):
            u = u + v
        if u.sum() > 0:
            return u

    with pytest.raises(ShapeError, match=r"\(2,\) and \(3,\)") as error:
        step(X, ws.ones(3))
    assert raised_at(error) == "u = u + v"
    with pytest.raises(TracingError, match="the value None after the other") as error:
        step(X, X)
    assert raised_at(error) == "if u.sum() > 0:"
    with pytest.raises(DTypeError, match="float64"):
        ws.function(lambda x: x & x)(X)


def test_an_index_out_of_bounds_raises_when_the_code_runs():
    pick = ws.function(lambda x, i: x[i])
    assert pick(X, ws.asarray([-2, 1])).tolist() == [1, 2]
    with pytest.raises(IndexError, match=r"Index 2 .* size 2.*test_tracing.py"):
        pick(X, ws.asarray([0, 2]))
    assert pick(X, ws.asarray([1, 1])).tolist() == [2, 2]


def test_a_gradient_reaches_what_a_function_closes_over():
    k = ws.asarray(3.0)
    compiled, frozen = ws.function(lambda x: ws.sum(k * x)), ws.function(lambda x: float(k) * x)
    compiled(X), frozen(X)
    with ws.GradientTape() as tape:
        tape.watch(k)
        y = compiled(X)
        with pytest.raises(GradientError, match="drop the gradient"):
            frozen(X)
    assert (tape.gradient(y, k).item(), compiled.trace_count) == (3, 1)


def test_a_trace_that_took_a_tensor_for_a_constant_is_not_used_for_its_gradient():
    k = ws.asarray(3.0)
    compiled = ws.function(lambda: k * (k if ws.is_transformed(k) else k.item()))
    assert compiled().item() == 9
    with ws.GradientTape() as tape:
        tape.watch(k)
        y = compiled()
    assert tape.gradient(y, k).item() == 6


def test_a_function_with_no_source():
    scope = {"ws": ws}
    exec(
        "def scanned(x): return ws.scan(lambda c, _: (c * 2, None), x + 1, length=3)[0]\n"
        "def ranged(x):\n    for _ in ws.range(3): x = x * 2\n    return x",
        scope,
    )
    assert ws.function(scope["scanned"])(1.0).item() == 16
    with pytest.raises(TracingError, match="source"):
        ws.function(scope["ranged"])(1.0)


def test_code_from_a_notebook_cell_compiles_and_never_goes_stale(monkeypatch):
    cell = "k = 2.0\ndef grow(x):\n    for _ in ws.range(3):\n        x = k * x\n    return x\n"
    name, scope = "<cell 1>", {"ws": ws, "__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), scope)
    grow = ws.function(scope["grow"])
    assert grow(1.0).item() == 8
    scope["k"] = 3.0
    assert grow(1.0).item() == 27


def test_a_file_edited_after_its_import_is_not_believed(tmp_path):
    script = """
import pathlib, wavesim as ws
def grow(x):
    for _ in ws.range(3):
        x = x * 2
    return x
path = pathlib.Path(__file__)
path.write_text(path.read_text().replace("x * " + "2", "x * 3"))
try:
    print(ws.function(grow)(1.0))
except ws.errors.TracingError as error:
    print(error)
"""
    assert "edited" in run_script(tmp_path / "edited.py", script)


def test_eager_option_runs_line_by_line():
    seen = []
    compiled = ws.function(lambda x: seen.append(x.at[0].set(5).tolist()))
    with ws.options(eager=True):
        compiled(np.ones(2))
    assert (seen, compiled.trace_count) == ([[5, 1]], 0)


def test_functions_and_tensors_can_be_sent_to_other_processes():
    x, v = pickle.loads(pickle.dumps((ws.asarray(2.0), ws.Variable(X, name="v"))))
    assert (x.weak, v.name, doubled(x * v).tolist()) == (True, "v", [4, 8])
    assert pickle.loads(pickle.dumps(ws.function(abs)))(-1.0).item() == 1


def test_annotations_are_not_evaluated():
    def double(x: OnlyForTypeCheckers) -> OnlyForTypeCheckers:  # noqa: F821
        if x > 0:
            x = 2 * x
        return x

    assert ws.function(double)(2.0).item() == 4
