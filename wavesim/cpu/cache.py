"""Compiling generated source with Numba, and keeping the result on disk.

Each entry is a folder named by the hash of all that it was made from. It is sealed with a checksum
once it is complete, and an entry whose seal does not match is deleted and compiled again.
"""

import functools
import gc
import hashlib
import shutil
import sys
import types
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

from wavesim.compiler.folders import folder, scratch
from wavesim.cpu.host import target

_SIGNATURE = "int64(int64, int64, int64, int64)"
_COMPILED_IN = (
    "addressing",
    "exponentials",
    "frame",
    "lanes",
    "machine",
    "native",
    "printer",
    "remainders",
    "simd",
    "staging",
    "threads",
    "tiles",
    "trigonometry",
)
_loaded: dict[str, Any] = {}  # Never emptied: programs hold the addresses of these.
compiled_count = 0  # How many entries this process has had to compile.


@functools.cache
def _toolchain() -> bytes:
    sources = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED_IN]
    versions = repr((numba.__version__, sys.version, target())).encode()
    return hashlib.sha256(b"".join([versions, *sources])).digest()


def function_address(source: str) -> int:
    """The machine code of the function `kernel` in `source`, which takes and gives int64s."""
    with global_compiler_lock:
        if source not in _loaded:
            try:
                _loaded[source] = _from_cache(source, folder())
            except OSError:  # A full or read-only disk costs only the caching.
                _loaded[source] = _from_cache(source, scratch())
    return _loaded[source].address


def _checksum(entry: Path) -> str:
    files = sorted(path for path in entry.rglob("*") if path.is_file() and path.name != "seal")
    return hashlib.sha256(b"".join(p.name.encode() + p.read_bytes() for p in files)).hexdigest()


def _compile(function: Any) -> Any:
    # Numba's own setting would move its files out of the entry, and so from under the seal.
    elsewhere, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""
    collects = gc.isenabled()
    gc.disable()  # Numba makes so many objects that collections would take a third of its time.
    try:
        return numba.cfunc(_SIGNATURE, cache=True, error_model="numpy", _nrt=False)(function)
    finally:
        numba.config.CACHE_DIR = elsewhere
        if collects:
            gc.enable()


def _from_cache(source: str, root: Path) -> Any:
    global compiled_count
    name = hashlib.sha256(_toolchain() + source.encode()).hexdigest()[:32]
    entry = root / name
    seal, path = entry / "seal", entry / "kernel.py"
    with FileLock(root / f"{name[:2]}.lock"):
        if not (seal.is_file() and seal.read_bytes() == _checksum(entry).encode()):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)
            entry.mkdir()
            path.write_text(source)
        module = sys.modules[f"wavesim_{name}"] = types.ModuleType(f"wavesim_{name}")
        exec(compile(source, path, "exec"), vars(module))
        function = _compile(module.kernel)
        if not function.cache_hits:
            compiled_count += 1
            seal.write_text(_checksum(entry))
    return function
