"""Python's control flow on tensors compiles to what Python would do."""

import contextlib
import importlib.util
import os
import random
import time
import traceback

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import ShapeError, TracingError

INPUTS = [np.array([0.3, 1.5, -0.2]) * k for k in (1, -1, 4)]


def early_returns(x):
    if x[0] < 0:
        return -x
    y = x * x
    if y.sum() > 10:
        if y[2] > 100:
            return y
        z = y / 2
    else:
        z = y + 1
    return z * x


def searching(x):
    for i in ws.range(10):
        x = x * 1.4
        if x[0] < 0:
            continue
        if x[1] > 8:
            return x * i
        x = x + 0.1
    return x


def newton(x):
    root, trips = ws.ones_like(x), 0
    while True:
        step = (root**2 - 1 - x**2) / (2 * root)
        root, trips = root - step, trips + 1
        if abs(step).max() < 1e-13 or trips >= 50:
            break
    return root


def loop_else(x):
    for i in ws.range(3):
        for j in range(3):
            if x[j] * i > 2:
                break
        else:
            x = x * 1.5
            continue
        x = x + j
    while (size := x[0] ** 2) < 9 and not x[1] < 0:
        x = x * 2
    else:
        x = x + size
    return x


def expressions(x):
    i = ws.asarray(0)
    while i < 3 and x[i] > -0.25:  # The index is in bounds only because `and` stops early.
        i += 1
    y = x if 0 < x[0] < 1 or not x[1] else x * x
    return y * i + max(x[0], x[1], 0.1) * (x[2] > 0 and x[0]) + min(1.0, x[1])


def over_rows(x):
    total, rows = ws.zeros(3), []
    for row in ws.outer(ws.arange(6.0), x):
        if row[0] > 2:
            break
        total = total + ws.sin(row)
    for item in ws.concat([x, x]):
        rows.append(item * total)
    return sum(rows)


def collecting(x):
    rows, steps = ws.TensorArray(size=6), ws.Variable(0.0)
    for i in ws.range(5):
        if x[0] * i < 1:
            rows = rows.write(i, x * i)
            steps.assign_add(x[1])
    rows.write(5, rows.read(1) * steps)
    return rows.stack().sum(0)


def other_statements(x):
    with contextlib.nullcontext():
        try:
            {}["absent"]
        except KeyError:
            if x[0] > 1:
                return x * 3
            x = x + 1
        finally:
            kind = "plain"
    match kind:
        case "plain" if x.ndim:
            if x[1] > 0:
                return x * x
    return x


class Shape:
    def scaled(self, x):
        return 2 * x


class Hinge(Shape):
    def __call__(self, x):
        if x[0] > 0:
            __part = super().scaled(x)
        else:
            x = newton(x)
            __part = x
        return __part


PROGRAMS = [early_returns, searching, newton, loop_else, expressions, over_rows, collecting]
PROGRAMS += [other_statements, lambda x: Hinge()(x)]


def check(program):
    both = ws.value_and_grad(lambda x: ws.sum(ws.sin(program(x))))
    compiled = ws.function(both)
    for x in INPUTS:
        assert_close(compiled(x), both(x), 1e-9)
    assert compiled.trace_count == 1


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients_are_pythons(program):
    check(program)


def random_block(draw, depth, in_loop, counter):
    def value():
        a, b = draw.choices("abc", k=2)
        return draw.choice([f"ws.sin({a}) + {b}", f"0.7 * {a} - 0.4 * {b}", f"ws.cos({a} * {b})"])

    def test():
        a, b = draw.choices("abc", k=2)
        simple = f"{a} > {draw.uniform(-1, 1):.2f}"
        return draw.choice(
            [simple, simple, f"{simple} and not {b} < 0", f"-1 < {b} < 1 or {simple}"]
        )

    def inner(in_loop):
        return [f"    {line}" for line in random_block(draw, depth - 1, in_loop, counter)]

    lines = []
    for _ in range(draw.randint(1, 2 + (depth > 1))):
        kind, n = (
            draw.choice(["set", "if", "if", "loop"] if depth else ["set", "set", "jump"]),
            next(counter),
        )
        if kind == "set":
            lines += [f"{draw.choice('abc')} = {value()}"]
        elif kind == "jump":
            jump = draw.choice([f"return {value()}", *["break", "continue"] * 2 * in_loop])
            lines += [f"if {test()}:", f"    {jump}"]
        elif kind == "if":
            lines += [f"if {test()}:", *inner(in_loop)]
        else:
            lines += draw.choice(
                [
                    [f"for i{n} in {draw.choice(['ws.range(3)', 'range(2)'])}:"],
                    [f"n{n} = 0", f"while n{n} < 3 and ({test()}):", f"    n{n} += 1"],
                ]
            )
            lines += inner(True)
        if kind in ("if", "loop") and draw.random() < 0.4:
            lines += ["else:", *inner(in_loop)]
    return lines


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAVESIM_RANDOM_PROGRAMS", 8))))
def test_random_programs(seed, tmp_path):
    body = random_block(random.Random(seed), 2 + seed % 2, False, iter(range(999)))
    lines = ["a, b, c = x", *body, "return a + 2 * b + 3 * c"]
    path = tmp_path / "program.py"
    path.write_text("import wavesim as ws\ndef program(x):\n    " + "\n    ".join(lines))
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    check(module.program)


