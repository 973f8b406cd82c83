"""Large records that are taken seldom: their values, their gradients and their memory."""

import re

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim import solvers as pde
from wavesim.solvers import cubics, marching

WEIGHTS = np.linspace(1, 2, 512)
TIMES = np.array([7.03, 0.0, 100.06, 7.1, 55.555])


def records(scale, **files):
    """Those of the field `scale * WEIGHTS * t**3`, which RK4 and cubics get exactly."""
    record = {
        "chosen": pde.Probes("y", times=TIMES),
        "regular": pde.Probes("y", every=300),
        "each": pde.Record(lambda t, state: state["y"][0]),
    }
    equation = pde.Equation(None, lambda t, state: {"y": 3 * t**2 * scale * WEIGHTS})
    simulation = pde.Simulation(equation, dt=0.1, record=record, check_stability=False)
    return simulation.run({"y": 0 * WEIGHTS}, until=100.06, **files).records


EXPECTED = {
    "chosen": np.outer(TIMES**3, WEIGHTS),
    "regular": np.outer(np.arange(0.0, 100, 30) ** 3, WEIGHTS),
    "each": (0.1 * np.arange(1001)) ** 3,
}


@pytest.mark.parametrize("waits", [False, True])
def test_a_run_keeps_only_the_rows_beside_its_times(waits, monkeypatch):
    counts, values = [], cubics.Cubics.values

    def counting(self, rows, last):
        counts.append(len(rows))
        return values(self, rows, last)

    monkeypatch.setattr(cubics.Cubics, "values", counting)
    if waits:
        monkeypatch.setattr(marching, "_LEAST_WAITING_UPDATES", 1)
    assert_close(records(1.0), EXPECTED)
    assert counts[0] <= 4 * len(TIMES)


def test_a_checkpoint_changes_no_bit_of_them(tmp_path):
    saved = records(1.0, checkpoint=pde.Checkpoint(tmp_path / "run.h5", every=400))
    assert_close(saved, records(1.0), 0)


def test_an_eager_run_never_traces_a_record():
    seen = []

    def middle(t, state):
        seen.append(t)
        return np.median(state["y"].numpy())

    equation = pde.Equation(None, lambda t, state: {"y": 3 * t**2})
    simulation = pde.Simulation(equation, dt=0.1, record={"y": pde.Record(middle, times=[0.35])})
    with ws.options(eager=True):
        result = simulation.run({"y": np.zeros(5000)}, steps=20)
    assert_close(result.records["y"], [np.array([0.35**3])])
    assert max(map(float, seen)) == pytest.approx(2.0)


def test_a_gradient_carries_no_row_for_each_step():
    @ws.function
    def slope(scale):
        return ws.grad(lambda s: sum(map(ws.sum, records(s).values())))(scale)

    scale = np.array(1.5)
    assert_close(slope(scale), sum(map(np.sum, EXPECTED.values())))
    with ws.options(device="cpu"):
        assert set(re.findall(r"carrying \S+ (\w+)", slope.explain(scale))) == {"KiB"}
