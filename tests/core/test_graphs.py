"""Graphs that are built first and run later."""

import numpy as np
import pytest
from support import assert_close, numpy_pond, pond

import wavesim as ws
from wavesim.errors import DTypeError, ShapeError, TracingError, WavesimError


def test_a_graph_runs_on_its_feed():
    with ws.Graph() as graph:
        a = ws.placeholder(ws.float32, shape=(3,), name="a")
        square = np.ones(3, np.float32) * a * a
        total = ws.sum(square.at[0].add(a[1]))
    with ws.Session(graph) as session:
        assert_close(session.run([total], feed_dict={a: [1, 2, 3]}), [np.float32(16)])
        assert session.run({"t": total + 1}, {square: [1, 1, 1], a: [0, 0, 0]}) == {"t": 4}
    assert [operation.name for operation in graph.operations[:3]] == ["a", "multiply", "multiply_1"]


@pytest.mark.parametrize("shape", [None, (None, 2)])
def test_shapes_come_with_the_feed(shape, rng):
    with ws.Graph() as graph:
        x = ws.placeholder(ws.float64, shape)
        centred = (x - ws.mean(x, axis=0))[1:] @ np.ones((2, 3))
        (slope,) = graph.gradients(ws.mean(x**2), [x])
    assert shape is None or centred.shape == (None, 3)
    for rows in (2, 5):
        fed = rng.standard_normal((rows, 2))
        expected = (fed - fed.mean(0))[1:] @ np.ones((2, 3)), fed / rows
        assert_close(ws.Session(graph).run((centred, slope), {x: fed}), expected)


def test_only_what_is_fetched_runs():
    with ws.Graph() as graph:
        count, unused = ws.Variable(1.0), ws.placeholder(ws.float64, ())
        step, other = count.assign_add(1), count.assign(unused)
        doubled = 2 * count
    session = ws.Session(graph)
    assert count.item() == 1
    assert [session.run(fetch) for fetch in (doubled, step, step, count)] == [2, 2, 3, 3]
    assert session.run([doubled, other], {unused: 7}) == [14, 7]


def test_compiled_functions_and_training_steps_are_nodes(rng):
    start, optimizer = rng.standard_normal((6, 7)), ws.optimizers.SGD(0.25)
    with ws.Graph() as graph:
        u, w = ws.placeholder(ws.float64, (None, None)), ws.Variable(0.0)
        later = pond(u, 0 * u, 0.04, 5)
        loss = (w - 3) ** 2
        train = ws.function(optimizer.apply_gradients)(
            zip(graph.gradients(loss, [w]), [w], strict=True)
        )
    session = ws.Session(graph)
    assert_close(session.run(later, {u: start}), numpy_pond(start, 0 * start, 0.04, 5))
    assert [session.run([train, loss]) for _ in range(2)] == [[None, 9], [None, 2.25]]


def test_mistakes_are_named():
    with ws.Graph() as other:
        stranger = ws.placeholder(ws.float32, (3,))
    with ws.Graph() as graph:
        a = ws.placeholder(ws.int32, (3,), name="a")
        for mistake, error, words in [
            (lambda: a + np.ones(4), ShapeError, r"\(3,\) and \(4,\)"),
            (lambda: a + stranger, WavesimError, "share nothing"),
            (lambda: stranger * 2, WavesimError, "share nothing"),
            (lambda: bool(a[0]), TracingError, "session.run"),
        ]:
            with pytest.raises(error, match=words):
                mistake()
    for fetch, feed, error, words in [
        (a * 2, {}, WavesimError, "placeholder 'a'.*feed_dict"),
        (a, {a: [1, 2]}, ShapeError, r"shape \(3,\)"),
        (a, {a: [0.5, 1, 2]}, DTypeError, "int32"),
        (stranger, {}, WavesimError, "another Graph"),
    ]:
        with pytest.raises(error, match=words):
            ws.Session(graph).run(fetch, feed)
    with pytest.raises(WavesimError, match=r"with ws\.Graph"):
        ws.placeholder(ws.float32)
    assert len(other.operations) == 1


def test_a_compiled_function_lists_its_operations():
    gain = ws.Variable(2.0, name="gain")
    graph = ws.function(lambda x: ws.sin(x) * gain).graph(np.ones(3))
    assert repr(graph.operations[-1]) == "multiply = multiply(sin, gain)"
    assert graph.operations[-1].shape == (3,)


def test_a_gradient_by_a_variable_reaches_direct_reads_of_it():
    v = ws.Variable(3.0)
    for run in (ws.grad(lambda _: v * v), ws.function(ws.jacobian(lambda x: x * v))):
        assert run(v).item() == 6
    assert v.item() == 3
