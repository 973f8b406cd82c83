"""Recover a map of wave speeds from shot records, by full-waveform inversion.

With no FILE it finds a fast disc inside a ring of sensors. With the Marmousi model, which is IFP's
and is not included, it starts from a blurred copy and takes minutes. Writes fwi.h5 and fwi.png.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import wavesim as ws
from wavesim import cli, inversion
from wavesim import solvers as pde
from wavesim.scenarios import _datasets

SPONGE = 40  # cells


class Stage(NamedTuple):
    """The highest frequency in Hz, and the stride of the coarser grid that suffices for it."""

    high: float | None
    stride: int


@dataclass(frozen=True)
class Survey:
    """A model, the shots over it, and how to invert them. Units are m and s."""

    true: np.ndarray  # indexed [x, depth]
    start: np.ndarray
    known: np.ndarray  # true where the speed is frozen
    bounds: tuple[float, float]
    spacing: float
    sources: np.ndarray
    receivers: np.ndarray
    frequency: float
    dt: float
    steps: int
    every: int  # steps between samples of a record
    iterations: dict[Stage, int]
    blockiness: float = 0.0  # the weight of the total variation


def disc() -> Survey:
    """Nine shots round a disc, heard by a ring of receivers."""
    x = 10.0 * np.arange(101)
    radius = np.hypot(x[:, None] - 500, x - 500)
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    ring = 500 + 20 * np.round(24 * np.stack([np.cos(angles), np.sin(angles)], axis=1))
    return Survey(
        true=np.where(radius <= 150, 3000, 2500).astype(np.float32),
        start=np.full(radius.shape, 2500, np.float32),
        known=radius > 400,
        bounds=(2000.0, 3500.0),
        spacing=10.0,
        sources=ring[::10],
        receivers=ring,
        frequency=10.0,
        dt=1.5e-3,
        steps=672,
        every=4,
        iterations={Stage(8.0, 2): 6, Stage(None, 1): 8},
        blockiness=5e-10,
    )


def marmousi(path: Path) -> Survey:
    """Fifteen shots in the water over the Marmousi model, blurred over 300 m for a start."""
    true, (slowest, fastest) = _datasets.marmousi(path), (1400.0, 5800.0)
    if true.min() < slowest or true.max() > fastest:
        raise _datasets.DataError(
            f"{path} has speeds from {true.min():g} to {true.max():g} m/s. The Marmousi model's "
            f"lie between {slowest:g} and {fastest:g}, and the time step is chosen for those."
        )
    water = np.broadcast_to(np.logical_and.accumulate(np.ptp(true, axis=0) == 0), true.shape)
    return Survey(
        true=true,
        start=np.where(water, true, inversion.smooth(true, 300.0, spacing=15.0).numpy()),
        known=water,
        bounds=(slowest, fastest),
        spacing=15.0,
        sources=np.array([(x, 60.0) for x in range(300, 9000, 600)]),
        receivers=np.array([(x, 60.0) for x in range(0, 9001, 60)]),
        frequency=5.0,
        dt=1.4e-3,
        steps=2880,
        every=16,
        iterations={Stage(2.5, 4): 15, Stage(4.0, 4): 30, Stage(6.0, 2): 30, Stage(10.0, 2): 30},
    )


def gathers(survey: Survey, speed: ws.Tensor, stride: int = 1) -> ws.Tensor:
    """Each shot's record, as (shot, time, receiver), from a grid `stride` times as coarse."""
    if stride > 1:
        speed = inversion.smooth(speed, stride / 2)[::stride, ::stride]
    earth = pde.Grid(
        speed.shape,
        spacing=survey.spacing * stride,
        order=8,
        dtype=ws.float32,
        boundary=pde.Sponge(SPONGE // stride),
    )
    line = {"line": pde.Probes("u", at=survey.receivers, every=survey.every // stride)}

    def shot(position: ws.Tensor) -> ws.Tensor:
        source = pde.PointSource(at=position, signal=pde.Ricker(survey.frequency))
        wave = pde.Wave(earth, speed=speed, sources=source, max_speed=survey.bounds[1])
        simulation = pde.Simulation(wave, dt=survey.dt * stride, record=line)
        return simulation.run(steps=survey.steps // stride).records["line"]

    return ws.map(shot, survey.sources)


def invert(survey: Survey, observed: ws.Tensor, checkpoints: Path) -> inversion.StagedResult:
    """Fit the records from their low frequencies to their high ones."""
    gain = np.linspace(0, 1, observed.shape[1], dtype=np.float32)[:, None]  # for late echoes

    def prepared(traces: ws.Tensor, stage: Stage) -> ws.Tensor:
        faded = inversion.taper(gain * traces, (0, 0.05), time_axis=1)
        return inversion.bandpass(faded, survey.dt * survey.every, high=stage.high, time_axis=1)

    def loss(stage: Stage, speed: ws.Tensor) -> ws.Tensor:
        # A coarse grid smears the source's top frequencies, which the filter then takes out.
        with warnings.catch_warnings(action="ignore", category=pde.AccuracyWarning):
            predicted = gathers(survey, speed, stage.stride)
        misfit = inversion.l2_misfit(prepared(predicted, stage), prepared(observed, stage))
        variation = inversion.total_variation(speed, spacing=survey.spacing, rounding=0.1)
        return misfit + survey.blockiness * variation

    return inversion.in_stages(
        loss,
        {"speed": ws.Parameter(survey.start, bounds=survey.bounds, fixed=survey.known, log=True)},
        survey.iterations.keys(),
        iterations=list(survey.iterations.values()),
        progress=True,
        checkpoint=checkpoints,
    )


def draw(path: Path, survey: Survey, result: inversion.StagedResult) -> None:
    """Plot the three models on one scale, and the loss of each stage."""
    models = {"True": survey.true, "Starting": survey.start, "Recovered": result.values["speed"]}
    width, depth = (np.array(survey.true.shape) - 1) * survey.spacing / 1000
    speeds = np.array(list(models.values())) / 1000
    style = {"vmin": speeds.min(), "vmax": speeds.max(), "cmap": "turbo", "aspect": "auto"}
    with ws.plot.figure(path, size=(11, 5) if width > depth else (8, 7)) as figure:
        *maps, descent = figure.subplots(2, 2).flat
        for ax, name, speed in zip(maps, models, speeds, strict=True):
            image = ax.imshow(speed.T, extent=(0, width, depth, 0), **style)
            ax.set(title=f"{name} model", xlabel="x (km)", ylabel="depth (km)")
        figure.colorbar(image, ax=maps[1], label="speed (km/s)")
        maps[1].plot(*survey.receivers.T / 1000, "w.", markersize=2)
        maps[1].plot(*survey.sources.T / 1000, "r*", clip_on=False)
        done = 0
        for stage, found in zip(result.stages, result.results, strict=True):
            history = np.asarray(found.history)
            label = f"up to {stage.high:g} Hz" if stage.high else "all frequencies"
            descent.semilogy(done + np.arange(len(history)), history / history[0], label=label)
            done += len(history) - 1
        descent.set(title="Loss of each stage", xlabel="iteration", ylabel="share of its start")
        descent.set_ylim(top=2.5)
        descent.legend(loc="upper center", ncols=4, fontsize="x-small")


def main(options: argparse.Namespace) -> None:
    """Record shots over the true model, and recover it from them and the start alone."""
    survey = marmousi(options.model) if options.model else disc()
    checkpoints = options.out / ".checkpoints" / ("fwi-marmousi" if options.model else "fwi")
    if not options.resume and ws.mpi.rank() == 0:
        for old in checkpoints.glob("stage-*.h5"):
            old.unlink()

    observed = gathers(survey, ws.asarray(survey.true))
    result = invert(survey, observed, checkpoints)

    # Judged on the records as they are: on the full grid, with no gain and no filter.
    models = {"start": survey.start, "recovered": result.values["speed"]}
    before, after = (
        inversion.l2_misfit(gathers(survey, ws.asarray(speed)), observed).item()
        for speed in models.values()
    )
    print(f"The misfit fell {before / after:.1f}-fold, from {before:.4g} to {after:.4g}.")
    before, after = (np.sqrt(np.mean((speed - survey.true) ** 2)) for speed in models.values())
    print(
        f"The model error fell by {1 - after / before:.1%}, from {before:.1f} to {after:.1f} m/s."
    )

    saved, picture = options.out / "fwi.h5", options.out / "fwi.png"
    ws.mpi.on_first(ws.save, saved, {"true": survey.true, **models, "spacing": survey.spacing})
    ws.mpi.on_first(draw, picture, survey, result)
    print(f"Wrote {saved} and {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The model."""
    parser.add_argument(
        "model", nargs="?", type=Path, metavar="FILE", help="Marmousi: 601 x 221 raw float32 speeds"
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
