import signal
import subprocess
import sys

import numpy as np
import pytest

import wavesim as ws
from wavesim import Parameter
from wavesim.fitting import FitError
from wavesim.storage import StorageError

pytestmark = pytest.mark.usefixtures("eager")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.h5"


def interrupt_at(iteration):
    def callback(step):
        if step.iteration == iteration:
            raise KeyboardInterrupt

    return callback


def valley(x):
    return ws.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", [lambda: None, lambda: ws.optimizers.Adam(0.05)])
def test_minimize_resumes_bit_for_bit(path, method):
    start = {"x": Parameter(np.linspace(-1, 0.5, 6, dtype=np.float32), bounds=(-1, 0.9))}
    whole = ws.minimize(valley, start, iterations=20, method=method())
    with pytest.raises(KeyboardInterrupt):
        ws.minimize(valley, start, method=method(), checkpoint=path, callback=interrupt_at(13))
    steps = []
    options = {"iterations": 20, "checkpoint": path, "callback": steps.append}
    resumed = ws.minimize(valley, start, method=method(), **options)
    assert [step.iteration for step in steps] == list(range(14, 21))
    np.testing.assert_array_equal(resumed.values["x"], whole.values["x"])
    np.testing.assert_array_equal(resumed.history, whole.history)

    again = ws.minimize(valley, start, method=method(), **options)
    assert again.evaluations == 1 and again.loss == whole.loss


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"method": "lbfgs"}], ids=str)
def test_fit_resumes(path, decay, options):
    whole = ws.fit(decay.residuals, decay.start, **options)
    stop = whole.iterations - 4
    with pytest.raises(KeyboardInterrupt):
        ws.fit(
            decay.residuals, decay.start, checkpoint=path, callback=interrupt_at(stop), **options
        )
    for _ in range(2):
        resumed = ws.fit(decay.residuals, decay.start, checkpoint=path, **options)
        assert resumed.converged and resumed.evaluations < whole.evaluations - stop + 5
        np.testing.assert_array_equal(resumed.history[: stop + 1], whole.history[: stop + 1])
        assert resumed.values == pytest.approx(whole.values, rel=1e-7)
        assert resumed.stderr == pytest.approx(whole.stderr, rel=1e-6)


KILLED = """
import os, sys, time
import wavesim as ws

clock, hours = time.monotonic, []
time.monotonic = lambda: clock() + 3600 * len(hours)

def callback(step):
    hours.append(1)  # Iterations are long beside a save, however slow the disk is.
    if step.iteration == 8:
        os.kill(os.getpid(), int(sys.argv[2]))

with ws.options(eager=True):
    residuals = lambda a, b: [10 * (b - a * a), 1 - a, 0.1 * b]
    ws.fit(residuals, {"a": -12.0, "b": 1.0}, checkpoint=sys.argv[1], callback=callback)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGTERM", 143)])
def test_a_killed_fit_does_not_start_over(path, name, status):
    command = [sys.executable, "-c", KILLED, path, str(signal.Signals[name].value)]
    assert subprocess.run(command).returncode == status
    problem = lambda a, b: [10 * (b - a * a), 1 - a, 0.1 * b], {"a": -12.0, "b": 1.0}
    steps = []
    resumed = ws.fit(*problem, checkpoint=path, callback=steps.append)
    assert steps[0].iteration == 9
    assert resumed.values == pytest.approx(ws.fit(*problem).values, rel=1e-7)


def test_another_problem_is_refused(path, decay):
    ws.fit(decay.residuals, decay.start, iterations=2, checkpoint=path)
    before = path.read_bytes()
    for change, words in [
        ({"parameters": decay.start | {"b": 0.3}}, "start of 'b' was 0.2 and is 0.3"),
        ({"parameters": decay.start | {"a": Parameter(1, bounds=(0, 9))}}, "upper bound of 'a'"),
        ({"residuals": lambda **p: decay.residuals(**p) + 1e-6}, "function or its data"),
        ({"weights": np.arange(60)}, "weighting differs"),
        ({"loss": "cauchy"}, "the loss was 'squared' and is 'cauchy'"),
    ]:
        with pytest.raises(FitError, match=words):
            ws.fit(
                **{"residuals": decay.residuals, "parameters": decay.start} | change,
                checkpoint=path,
            )
    with pytest.raises(FitError, match="was 'fit' and is 'minimize'"):
        ws.minimize(lambda a, b, c: a * a, decay.start, checkpoint=path)
    assert path.read_bytes() == before


def test_other_files_are_left_alone(path):
    def attempt(words):
        before = path.read_bytes()
        with pytest.raises(StorageError, match=words):
            ws.minimize(valley, {"x": [0.0, 2.0]}, checkpoint=path)
        assert path.read_bytes() == before

    ws.minimize(valley, {"x": [0.0, 2.0]}, iterations=2, checkpoint=path)
    good = ws.load(path)
    with ws.storage.claim(path):
        attempt("Another run")
    path.write_bytes(path.read_bytes()[:3000])
    attempt("cut off")
    for tree, words in [
        ({"weights": 1.0}, "not the checkpoint of a fit"),
        (good | {"version": 99}, "Upgrade"),
        (good | {"state": {}}, "not a whole checkpoint"),
    ]:
        ws.save(path, tree)
        attempt(words)
