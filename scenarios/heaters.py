"""Fit a model of two heaters and their sensors to a rig's log, with error bars.

The log is APMonitor's, from its Temperature Control Lab, and is not included. Writes heaters.png.
"""

import argparse
import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _datasets

DT = 0.25  # s


class Log(NamedTuple):
    """Times in s, and as (time, heater) the power in % and the temperature in °C."""

    times: np.ndarray
    power: np.ndarray
    temperature: np.ndarray


def read_log(path: Path) -> Log:
    """The columns Time, Heater 1 and 2 and Temperature 1 and 2, or else Q1, Q2, T1 and T2."""
    table = ws.read_table(path, strict=False)

    def pair(name: str, short: str) -> np.ndarray:
        name = short if f"{short}1" in table and f"{name} 1" not in table else name
        return np.column_stack([_datasets.readings(table, f"{name} {i}") for i in (1, 2)])

    power = pair("Heater", "Q")
    # A heater keeps its setting through a gap in the log.
    known = np.where(np.isfinite(power), np.arange(len(power))[:, None], 0)
    power = np.nan_to_num(np.take_along_axis(power, np.maximum.accumulate(known), axis=0))
    return Log(_datasets.log_times(table), power, pair("Temperature", "T"))


def temperatures(log: Log, *, gain: Any, cooling: Any, coupling: Any, lag: Any, rest: Any) -> Any:
    """What the sensors read, as (time, heater).

    Args:
        log: The times, and the heaters' settings.
        gain: How fast each heater warms, in K/s for each 1% of power.
        cooling: The rate of loss to the room, in 1/s.
        coupling: The rate of exchange between the heaters, in 1/s.
        lag: The time that a sensor takes to follow its heater, in s.
        rest: What each sensor reads with the rig cold, in °C.
    """
    _datasets.check_duration(log.times[-1], DT)
    power = pde.Tabulated(log.times, log.power, interpolation="previous")

    def rates(t: Any, state: dict[str, Any]) -> dict[str, Any]:
        heater, sensor = state["heater"], state["sensor"]  # above the room's temperature
        exchange = coupling * (ws.flip(heater) - heater)
        return {
            "heater": gain * power(t) - cooling * heater + exchange,
            "sensor": (heater - sensor) / lag,
        }

    record = {"sensors": pde.Probes("sensor", times=log.times)}
    rig = pde.Simulation(pde.Equation(None, rates), dt=DT, record=record)
    cold = {"heater": np.zeros(2), "sensor": np.zeros(2)}
    return rest + rig.run(cold, until=log.times[-1]).records["sensors"]


def calibrate(log: Log) -> ws.fitting.FitResult:
    """The fit. Its residuals drift slowly, so the error bars must allow for autocorrelation."""
    parameters = {
        "gain": ws.Parameter(np.full(2, 0.005), log=True),
        "cooling": ws.Parameter(0.01, log=True),
        "coupling": ws.Parameter(0.001, bounds=(0.0, 1.0)),
        "lag": ws.Parameter(10.0, bounds=(4 * DT, None)),
        "rest": np.nanmin(log.temperature, axis=0),
    }
    model = functools.partial(temperatures, log)
    return ws.fit(model, parameters, observed=log.temperature, time_axis=0, derivatives="exact")


def draw(path: Path, log: Log, fitted: np.ndarray) -> None:
    """Plot the temperatures and their fit, the residuals and the heaters' settings."""
    with ws.plot.figure(path, size=(9, 7)) as figure:
        top, middle, bottom = figure.subplots(3, 1, sharex=True, height_ratios=(3, 1.2, 1))
        for i, color in enumerate(("C3", "C0")):
            measured = log.temperature[:, i]
            top.plot(log.times, measured, ".", color=color, alpha=0.3, label=f"sensor {i + 1}")
            top.plot(log.times, fitted[:, i], "k", linewidth=1, label="fit" if i else None)
            middle.plot(log.times, measured - fitted[:, i], color=color, linewidth=1)
            bottom.step(log.times, log.power[:, i], color=color, where="post")
        top.set(title="Two heaters", ylabel="temperature (°C)")
        top.legend()
        middle.axhline(0, color="0.6", linewidth=1)
        middle.set(ylabel="data - fit (K)")
        bottom.set(xlabel="time (s)", ylabel="power (%)")


def main(options: argparse.Namespace) -> None:
    """Fit the log, and print the report."""
    log = read_log(options.log)
    result = calibrate(log)
    print(result.report())
    print("gain is in K/s per %, cooling and coupling in 1/s, lag in s and rest in degrees C.")

    picture = options.out / "heaters.png"
    ws.mpi.on_first(draw, picture, log, result.fitted)
    print(f"Wrote {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The log."""
    parser.add_argument(
        "log", type=Path, metavar="FILE", help="times, two heaters' settings and two temperatures"
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
