"""Layers in a `Graph`, and graphs as pictures and logs."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import assert_close

import wavesim as ws
from wavesim import nn
from wavesim.plot import PlotError
from wavesim.plot.graphs import graph as draw


def test_a_session_trains_layers_as_a_tape_does(rng):
    data = rng.normal(size=(5, 2))

    def parts():
        ws.random.seed(0)
        model = nn.Sequential([nn.Dropout(0.5), nn.Dense(2)])
        return model, nn.losses.MeanSquaredError(), ws.optimizers.SGD(0.1), ws.metrics.Mean()

    with ws.Graph() as graph:
        model, loss_of, optimizer, mean = parts()
        x = ws.placeholder(ws.float64, (None, 2))
        loss, weights = loss_of(x, model(x, training=True)), model.trainable_variables
        step = optimizer.apply_gradients(zip(graph.gradients(loss, weights), weights, strict=True))
        update = mean.update_state(loss)
    with ws.Session(graph) as session:
        for _ in range(3):
            session.run([step, update], {x: data})
    found = model.get_weights(), mean.result()

    model, loss_of, optimizer, mean = parts()
    for _ in range(3):
        with ws.GradientTape() as tape:
            loss = loss_of(data, model(data, training=True))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        mean.update_state(loss)
    assert_close(found, (model.get_weights(), mean.result()))


@pytest.fixture
def graph():
    with ws.Graph() as graph:
        a = ws.placeholder(ws.float32, (None, 3), name=r"$\a$")
        ws.sum(ws.sin(a) + a)
    return graph


def test_a_picture_puts_each_operation_below_its_inputs(graph):
    ax = draw(graph, Figure().subplots())
    ax.figure.draw_without_rendering()  # A name taken for mathematics would raise here.
    rows = {text.get_text().split()[0]: text.get_position()[1] for text in ax.texts}
    assert rows == {r"\$\a\$": 0, "sin": 1, "add": 2, "sum": 3}
    assert len(ax.patches) == 4 + 4  # boxes and arrows
    with pytest.raises(PlotError, match="1 to 200"):
        draw(ws.Graph(), ax)


def test_tensorboard_reads_a_graph(graph, tmp_path):
    pytest.importorskip("tensorboardX")
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    compiled = ws.function(lambda x: ws.sin(x) * x).graph(np.ones(2))
    for name, logged in (("built", graph), ("compiled", compiled)):
        with ws.summary.create_file_writer(tmp_path / name).as_default():
            ws.summary.graph(logged)
        nodes = reader.EventAccumulator(str(tmp_path / name)).Reload().Graph().node
        assert [(node.name, node.op, list(node.input)) for node in nodes] == [
            (op.name, op.op, [source.name for source in op.inputs]) for op in logged.operations
        ]
        assert "sin" in [node.op for node in nodes]
