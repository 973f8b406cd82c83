"""Showing a written movie or picture in a notebook."""

import base64
import html
import os
from pathlib import Path
from urllib.parse import quote

_MEDIA = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".mp4": "video/mp4",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
_LARGEST_EMBEDDED = 25_000_000  # bytes; a larger file is linked, to keep the notebook usable


class PicturePath(type(Path())):  # type: ignore[misc]
    """A path that a notebook shows as the movie or picture in its file."""

    def _repr_html_(self) -> str | None:
        media = _MEDIA.get(self.suffix.lower())
        if media is None or not self.is_file():
            return None
        if self.stat().st_size > _LARGEST_EMBEDDED:
            source = quote(Path(os.path.relpath(self)).as_posix())
        else:
            source = f"data:{media};base64,{base64.b64encode(self.read_bytes()).decode()}"
        if media.startswith("video"):
            return f'<video src="{source}" controls autoplay loop muted></video>'
        return f'<img src="{source}" alt="{html.escape(self.name)}">'
