"""Tensors, variables, optimisers and random numbers, run eagerly."""

import itertools

import numpy as np
import pytest
import scipy.stats

import wavesim as ws
from wavesim.errors import DTypeError, ShapeError


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_tensor_is_immutable(size):
    array = np.ones(size)
    tensor, plus = ws.asarray(array), ws.positive(array)
    array[0] = tensor.numpy()[1] = np.asarray(tensor)[2] = 5
    assert tensor.sum().item() == plus.sum().item() == size
    with pytest.raises(TypeError, match=r"\.at\[index\]\.set"):
        tensor[0] = 1


def test_types_promote_as_in_numpy():
    arrays = [np.ones(2, t) for t in (bool, np.uint8, np.int32, np.int64, np.float32, np.float64)]
    operands = [*arrays, True, 2, 0.1, np.float32(2), np.float64(2)]
    for a, b in itertools.product(arrays, operands):
        assert (ws.asarray(a) * b).dtype == (b * ws.asarray(a)).dtype == (a * b).dtype
        assert (ws.asarray(a) / ws.asarray(b)).dtype == (a / b).dtype
    assert (ws.asarray(arrays[4]) * ws.exp(ws.Variable(0.5) * 2)).dtype == ws.float32
    assert (ws.asarray(arrays[4]) * ws.asarray(0.5, ws.float64)).dtype == ws.float64


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: ws.asarray("text"), DTypeError, "from numbers"),
        (lambda: ws.asarray(np.ones(2, np.float16)), DTypeError, "float16"),
        (lambda: ws.asarray([[1], [1, 2]]), ShapeError, "equal lengths"),
        (lambda: ws.asarray(np.ma.masked_invalid([np.nan])), DTypeError, "mask"),
        (lambda: ws.ones(3)[3], IndexError, "size 3"),
        (lambda: ws.ones(3)[np.array([True])], IndexError, "mask"),
        (lambda: ws.arange(3).at[0].set(0.5), DTypeError, "losing"),
        (lambda: ws.ones((2, 3)) @ ws.ones((2, 3)), ShapeError, r"\(2, 3\) and \(2, 3\)"),
        (lambda: ws.pad(ws.ones(3), 1, "mirror"), ValueError, "symmetric"),
        (lambda: ws.convolve(ws.ones(3), np.ones((3, 3))), ShapeError, "number of axes"),
        (lambda: ws.sum(ws.ones(3), 1), ShapeError, "no axis 1"),
        (lambda: ws.Variable([1.0], name="v").assign([1.0, 2.0]), ShapeError, "Variable 'v'"),
        (lambda: ws.Variable(1).assign(0.5), DTypeError, "int64"),
        (lambda: ws.Variable(1.0).__iadd__(1), TypeError, "assign_add"),
        (lambda: ws.options(memory="lots").__enter__(), ValueError, "256MiB"),
        (lambda: ws.options(threads=0).__enter__(), ValueError, "from 1 up"),
    ],
)
def test_bad_input_names_its_cause(action, error, words):
    with pytest.raises(error, match=words):
        action()


def test_containers_that_hold_themselves_are_refused():
    cycle = []
    cycle.append(cycle)
    for action in (ws.asarray, ws.tree.leaves):
        with pytest.raises(ShapeError, match="nested"):
            action(cycle)


def test_optimisers_follow_their_published_rules(rng):
    gradients = rng.standard_normal((6, 3))
    adam, heavy = ws.optimizers.Adam(0.1, epsilon=1e-8), ws.optimizers.SGD(0.1, momentum=0.5)
    a, h = ws.Variable(np.zeros(3)), ws.Variable(np.zeros(3))
    expected_a = expected_h = m = v = velocity = 0
    for t, g in enumerate(gradients, start=1):
        adam.apply_gradients([(g, a)])
        heavy.apply_gradients([(g, h)])
        m, v, velocity = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g, 0.5 * velocity + g
        expected_a -= 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
        expected_h -= 0.1 * velocity
    np.testing.assert_allclose([a.numpy(), h.numpy()], [expected_a, expected_h], rtol=1e-12)


def test_a_bad_pair_leaves_every_variable_unchanged():
    a, b = ws.Variable(1.0), ws.Variable([1.0])
    with pytest.raises(ShapeError):
        ws.optimizers.SGD().apply_gradients([(1.0, a), ([1.0, 2.0], b)])
    assert a.item() == 1


def test_random_numbers_have_their_distributions():
    generator = ws.random.Generator(0)
    normal = generator.normal(1.0, 2.0, (100, 200), dtype=ws.float32).numpy().ravel()
    assert scipy.stats.kstest(normal, scipy.stats.norm(1, 2).cdf).pvalue > 0.01
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.03
    assert scipy.stats.kstest(generator.uniform(size=20_000).numpy(), "uniform").pvalue > 0.01
    counts = np.bincount(generator.integers(2, 9, 20_000).numpy())
    assert scipy.stats.chisquare(counts[2:]).pvalue > 0.01
    assert (len(counts), counts[:2].sum()) == (9, 0)


def test_a_saved_generator_goes_on_where_it_was(tmp_path):
    first, second = ws.random.Generator(3), ws.random.Generator()
    first.uniform(size=5)
    ws.save(tmp_path / "state.h5", first.state)
    second.state = ws.load(tmp_path / "state.h5")
    assert first.normal(size=4).tolist() == second.normal(size=4).tolist()
