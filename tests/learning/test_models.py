"""Training loops, `fit` and metrics."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim import metrics, nn
from wavesim.errors import ShapeError
from wavesim.optimizers import TrainingError

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X @ [[2.0], [-1.0]] + 0.5


def test_a_compiled_step_notices_freezing():
    model = nn.Sequential([nn.Dense(1, use_bias=False), nn.Dense(1, use_bias=False)])
    optimizer = ws.optimizers.SGD(0.01)

    @ws.function
    def step():
        with ws.GradientTape() as tape:
            loss = model(X[:1, :1]).sum()
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    def moved():
        before = model.get_weights()
        step()
        return [bool(a != b) for a, b in zip(before, model.get_weights(), strict=True)]

    step()
    assert moved() == [True, True]
    model.layers[0].trainable = False
    assert moved() == [False, True]
    model.layers[0].trainable = True
    model.layers[1].kernel.trainable = False
    assert moved() == [True, False]


def test_fit_finds_a_line_and_evaluate_counts_every_example_once(capsys):
    model = nn.Sequential([nn.Dense(1, seed=0)])
    model.compile(ws.optimizers.SGD(0.2), "mse", metrics=["mae"])
    history = model.fit(X, Y, epochs=40, batch_size=10, validation_split=0.25).history
    assert list(history) == ["loss", "mae", "val_loss", "val_mae"]
    assert_close(model.get_weights(), [np.array([[2.0], [-1.0]]), np.array([0.5])], 1e-6)
    assert capsys.readouterr().out.splitlines()[-1].startswith("Epoch 40/40: loss ")
    with ws.options(eager=True):
        assert_close(model.predict(X), Y, 1e-6)
        assert model.evaluate(X, 0 * Y) == pytest.approx([np.mean(Y**2), np.mean(abs(Y))], 1e-5)


def classifier(seed):
    ws.random.seed(seed)
    layers = [nn.Input((2,), ws.float64), nn.Dropout(0.1), nn.Dense(2, "softmax")]
    model = nn.Sequential(layers)
    rate = ws.optimizers.schedules.ExponentialDecay(0.3, 10, 0.5)
    model.compile(ws.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def test_training_resumes_bit_for_bit(tmp_path):
    labels, options = (X[:, 0] > X[:, 1]).astype(int), {"batch_size": 10, "verbose": 0}
    whole, first, second = classifier(0), classifier(0), classifier(1)
    expected = whole.fit(X, labels, epochs=4, **options).history
    first.fit(X, labels, epochs=2, **options)
    ws.save(tmp_path / "model.h5", first.state)
    second.state = ws.load(tmp_path / "model.h5")
    resumed = second.fit(X, labels, epochs=4, initial_epoch=2, **options).history
    assert resumed["loss"] == expected["loss"][2:]
    assert_close(second.get_weights(), whole.get_weights(), 0)
    assert resumed["accuracy"][-1] > 0.8


@pytest.fixture
def eagerly():
    with ws.options(eager=True):
        yield


def test_fit_recovers_from_a_saturated_sigmoid(eagerly):
    model = nn.Sequential([nn.Dense(1, "sigmoid", use_bias=False, kernel_initializer=100.0)])
    model.compile(ws.optimizers.SGD(1.0), "binary_crossentropy", metrics="accuracy")
    history = model.fit(np.ones((1, 1), np.float32), np.zeros((1, 1)), epochs=2, verbose=0).history
    assert history == {"loss": [100, 99], "accuracy": [0, 0]}


def test_several_outputs_and_datasets(eagerly):
    class Twice(nn.Model):
        def build(self, input_shape):
            self.layer = nn.Dense(1, kernel_initializer="zeros")

        def call(self, x):
            return {"a": self.layer(x), "b": self.layer(x) + 1}

    model, data = Twice(), ws.data.Dataset.from_tensor_slices((X, {"a": Y, "b": Y})).batch(16)
    model.compile("sgd", {"a": "mse", "b": "mae"}, loss_weights={"b": 3}, metrics={"a": "mae"})
    expected = {"loss": np.mean(Y**2) + 3 * np.mean(abs(Y - 1)), "a_mae": np.mean(abs(Y))}
    assert model.evaluate(data, return_dict=True) == pytest.approx(expected)
    assert model.predict(data)["b"].tolist() == [[1.0]] * 40
    model.fit(data.repeat(), epochs=2, steps_per_epoch=4)
    assert model.optimizer.iterations.item() == 8
    with pytest.raises(TrainingError, match="steps_per_epoch"):
        model.fit(data.repeat())


def test_fit_names_mistakes(eagerly):
    model = nn.Sequential([nn.Dense(1)])
    with pytest.raises(TrainingError, match="compile"):
        model.fit(X, Y)
    with pytest.raises(TrainingError, match="no loss 'msr'"):
        model.compile("adam", "msr")
    model.compile("adam", "mse")
    with pytest.raises(ShapeError, match="broadcasting"):
        model.fit(X, Y[:, 0])
    with pytest.raises(ShapeError, match="one row for each example"):
        model.fit(X, Y[1:])
    with pytest.raises(TrainingError, match="no targets"):
        model.fit(X)
    with pytest.raises(TrainingError, match="became nan"):
        model.fit(X, Y * np.nan)
    hidden = nn.Dense(1, name="hidden")
    model.add(lambda x: hidden(x))
    with pytest.raises(TrainingError, match="'hidden' but does not hold it"):
        model.fit(X, Y)


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred", "expected"),
    [
        (metrics.Accuracy(), [1, 2, 3], [1, 0, 3], 2 / 3),
        (metrics.RootMeanSquaredError(), [0, 0, 0], [1.0, 1.0, 5.0], 3),
        (metrics.BinaryAccuracy(), [1, 0, 1], [0.9, 0.6, 0.7], 2 / 3),
        (metrics.Precision(), [1, 0, 1], [0.9, 0.6, 0.7], 2 / 3),
        (metrics.Recall(), [1, 0, 1], [0.9, 0.1, 0.2], 1 / 2),
        (metrics.CategoricalAccuracy(), np.eye(3), np.eye(3)[[0, 1, 1]], 2 / 3),
        (metrics.SparseCategoricalAccuracy(), [[0], [1], [2]], np.eye(3)[[0, 1, 1]], 2 / 3),
    ],
)
def test_metrics_build_up_over_uneven_batches(metric, y_true, y_pred, expected):
    metric.update_state(y_true[:1], y_pred[:1])
    assert metric(y_true[1:], y_pred[1:]).item() == pytest.approx(expected)
    metric.reset_state()
    assert metric.result().item() == 0


def test_a_compiled_step_updates_a_metric_on_every_call():
    mean = metrics.Mean()
    step = ws.function(lambda x, weight: mean.update_state(x, weight))
    step(np.array([1.0, 3.0]), 1.0), step(np.array([5.0, 7.0]), 3.0)
    assert (mean.result().item(), step.trace_count) == (5, 1)
