"""Running: schedules, records, signals, files and bad input."""

import h5py
import numpy as np
import pytest

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import ShapeError

GRID = pde.Grid((12, 9), spacing=(0.5, 0.25))
NOISE = np.random.default_rng(0).normal(size=GRID.shape)


def clock(**options):
    """A simulation whose field `y` is `t**3`, which RK4 and cubics get exactly."""
    return pde.Simulation(pde.Equation(None, lambda t, s: {"y": 3 * t**2}), **options)


def test_steps_are_counted_without_rounding_slips():
    result = clock(dt=0.1, record={"y": pde.Probes("y")}).run({"y": 0.0}, until=0.3)
    assert result.steps == 3
    np.testing.assert_allclose(result.records["y"].numpy(), [0, 0.001, 0.008, 0.027])


def test_a_shorter_last_step_reaches_the_end_unseen():
    times = [0.0, 0.123, 0.9999, 1.04, 1.07]
    record = {"steps": pde.Probes("y", every=5), "times": pde.Probes("y", times=times)}
    result = clock(dt=0.1, record=record).run({"y": 0.0}, until=1.07)
    assert result.state["y"].item() == pytest.approx(1.07**3)
    np.testing.assert_allclose(result.times["steps"], [0, 0.5, 1])
    np.testing.assert_allclose(result.records["steps"].numpy(), [0, 0.125, 1])
    np.testing.assert_allclose(result.records["times"].numpy(), np.power(times, 3), atol=1e-14)
    with pytest.raises(pde.SetupError, match=r"'times' asks for times from 0 to 1\.07"):
        clock(dt=0.1, record=record).run({"y": 0.0}, until=1.0)


def test_frames_fall_on_whole_steps_and_change_nothing(tmp_path, capsys):
    record = {"u": pde.Probes("u", every=100), "ut": pde.Probes("ut", every=7, at=(1.0, 0.5))}
    simulation = pde.Simulation(pde.Wave(GRID, damping=0.1), dt=0.001, record=record)
    plain = simulation.run(NOISE, until=3.0)
    output = pde.Snapshots(tmp_path / "run.h5", every=100)
    written = simulation.run(NOISE, until=3.0, output=output, progress=True)
    assert "3000/3000" in capsys.readouterr().err
    ws.tree.map(
        lambda a, b: np.testing.assert_array_equal(a.numpy(), b.numpy()),
        (plain.state, plain.records),
        (written.state, written.records),
    )
    with pde.open(tmp_path / "run.h5") as saved:
        assert saved["u"].shape == (31, 12, 9)
        np.testing.assert_array_equal(saved["u"][:], plain.records["u"].numpy())
        np.testing.assert_allclose(saved["ut"][7][2, 2], plain.records["ut"][100, 0].item())
    with h5py.File(tmp_path / "run.h5") as file:
        np.testing.assert_allclose(file["time"][:], np.arange(31) * 0.1)
        np.testing.assert_array_equal(file["u"].dims[2][0][:], GRID.axes[1])


@pytest.mark.parametrize("frames", [1, 3, 7, 50])
def test_records_fall_on_their_own_steps_whatever_the_frames(frames, tmp_path):
    record = {"four": pde.Probes("y", every=4), "six": pde.Record(lambda t, s: s["y"], every=6)}
    output = pde.Snapshots(tmp_path / "run.h5", every=frames)
    result = clock(dt=1.0, record=record).run({"y": 0.0}, steps=27, output=output)
    np.testing.assert_allclose(result.records["four"].numpy(), np.arange(0, 28, 4) ** 3)
    np.testing.assert_allclose(result.records["six"].numpy(), np.arange(0, 28, 6) ** 3)
    assert result.state["y"].item() == pytest.approx(27**3)


