"""Where compiled kernels are kept."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs


@functools.cache
def scratch() -> Path:
    path, owner = Path(tempfile.mkdtemp(prefix="wavesim-")), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(path, ignore_errors=True)

    return path


def folder() -> Path:
    """Where the entries are. They hold code, so nobody else may be able to write there."""
    path = Path(
        os.environ.get("WAVESIM_CACHE") or platformdirs.user_cache_dir("wavesim"), "kernels"
    )
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except OSError:
        return scratch()
    private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return path if private else scratch()
