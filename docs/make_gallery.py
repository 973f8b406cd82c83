"""Make the pictures of docs/gallery.md, in docs/images.

Those that need public data are skipped unless the folder in WAVESIM_DATA holds it.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import wavesim as ws
from wavesim import cli
from wavesim import solvers as pde

IMAGES = Path(__file__).parent / "images"
DATA = Path(os.environ.get("WAVESIM_DATA", "data"))
WIDEST = 1400  # pixels
LARGEST = 250_000  # bytes
UNITS = {"x": "m", "y": "m", "z": "m", "time": "s"}

# Each scenario's arguments. It writes NAME.png.
SCENARIOS: dict[str, list[str | Path]] = {
    "pond": [],
    "double-slit": [],
    "gray-scott": [],
    "burgers": [],
    "fit-pond": [],
    "calibrate": [],
    "heaters": [DATA / "tclab" / "energy_balance_mimo.txt"],
    "regression": [],
    "learn-term": [],
    "two-heads": [],
    "marmousi": [DATA / "marmousi" / "Marm.bin"],
    "monai": [DATA / "monai"],
    "fwi": [DATA / "marmousi" / "Marm.bin"],
}


def echoes(path: Path) -> None:
    """A pulse on a string with a heavy stretch."""
    string = pde.Grid(600, bounds=[(0, 6)], order=6, boundary=pde.Dirichlet(0.0))
    (x,) = string.axes
    speed = 1 - 0.275 * (np.tanh((x - 3) / 0.02) - np.tanh((x - 4) / 0.02))
    places = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    record = {"string": pde.Probes("u", every=4), "pickups": pde.Probes("u", at=places, every=2)}
    simulation = pde.Simulation(pde.Wave(string, speed=speed), dt=0.005, record=record)
    result = simulation.run({"u": 2 * np.exp(-(((x - 1) / 0.12) ** 2))}, until=14.0)
    shared = {"name": "u", "units": {**UNITS, "u": "mm"}}
    with ws.plot.figure(path, size=(12, 4.8)) as figure:
        left, right = figure.subplots(1, 2)
        style = ws.plot.Colors(limits=(-1, 1))
        whole, times = result.records["string"], result.times["string"]
        ws.plot.spacetime(whole, ax=left, times=times, axes=string, style=style, **shared)
        left.vlines([3, 4], 0, 14, "0.3", "dotted", linewidth=1)
        left.set_title("A plucked string, heavy between the dots")
        picked, times = result.records["pickups"], result.times["pickups"]
        labels = [f"{place} m" for place in places]
        ws.plot.traces(picked, ax=right, times=times, labels=labels, stacked=True, **shared)
        right.set_title("Six pickups")


def shot(path: Path) -> None:
    """A shot over three layers, one of them folded."""
    earth = pde.Grid((301, 151), spacing=8.0, order=8, dtype=ws.float32, boundary=pde.Absorbing())
    x, depth = earth.coordinates
    fold = 720 + 130 * np.sin(x / 260)
    speed = 1800 + 300 * (1 + np.tanh((depth - 300 - x / 20) / 6))
    speed += 450 * (1 + np.tanh((depth - fold) / 6))
    source = pde.PointSource(at=(1200.0, 24.0), signal=pde.Ricker(16.0))
    receivers = earth.axes[0]
    line = pde.Probes("u", at=[(place, 24.0) for place in receivers], every=2)
    wave = pde.Wave(earth, speed=speed, sources=source)
    result = pde.Simulation(wave, dt=1e-3, record={"line": line}).run(until=1.4)
    gather, times = result.records["line"], result.times["line"]
    with ws.plot.figure(path, size=(12, 5)) as figure:
        left, right = figure.subplots(1, 2)
        shared = {"times": times, "gain": 1.5, "units": UNITS}
        ws.plot.gather(gather, ax=left, axes=receivers, **shared).set_title("301 receivers")
        ws.plot.gather(gather[:, ::6], ax=right, axes=receivers[::6], wiggle=True, **shared)
        right.set_title("Every sixth")


def breach(path: Path) -> None:
    """Water that pours through a gap in a dam."""
    shape, bounds = (240, 160), [(0, 240), (0, 160)]
    x, y = pde.Grid(shape, bounds=bounds).coordinates
    dam = (np.abs(x - 90) < 3) & (np.abs(y - 90) > 22)
    basin = pde.Grid(shape, bounds=bounds, dtype=ws.float32, obstacles=dam)
    simulation = pde.Simulation(pde.ShallowWater(basin), dt=0.02)
    state = simulation.run({"h": np.where(x < 90, 10.0, 5.0)}, until=12.0).state
    depth = np.ma.array(state["h"].numpy(), mask=dam)
    flow = [state[name].numpy() / depth for name in ("hu", "hv")]
    shared = {"axes": basin, "units": {**UNITS, "depth": "m", "speed": "m/s"}}
    with ws.plot.figure(path, size=(13, 4)) as figure:
        left, right = figure.subplots(1, 2)
        style = ws.plot.Colors(cmap="GnBu", missing="0.25")
        ws.plot.field(depth, ax=left, name="depth", style=style, **shared)
        ws.plot.vectors(flow, ax=left, name="speed", color="0.15", **shared)
        left.set_title("12 s after a dam breaks")
        style = ws.plot.Colors(cmap="magma", missing="0.6")
        ws.plot.field(np.hypot(*flow), ax=right, name="speed", style=style, **shared)
        moving = [np.ma.masked_where(np.hypot(*flow) < 0.05, part) for part in flow]
        ws.plot.vectors(moving, ax=right, streamlines=True, color="#ffffff99", **shared)
        right.set_title("Its streamlines")


def lens(path: Path) -> None:
    """A tone that passes through a slow ball."""
    bounds = [(0, 1.4), (0, 1.0), (0, 0.8)]
    room = pde.Grid(
        (112, 80, 64), bounds=bounds, order=6, dtype=ws.float32, boundary=pde.Absorbing(10)
    )
    x, y, z = room.coordinates
    distance = np.sqrt((x - 0.6) ** 2 + (y - 0.5) ** 2 + (z - 0.4) ** 2)
    speed = 343 - 50 * (1 - np.tanh((distance - 0.22) / 0.02))
    source = pde.PointSource(at=(0.1, 0.5, 0.4), signal=pde.ToneBurst(3000.0, cycles=12))
    u = pde.Simulation(pde.Wave(room, speed=speed, sources=source)).run(until=0.0040).state["u"]
    with ws.plot.figure(path, size=(13, 3.2)) as figure:
        ws.plot.slices(
            u,
            ax=figure.subplots(1, 3, width_ratios=(1.4, 1.75, 1.25)),
            name="pressure",
            axes=room,
            units={**UNITS, "pressure": "Pa"},
            at={"x": 0.9},
            style=ws.plot.Colors(percentile=99),
        )


def dispersion(path: Path) -> None:
    """One splash on one coarse grid, at two orders of accuracy."""
    fields = {}
    for order in (8, 2):
        grid = pde.Grid((160, 160), bounds=[(-1, 1), (-1, 1)], order=order)
        radius = np.hypot(*grid.coordinates) / 0.035
        splash = {"u": (1 - radius**2) * np.exp(-(radius**2))}
        result = pde.Simulation(pde.Wave(grid), dt=0.001).run(splash, until=0.8)
        fields[f"order {order}"] = result.state["u"]
    with ws.plot.figure(path, size=(13, 3.9)) as figure:
        ws.plot.compare(fields, ax=figure.subplots(1, 3), difference=True, name="u", axes=grid)


DRAWINGS: dict[str, Callable[[Path], None]] = {
    draw.__name__: draw for draw in (echoes, shot, breach, lens, dispersion)
}


def finish_pond(folder: Path) -> None:
    """Three stills in place of six, and the movie as WebP, which is a fraction of the GIF."""
    with pde.open(folder / "pond.h5") as saved:
        u, water = saved["u"], ws.plot.Water()
        chosen = np.s_[16:51:17]
        shared = {"axes": u.axes, "units": UNITS, "style": water}
        ws.plot.stills(u[chosen], folder / "pond.png", times=u.times[chosen], **shared)
        paint = ws.plot.painter(u[40], style=water)
        first, *rest = (Image.fromarray(paint(frame)[..., :3]) for frame in u)
    first.save(folder / "pond.webp", save_all=True, append_images=rest, duration=50, quality=65)
    shutil.copyfile(folder / "pond.webp", IMAGES / "pond.webp")


def publish(picture: Path) -> None:
    """Copy a picture into the docs, in 256 colours if it would be large."""
    with Image.open(picture) as opened:
        image = opened.convert("RGB")
    image.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
    image.save(picture, optimize=True)
    if picture.stat().st_size > LARGEST:
        image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(picture, optimize=True)
    shutil.copyfile(picture, IMAGES / picture.name)


def make(name: str, folder: Path) -> int:
    """Make one picture, and return an exit status."""
    if name in DRAWINGS:
        DRAWINGS[name](folder / f"{name}.png")
    elif missing := [p for p in SCENARIOS[name] if isinstance(p, Path) and not p.exists()]:
        print(f"Skipped {name}: there is no {missing[0]}. Set WAVESIM_DATA.")
        return 0
    elif status := cli.main(["run", name, *map(str, SCENARIOS[name]), "--out", str(folder)]):
        return status
    if name == "pond":
        finish_pond(folder)
    publish(folder / f"{name}.png")
    print(f"Made {IMAGES / name}.png")
    return 0


def main() -> int:
    """Make the pictures that are named, or all of them."""
    known = [*SCENARIOS, *DRAWINGS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no picture called {unknown[0]!r}")
    with tempfile.TemporaryDirectory() as folder:
        return max(make(name, Path(folder)) for name in names)


if __name__ == "__main__":
    sys.exit(main())
