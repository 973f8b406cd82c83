"""Find a heated rod's diffusivity and heat loss from a file of sensor readings, with error bars.

The rod starts at the room's temperature, is heated at one end and is insulated at the other. FILE
has a column of times and one for each sensor, headed by its distance from the heated end, as in
"T at 20 mm". With no FILE, a simulated log is written and fitted. Writes calibrate.png.
"""

import argparse
import functools
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _datasets

CELLS = 60
FASTEST = 2e-4  # m²/s, which is above silver's diffusivity and sets the time step
MILLIMETRES = {"mm": 1, "cm": 10, "m": 1000}

# The simulated rod is aluminium.
TRUTH = {"diffusivity": 9.7e-5, "cooling": 2.0e-3, "room": 21.0}  # m²/s, 1/s, °C
SENSORS = (20, 60, 110, 180, 260)  # mm
NOISE, MEMORY = 0.1, 0.8  # K, and the share of it that carries over to the next reading


class Log(NamedTuple):
    """Times in s, the sensors' positions in m, and temperatures in °C as (time, sensor)."""

    times: np.ndarray
    positions: np.ndarray
    temperature: np.ndarray


def rod(
    ends: tuple[float, float],
    heated: pde.Tabulated,
    times: np.ndarray,
    positions: np.ndarray,
    *,
    diffusivity: Any,
    cooling: Any,
    room: Any,
) -> ws.Tensor:
    """The temperatures as (time, position), with the first end held at `heated`."""
    grid = pde.Grid(CELLS, bounds=[ends], boundary={"x-": pde.Dirichlet(heated)})
    dt = 0.4 * ((ends[1] - ends[0]) / CELLS) ** 2 / FASTEST
    _datasets.check_duration(times[-1], dt)
    heat = pde.Diffusion(grid, diffusivity=diffusivity, damping=cooling, source=cooling * room)
    record = {"sensors": pde.Probes("u", at=positions, times=times)}
    simulation = pde.Simulation(heat, dt=dt, record=record)
    return simulation.run({"u": room}, until=times[-1]).records["sensors"]


def beyond_first_sensor(log: Log, length: float, **values: Any) -> ws.Tensor:
    """What the other sensors read. The first is the boundary, so the heater needs no model."""
    known = np.isfinite(log.temperature[:, 0])
    heated = pde.Tabulated(log.times[known], log.temperature[known, 0])
    return rod((log.positions[0], length), heated, log.times, log.positions[1:], **values)


def calibrate(log: Log, length: float) -> ws.fitting.FitResult:
    """The fit. A sensor's noise lingers from one reading to the next, hence `time_axis`."""
    parameters = {
        "diffusivity": ws.Parameter(2e-5, bounds=(None, FASTEST), log=True),
        "cooling": ws.Parameter(1e-3, bounds=(0.0, None)),
        "room": float(np.nanmin(log.temperature)),
    }
    model = functools.partial(beyond_first_sensor, log, length)
    return ws.fit(
        model, parameters, observed=log.temperature[:, 1:], time_axis=0, derivatives="exact"
    )


def write_simulated_log(path: Path, length: float, seed: int) -> None:
    """Heat a known rod in two bursts, and save its noisy sensors as a logger would."""
    times, positions = np.arange(0.0, 901.0, 2.0), np.array(SENSORS) * length / 300
    heater = pde.Tabulated([0, 60, 240, 360, 480, 540, 720, 900], [21, 70, 70, 30, 30, 60, 60, 35])
    exact = rod((0.0, length), heater, times, positions, **TRUTH).numpy()
    noise = np.random.default_rng(seed).normal(scale=NOISE, size=exact.shape)
    for row in range(1, len(noise)):
        noise[row] = MEMORY * noise[row - 1] + np.sqrt(1 - MEMORY**2) * noise[row]
    header = [
        "# SIMULATED by `wavesim run calibrate`, not measured. Format version 1.",
        f"# Made with {', '.join(f'{name} {value:g}' for name, value in TRUTH.items())}",
        ",".join(["Time (s)", *(f"T at {1000 * x:g} mm (degC)" for x in positions)]),
    ]
    rows = np.column_stack([times, exact + noise])
    np.savetxt(path, rows, fmt="%.2f", delimiter=",", header="\n".join(header), comments="")