def test_float32_stays_float32():
    grid = pde.Grid(16, dtype=ws.float32, boundary=pde.Dirichlet(lambda t: ws.sin(t)))
    equation = pde.Equation(grid, lambda t, s: {"u": np.float64(0.5) * grid.laplacian(s["u"]) + t})
    record = {"u": pde.Probes("u", at=[3.3], times=[0.25]), "mass": pde.Mass()}
    result = pde.Simulation(equation, record=record).run({"u": np.ones(16)}, until=1.0)
    assert {x.dtype for x in (result.state["u"], *result.records.values())} == {np.dtype("f4")}


def test_compiled_equals_eager():
    def gather(speed):
        source = pde.PointSource((2.2, 1.1), pde.ToneBurst(0.15, cycles=3))
        record = {"u": pde.Probes("u", at=[(4.0, 0.3)])}
        wave = pde.Wave(GRID, speed=speed, sources=source)
        return pde.Simulation(wave, dt=0.1, record=record).run(until=3.05).records["u"]

    speed = ws.asarray(1.5 + NOISE / 10)
    with ws.options(eager=True):
        expected = gather(speed).numpy()
    for function in (gather, ws.function(gather)):
        np.testing.assert_allclose(function(speed).numpy(), expected, atol=1e-14)


def test_editing_an_array_later_changes_nothing():
    speed = np.ones(GRID.shape)
    simulation = pde.Simulation(pde.Wave(GRID, speed=speed))
    dt = simulation.dt
    speed *= 5
    assert simulation.dt == dt


def test_one_source_with_many_positions_equals_many_sources():
    at, delays = [(1.0, 1.0), (3.3, 0.2), (5.1, 1.9)], np.array([0.5, 1.0, 2.0])

    def final(sources):
        with ws.options(eager=True):
            simulation = pde.Simulation(pde.Wave(GRID, speed=2.0, sources=sources))
            return simulation.run(until=3.0).state["u"].numpy()

    together = final(pde.PointSource(at, pde.Ricker(0.2, delays, amplitude=delays)))
    signals = [lambda t, d=d: d * pde.Ricker(0.2)(t + 7.5 - d) for d in delays]
    np.testing.assert_allclose(
        final(list(map(pde.PointSource, at, signals, strict=True))), together, atol=1e-12
    )


def test_signals():
    t = np.linspace(-1, 4, 51)
    assert pde.Ricker(10.0, 0.15)(0.15).item() == 1
    assert pde.Ricker(1 / np.pi, 0.0)(0.5**0.5).item() == pytest.approx(0, abs=1e-15)
    burst = np.sin(4 * np.pi * (t - 1)) * np.sin(np.pi * (t - 1) / 2) ** 2 * (abs(t - 2) < 1)
    np.testing.assert_allclose(pde.ToneBurst(2.0, 4, delay=1.0)(t).numpy(), burst, atol=1e-14)
    table = [0, 0.55, 3.05], [1.0, -2.0, 5.0]
    np.testing.assert_allclose(pde.Tabulated(*table)(t).numpy(), np.interp(t, *table))
    silent = pde.Tabulated(*table, outside="zero")(t).numpy()
    np.testing.assert_allclose(silent, np.interp(t, *table, left=0, right=0))
    steps = pde.Tabulated(*table, interpolation="previous")([-1, 0.5, 0.55, 3, 9])
    assert steps.numpy().tolist() == [1, 1, -2, -2, 5]


@pytest.mark.parametrize("boundary", ["periodic", pde.Neumann(), pde.Robin(1.0, 1.0, 2.0)])
def test_probes_read_a_smooth_field_anywhere(boundary):
    grid = pde.Grid((40, 30), bounds=[(0, 2 * np.pi)] * 2, boundary=boundary)
    at = np.random.default_rng(0).uniform(0, 2 * np.pi, (200, 2))
    at[:2] = [(0, 0), (2 * np.pi, 0.01)]
    record = {kind: pde.Probes("u", at, interpolation=kind) for kind in ("sinc", "linear")}
    x, y = grid.coordinates
    result = pde.Simulation(pde.Diffusion(grid), record=record).run(
        np.cos(2 * x) * np.cos(y), steps=0
    )
    exact = np.cos(2 * at[:, 0]) * np.cos(at[:, 1])
    np.testing.assert_allclose(result.records["sinc"].numpy()[0], exact, atol=1.5e-3)
    np.testing.assert_allclose(result.records["linear"].numpy()[0], exact, atol=2e-2)


