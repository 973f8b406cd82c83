"""Compiling CUDA source with NVRTC, which needs no GPU, and keeping the result on disk."""

import hashlib
import tempfile
from pathlib import Path

from wavesim.compiler.folders import folder, scratch
from wavesim.errors import DeviceError

# A cell near an edge is computed by different code from one launch to the next. Without fused
# multiply-adds each gives the same bits, so a result does not depend on how a run is divided.
_OPTIONS = ("--std=c++17", "--fmad=false")
_SEAL = 32  # Bytes of checksum after the machine code, which the driver ignores.


def cubin(source: str, architecture: str) -> Path:
    """A file with the machine code of `source`, for an architecture such as "90"."""
    from cupy.cuda import nvrtc

    options = (*_OPTIONS, f"--gpu-architecture=sm_{architecture}")
    try:
        version = nvrtc.getVersion()
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            f"CUDA's compiler, NVRTC, cannot be loaded ({error}). Install wavesim's `cuda` extra."
        ) from error
    name = hashlib.sha256(repr((version, options, source)).encode()).hexdigest()[:32] + ".cubin"
    if _is_sealed(folder() / name):
        return folder() / name
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        code = nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise DeviceError(
            f"NVRTC {version[0]}.{version[1]} cannot compile a kernel for sm_{architecture}: "
            f"{nvrtc.getProgramLog(program)}"
        ) from error
    finally:
        nvrtc.destroyProgram(program)
    try:
        return _saved(code, folder() / name)
    except OSError:  # A full or read-only disk costs only the caching.
        return _saved(code, scratch() / name)


def _is_sealed(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return hashlib.sha256(content[:-_SEAL]).digest() == content[-_SEAL:]


def _saved(code: bytes, path: Path) -> Path:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(code + hashlib.sha256(code).digest())
    return Path(file.name).replace(path)
