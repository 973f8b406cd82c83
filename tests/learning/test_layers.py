"""Modules, layers, activations and losses."""

import numpy as np
import pytest
import scipy.signal
import scipy.special
from support import assert_close

import wavesim as ws
from wavesim import nn
from wavesim import solvers as pde
from wavesim.errors import ShapeError, TracingError
from wavesim.nn import losses
from wavesim.optimizers import TrainingError


class Nested(nn.Module):
    def __init__(self):
        self.gain = ws.Variable(2.0)
        self.calls = ws.Variable(0.0, trainable=False)
        self.parts = {"first": nn.Dense(2, seed=0), "rest": [nn.Dense(1, seed=1), self.gain]}
        self.parts["owner"] = self

    def __call__(self, x):
        return self.gain * self.parts["rest"][0](self.parts["first"](x))


def test_a_module_finds_each_variable_once_and_freezes_them():
    module = Nested()
    module.parts["first"].trainable = False
    module(np.ones((1, 3)))
    assert [v.shape for v in module.variables] == [(), (), (3, 2), (2,), (2, 1), (1,)]
    assert [v.shape for v in module.trainable_variables] == [(), (2, 1), (1,)]
    module.trainable = False
    assert not any(v.trainable for v in module.variables)
    module.trainable = True
    assert (len(module.trainable_variables), len(module.submodules)) == (5, 2)
    assert not module.calls.trainable


def test_grad_by_the_weights_matches_the_tape_and_the_formula(rng):
    module, x = Nested(), rng.normal(size=(4, 3))
    with ws.GradientTape() as tape:
        total = module(x).sum()
    variables = module.trainable_variables
    slopes = ws.grad(lambda weights: module.with_weights(weights)(x).sum())(variables)
    assert_close(slopes, tape.gradient(total, variables))
    gains = ws.vmap(lambda gain: module.with_weights([gain, *variables[1:]])(x).sum())(
        np.array([2.0, 4.0])
    )
    assert_close(gains, total.item() * np.array([1.0, 2.0]))
    assert module.gain.item() == 2
    assert_close(slopes[1], 2 * np.outer(x.sum(0), variables[3].numpy()))


def test_a_state_that_does_not_fit_changes_nothing():
    module, other = Nested(), Nested()
    module(np.ones((1, 3)))
    module.gain.assign(7.0)
    with pytest.raises(TrainingError, match="call it once"):
        other.state = module.state
    other(np.ones((1, 3), np.float32))
    with pytest.raises(ShapeError, match="parts/first/kernel"):
        other.state = module.state
    assert other.gain.item() == 2


def test_dense_follows_its_inputs_dtype_and_the_seed(rng):
    x = rng.normal(size=(2, 5, 3))
    ws.random.seed(1)
    layer, other = nn.Dense(4, "tanh", bias_initializer="ones"), nn.Dense(4, dtype=ws.float32)
    assert_close(layer(x), np.tanh(x @ layer.kernel.numpy() + 1))
    assert other(x).dtype == nn.Dense(1)(x > 0).dtype == ws.float32
    ws.random.seed(1)
    again = nn.Dense(4, dtype=ws.float64)
    again.build((None, 3))
    assert again.kernel.tolist() == layer.kernel.tolist()
    assert not np.allclose(other.kernel.numpy(), layer.kernel.numpy())
    with pytest.raises(ShapeError, match="built for 3 features"):
        layer(x[..., :2])
    with pytest.raises(TracingError, match="never learn"):
        ws.function(lambda x: nn.Dense(1)(x))(x)


@pytest.mark.parametrize(("padding", "boundary"), [("same", "fill"), ("periodic", "wrap")])
def test_conv_is_a_correlation(rng, padding, boundary):
    x, layer = rng.normal(size=(1, 6, 7, 2)), nn.Conv(1, (3, 5), padding=padding)
    result, kernel = layer(x), layer.kernel.numpy()
    expected = sum(
        scipy.signal.correlate2d(x[0, ..., c], kernel[..., c, 0], "same", boundary) for c in (0, 1)
    )
    assert_close(result[0, ..., 0], expected)


def test_conv_strides_dilates_and_pads_as_keras_does():
    def summed(size, **options):
        layer = nn.Conv1D(1, size, kernel_initializer="ones", **options)
        return layer(np.arange(1.0, 7).reshape(1, 6, 1)).ravel().tolist()

    assert summed(3, strides=2, padding="same") == [6, 12, 11]
    assert summed(2, dilation_rate=3) == [5, 7, 9]
    assert summed(2, padding="causal") == [1, 3, 5, 7, 9, 11]
    with pytest.raises(ShapeError, match="spans"):
        summed(7)


def test_embedding_adds_up_repeats_and_refuses_strays():
    layer = nn.Embedding(3, 2)
    with ws.GradientTape() as tape:
        total = layer([[2, 0, 2]]).sum()
    assert tape.gradient(total, layer.embeddings).tolist() == [[1, 1], [0, 0], [2, 2]]
    assert nn.Embedding(300, 2)(np.array([255], np.uint8)).shape == (1, 2)
    for stray in (-1, 3, 0.5):
        with pytest.raises(TrainingError, match=f"not {stray}"):
            layer([0, stray])


def test_dropout_acts_only_in_training_even_through_a_compiled_call():
    class Block(nn.Layer):
        def __init__(self):
            super().__init__()
            self.dropout = nn.Dropout(0.25, seed=0)

        @ws.function
        def call(self, x):
            return self.dropout(x)

    block, x = Block(), ws.ones(4000)
    assert block(x).tolist() == x.tolist()
    first, second = (block(x, training=True).numpy() for _ in range(2))
    assert set(first) == {0, 4 / 3}
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert (first != second).any()
    assert first.tolist() == nn.Dropout(0.25, seed=0)(x, training=True).tolist()
    assert block(x).tolist() == x.tolist()


