"""The scenarios that fit a simulation to a log."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.linalg import expm

from wavesim import cli
from wavesim.scenarios import calibrate, heaters


@pytest.fixture
def run(tmp_path, capsys):
    """Run a scenario, and give what it printed with each parameter's value and error."""

    def run(name, *options):
        assert cli.main(["run", name, *map(str, options), "--out", str(tmp_path)]) == 0
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert picture.format == "PNG"
        printed = capsys.readouterr().out
        assert "Converged" in printed and "allow for autocorrelation" in printed
        rows = re.findall(r"^(\S+) +(\S+) +(\S+) +\S+ to \S+$", printed, re.MULTILINE)
        return printed, {name: (float(value), float(error)) for name, value, error in rows}

    return run


def test_the_simulated_rod_is_labelled_and_recovered(run, tmp_path):
    printed, found = run("calibrate")
    assert "simulated log" in printed
    assert (tmp_path / "calibrate-simulated.csv").read_text().startswith("# SIMULATED")
    for name, truth in calibrate.TRUTH.items():
        value, error = found[name]
        assert abs(value - truth) < 3 * error < 0.03 * truth


def test_a_rod_from_its_series_solution_in_a_loggers_file(run, tmp_path):
    """The end warms steadily, by 0.05 K/s, and the other is insulated."""
    diffusivity, cooling, length = 5e-5, 1e-3, 0.3
    times, x = np.arange(0.0, 901.0, 2.0), np.array([0.26, 0.0, 0.06, 0.11, 0.18])
    k = (np.arange(2000) + 0.5) * np.pi / length
    rate, t = diffusivity * k**2 + cooling, times[:, None]
    lags = (1 - cooling / rate) * -np.expm1(-rate * t) / rate + cooling * t / rate
    exact = 18 + 0.05 * (t - (2 / (length * k) * lags) @ np.sin(np.outer(k, x)))
    lines = ["Zeit;" + ";".join(f"T {100 * position:g} cm" for position in x)]
    for second, row in zip(range(0, 901, 2), exact, strict=True):
        cells = [f"{value:.4f}".replace(".", ",") * (second != 100) for value in row]
        lines.append(f"05.03.2024 10:{second // 60:02}:{second % 60:02};" + ";".join(cells))
    (tmp_path / "rod.csv").write_text("\n".join(lines), "utf-16")
    _, found = run("calibrate", tmp_path / "rod.csv")
    values = [found[name][0] for name in ("diffusivity", "cooling", "room")]
    assert values == pytest.approx([diffusivity, cooling, 18], rel=0.005)


def exact_sensors(times, power, gain, cooling, coupling, lag):
    """The rig's linear equations, by the matrix exponential over each row's interval."""
    system = np.zeros((6, 6))
    system[:2, :2] = [[-cooling - coupling, coupling], [coupling, -cooling - coupling]]
    system[:2, 4:], system[2:4, :4] = np.diag(gain), np.hstack([np.eye(2), -np.eye(2)]) / lag
    states = [np.zeros(6)]
    for step, setting in zip(np.diff(times), power, strict=False):
        states.append(expm(system * step) @ np.append(states[-1][:4], setting))
    return np.array(states)[:, 2:4]


def test_two_known_heaters_are_recovered(run, tmp_path, rng):
    times = np.cumsum(rng.uniform(0.99, 1.01, 599)) - 1
    power = np.column_stack([80 * (times % 300 > 100), 60 * (times > 250)])
    sensors = exact_sensors(times, power, [0.004, 0.002], 0.006, 0.002, 15.0) + np.array([21, 20])
    rows = np.column_stack([times / 60, power, sensors + rng.normal(0, 0.02, sensors.shape)])
    rows[120, 1:4] = np.nan
    np.savetxt(tmp_path / "rig.txt", rows, header="Time[min] Q1 Q2 T1 T2")
    _, found = run("heaters", tmp_path / "rig.txt")
    values = [value for value, _ in found.values()]
    assert values == pytest.approx([0.004, 0.002, 0.006, 0.002, 15, 21, 20], rel=0.02)


def test_the_public_two_heater_log(run):
    path = Path(os.environ.get("WAVESIM_DATA", ""), "tclab", "energy_balance_mimo.txt")
    if not path.exists():
        pytest.skip("needs tclab/ under WAVESIM_DATA")
    _, found = run("heaters", path)
    *gain, cooling, coupling, lag, first, second = (value for value, _ in found.values())
    log = heaters.read_log(path)
    model = exact_sensors(log.times, log.power, gain, cooling, coupling, lag)
    assert np.std(model + np.array([first, second]) - log.temperature) < 0.7


ROWS = "".join(f"{t},20,21\n" for t in range(12))


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        ("calibrate", "t,a,b\n" + ROWS, "--positions"),
        ("calibrate --positions 10 400", "t,a,b\n" + ROWS, "on the rod of 300 mm"),
        ("calibrate --length 0", "", "--length"),
        ("calibrate", "t,1 cm,2 cm\n" + ROWS + "3,20,21\n", "line 14, column 't'.*later"),
        ("calibrate", "t (weeks),1 cm,2 cm\n" + ROWS, "in 'weeks'"),
        ("calibrate", "t,1 cm,2 cm\n" + ROWS + "1e9,20,21\n", "20,000,000 steps"),
        ("calibrate", "t,1 cm,2 cm\n" + ROWS + "12,20,open\n", "line 14, column '2 cm'"),
        ("heaters", "t,a,b\n" + ROWS, "no column 'Heater 1'"),
    ],
)
def test_a_wrong_log_is_one_line(tmp_path, capsys, arguments, text, message):
    (tmp_path / "log.csv").write_text(text)
    name, *options = arguments.split()
    assert cli.main(["run", name, str(tmp_path / "log.csv"), *options, "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line), line
