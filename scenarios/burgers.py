"""Steepen a sine into a shock with Burgers' equation, and differentiate its slope.

The case is that of Basdevant and others (1986). Writes burgers.png.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _runs

VISCOSITY = 0.01 / np.pi
STEEPEST = 1.6037 / np.pi  # the time at which the shock is steepest
REFERENCE = -152.00516  # its slope then
GRID = pde.Grid(2048, bounds=[(-1.0, 1.0)], order=6, boundary="periodic")
SINE = {"u": -np.sin(np.pi * GRID.axes[0])}


def burgers(viscosity: float | ws.Tensor) -> pde.Simulation:
    """`u_t + (u**2 / 2)_x = viscosity * u_xx`, recording `u` and its slope at x = 0."""

    def rates(t: ws.Tensor, state: dict[str, ws.Tensor]) -> dict[str, ws.Tensor]:
        u = state["u"]
        return {"u": viscosity * GRID.laplacian(u) - GRID.derivative(u * u / 2)}

    record = {
        "u": pde.Probes("u", every=2000),
        "slope": pde.Record(lambda t, state: central_slope(state["u"]), every=100),
    }
    return pde.Simulation(pde.Equation(GRID, rates), dt=1e-4, record=record)


def central_slope(u: ws.Tensor) -> ws.Tensor:
    """The slope on the cell face at x = 0."""
    return GRID.derivative_to_faces(u)[GRID.shape[0] // 2]


def draw(path: Path, result: pde.Result) -> None:
    """Plot the profiles, and the slope through time."""
    with ws.plot.figure(path) as figure:
        profiles, slopes = figure.subplots(1, 2)
        for t, u in zip(result.times["u"], result.records["u"].numpy(), strict=True):
            profiles.plot(GRID.axes[0], u, color=(0.9 * t, 0.35, 0.9 - 0.8 * t), label=f"t = {t:g}")
        profiles.set(title="A sine steepens and decays", xlabel="x", ylabel="u")
        slopes.plot(result.times["slope"], result.records["slope"].numpy(), label="simulated")
        slopes.plot(STEEPEST, REFERENCE, "ko", label="reference")
        slopes.set(title="The slope at x = 0", xlabel="t", ylabel="du/dx")
        profiles.legend()
        slopes.legend()


def main(options: argparse.Namespace) -> None:
    """Print the steepest slope, and how it changes with the viscosity."""

    def steepest_slope(viscosity: ws.Tensor) -> ws.Tensor:
        return central_slope(burgers(viscosity).run(SINE, until=STEEPEST).state["u"])

    slope, change = ws.jvp(steepest_slope, (VISCOSITY,), (1.0,))
    print(f"slope = {slope.item():.4f}  (reference {REFERENCE})")
    print(f"d slope / d viscosity = {change.item():.0f}")

    picture = options.out / "burgers.png"
    result = _runs.run("burgers", options, burgers(VISCOSITY), SINE, until=1.0)
    ws.mpi.on_first(draw, picture, result)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