def test_a_compiled_recurrence_matches_a_numpy_loop(rng):
    x, mask = rng.normal(size=(2, 4, 3)), np.array([[1, 1, 1, 1], [1, 0, 1, 0]], bool)
    layer = nn.SimpleRNN(3, return_sequences=True)
    result = layer(x, mask=mask)
    kernel, recurrent, bias = layer.get_weights()

    def looped(x):
        rows = [np.zeros((2, 3))]
        for t in range(4):
            new = np.tanh(x[:, t] @ kernel + rows[-1] @ recurrent + bias)
            rows.append(np.where(mask[:, t, None], new, rows[-1]))
        return np.stack(rows[1:], 1)

    assert_close(result, looped(x))
    step = 1e-6 * rng.normal(size=x.shape)
    slope = ws.grad(lambda x: layer(x, mask=mask).sum())(x).numpy()
    assert np.sum(slope * step) == pytest.approx(np.sum(looped(x + step) - looped(x - step)) / 2)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_gated_cells_match_pytorch(rng, kind):
    torch = pytest.importorskip("torch")
    x, layer = rng.normal(size=(2, 4, 3)), getattr(nn, kind)(2)
    peer = getattr(torch.nn, kind)(3, 2, batch_first=True, dtype=torch.float64)
    order = [2, 3, 0, 1, 4, 5] if kind == "GRU" else slice(None)
    kernel, recurrent, *biases = (p.detach().numpy()[order].T for p in peer.parameters())
    with ws.options(eager=True):
        layer(x)
        layer.set_weights([kernel, recurrent, np.stack(biases) if kind == "GRU" else sum(biases)])
        assert_close(layer(x), peer(torch.tensor(x))[0][:, -1].detach().numpy())


def test_a_layer_is_built_and_differentiated_inside_an_equation():
    layer = nn.Dense(1, use_bias=False, kernel_initializer=-0.5)
    decay = pde.Equation(None, lambda t, state: {"u": layer(state["u"])})
    with ws.GradientTape() as tape:
        final = pde.Simulation(decay, dt=0.01).run({"u": np.ones(1)}, until=2.0).state["u"]
    assert final.item() == pytest.approx(np.exp(-1))
    assert tape.gradient(final, layer.kernel).item() == pytest.approx(2 * np.exp(-1))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.sigmoid, scipy.special.expit),
        (nn.softplus, lambda x: np.logaddexp(0, x)),
        (nn.silu, lambda x: x * scipy.special.expit(x)),
        (nn.elu, lambda x: np.maximum(x, np.expm1(np.minimum(x, 0)))),
        (nn.softmax, scipy.special.softmax),
        (nn.log_softmax, scipy.special.log_softmax),
    ],
)
def test_activations_and_their_slopes_hold_at_zero_and_far_out(ours, theirs):
    x, direction = np.array([-1e4, -2.0, 0.0, 3.0, 1e4]), np.arange(1.0, 6)
    value, slope = ws.jvp(ours, (x,), (direction,))
    np.testing.assert_allclose(value.numpy(), theirs(x), rtol=1e-13)
    change = (theirs(x + 1e-6 * direction) - theirs(x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(slope.numpy(), change, atol=1e-5)


def test_relu_keeps_nan():
    np.testing.assert_array_equal(nn.relu([-1, np.nan, 2]).numpy(), [0, np.nan, 2])


@pytest.mark.parametrize("name", ["mse", "mae", "huber", "binary_crossentropy"])
def test_losses_refuse_a_column_against_a_vector(name):
    with pytest.raises(ShapeError, match=r"\(4,\) and the predictions \(4, 1\)"):
        losses.get(name)(np.ones(4), np.ones((4, 1)))


def test_losses_weigh_each_example():
    y, guess = np.array([0.0, 0.0, 0.0]), np.array([0.5, -2.0, 3.0])
    assert losses.MeanSquaredError()(y, guess, [4, 1, 0]).item() == pytest.approx(5 / 3)
    assert losses.Huber(reduction="none")(y, guess).tolist() == [0.125, 1.5, 2.5]
    assert losses.MeanAbsoluteError(reduction="sum")(y, guess).item() == 5.5


def test_cross_entropies_are_right_for_large_logits():
    logits = np.array([[1e4, -1e4, -np.inf], [0.0, 1.0, 2.0]], np.float32)
    expected = np.array([2e4, -scipy.special.log_softmax([0, 1, 2])[2]], np.float32)
    assert_close(losses.sparse_categorical_crossentropy([1, 2], logits, True), expected, 1e-7)
    assert_close(losses.categorical_crossentropy(np.eye(3)[1:], logits, True), expected, 1e-7)
    binary = losses.BinaryCrossentropy(from_logits=True, reduction="sum")
    value, slope = ws.value_and_grad(lambda z: binary([0, 1, 1], z))(np.array([1e4, 1e4, 0]))
    assert (value.item(), slope.tolist()) == (1e4 + np.log(2), [1, 0, -0.5])
    assert losses.binary_crossentropy([1, 0], [0.8, 0.0]).item() == pytest.approx(-np.log(0.8) / 2)


def test_cross_entropies_refuse_wrong_labels_and_logits_taken_for_probabilities():
    with pytest.raises(TrainingError, match="from 0 to 1, not 2"):
        losses.sparse_categorical_crossentropy([2], [[0.5, 0.5]])
    with pytest.raises(TrainingError, match="from_logits=True"):
        losses.binary_crossentropy([1.0], [3.0])
    with pytest.raises(ShapeError, match="one class"):
        losses.categorical_crossentropy([[1.0]], [[0.3]])