def read_log(path: Path, length: float, millimetres: list[float] | None) -> Log:
    """The sensors, in order along the rod, at the given positions or at those in the headings."""
    table = ws.read_table(path, strict=False)
    times = _datasets.log_times(table)
    numeric = [i for i, kind in enumerate(table.kinds) if kind == "number"]
    sensors = [i for i in numeric if i != _datasets.time_column(table)]
    if millimetres is None:
        pattern = re.compile(r"(\d+(?:[.,]\d+)?)[ _]?(mm|cm|m)(?![a-z])", re.IGNORECASE)
        found = {i: match for i in sensors if (match := pattern.search(table.columns[i]))}
        sensors = list(found)
        millimetres = [
            float(match[1].replace(",", ".")) * MILLIMETRES[match[2].lower()]
            for match in found.values()
        ]
    positions = np.array(millimetres) / 1000
    if not 2 <= len(sensors) == len(positions):
        raise _datasets.DataError(
            f"A fit needs two or more sensors with a position each, but there are {len(positions)} "
            f"positions for {table!r}. Head each like 'T at 20 mm', or list all in --positions."
        )
    if len(set(positions)) < len(positions) or not np.all((positions >= 0) & (positions <= length)):
        raise _datasets.DataError(
            f"The sensors at {millimetres} mm must be apart, and on the rod of {1000 * length:g} "
            "mm. Check --positions and --length."
        )
    order = np.argsort(positions)
    columns = [_datasets.readings(table, sensors[i]) for i in order]
    return Log(times, positions[order], np.column_stack(columns))


def draw(path: Path, log: Log, fitted: np.ndarray, title: str) -> None:
    """Plot the sensors and their fit above the residuals."""
    with ws.plot.figure(path, size=(9, 6.5)) as figure:
        top, bottom = figure.subplots(2, 1, sharex=True, height_ratios=(3, 1))
        for i, x in enumerate(log.positions):
            label = f"{1000 * x:g} mm" + " (the boundary)" * (i == 0)
            top.plot(log.times, log.temperature[:, i], ".", markersize=5, alpha=0.5, label=label)
            if i:
                residuals = log.temperature[:, i] - fitted[:, i - 1]
                bottom.plot(log.times, residuals, f"C{i}", linewidth=0.7)
        top.plot(log.times, fitted, "k", linewidth=0.8)[0].set_label("fit")
        top.set(title=title, ylabel="temperature (°C)")
        top.legend(loc="upper left", bbox_to_anchor=(1, 1))
        bottom.axhline(0, color="0.6", linewidth=1)
        bottom.set(xlabel="time (s)", ylabel="data - fit (K)")


def main(options: argparse.Namespace) -> None:
    """Fit the log, and print the report."""
    path, length, simulated = options.log, options.length / 1000, options.log is None
    if not 0 < length < np.inf:
        raise _datasets.DataError(f"--length is in mm and above zero, not {options.length:g}.")
    if simulated:
        path = options.out / "calibrate-simulated.csv"
        ws.mpi.on_first(write_simulated_log, path, length, options.seed)
        print(f"No FILE was given, so this fits a simulated log: {path}")
    log = read_log(path, length, options.positions)
    result = calibrate(log, length)
    print(result.report())
    print("diffusivity is in m^2/s, cooling in 1/s and room in the sensors' unit.")
    if simulated:
        print("The log was made with", ", ".join(f"{k} = {v:g}" for k, v in TRUTH.items()))

    picture = options.out / "calibrate.png"
    title = "A heated rod" + " (simulated data)" * simulated
    ws.mpi.on_first(draw, picture, log, result.fitted, title)
    print(f"Wrote {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The log, and the rod."""
    parser.add_argument("log", type=Path, nargs="?", metavar="FILE", help="the sensors' readings")
    parser.add_argument("--length", type=float, default=300.0, metavar="MM", help="the rod's (300)")
    parser.add_argument(
        "--positions",
        type=float,
        nargs="+",
        metavar="MM",
        help="of the sensors, in the order of the columns, if the headings do not give them",
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
