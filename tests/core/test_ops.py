"""Every op from one table: against NumPy, compiled against eager, and to second order."""

import numpy as np
import pytest
from op_cases import CASES, NUMPY, Checked, every_case, forward
from support import assert_close

import wavesim as ws
from wavesim.compiler.pairs import in_pairs
from wavesim.compiler.simplify import optimised
from wavesim.core.graph import Graph
from wavesim.core.op import Op
from wavesim.core.trace import Trace
from wavesim.ops.elementwise import PUBLIC

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def reverse(function, direction):
    def slope(xs):
        pairs = zip(ws.grad(function)(xs), direction, strict=True)
        return sum(ws.sum(g * d) for g, d in pairs)

    return slope


def difference(function, direction, xs, h=1e-6):
    ahead, behind = ([x + s * h * d for x, d in zip(xs, direction, strict=True)] for s in (1, -1))
    return (function(ahead).item() - function(behind).item()) / (2 * h)


@every_case
def test_eager_matches_numpy(case):
    _, function, *arguments = case
    assert_close(function(ws, *map(ws.asarray, arguments)), function(NUMPY, *arguments))


@every_case
def test_compiled_matches_eager(case):
    checked = Checked(case)
    with ws.options(eager=True):
        expected = checked.everything(checked.floats)
    assert_close(ws.function(checked.everything)(checked.floats), expected, 1e-11)


@every_case
def test_a_batch_matches_its_items(case):
    checked = Checked(case)
    if not checked.floats:
        return
    items = [[x * factor for x in checked.floats] for factor in (1, 0.99)]
    with ws.options(eager=True):
        expected = ws.tree.map(lambda *ys: ws.stack(ys), *map(checked.everything, items))
    batch = [np.stack(xs) for xs in zip(*items, strict=True)]
    assert_close(ws.vmap(checked.everything)(batch), expected, 1e-11)


@pytest.mark.parametrize("mode", [forward, reverse])
@every_case
def test_derivatives_to_second_order(case, mode):
    checked = Checked(case)
    if not checked.floats or not checked.weights:
        return
    xs, slope = checked.floats, mode(checked.value, checked.first)
    close = {"rel": 2e-6, "abs": 2e-7}
    assert slope(xs).item() == pytest.approx(difference(checked.value, checked.first, xs), **close)
    curvature = difference(slope, checked.second, xs)
    for outer in (forward, reverse):
        assert outer(slope, checked.second)(xs).item() == pytest.approx(curvature, **close)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_compile_as_numpy_gives_them(dtype):
    special = np.array(
        [0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-20, 80, 1e30, np.inf, -np.inf, np.nan], dtype
    )
    rows = [op for op in PUBLIC if not op.name.startswith("bitwise")]

    def table(xp, x):
        return [getattr(xp, op.name)(*[x, x[:, None]][: op.function.nin]) for op in rows]

    compiled = ws.function(lambda x: table(ws, x))(special)
    for op, actual, expected in zip(rows, compiled, table(np, special), strict=True):
        info = np.finfo(dtype)
        np.testing.assert_allclose(actual, expected, 8 * info.eps, info.tiny, err_msg=op.name)
        if op.name not in ("maximum", "minimum"):  # NumPy's choice between two zeros varies.
            zero = expected == 0
            assert (np.signbit(actual.numpy()) == np.signbit(expected))[zero].all(), op.name


def test_the_table_reaches_every_op():
    def names(graph):
        for node in graph.nodes:
            yield node.op.name
            for parameter in ws.tree.leaves(node.params):
                if isinstance(parameter, Graph):
                    yield from names(parameter)

    reached = set()
    for case in CASES:
        checked = Checked(case)
        with Trace() as trace:
            inputs = [trace.input(ws.asarray(x).type) for x in checked.floats]
            graph = trace.graph(inputs, map(ws.asarray, ws.tree.leaves(checked.everything(inputs))))
        reached |= {*names(graph), *names(optimised(in_pairs(graph)))}
    # A trace records no alias and inlines calls, and the others compute nothing.
    unused = {"alias", "call", "callback", "split", "stand_in", "transfer"}
    assert set(Op.registry) - reached - {"point_order", "residual"} == unused  # The GPU's own
