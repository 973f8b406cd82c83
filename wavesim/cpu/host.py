"""What the processor offers."""

import functools

from numba.core.registry import cpu_target


@functools.cache
def target() -> tuple[str, ...]:
    """The triple, processor and features that Numba compiles for."""
    return cpu_target.target_context.codegen().magic_tuple()


@functools.cache
def vector_bytes() -> int:
    # Two 16-byte registers at a time suit Arm and older x86 as well as one of 32 suits AVX2.
    return 64 if "+avx512f" in target()[2].split(",") else 32


def is_x86() -> bool:
    return target()[0].startswith("x86_64")


def is_arm() -> bool:
    return target()[0].startswith(("aarch64", "arm64"))
