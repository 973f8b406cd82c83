"""Streaming RGBA pictures into GIF and MP4 files."""

import itertools
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import GifImagePlugin, Image

from wavesim.storage import StorageError

_UNCHANGED = 0  # the transparent index, through which the previous picture shows
_FASTEST_GIF = 50  # frames a second; viewers slow anything faster down to 10


def write_gif(pictures: Iterator[np.ndarray], path: Path, fps: float, colors: np.ndarray) -> None:
    """Write a looping GIF in up to 255 RGB `colors`.

    Pillow's own writer holds every picture in memory and merges equal ones, so only its encoder
    is used.
    """
    if fps > _FASTEST_GIF:
        warnings.warn(
            f"A GIF plays at most {_FASTEST_GIF} frames a second. Write an MP4 for {fps}.",
            stacklevel=3,
        )
    ticks = 100 / min(fps, _FASTEST_GIF)
    palette = _Palette(colors)
    shown = None
    with path.open("wb") as file:
        for number, picture in enumerate(pictures):
            indices = palette.indices(picture)
            if shown is None:
                first = Image.fromarray(indices)
                first.putpalette(bytes(3) + colors.tobytes())
                header, _ = GifImagePlugin.getheader(first, info={"loop": 0, "optimize": False})
                file.writelines(header)
            changes = indices if shown is None else np.where(indices == shown, _UNCHANGED, indices)
            # Delays are whole hundredths of a second. Rounding the clock keeps the mean rate true.
            delay = 10 * (round((number + 1) * ticks) - round(number * ticks))
            blocks = GifImagePlugin.getdata(
                Image.fromarray(changes), duration=delay, transparency=_UNCHANGED, disposal=1
            )
            file.writelines(blocks)
            blocks.clear()  # Pillow keeps this list in a cycle, until the next full collection
            shown = indices
        file.write(b";")


class _Palette:
    """Finds the nearest of a GIF's colours, once for each colour that it meets."""

    def __init__(self, colors: np.ndarray) -> None:
        self._colors = colors.astype(np.int32)
        self._known = np.zeros(1 << 24, dtype=np.uint8)

    def indices(self, picture: np.ndarray) -> np.ndarray:
        codes = picture.view("<u4")[..., 0] & 0xFFFFFF
        indices = self._known.take(codes)
        if indices.all():
            return indices
        new = np.unique(codes[indices == 0]).astype("<u4")
        rgb = new.view(np.uint8).reshape(-1, 1, 4)[..., :3]
        self._known[new] = 1 + np.square(rgb - self._colors).sum(axis=-1).argmin(axis=-1)
        return self._known.take(codes)


def write_mp4(pictures: Iterator[np.ndarray], path: Path, fps: float) -> None:
    """Write H.264 with the ffmpeg that imageio-ffmpeg ships.

    That package's own writer ignores ffmpeg's exit status, which would pass off a broken movie.
    """
    import imageio_ffmpeg

    first = next(pictures)
    height, width, _ = first.shape
    command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        *("-y", "-loglevel", "error", "-f", "rawvideo", "-pix_fmt", "rgba"),
        *("-s", f"{width}x{height}", "-r", str(float(fps)), "-i", "-"),
        *("-c:v", "libx264", "-preset", "superfast", "-crf", "20", "-pix_fmt", "yuv420p"),
        *("-movflags", "+faststart", "-f", "mp4", f"file:{path}"),
    ]
    with tempfile.TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),  # the exit status and the log say why
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as encoder,
        ):
            assert encoder.stdin is not None
            encoder.stdin.writelines(picture.data for picture in itertools.chain([first], pictures))
        if encoder.returncode:
            log.seek(0)
            reason = " ".join(log.read().decode(errors="replace").split())
            raise StorageError(
                f"ffmpeg could not write a movie in {path.parent} (status {encoder.returncode}: "
                f"{reason}). Check the room on the disk, or write a .gif."
            )
