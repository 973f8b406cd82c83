"""The JAX op: a callback whose gradient is the same op on another graph."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from wavesim.autodiff.flat import chosen, spread
from wavesim.core.graph import Type
from wavesim.interop.pure import InteropError, Pure, bridged


def _apply(pure: Pure, is_current: Callable[[], bool], *inputs: Any) -> Sequence[Any]:
    # Unless 64-bit types are switched on, JAX holds every result in 32 bits.
    types = [
        jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(dtype))
        for shape, dtype in pure.result_types
    ]

    def run(*arrays: Any) -> list[np.ndarray]:
        if not is_current():
            raise InteropError(
                "A ws.Variable has changed since JAX traced this function, which would go on "
                "using the old value. Pass the value as an argument."
            )
        pairs = zip(pure(*map(np.asarray, arrays)), types, strict=True)
        return [y.numpy().astype(type.dtype, copy=False) for y, type in pairs]

    @jax.custom_vjp
    def op(*arrays: Any) -> Sequence[Any]:
        return jax.pure_callback(run, types, *arrays, vmap_method="sequential")

    def forward(*primals: Any) -> tuple[Any, Any]:
        arrays = [primal.value for primal in primals]
        # Which inputs need gradients is kept in the structure, where it stays a plain fact.
        return op(*arrays), (arrays, [() if primal.perturbed else None for primal in primals])

    def backward(saved: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arrays, wanted = saved[0], [mark is not None for mark in saved[1]]
        wanted = [on and x.dtype.kind == "f" for on, x in zip(wanted, arrays, strict=True)]
        zero = jax.custom_derivatives.SymbolicZero
        given = [not isinstance(g, zero) and g.dtype.kind == "f" for g in cotangents]
        gradients = _apply(pure.vjp(given, wanted), is_current, *arrays, *chosen(cotangents, given))
        return tuple(spread(gradients, wanted))

    op.defvjp(forward, backward, symbolic_zeros=True)
    return op(*inputs)


def _type_of(leaf: Any) -> Type | None:
    if not isinstance(leaf, jax.Array):
        return None
    if not isinstance(leaf.dtype, np.dtype) or leaf.dtype.kind not in "biufc":
        raise InteropError(f"wavesim takes arrays in NumPy's dtypes, not {leaf.dtype}.")
    return Type(tuple(leaf.shape), leaf.dtype)


def bridge(function: Callable[..., Any]) -> Callable[..., Any]:
    return bridged(function, _type_of, lambda c: _apply(c.pure, c.is_current, *c.arguments))
