"""The pond in a window, where a click drops a stone."""

import argparse
import time
from typing import Any

import numpy as np

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import WavesimError

FRAME = 0.03  # s between pictures
WINDOW = 600  # pixels along the longer side
RIPPLE = 0.05  # m from crest to crest
SWELL = 0.03  # the height of a typical ripple, as a share of a stone's hollow


class LivePond:
    """A pond that runs on for as long as it is asked to."""

    def __init__(self, speed: np.ndarray, *, cell: float, damping: float, dt: float) -> None:
        self.grid = pde.Grid(shape=speed.shape, spacing=cell, order=4, dtype=ws.float32)
        self.state = {name: ws.zeros(speed.shape, dtype=ws.float32) for name in ("u", "ut")}
        width, height = (max(round(WINDOW * n / max(speed.shape)), 2) for n in speed.shape)
        self.size = width, height
        wave = pde.Wave(self.grid, speed=speed, damping=damping)
        simulation, steps = pde.Simulation(wave, dt=dt), round(FRAME / dt)
        self._advance = ws.function(lambda state: simulation.run(state, steps=steps).state)

        x, y = self.grid.axes
        ripples = SWELL * np.sin(2 * np.pi * (x[:, None] + y) / RIPPLE)
        self._paint = ws.plot.painter(ripples, style=ws.plot.Water(), size=self.size)

    def drop(self, right: float, up: float) -> None:
        """Drop a stone at these shares of the pond's width and height."""
        x, y = self.grid.axes
        distance = np.hypot(x[:, None] - right * x[-1], y - up * y[-1]) / RIPPLE
        hollow = -np.cos(2 * np.pi * distance) * np.exp(-(distance**2) / 2 - distance / 2)
        hollow -= hollow.mean()  # a stone by the bank adds no water either
        self.state["u"] = self.state["u"] + hollow.astype(np.float32)

    def next_picture(self) -> np.ndarray:
        """Run on for one frame, and return it as RGBA pixels."""
        self.state = dict(self._advance(self.state))
        return self._paint(self.state["u"])


def play(options: argparse.Namespace) -> None:
    """Show the pond that the options ask for, until its window is closed."""
    from wavesim.scenarios import pond  # which imports this module

    if options.classic:
        raise WavesimError("The classic scheme is unstable, so it has no --live. Leave one out.")
    window = _open_window()
    try:
        speed = np.full((options.size or pond.SIZE,) * 2, pond.SPEED)
        if options.speed is not None:
            speed = pond.SPEED * pond.resampled(options.speed, options.size)
        print("Click the water to drop a stone. Escape closes the window.", flush=True)
        live = LivePond(speed, cell=pond.CELL, damping=pond.DAMPING, dt=pond.DT)
        live.drop(*np.random.default_rng(options.seed).uniform(0.3, 0.7, 2))
        _show(window, live)
    finally:
        window.destroy()


def _open_window() -> Any:
    try:
        import tkinter
    except ImportError:
        raise WavesimError(
            "--live needs Tk, which this Python lacks. Install it (python3-tk on Debian, "
            "python-tk with Homebrew), or leave out --live to write a movie."
        ) from None
    try:
        return tkinter.Tk(className="wavesim")
    except tkinter.TclError as error:
        raise WavesimError(
            f"--live cannot open a window: {error}. Run it on a desktop, or leave out --live to "
            "write a movie."
        ) from None


def _show(window: Any, live: LivePond) -> None:
    import tkinter

    width, height = live.size
    picture = tkinter.PhotoImage(master=window, width=width, height=height)
    water = tkinter.Label(window, image=picture, borderwidth=0, cursor="crosshair")
    water.pack()
    window.title("wavesim pond: click to drop a stone")
    window.resizable(False, False)

    clicks: list[tuple[float, float]] = []
    closed: list[object] = []
    water.bind("<Button-1>", lambda at: clicks.append((at.x / width, 1 - at.y / height)))
    window.bind("<Escape>", closed.append)
    window.protocol("WM_DELETE_WINDOW", lambda: closed.append(True))

    # Tk's own loop would print and swallow errors, Ctrl-C among them.
    while not closed:
        due = time.monotonic() + FRAME
        while clicks:
            live.drop(*clicks.pop())
        pixels = live.next_picture()[..., :3].tobytes()
        picture.configure(data=b"P6 %d %d 255 " % (width, height) + pixels, format="PPM")
        window.update()
        time.sleep(max(due - time.monotonic(), 0))
