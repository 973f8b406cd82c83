"""Send a plane wave through two slits, and compare its fringes with Young's angles.

Lengths are in wavelengths and times in periods. Writes double-slit.h5, .gif and .png.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _runs

SHAPE, BOUNDS = (288, 288), [(-3.0, 21.0), (-12.0, 12.0)]
SEPARATION, WIDTH = 3.0, 0.5  # of the slits
RADIUS = 11.5  # of the arc of probes
ANGLES = np.linspace(-60, 60, 241)
DT, DURATION = 1 / 40, 36.25
UNITS = {"x": "wavelengths", "y": "wavelengths", "time": "periods"}


def barrier() -> np.ndarray:
    """True in the cells of a thin wall at x = 0, with two gaps."""
    x, y = pde.Grid(SHAPE, bounds=BOUNDS).coordinates
    return (x > -0.25) & (x < 0) & (np.abs(np.abs(y) - SEPARATION / 2) > WIDTH / 2)


def experiment() -> pde.Simulation:
    """A line of sources, the wall, and an arc of probes read through the last period."""
    grid = pde.Grid(
        SHAPE,
        bounds=BOUNDS,
        order=4,
        dtype=ws.float32,
        boundary=pde.Absorbing(),
        obstacles=barrier(),
    )
    x, y = grid.axes

    def tone(t: ws.Tensor) -> ws.Tensor:
        return np.pi * ws.tanh(t / 2) ** 2 * ws.sin(2 * np.pi * t) * grid.spacing[1]

    line = pde.PointSource(at=[(x[0], height) for height in y], signal=tone)
    arc = RADIUS * np.stack([np.cos(np.radians(ANGLES)), np.sin(np.radians(ANGLES))], axis=1)
    screen = pde.Probes("u", at=arc, times=DURATION - np.arange(20) / 20)
    return pde.Simulation(pde.Wave(grid, sources=line), dt=DT, record={"screen": screen})


def draw(path: Path, u: np.ndarray, intensity: np.ndarray, young: np.ndarray) -> None:
    """Plot the wave, and its intensity along the arc."""
    extent = (*BOUNDS[0], *BOUNDS[1])
    with ws.plot.figure(path, size=(10, 4.6)) as figure:
        field, fringes = figure.subplots(1, 2)
        field.imshow(u.T, origin="lower", extent=extent, cmap="RdBu_r", vmin=-0.12, vmax=0.12)
        wall = np.where(barrier(), 1.0, np.nan)
        field.imshow(wall.T, origin="lower", extent=extent, cmap="gray", interpolation="nearest")
        field.plot(RADIUS * np.cos(np.radians(ANGLES)), RADIUS * np.sin(np.radians(ANGLES)), "k:")
        field.set(title="The wave", xlabel="x (wavelengths)", ylabel="y (wavelengths)")
        fringes.plot(intensity / intensity.max(), ANGLES, label="simulated")
        fringes.hlines(young, 0, 1.05, "0.5", "dashed", label="Young's maxima")
        fringes.set(title="Along the dotted arc", xlabel="intensity", ylabel="angle (degrees)")
        fringes.legend(loc="upper right", framealpha=1)


def main(options: argparse.Namespace) -> None:
    """Run the experiment, and print where the bright fringes are."""
    frames, movie, picture = (options.out / f"double-slit.{kind}" for kind in ("h5", "gif", "png"))
    output = pde.Snapshots(frames, fields=["u"], every=14, units=UNITS)
    result = _runs.run("double-slit", options, experiment(), {}, until=DURATION, output=output)

    intensity = np.mean(result.records["screen"].numpy() ** 2, axis=0)
    young = np.degrees(np.arcsin(np.arange(-2, 3) / SEPARATION))
    for angle in young[2:]:
        found = ANGLES[np.argmax(intensity * (np.abs(ANGLES - angle) < 8))]
        print(f"Bright fringe at {found:.1f} degrees (Young: {angle:.1f})")

    if ws.mpi.rank() == 0 and _runs.is_left(options, movie, frames):
        with pde.open(frames) as saved:
            ws.plot.animate(saved["u"], movie, fps=20, style=ws.plot.Colors(limits=(-0.15, 0.15)))
    ws.mpi.on_first(draw, picture, result.state["u"].numpy(), intensity, young)
    print(f"Wrote {frames}, {movie} and {picture}")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main))
