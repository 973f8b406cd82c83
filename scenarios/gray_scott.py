"""Grow a pattern from two chemicals that react and diffuse, as an equation of your own.

Writes gray-scott.h5, gray-scott.gif and gray-scott.png.
"""

import argparse
import sys

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _runs

PATTERNS = {"maze": (0.029, 0.057), "spots": (0.035, 0.065), "coral": (0.0545, 0.062)}
SPACING = 0.01


def reactor(grid: pde.Grid, feed: float, kill: float) -> pde.Equation:
    """`u` is fed in, turns into `v` where there is some already, and `v` is drained."""

    def rates(t: ws.Tensor, state: dict[str, ws.Tensor]) -> dict[str, ws.Tensor]:
        u, v = state["u"], state["v"]
        return {
            "u": 2e-5 * grid.laplacian(u) - u * v**2 + feed * (1 - u),
            "v": 1e-5 * grid.laplacian(v) + u * v**2 - (feed + kill) * v,
        }

    return pde.Equation(grid, rates)


def seeds(grid: pde.Grid, seed: int) -> dict[str, np.ndarray]:
    """Pure `u`, with a few square patches of `v`."""
    random, patches = np.random.default_rng(seed), np.zeros(grid.shape)
    for i, j in random.integers(0, grid.shape[0] - 10, (max(grid.shape[0] // 20, 1), 2)):
        patches[i : i + 10, j : j + 10] = random.uniform(0.9, 1.1, (10, 10))
    return {"u": 1 - 0.5 * patches, "v": 0.25 * patches}


def main(options: argparse.Namespace) -> None:
    """Run the reaction on a torus, and draw `v`."""
    grid = pde.Grid((options.size,) * 2, spacing=SPACING, dtype=ws.float32, boundary="periodic")
    feed, kill = PATTERNS[options.pattern]
    simulation = pde.Simulation(reactor(grid, feed, kill), dt=1.0)
    frames, movie, picture = (options.out / f"gray-scott.{kind}" for kind in ("h5", "gif", "png"))
    output = pde.Snapshots(
        frames, fields=["v"], max_frames=100, attributes={"feed": feed, "kill": kill}
    )
    initial = seeds(grid, options.seed)
    _runs.run("gray-scott", options, simulation, initial, steps=options.steps, output=output)

    if ws.mpi.rank():  # one rank draws
        return
    style = ws.plot.Colors(cmap="magma", limits=(0.0, 0.4))
    with pde.open(frames) as saved:
        if _runs.is_left(options, movie, frames):
            ws.plot.animate(saved["v"], movie, fps=15, style=style)
        if _runs.is_left(options, picture, frames):
            ws.plot.stills(saved["v"], picture, count=3, style=style)
    print(f"Wrote {frames}, {movie} and {picture}")


def add_options(parser: argparse.ArgumentParser) -> None:
    """The pattern, and the size of the run."""
    parser.add_argument("--pattern", choices=PATTERNS, default="coral", help="(coral)")
    parser.add_argument(
        "--size", type=cli.whole_number(16), default=256, metavar="N", help="cells a side (256)"
    )
    parser.add_argument(
        "--steps", type=cli.whole_number(1), default=6000, metavar="N", help="time steps (6000)"
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
