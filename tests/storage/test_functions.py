"""Saved functions run and differentiate without their source, and damaged ones are refused."""

import json
import random

import numpy as np
import pytest
from core.test_ops import CASES, Checked
from support import assert_close, numpy_pond, pond, run_script

import wavesim as ws
from wavesim.errors import ShapeError, TracingError, WavesimError
from wavesim.portable.encoding import decoded, encoded
from wavesim.storage import StorageError


def test_it_runs_and_differentiates_in_another_process(tmp_path, rng):
    u = rng.standard_normal((9, 11))
    ws.save_function(pond, tmp_path / "pond.h5", u, u, 0.04, 1000)
    np.save(tmp_path / "u.npy", u)
    script = f"""
import numpy as np, wavesim as ws
pond, u = ws.load_function({str(tmp_path / "pond.h5")!r}), np.load({str(tmp_path / "u.npy")!r})
print(*ws.value_and_grad(lambda d: ws.sum(pond(u, u, steps=30, damping=d) ** 2))(0.1))
"""
    value, slope = map(float, run_script(tmp_path / "use.py", script).split())
    exact = np.sum(numpy_pond(u, u, 0.1 + 1e-30j, 30) ** 2)
    assert (value, slope) == pytest.approx((exact.real, exact.imag * 1e30), rel=1e-10)


def test_variables_trees_and_values_that_the_code_needed(tmp_path):
    total = ws.Variable(1.0, name="total")

    def step(state, cell, dt, mode):
        assert dt > 0
        total.assign_add(state["x"].sum())
        cell.assign(cell * total)
        return {"parts": ws.zeros(int(1 / dt)), "same": cell, "mode": mode}

    ws.save_function(step, tmp_path / "f.h5", {"x": np.ones(2)}, ws.Variable(1.0), 0.5, "a")
    loaded, cell = ws.load_function(tmp_path / "f.h5"), ws.Variable(2.0)
    result = loaded({"x": np.array([1.0, 3.0])}, cell, 0.5, "a")
    assert (result["parts"].shape, result["same"] is cell, result["mode"]) == ((2,), True, "a")
    assert (total.item(), loaded.variables[0].item(), cell.item()) == (1, 5, 10)
    for arguments, error, words in [
        (({"x": np.ones(3)}, cell, 0.5, "a"), ShapeError, r"'state'\['x'\] of shape \(2,\)"),
        (({"x": np.ones(2)}, cell, 0.1, "a"), TracingError, "'dt' = 0.5"),
        (({"x": np.ones(2)}, cell, 0.5, "b"), TracingError, "'mode' = 'a'"),
    ]:
        with pytest.raises(error, match=words):
            loaded(*arguments)
    assert cell.item() == 10


def test_every_op_passes_the_checks_and_keeps_its_parameters():
    for case in CASES:
        checked = Checked(case)
        graph = ws.function(checked.everything)._traced((checked.floats,), {})[0].graph
        plain = json.loads(json.dumps(encoded(graph)))
        again = decoded(plain)
        assert again.output_types == graph.output_types
        assert uses(encoded(again)) >= uses(plain), case[0]


def uses(plain):
    return {f"{op}{params}" for op, _, params in plain["nodes"] if "graph" not in str(params)}


def changed(plain, draw):
    """`plain` with one item, chosen at random, replaced."""
    if isinstance(plain, list | dict) and plain and draw.random() < 0.97:
        key = draw.choice(list(plain) if isinstance(plain, dict) else range(len(plain)))
        plain[key] = changed(plain[key], draw)
        return plain
    near = [plain + 1, plain - 1, -plain, plain * 1000] * 3 if type(plain) is int else []
    return draw.choice([*near, "__import__('os')", None, [], 1.5, 10**18, "sum", "int64"])


def test_a_changed_file_is_refused_or_stays_inside_its_arrays(tmp_path):
    def function(x, i):
        return ws.scan(lambda c, k: (ws.roll(c, 1)[::-1].at[k].add(c[k]), c.sum()), x, i)

    path, arguments = tmp_path / "f.h5", (np.arange(5.0), np.array([1, 4]))
    ws.save_function(function, path, *arguments)
    saved, refused = ws.load(path), 0
    assert_close(ws.load_function(path)(*arguments), function(*map(ws.asarray, arguments)))
    for seed in range(60):
        graph = changed(json.loads(saved["graph"]), random.Random(seed))
        ws.save(path, saved | {"graph": json.dumps(graph)})
        try:
            ws.load_function(path)(*arguments)
        except WavesimError, IndexError:
            refused += 1
    assert refused > 50
    for other, words in (({"a": 1}, "not a function"), (saved | {"version": 2}, "Upgrade")):
        ws.save(path, other)
        with pytest.raises(StorageError, match=words):
            ws.load_function(path)
