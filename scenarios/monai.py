"""Run the Monai valley tsunami up its beach, and compare it with the wave tank's gauges.

The measurements are CRIEPI's, and are not included. Writes monai.h5 and monai.png.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _datasets, _runs

GAUGES = [(4.521, 1.196), (4.521, 1.696), (4.521, 2.196)]  # m
CHANNELS = (5, 7, 9)
DURATION = 22.5  # s
PICTURED = 16.5  # s, just before the highest run-up
FRICTION = 0.01  # Manning's coefficient for a smooth model


def set_up(tank: _datasets.Tank, coarsen: int) -> tuple[np.ndarray, pde.Simulation, dict[str, Any]]:
    """The bed on every `coarsen`th sample, the simulation over it, and still water."""
    bed = tank.bed[::coarsen, ::coarsen]
    paddle = pde.IncidentWave(pde.Tabulated(*tank.incident.T), level=0.0)
    grid = pde.Grid(
        bed.shape, spacing=coarsen * tank.spacing, dtype=ws.float32, boundary={"x-": paddle}
    )
    record = {
        "gauges": pde.Probes("h", at=GAUGES, every=8, interpolation="linear"),
        "depth": pde.Probes("h", every=200),
    }
    water = pde.ShallowWater(grid, bed=bed, friction=FRICTION)
    return bed, pde.Simulation(water, record=record), {"h": np.maximum(-bed, 0)}


def surface(result: pde.Result) -> np.ndarray:
    """Rows of the time and each gauge's rise in cm, as the measurements have them."""
    depths = result.records["gauges"].numpy()
    return np.column_stack([result.times["gauges"], 100 * (depths - depths[0])])


def peaks(rows: np.ndarray) -> np.ndarray:
    """Each gauge's greatest height during the run, and its time."""
    rows = rows[rows[:, 0] <= DURATION]
    return np.column_stack([rows[:, 1:].max(axis=0), rows[rows[:, 1:].argmax(axis=0), 0]])


def draw(path: Path, tank: _datasets.Tank, bed: np.ndarray, result: pde.Result) -> None:
    """Plot the water as it runs up, beside the three gauges."""
    frame = np.argmin(np.abs(result.times["depth"] - PICTURED))
    depth, simulated = result.records["depth"][frame].numpy(), surface(result)
    width, height = (np.array(tank.bed.shape) - 1) * tank.spacing
    with ws.plot.figure(path, size=(12, 4.4)) as figure:
        figure.set_layout_engine("constrained")
        axes = figure.subplot_mosaic([["map", f"{k}"] for k in CHANNELS[::-1]], width_ratios=(3, 2))
        place: dict[str, Any] = {"origin": "lower", "extent": (0, width, 0, height)}
        axes["map"].imshow(bed.T, cmap="YlOrBr", vmin=-0.05, vmax=0.2, **place)
        water = np.where(depth > 1e-3, 100 * (depth + bed), np.nan)
        image = axes["map"].imshow(water.T, cmap="GnBu", vmin=-2, vmax=6, **place)
        figure.colorbar(image, ax=axes["map"], label="surface (cm)")
        title = f"The tank at {result.times['depth'][frame]:.1f} s"
        axes["map"].set(title=title, xlabel="x (m)", ylabel="y (m)")
        for column, (channel, position) in enumerate(zip(CHANNELS, GAUGES, strict=True), start=1):
            axes["map"].plot(*position, "k.")
            axes["map"].annotate(f"{channel} ", position, ha="right", va="center")
            ax = axes[f"{channel}"]
            ax.plot(*tank.measured[:, [0, column]].T, color="0.55", label="measured")
            ax.plot(*simulated[:, [0, column]].T, label="simulated")
            ax.set(xlim=(10, DURATION), ylim=(-1.5, 5), ylabel=f"gauge {channel} (cm)")
            ax.tick_params(labelbottom=channel == CHANNELS[0])
        axes["9"].legend(loc="upper left")
        axes["5"].set(xlabel="time (s)")


def main(options: argparse.Namespace) -> None:
    """Run the tank, and print the simulated peaks beside the measured ones."""
    tank = _datasets.monai(options.folder)
    bed, simulation, still = set_up(tank, options.coarsen)
    result = _runs.run("monai", options, simulation, still, until=DURATION)
    rows = surface(result)
    for channel, found, measured in zip(CHANNELS, peaks(rows), peaks(tank.measured), strict=True):
        print(
            f"Gauge {channel}: {found[0]:.3f} cm at {found[1]:.2f} s  "
            f"(measured {measured[0]:.3f} cm at {measured[1]:.2f} s)"
        )

    gauges, picture = options.out / "monai.h5", options.out / "monai.png"
    ws.mpi.on_first(
        ws.storage.save_frames,
        gauges,
        {"surface": rows[:, 1:]},
        axes={"gauge": CHANNELS},
        times=rows[:, 0],
        units={"surface": "cm", "time": "s"},
        attributes={"coarsen": options.coarsen, "friction": FRICTION},
    )
    ws.mpi.on_first(draw, picture, tank, bed, result)
    print(f"Wrote {gauges} and {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The data, and the resolution."""
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="holds the benchmark's three files"
    )
    parser.add_argument(
        "--coarsen",
        type=int,
        choices=(1, 2, 3, 4),
        default=2,
        help="use every Nth sample of the bed (2)",
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
