"""Compiled functions as differentiable ops of PyTorch and JAX, which load only when used."""

from collections.abc import Callable
from typing import Any

from wavesim.interop.pure import InteropError

__all__ = ["InteropError", "to_jax", "to_torch"]


def to_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of wavesim tensors, compiled, as a function of PyTorch's tensors on the CPU.

    Arguments and results may be trees. It has derivatives of any order in both modes, and works
    under `torch.func`. It may read variables, but not assign to them or draw random numbers.
    """
    from wavesim.interop.with_torch import bridge

    return bridge(function)


def to_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of wavesim tensors, compiled, as a function of JAX's arrays.

    Arguments and results may be trees. It works under `jax.jit`, `vmap` and reverse mode of any
    order; forward mode raises. It may not assign to variables or draw random numbers.
    """
    from wavesim.interop.with_jax import bridge

    return bridge(function)
