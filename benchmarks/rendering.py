"""Time `ws.plot.animate` against Matplotlib's FuncAnimation, and see how it grows with the frames.

Both draw the same 500 x 500 frames at about the same size, with axes, a clock and a colour bar.
The status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import imageio_ffmpeg
import matplotlib
import numpy as np
from matplotlib import animation
from matplotlib.figure import Figure

import wavesim as ws

SIDE = 500
FPS = 25
SPEED_UP = 5.0
GROWTH = 10


def save_frames(path: Path, count: int) -> Path:
    """Rings that spread over the whole field, so that every frame differs everywhere."""
    x, times = np.linspace(-1, 1, SIDE, dtype=np.float32), np.arange(count) / FPS
    r = np.hypot(x[:, None] - 0.2, x)
    fields = {"u": (r.shape, r.dtype)}
    with ws.storage.FrameWriter(path, fields=fields, axes={"x": x, "y": x}, times=times) as writer:
        for t in times.tolist():
            writer.write({"u": np.sin(40 * r - 8 * t) * np.exp(-r)})
    return path


def ours(data: Path, movie: Path) -> None:
    """The default call, which also reads every frame once to find the scale."""
    with ws.storage.open_frames(data) as saved:
        ws.plot.animate(saved["u"], movie, fps=FPS)


def theirs(data: Path, movie: Path) -> None:
    """Matplotlib at its quickest: a known scale, a fixed layout, no smoothing and our encoder."""
    matplotlib.rcParams["animation.ffmpeg_path"] = imageio_ffmpeg.get_ffmpeg_exe()
    writer: animation.AbstractMovieWriter = animation.PillowWriter(fps=FPS)
    if movie.suffix == ".mp4":
        writer = animation.FFMpegWriter(fps=FPS, extra_args=["-preset", "superfast", "-crf", "20"])
    figure = Figure(figsize=(6.8, 5.8), dpi=100)  # with pyplot, each frame would be drawn twice
    ax = figure.add_axes((0.11, 0.08, 5 / 6.8, 5 / 5.8), xlabel="x", ylabel="y")
    with ws.storage.open_frames(data) as saved:
        u = saved["u"]
        image = ax.imshow(u[0].T, origin="lower", extent=(-1, 1, -1, 1), interpolation="nearest")
        image.set(cmap="RdBu_r", clim=(-1, 1), interpolation_stage="data")
        figure.colorbar(image, cax=figure.add_axes((0.865, 0.08, 0.025, 5 / 5.8)), label="u")
        title = ax.set_title("", y=1)

        def update(index: int) -> None:
            image.set_data(u[index].T)
            title.set_text(f"t = {u.times[index]:.2f}")

        frames = animation.FuncAnimation(figure, update, len(u), cache_frame_data=False)
        frames.save(movie, writer=writer)


def timed(render: Callable[[Path, Path], None], data: Path, movie: Path) -> tuple[float, float]:
    """Seconds, after a short movie has loaded the libraries, and the process's peak in MB."""
    render(data.with_name("warm.h5"), movie)
    start = time.perf_counter()
    render(data, movie)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak / (1e6 if sys.platform == "darwin" else 1e3)


def measure(*job: object) -> tuple[float, float]:
    """Run `timed` in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, *job).result()


def main() -> int:
    """Print a row for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=200, help="in the shorter movie (200)")
    count, met = parser.parse_args().frames, True
    print(
        f"| Format | {count} frames | FuncAnimation | Speed-up | {GROWTH}x the frames | Memory |\n"
        "|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_frames(folder / "warm.h5", 2)
        short = save_frames(folder / "short.h5", count)
        long = save_frames(folder / "long.h5", GROWTH * count)
        for movie in (folder / "movie.mp4", folder / "movie.gif"):
            seconds, memory = measure(ours, short, movie)
            peer, _ = measure(theirs, short, movie)
            long_seconds, long_memory = measure(ours, long, movie)
            met &= peer / seconds >= SPEED_UP and long_seconds / seconds <= 1.15 * GROWTH
            met &= long_memory <= 1.05 * memory
            print(
                f"| {movie.suffix[1:].upper()} | {seconds:.2f} s | {peer:.2f} s "
                f"| {peer / seconds:.1f}x | {long_seconds / seconds:.1f}x the time "
                f"| {memory:.0f} MB, then {long_memory:.0f} MB |"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
