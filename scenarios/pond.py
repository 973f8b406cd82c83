"""Rain on a pond: simulate the ripples, save them and draw them.

The surface obeys the damped wave equation, u_tt + damping * u_t = speed^2 * laplacian(u).
Writes pond.h5, pond.gif and pond.png.
"""

import argparse
import sys
from typing import Any

import numpy as np

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde
from wavesim.scenarios import _live, _runs

SIZE = 500
SMALLEST_SIZE = 8
CELL = 0.004  # m
SPEED = 0.3  # m/s
DAMPING = 1.3  # 1/s
DT = 0.005  # s
DROPS = 18
SHOWER = 2.5  # s
FRAMES = 150  # at most, however many steps there are

Setup = tuple[pde.Simulation, dict[str, Any]]


def rainy_pond(speed: np.ndarray, seed: int) -> Setup:
    """A stone lands, a shower passes, and the ripples die away."""
    grid = pde.Grid(shape=speed.shape, spacing=CELL, order=4, dtype=ws.float32)
    x, y = grid.axes
    random = np.random.default_rng(seed)

    # Each drop bobs a point of the surface three times. Slow water needs slow bobbing, or its
    # ripples would be too short for the cells.
    frequency = np.clip(speed.min() / (7 * CELL), 1.0, 5.0)
    bobbing = pde.ToneBurst(
        frequency=frequency * random.uniform(0.75, 1.0, DROPS),
        cycles=3,
        delay=np.linspace(0, SHOWER, DROPS),
        amplitude=random.uniform(0.002, 0.005, DROPS),
    )
    places = random.uniform(0.08, 0.92, (DROPS, 2)) * [x[-1], y[-1]]
    rain = pde.PointSource(at=places, signal=bobbing)

    # The stone leaves a hollow 5 mm deep, inside a rim of the water that it pushed aside.
    distance = np.hypot(x[:, None] - 0.4 * x[-1], y - 0.55 * y[-1]) / 0.025
    hollow = -0.005 * (1 - distance**2) * np.exp(-(distance**2))

    wave = pde.Wave(grid, speed=speed, damping=DAMPING, sources=[rain])
    return pde.Simulation(wave, dt=DT), {"u": hollow}


def classic_pond(size: int, seed: int) -> Setup:
    """The pond of TensorFlow's tutorial on partial differential equations, number for number."""
    kernel = np.array([[0.5, 1, 0.5], [1, -6, 1], [0.5, 1, 0.5]], np.float32)
    u = np.zeros((size, size), np.float32)
    random = np.random.RandomState(seed % 2**32)
    for _ in range(40):
        a, b = random.randint(0, size, 2)
        u[a, b] = random.uniform()

    def rates(t: float, state: dict[str, ws.Tensor]) -> dict[str, ws.Tensor]:
        u, ut = state["u"], state["ut"]
        return {"u": ut, "ut": ws.convolve(u, kernel, mode="same") - 0.04 * ut}

    equation = pde.Equation(pde.Grid(shape=u.shape, spacing=1.0, dtype=ws.float32), rates)
    simulation = pde.Simulation(equation, dt=0.03, integrator=pde.Euler(), check_stability=False)
    return simulation, {"u": u, "ut": np.zeros_like(u)}


def main(options: argparse.Namespace) -> None:
    """Run the pond that the options ask for, and draw it."""
    if options.live:
        _live.play(options)
        return
    size = options.size or SIZE
    if options.classic:
        print(
            "The classic scheme is unstable: forward Euler feeds the shortest ripples faster than "
            "damping drains them. Leave out --classic for a stable pond."
        )
        simulation, initial = classic_pond(size, options.seed)
        # Its ripples are a cell wide, too fine to shade as water.
        style: Any = ws.plot.Colors(limits=(-0.1, 0.1))
        units = {}
    else:
        speed = np.full((size, size), SPEED)
        if options.speed is not None:
            speed = SPEED * resampled(options.speed, options.size)
            print(f"The map's top speed is scaled to {SPEED} m/s. Its first axis is x.")
        simulation, initial = rainy_pond(speed, options.seed)
        style, units = ws.plot.Water(), {"u": "m", "x": "m", "y": "m", "time": "s"}

    data, movie, sheet = (options.out / f"pond.{suffix}" for suffix in ("h5", "gif", "png"))
    output = pde.Snapshots(
        data, fields=["u"], max_frames=FRAMES, units=units, attributes={"seed": str(options.seed)}
    )
    _runs.run("pond", options, simulation, initial, steps=options.steps, output=output)

    if ws.mpi.rank():  # one rank draws
        return
    with pde.open(data) as saved:
        if _runs.is_left(options, movie, data):
            ws.plot.animate(saved["u"], movie, fps=20, style=style)
        if _runs.is_left(options, sheet, data):
            ws.plot.stills(saved["u"], sheet, style=style)
    print(f"Wrote {data}, {movie} and {sheet}")


def resampled(values: np.ndarray, size: int | None) -> np.ndarray:
    """A map with `size` cells along its longer side, each taken from the nearest of its own."""
    scale = 1.0 if size is None else size / max(values.shape)
    counts = [max(round(length * scale), SMALLEST_SIZE) for length in values.shape]
    nearest = [
        (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(counts, values.shape, strict=True)
    ]
    return values[np.ix_(*nearest)]


def speed_map(path: str) -> np.ndarray:
    """The speeds in a .npy file as fractions of the fastest, so that their unit does not matter."""
    try:
        speed = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise argparse.ArgumentTypeError(
            f"{path} is not a whole .npy array of numbers. Write one with numpy.save"
        ) from error
    if speed.dtype.kind not in "iuf" or speed.ndim != 2 or min(speed.shape) < SMALLEST_SIZE:
        raise argparse.ArgumentTypeError(
            f"{path} holds {speed.dtype} of shape {speed.shape}, but a map is a 2-D array of real "
            f"numbers with at least {SMALLEST_SIZE} along each side"
        )
    if (bad := np.argwhere(~(np.isfinite(speed) & (speed > 0)))).size:
        first = tuple(bad[0].tolist())
        raise argparse.ArgumentTypeError(
            f"every speed must be positive and finite, but {path} has {speed[first]} at {first}"
        )
    return np.array(speed, dtype=float) / speed.max()


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this scenario's options."""
    parser.add_argument(
        "--size",
        type=cli.whole_number(SMALLEST_SIZE),
        metavar="N",
        help=f"cells along a side ({SIZE}), or along the longer side of a map (its own)",
    )
    parser.add_argument(
        "--steps", type=cli.whole_number(1), default=1000, metavar="N", help="time steps (1000)"
    )
    parser.add_argument("--live", action="store_true", help="a window where a click drops a stone")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--classic", action="store_true", help="the tutorial's unstable scheme")
    kind.add_argument(
        "--speed", type=speed_map, metavar="FILE.npy", help="a 2-D map of wave speeds, in any unit"
    )


if __name__ == "__main__":
    sys.exit(cli.run_scenario(main, add_options))