def test_side_effects_happen_on_each_call_in_program_order(capsys):
    @ws.function
    def noisy(x):
        print("start")
        for i in ws.range(3):
            if i != 1:
                print(i, x, sep=":")
            x = x * x
        ws.map(lambda row: ws.callback(print, "row", row), ws.arange(2))
        return x

    assert [noisy(2.0).item(), ws.grad(noisy)(2.0).item()] == [256, 1024]
    assert capsys.readouterr().out == "start\n0:2.0\n2:16.0\nrow 0\nrow 1\n" * 2


def test_a_slow_item_of_a_map_still_logs_first():
    seen = []

    def log(row):
        time.sleep(0.1 * (row.item() == 0))
        seen.append(row.item())

    with ws.options(threads=2):
        ws.map(lambda row: ws.callback(log, row), ws.arange(4))
    assert seen == [0, 1, 2, 3]


def test_raise_and_assert_act_when_the_code_runs():
    @ws.function
    def checked(x):
        assert x[1] != 0, "zero"
        if x[0] >= 0:
            root = ws.sqrt(x[0])
        else:
            raise ValueError("negative {x}")
        return root

    assert checked(np.array([4.0, 1])).item() == 2
    with pytest.raises(ValueError, match=r"negative \{x\}"):
        checked(np.array([-4.0, 1]))
    with pytest.raises(AssertionError, match="zero"):
        checked(np.array([4.0, 0]))


def test_python_numbers_choose_while_tracing_but_loop_when_running():
    @ws.function
    def march(dt):
        t, trips = 0.0, 0
        while t < 1:
            t, trips = t + dt, trips + 1
        return ws.full(2 if dt < 0.2 else 3, trips)

    assert [march(dt).tolist() for dt in (0.125, 0.0625, 0.5)] == [[8, 8], [16, 16], [2, 2, 2]]
    assert march.trace_count == 2


def one_sided(x):
    if x[0] > 0:
        y = x
    return y  # here


def optional(x):
    y = None
    if x[0] > 0:
        y = x
    return x if y is None else y  # here


def falling_off(x):
    if x[0] > 0:  # here
        return x


def growing(x):
    while x[0] < 9:  # here
        x = ws.concat([x, x]) * 2


def swallowing(x):
    try:
        if x[0] > 99:
            x = x[7]  # here
    except IndexError:
        return -x
    return x


def unrolling(x):
    for _ in range(10**9):
        x = ws.sin(x)  # here


@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        (one_sided, TracingError, r"`y` has shape \(3,\) .* but no value .* before the branch"),
        (optional, TracingError, "the value None"),
        (falling_off, TracingError, r"The result has shape \(3,\) .* None"),
        (growing, ShapeError, "`x` enters the loop with shape"),
        (swallowing, IndexError, "out of bounds"),
        (unrolling, TracingError, r"20,000 operations.*ws\.range"),
    ],
)
def test_errors_name_the_users_line(program, error, words):
    started = time.process_time()
    with pytest.raises(error, match=words) as raised:
        ws.function(program)(INPUTS[0])
    lines = [f.line for f in traceback.extract_tb(raised.tb) if f.filename == __file__]
    assert lines[-1].endswith("# here")
    assert time.process_time() - started < 10


def test_a_tensor_array_in_eager_code_and_in_a_functional_loop():
    grown = ws.TensorArray(ws.float32, dynamic_size=True).write(2, [1, 2])
    assert_close(grown.stack(), np.array([[0, 0], [0, 0], [1, 2]], np.float32))

    def powers(k):
        start = ws.TensorArray(size=4).write(0, k)
        return ws.fori_loop(
            1, 4, lambda i, rows: rows.write(i, rows.read(i - 1) * k), start
        ).stack()

    for run in (ws.jacobian(powers), ws.function(ws.jacobian(powers))):
        assert run(2.0).tolist() == run(2.0).tolist() == [1, 4, 12, 32]
    assert ws.grad(lambda k: powers(k).sum())(2.0).item() == 49


def test_a_tape_gives_its_gradient_behind_a_jump_or_in_a_branch():
    def descend(w, tolerance):
        steps = 0
        for _ in ws.range(100):
            with ws.GradientTape() as tape:
                tape.watch(w)
                loss = (w - 3.0) ** 2
            if loss < tolerance:
                break
            w -= 0.25 * tape.gradient(loss, w) if loss > 1 else 0.125 * tape.gradient(loss, w)
            steps += 1
        return w, steps

    w, steps = ws.function(descend)(ws.asarray(-1.0), 0.1)
    assert (w.item(), int(steps)) == (3 - 0.75**5, 7)
    slope = ws.grad(lambda w: ws.function(descend)(w, 0.1)[0])(-1.0)
    assert slope.item() == pytest.approx(0.25 * 0.75**5)