@pytest.mark.filterwarnings("error")
def test_a_source_too_fine_for_the_grid_is_flagged():
    def wave(order, frequency):
        source = pde.PointSource((300.0, 30.0), pde.Ricker(frequency))
        return pde.Wave(pde.Grid((60, 20), spacing=15.0, order=order), speed=1500.0, sources=source)

    wave(8, 10.0)
    for order, frequency in [(2, 10.0), (8, 20.0)]:
        with pytest.warns(pde.AccuracyWarning, match="samples per wavelength"):
            wave(order, frequency)


def run_own(rates, **options):
    return pde.Simulation(pde.Equation(GRID, rates, **options), dt=0.1).run({"u": 0.0}, steps=1)


def record(**entries):
    return pde.Simulation(pde.Wave(GRID), record=entries)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pde.Wave(GRID, speed=-1.0), "speed must be finite and positive, but is -1"),
        (lambda: pde.Wave(GRID, speed=np.where(NOISE > 1.3, np.nan, 1)), r"nan at index \(0, 6\)"),
        (lambda: pde.Wave(GRID, speed=np.ones((9, 12))), r"speed has shape \(9, 12\).*transpose"),
        (lambda: pde.Wave(GRID, speed=np.ones(9)), r"speed has shape \(9,\)"),
        (lambda: pde.Wave(GRID, speed="fast"), "speed must be a real number"),
        (lambda: pde.Wave(GRID, damping=-0.1), "damping must be finite and not negative"),
        (lambda: pde.Acoustic(GRID, speed=1.0, density=0.0), "density must be"),
        (lambda: pde.Diffusion(GRID, diffusivity=-1.0), "diffusivity must be"),
        (
            lambda: pde.Wave(GRID, sources=pde.PointSource((9, 1), 1.0)),
            r"\(9.0, 1.0\) is outside.*5.75",
        ),
        (lambda: pde.Wave(GRID, sources=pde.PointSource((1, 1, 1), 1.0)), r"needs at=\(x, y\)"),
        (lambda: record(a=pde.Probes("u", at=[(1, 1), (1, -1)])), r"\(1.0, -1.0\) is outside"),
        (lambda: record(a=pde.Probes("p", at=(1, 1))), "Unknown field 'p'.*'u', 'ut'"),
        (lambda: record(a="u"), "record takes Probes"),
        (lambda: record().run({"v": 1.0}, steps=1), "Unknown field 'v'.*'u', 'ut'"),
        (lambda: record().run({"u": np.nan}, steps=1), "initial 'u' must be finite"),
        (lambda: record().run(), "either until="),
        (lambda: record().run(until=-1.0), "before the start"),
        (lambda: record().run(steps=2.5), "whole number"),
        (
            lambda: record().run(steps=1, output=pde.Snapshots("x.h5", fields="h")),
            "Unknown field 'h'",
        ),
        (lambda: pde.Simulation(pde.Wave(GRID), dt=0.0), "dt must be finite and positive"),
        (lambda: pde.Simulation(pde.Wave(GRID), integrator="rk4"), r"RK4\(\)"),
        (lambda: run_own(lambda t, s: {"v": 0.0}), r"each of \['u'\], but returned \['v'\]"),
        (lambda: run_own(lambda t, s: {"u": np.ones(9)}), r"rate of 'u' has shape \(9,\)"),
        (lambda: run_own(lambda t, s: s, damping={"w": 1.0}), "Unknown field 'w'"),
        (lambda: pde.Probes("u", (1, 1), every=2, times=[1.0]), "not both"),
        (lambda: pde.Tabulated([0, 2, 1], [1, 1, 1]), "must increase"),
        (lambda: pde.Ricker(-5.0), "frequency must be finite and positive"),
    ],
)
def test_bad_input_is_named(mistake, message):
    with pytest.raises((pde.SetupError, ShapeError), match=message):
        mistake()
