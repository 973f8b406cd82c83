"""Recover a pond's wave speed and damping from noisy buoy records, by gradient descent.

The gradient goes back through every step of the simulation. Writes fit-pond.png.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde

TRUTH = {"speed": 0.30, "damping": 0.50}  # m/s, 1/s
GUESS = {"speed": 0.25, "damping": 1.20}
DT = 0.015  # s, which is stable up to 0.7 m/s
STEPS = 300
NOISE = 0.05  # mm
ITERATIONS = 120

GRID = pde.Grid(shape=(64, 64), bounds=[(0.0, 1.0), (0.0, 1.0)])
BUOYS = [(x, y) for x in (0.15, 0.38, 0.62, 0.85) for y in (0.2, 0.5, 0.8)]


def buoy_heights(speed: float | ws.Tensor, damping: float | ws.Tensor) -> ws.Tensor:
    """The height in mm at each buoy after a splash, shaped (time, buoy)."""
    x, y = GRID.axes
    splash = 20 * np.exp(-((x[:, None] - 0.3) ** 2 + (y - 0.4) ** 2) / 0.1**2)
    wave = pde.Wave(GRID, speed=speed, damping=damping)
    simulation = pde.Simulation(wave, dt=DT, record={"buoys": pde.Probes("u", at=BUOYS)})
    return simulation.run({"u": splash}, steps=STEPS).records["buoys"]


def draw(
    path: Path, observed: np.ndarray, result: ws.fitting.FitResult, estimates: list[dict]
) -> None:
    """Plot the descent, and the fit at two of the buoys."""
    times = DT * np.arange(STEPS + 1)
    guessed, fitted = (buoy_heights(**values).numpy() for values in (GUESS, result.values))
    with ws.plot.figure(path, size=(11, 6.5)) as figure:
        (loss_ax, estimate_ax), buoy_axes = figure.subplots(2, 2)
        loss_ax.semilogy(result.history / observed.size, color="black", label="misfit")
        loss_ax.axhline(NOISE**2, color="0.6", linestyle=":", label="noise")
        loss_ax.set(title="Loss", xlabel="iteration", ylabel="mean squared error (mm²)")
        for name, truth in TRUTH.items():
            estimate_ax.plot([values[name] / truth for values in estimates], label=name)
        estimate_ax.axhline(1, color="0.6", linestyle=":")
        estimate_ax.set(title="Estimates", xlabel="iteration", ylabel="estimate / truth")
        for ax, buoy in zip(buoy_axes, (2, 10), strict=True):
            ax.plot(times, observed[:, buoy], ".", color="0.65", label="observed")
            ax.plot(times, guessed[:, buoy], "C3--", linewidth=1, label="first guess")
            ax.plot(times, fitted[:, buoy], "C0", label="fit")
            ax.set(title=f"Buoy at {BUOYS[buoy]} m", xlabel="time (s)", ylabel="height (mm)")
        for ax in figure.axes:
            ax.legend()


def main(options: argparse.Namespace) -> None:
    """Make noisy records of a known pond, and find its parameters from them alone."""
    heights = buoy_heights(**TRUTH).numpy()
    observed = heights + np.random.default_rng(options.seed).normal(0, NOISE, heights.shape)

    estimates = [GUESS]
    result = ws.fit(
        buoy_heights,
        {name: ws.Parameter(value, log=True) for name, value in GUESS.items()},
        observed=observed,
        time_axis=0,
        method=ws.optimizers.Adam(0.05, beta_1=0.7),  # Leave it out for a faster trust region.
        iterations=ITERATIONS,
        callback=lambda step: estimates.append(step.values),
    )
    print(result.report(), end="\n\n")
    for name, value in result.values.items():
        error = value / TRUTH[name] - 1
        print(
            f"{name} = {value:.4f}  (true {TRUTH[name]}, guess {GUESS[name]}, error {error:+.2%})"
        )

    picture = options.out / "fit-pond.png"
    ws.mpi.on_first(draw, picture, observed, result, estimates)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
