"""What the processor offers."""

import functools
from pathlib import Path

from numba.core.registry import cpu_target


@functools.cache
def target() -> tuple[str, ...]:
    """The triple, processor and features that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def vector_bytes() -> int:
    # Two 16-byte registers at a time suit Arm and older x86 as well as one of 32 suits AVX2.
    return 64 if "+avx512f" in target()[2].split(",") else 32


def has_slow_masks() -> bool:
    """Only AVX-512 has registers for masks. Without them, a masked body takes thrice as long."""
    return vector_bytes() < 64


def has_slow_shifts() -> bool:
    """Without AVX-512, a shift across two vectors takes up to three instructions."""
    return is_x86() and vector_bytes() < 64


def is_x86() -> bool:
    return target()[0].startswith("x86_64")


def is_arm() -> bool:
    return target()[0].startswith(("aarch64", "arm64"))


@functools.cache
def cache_bytes() -> int:
    """The cache that one core can count on."""
    sizes = {2: 1 << 20, 3: 4 << 20}  # Where the system does not say.
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            level, size, cores = (
                (cache / n).read_text() for n in ("level", "size", "shared_cpu_map")
            )
            sharers = int(cores.replace(",", ""), 16).bit_count()
            sizes[int(level)] = int(size.strip().removesuffix("K")) * 1024 // max(sharers, 1)
        except OSError, ValueError:
            continue
    # Other programs use the third too, and in a virtual machine so do cores that it cannot see.
    return max(sizes[2], min(sizes[3] * 3 // 4, 4 << 20))
