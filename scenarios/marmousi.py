"""Fire a seismic shot over the Marmousi model, and record its gather.

The model is IFP's, and is not included. Writes marmousi.h5 and marmousi.png.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _datasets, _runs

SPACING = 15.0  # m
DEPTH = 30.0  # m, of the source and the receivers
DT, DURATION = 1e-3, 4.0  # s


def shot(speed: np.ndarray, position: float) -> pde.Simulation:
    """A 10 Hz source at `position`, and a receiver every 30 m. The second axis is depth."""
    earth = pde.Grid(
        speed.shape, spacing=SPACING, order=8, dtype=ws.float32, boundary=pde.Absorbing()
    )
    source = pde.PointSource(at=(position, DEPTH), signal=pde.Ricker(frequency=10.0, delay=0.15))
    line = pde.Probes("u", at=[(x, DEPTH) for x in earth.axes[0][::2]], every=4)
    return pde.Simulation(
        pde.Wave(earth, speed=speed, sources=source), dt=DT, record={"gather": line}
    )


def draw(path: Path, speed: np.ndarray, position: float, gather: np.ndarray) -> None:
    """Plot the model above the gather, whose late arrivals are amplified."""
    width, depth = (np.array(speed.shape) - 1) * SPACING / 1000
    gained = gather * np.linspace(0, DURATION, len(gather))[:, None] ** 1.5
    clip = np.percentile(np.abs(gained), 96.5)
    with ws.plot.figure(path, size=(8, 8)) as figure:
        model, traces = figure.subplots(2, 1, sharex=True, height_ratios=(1, 2))
        image = model.imshow(speed.T / 1000, extent=(0, width, depth, 0), aspect="auto")
        figure.colorbar(image, ax=model, label="speed (km/s)")
        model.plot(position / 1000, DEPTH / 1000, "r*", markersize=14, clip_on=False)
        model.set(title="The Marmousi model and the source", ylabel="depth (km)")
        extent = (0, width, DURATION, 0)
        traces.imshow(gained, extent=extent, aspect="auto", cmap="gray", vmin=-clip, vmax=clip)
        traces.set(title="The gather, times $t^{1.5}$", xlabel="x (km)", ylabel="time (s)")


def main(options: argparse.Namespace) -> None:
    """Run one shot, and save its gather."""
    speed = _datasets.marmousi(options.model)
    result = _runs.run("marmousi", options, shot(speed, options.source), {}, until=DURATION)

    gather, picture = options.out / "marmousi.h5", options.out / "marmousi.png"
    traces = result.records["gather"].numpy()
    ws.mpi.on_first(
        ws.storage.save_frames,
        gather,
        {"gather": traces},
        axes={"x": SPACING * np.arange(0, len(speed), 2)},
        times=result.times["gather"],
        units={"x": "m", "time": "s"},
        attributes={"source": options.source, "depth": DEPTH},
    )
    ws.mpi.on_first(draw, picture, speed, options.source, traces)
    print(f"Wrote {gather} and {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The model, and where to fire."""
    parser.add_argument("model", type=Path, metavar="FILE", help="601 x 221 raw float32 speeds")
    parser.add_argument("--source", type=float, default=4500.0, metavar="X", help="in m (4500)")


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
