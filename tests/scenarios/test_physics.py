"""The scenarios that show an equation, and the readers of their outside data."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _datasets


@pytest.fixture
def run(tmp_path, capsys):
    """Run a scenario, check that it drew its picture, and give what it printed."""

    def run(name, *options):
        assert cli.main(["run", name, *map(str, options), "--out", str(tmp_path)]) == 0
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert picture.format == "PNG"
        return capsys.readouterr().out

    return run


def outside(name):
    if "WAVESIM_DATA" not in os.environ or not Path(os.environ["WAVESIM_DATA"], name).exists():
        pytest.skip(f"needs {name} under WAVESIM_DATA")
    return Path(os.environ["WAVESIM_DATA"], name)


def numbers(pattern, text):
    return np.array(re.findall(pattern, text), float)


def test_the_double_slits_fringes_are_youngs(run):
    found = numbers(r"at ([\d.]+) degrees", run("double-slit"))
    assert found == pytest.approx(np.degrees(np.arcsin([0, 1 / 3, 2 / 3])), abs=0.6)


def test_gray_scott_spreads_a_pattern_from_its_seeds(run, tmp_path):
    run("gray-scott", "--size", 48, "--steps", 3000)
    with pde.open(tmp_path / "gray-scott.h5") as saved:
        first, last = (np.mean(saved["v"][index] > 0.2) for index in (0, -1))
    assert first < 0.1
    assert 0.3 < last < 0.7


def test_burgers_prints_the_slope_and_its_derivative(run):
    slope, change = numbers(r"= (-?[\d.]+)", run("burgers"))
    assert slope == pytest.approx(-152.00516, rel=0.005)
    assert change == pytest.approx(-slope / (0.01 / np.pi), rel=0.05)  # a thin shock's scaling


def test_the_marmousi_gather_starts_with_the_wave_through_the_water(run, tmp_path):
    run("marmousi", outside("marmousi/Marm.bin"))
    with pde.open(tmp_path / "marmousi.h5") as saved:
        trace = saved["gather"][:, saved.axes["x"].tolist().index(4500 + 600)]
    assert saved.times[trace.argmax()] == pytest.approx(0.15 + 0.4 + 0.01, abs=0.01)


def test_monais_peaks_are_those_measured(run):
    heights, times = numbers(r": ([\d.]+) cm at ([\d.]+) s", run("monai", outside("monai"))).T
    assert heights == pytest.approx([3.694, 3.895, 4.535], rel=0.2)
    assert times == pytest.approx([18.35, 17.00, 16.85], abs=0.5)


SPEEDS = (1.5 + np.linspace(0, 2, 221) * np.linspace(1, 2, 601)[:, None]).astype("<f4")


@pytest.mark.parametrize("stored", [SPEEDS, SPEEDS.T, 1000 * SPEEDS.T])
def test_a_model_is_read_in_either_order_and_unit(stored, tmp_path):
    stored.tofile(tmp_path / "model")
    np.testing.assert_array_equal(_datasets.marmousi(tmp_path / "model"), 1000 * SPEEDS)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (None, "No such file"),
        (SPEEDS[1:], "530,400 bytes"),
        (SPEEDS.astype(">f4"), "not 1 to 7 km/s"),
        (SPEEDS[:, ::-1], "no water"),
    ],
)
def test_a_wrong_model_is_one_clear_line(stored, message, tmp_path, capsys):
    if stored is not None:
        stored.tofile(tmp_path / "model")
    assert cli.main(["run", "marmousi", str(tmp_path / "model"), "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


BED, WAVE = "Benchmark_2_Bathymetry.asc", "Benchmark_2_input.txt"
TANK = {
    BED: "ncols 4\nnrows 3\ncellsize 1.77\nNODATA_value -9999\n"
    + "-0.135 -0.1 0.0 0.1\n" * 2
    + "-0.135 -0.1 0.0 0.2\n",
    WAVE: "time height\n0.0 0.0\n12.5 0.016\n22.5 -0.001\n",
    "output_ch5-7-9.txt": "t a b c\n0 0 0 0\n17 3.1 3.9 4.5\n",
}


def tank(folder, name, old, new, encoding="utf-8"):
    for file, text in TANK.items():
        (folder / file).write_text(re.sub(old, new, text) if file == name else text, encoding)
    return _datasets.monai(folder)


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        (" ", ",", "utf-8-sig"),
        (" ", "\t", "utf-16"),
        (r"\.", ",", "utf-8"),
        (r"(\S+) (\S+)", r'"\1";"\2"\n', "utf-8"),
        ("\n", " checked\n", "utf-8"),
        ("^", "Run 2, März\n\n", "cp1252"),
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, old, new, encoding):
    read = tank(tmp_path, WAVE, old, new, encoding)
    assert read.incident.tolist() == [[0, 0], [12.5, 0.016], [22.5, -0.001]]
    assert read.bed[-1].tolist() == [0.2, 0.1, 0.1]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (WAVE, "0.016", "n/a", "Line 3 of .* is not 2 numbers"),
        (WAVE, "0.016", "1.6", "cannot be in m"),
        (WAVE, "12.5", "32.5", "increase"),
        (WAVE, "22.5", "14.0", "increase"),
        (WAVE, r"\d", "", "no rows"),
        (BED, "nrows 3", "nrows 4", "not a whole ESRI"),
        (BED, "0.2", "-9999", "no data"),
        (BED, "-0.135", "0.135", "starts at a height of 0.135"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, name, old, new, message):
    with pytest.raises(_datasets.DataError, match=message):
        tank(tmp_path, name, old, new)
