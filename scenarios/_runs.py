"""What lets a scenario be stopped, and taken up again with --resume."""

import argparse
from pathlib import Path
from typing import Any

from wavesim import solvers as pde


def run(
    name: str, options: argparse.Namespace, simulation: pde.Simulation, initial: Any, **rest: Any
) -> pde.Result:
    """`simulation.run` with a progress bar and a checkpoint, or with --resume `simulation.resume`.

    The checkpoint stays when the run ends, so that it can be extended. It is no result, so it is
    kept out of sight.
    """
    checkpoint = pde.Checkpoint(options.out / ".checkpoints" / f"{name}.h5")
    start = simulation.resume if options.resume else simulation.run
    return start(initial, checkpoint=checkpoint, progress=True, **rest)


def is_left(options: argparse.Namespace, picture: Path, frames: Path) -> bool:
    """Whether `picture` is still to be drawn from `frames`."""
    drawn = picture.is_file() and picture.stat().st_mtime_ns > frames.stat().st_mtime_ns
    return not (options.resume and drawn)
