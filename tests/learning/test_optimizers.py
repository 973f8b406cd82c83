"""Optimisers, schedules and clipping."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.optimizers import SGD, Adam, RMSprop, TrainingError, schedules

GRADIENTS = np.random.default_rng(0).standard_normal((6, 3))


def descended(optimizer, gradients=GRADIENTS):
    w = ws.Variable(np.ones(3, gradients.dtype))
    for gradient in gradients:
        optimizer.apply_gradients([(gradient, w)])
    return w.numpy()


def test_rules_follow_their_formulas():
    adam = nesterov = rms = 1
    m = v = velocity = power = 0
    for t, g in enumerate(GRADIENTS, start=1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        adam = 0.98 * adam - 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-3)
        velocity = 0.5 * velocity + g
        nesterov = nesterov - 0.1 * (g + 0.5 * velocity)
        power = 0.9 * power + 0.1 * g * g
        rms = rms - 0.1 * g / (np.sqrt(power) + 1e-3)
    assert_close(descended(Adam(0.1, epsilon=1e-3, weight_decay=0.2)), adam)
    assert_close(descended(SGD(0.1, momentum=0.5, nesterov=True)), nesterov)
    assert_close(descended(RMSprop(0.1, epsilon=1e-3)), rms)


@pytest.mark.parametrize("rule", [Adam, RMSprop])
def test_steps_do_not_depend_on_the_units_of_the_loss(rule):
    single = GRADIENTS.astype(np.float32)
    for unit in (1e-30, 1e30):
        assert_close(descended(rule(0.1), unit * single), descended(rule(0.1), single), 1e-5)
    assert descended(rule(0.1), 0 * single).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ({"clipvalue": 3.5}, [3, 3.5, 3.5]),
        ({"clipnorm": 10}, [3, 4, 10]),
        ({"global_clipnorm": 6.5}, [1.5, 2, 6]),
    ],
)
def test_clipping(option, expected):
    a, b = ws.Variable([0.0, 0.0]), ws.Variable(0.0)
    SGD(1.0, **option).apply_gradients([([-3.0, -4.0], a), (-12.0, b)])
    assert [*a.tolist(), b.item()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.ExponentialDecay(1, 10, 0.25), [1, 0.5, 0.25, 0.125]),
        (schedules.ExponentialDecay(1, 10, 0.25, staircase=True), [1, 1, 0.25, 0.25]),
        (schedules.CosineDecay(1, 10, alpha=0.2), [1, 0.6, 0.2, 0.2]),
        (schedules.CosineDecay(0, 10, warmup_target=2, warmup_steps=10), [0, 1, 2, 1]),
        (schedules.PiecewiseConstantDecay([5, 12], [3, 2, 1]), [3, 3, 2, 1]),
    ],
)
def test_schedules(schedule, expected):
    assert [schedule(step).item() for step in (0, 5, 10, 15)] == pytest.approx(expected)


def test_a_compiled_step_follows_schedules_and_new_rates_with_no_new_trace():
    def train(compile):
        w, u = ws.Variable(np.ones(3)), ws.Variable(np.ones(3))
        scheduled = RMSprop(schedules.CosineDecay(0.1, 5), momentum=0.5, global_clipnorm=1.0)
        by_hand = SGD(0.1)

        @compile
        def step(gradient):
            scheduled.apply_gradients([(gradient, w)])
            by_hand.apply_gradients([(gradient, u)])

        for number, gradient in enumerate(GRADIENTS):
            by_hand.learning_rate = 0.5**number
            step(gradient)
        return step, (w.numpy(), u.numpy())

    compiled, weights = train(ws.function)
    assert_close(weights, train(lambda step: step)[1])
    assert_close(weights[1], 1 - 0.5 ** np.arange(6) @ GRADIENTS)
    assert compiled.trace_count == 2  # The first makes the optimiser's state.


def test_a_saved_optimiser_goes_on_bit_for_bit(tmp_path):
    first, w = Adam(0.1), ws.Variable(np.ones(3))
    for gradient in GRADIENTS[:3]:
        first.apply_gradients([(gradient, w)])
    ws.save(tmp_path / "state.h5", {"w": w, "adam": first.get_state([w])})
    saved, second = ws.load(tmp_path / "state.h5"), Adam()
    with pytest.raises(TrainingError, match="from 'Adam'"):
        SGD().set_state([w], saved["adam"])
    with pytest.raises(ShapeError, match="order"):
        second.set_state([ws.Variable(np.ones(2))], saved["adam"])
    second.set_state([saved["w"]], saved["adam"])
    for gradient in GRADIENTS[3:]:
        second.apply_gradients([(gradient, saved["w"])])
    assert saved["w"].tolist() == descended(Adam(0.1)).tolist()
    assert second.iterations.item() == 6


@pytest.mark.parametrize(
    "make",
    [
        lambda: SGD(-1.0),
        lambda: SGD(np.nan),
        lambda: RMSprop(rho=1.0),
        lambda: Adam(clipnorm=0),
        lambda: Adam(clipnorm=1, clipvalue=1),
        lambda: schedules.PiecewiseConstantDecay([1], [1]),
        lambda: SGD().apply_gradients([]),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(TrainingError):
        make()
