"""The scenarios and the command that runs them."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.signal import convolve2d

import wavesim as ws
from wavesim import cli, scenarios
from wavesim.errors import WavesimError
from wavesim.scenarios import pond


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wavesim(*arguments):
    try:
        return cli.main([str(argument) for argument in arguments])
    except SystemExit as exit:
        return exit.code


def run_pond(*options):
    assert wavesim("run", "pond", *options) == 0
    with h5py.File("outputs/pond.h5") as file:
        return file["u"][()]


def assert_one_line_error(capsys, arguments, message):
    assert wavesim(*arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)


def test_regression_runs_as_a_script_and_finds_the_weights():
    script = Path(scenarios.__file__).resolve().with_name("regression.py")
    subprocess.run([sys.executable, script, "--out", "new/folder"], check=True)
    models = ws.load("new/folder/regression.h5")
    line, parabola = ([w.item() for w in models[name].values()] for name in ("line", "parabola"))
    assert line == pytest.approx([3, 0.217], abs=0.005)
    assert parabola == pytest.approx([0.5, 0.5, 2], abs=0.005)
    assert Image.open("new/folder/regression.png").format == "PNG"


def test_fit_pond_recovers_both_parameters(capsys):
    assert wavesim("run", "fit-pond") == 0
    found = dict(re.findall(r"(\w+) = ([\d.]+)", capsys.readouterr().out))
    assert float(found["speed"]) == pytest.approx(0.3, rel=0.01)
    assert float(found["damping"]) == pytest.approx(0.5, rel=0.01)
    assert Image.open("outputs/fit-pond.png").format == "PNG"


def test_a_long_pond_dies_away_in_few_frames_and_a_short_log(capsys):
    u = run_pond("--size", 48, "--steps", 8000)
    assert u.shape == (81, 48, 48)
    assert u[-1].std() < 0.01 * u[0].std()
    results = sorted(set(os.listdir("outputs")) - {".checkpoints"})
    assert results == ["pond.gif", "pond.h5", "pond.png"]
    assert Image.open("outputs/pond.gif").n_frames == 81
    printed = capsys.readouterr()
    assert all(name in printed.out for name in results)
    assert len(printed.err.splitlines()) == 1


def test_resume_starts_extends_and_then_finishes_only_what_is_left(capsys):
    unbroken = run_pond("--size", 48, "--steps", 160)
    shutil.rmtree("outputs")
    assert len(run_pond("--size", 48, "--steps", 12, "--resume")) == 13
    assert "resuming" not in capsys.readouterr().out
    np.testing.assert_array_equal(run_pond("--size", 48, "--steps", 160, "--resume"), unbroken)
    assert "resuming from step 12\n" in capsys.readouterr().out
    assert Image.open("outputs/pond.gif").n_frames == len(unbroken) == 33

    os.remove("outputs/pond.png")
    written = [os.stat(f"outputs/pond.{kind}").st_mtime_ns for kind in ("h5", "gif")]
    run_pond("--size", 48, "--steps", 160, "--resume")
    assert "resuming from step 160\n" in capsys.readouterr().out
    assert [os.stat(f"outputs/pond.{kind}").st_mtime_ns for kind in ("h5", "gif")] == written
    assert Image.open("outputs/pond.png").format == "PNG"

    for options, message in [
        ("--size 50 --steps 160", r"'grid.shape' was \[48, 48\] and is now \[50, 50\]"),
        ("--size 48 --steps 160 --seed 1", "'sources.u.0.at' has other values"),
        ("--size 48 --steps 100", "at step 160"),
    ]:
        assert_one_line_error(capsys, f"run pond --resume {options}".split(), message)
    assert os.stat("outputs/pond.h5").st_mtime_ns == written[0]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_ends_a_scenario_in_one_line(capsys):
    assert (
        cli.run_scenario(lambda options: signal.raise_signal(signal.SIGTERM), arguments=[]) == 143
    )
    assert capsys.readouterr().err.endswith("Terminated.\n")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_the_seed_decides_the_rain():
    first, again, other = (run_pond("--size", 48, "--steps", 5, "--seed", n) for n in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_the_classic_pond_is_the_tutorials(capsys):
    frames = run_pond("--classic", "--size", 40, "--steps", 160, "--seed", 3)
    assert "unstable" in capsys.readouterr().out
    random = np.random.RandomState(3)
    u, ut = np.zeros((2, 40, 40))
    for _ in range(40):
        a, b = random.randint(0, 40, 2)
        u[a, b] = random.uniform()
    kernel = [[0.5, 1, 0.5], [1, -6, 1], [0.5, 1, 0.5]]
    for _ in range(160):
        u, ut = u + 0.03 * ut, ut + 0.03 * (convolve2d(u, kernel, "same") - 0.04 * ut)
    np.testing.assert_allclose(frames[-1], u, atol=1e-5)


def test_ripples_travel_at_the_maps_speeds():
    speed = np.full((200, 60), 0.3)
    speed[:80] = 0.15  # everything to the left of the stone
    simulation, initial = pond.rainy_pond(speed, seed=0)
    wave = ws.solvers.Wave(simulation.equation.grid, speed=simulation.equation.speed)
    u = ws.solvers.Simulation(wave, dt=0.005).run(initial, until=0.4).state["u"].numpy()[:, 32]
    left, right = 80 - np.abs(u[:80]).argmax(), np.abs(u[80:]).argmax()
    assert (left, right) == pytest.approx((0.15 * 0.4 / 0.004, 0.3 * 0.4 / 0.004), abs=4)


def test_a_maps_unit_does_not_matter():
    speed = np.add.outer(np.arange(30), np.arange(20)) * 50 + 1500
    np.save("m.npy", speed)
    np.save("km.npy", np.asfortranarray(speed / 1000, dtype=">f4"))
    metres, kilometres = (run_pond("--speed", name, "--steps", 10) for name in ("m.npy", "km.npy"))
    assert metres.shape == (11, 30, 20)
    np.testing.assert_allclose(metres, kilometres, atol=1e-8)
    np.testing.assert_array_equal(pond.resampled(speed, 15), speed[1::2, 1::2])


@pytest.mark.filterwarnings("error")
def test_the_pond_runs_over_marmousi():
    path = Path(os.environ.get("WAVESIM_DATA", ""), "marmousi", "Marm.bin")
    if not path.exists():
        pytest.skip("needs marmousi/Marm.bin under WAVESIM_DATA")
    np.save("marmousi.npy", np.fromfile(path, "<f4").reshape(221, 601).T)
    u = run_pond("--speed", "marmousi.npy")
    assert u.shape[1:] == (601, 221)
    assert 0 < np.abs(u[-1]).max() < 0.2 * np.abs(u[0]).max()


def with_one(value):
    speed = np.ones((9, 9))
    speed[2, 3] = value
    return speed


@pytest.mark.parametrize(
    ("speed", "message"),
    [
        (with_one(np.nan), r"nan at \(2, 3\)"),
        (with_one(np.inf), "inf at"),
        (with_one(-1), "-1.0 at"),
        (with_one(0), "positive"),
        (np.ones(20), "2-D"),
        (np.ones((0, 0)), "2-D"),
        (np.ones((9, 9), complex), "real numbers"),
        (np.full((9, 9), None), "array of numbers"),
        (b"", "array of numbers"),
        (b"1,2\n3,4\n" * 9, "array of numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_map_is_one_clear_line(capsys, speed, message):
    if isinstance(speed, bytes):
        Path("map.npy").write_bytes(speed)
    else:
        np.save("map.npy", speed)
    assert_one_line_error(capsys, ["run", "pond", "--speed", "map.npy"], message)
    assert os.listdir() == ["map.npy"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fly", "invalid choice"),
        ("run", "NAME"),
        ("run lake", "lake.*pond"),
        ("run pond --size 0", "at least 8"),
        ("run pond --steps -5", "at least 1"),
        ("run pond --seed x", "whole number"),
        ("run pond --colour", "--colour"),
        ("run pond --speed absent.npy", "absent.npy: No such file"),
        ("run pond --out taken", "taken: it is a file"),
    ],
)
def test_a_mistake_is_one_clear_line(capsys, command, message):
    Path("taken").touch()
    assert_one_line_error(capsys, command.split(), message)


@pytest.mark.parametrize(
    ("error", "status"), [(WavesimError("two\nlines"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_stopped_scenario_prints_its_notes(capsys, error, status):
    def scenario(options):
        error.add_note("The frames are kept.")
        raise error

    assert cli.run_scenario(scenario, arguments=[]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("The frames are kept.")


def test_list_names_every_script_without_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "wavesim", "list"]
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    names = {line.split()[0] for line in result.stdout.splitlines()}
    scripts = Path(scenarios.__file__).parent.glob("[a-z]*.py")
    assert names == {script.stem.replace("_", "-") for script in scripts} >= {"pond", "fit-pond"}
    assert not re.search(r"\| +(numba|matplotlib|h5py)$", result.stderr, re.MULTILINE)
