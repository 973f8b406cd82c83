"""The PyTorch op. Each of its derivatives is the same op on another graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import wavesim as ws
from wavesim.autodiff.flat import chosen, spread
from wavesim.core.graph import Type
from wavesim.interop.pure import InteropError, Pure, bridged, real


class _Op(torch.autograd.Function):
    @staticmethod
    def forward(pure: Pure, *inputs: Any) -> tuple[Any, ...]:
        given = [ws.from_dlpack(x.detach()) if x.is_cuda else x.numpy(force=True) for x in inputs]
        if any(x.is_cuda for x in inputs):
            # PyTorch may change a result in place, and a tensor never changes.
            return tuple(torch.from_dlpack(y.to_device("cuda")).clone() for y in pure(*given))
        return tuple(torch.from_numpy(y.numpy()) for y in pure(*given))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        context.pure = inputs[0]
        context.save_for_backward(*inputs[1:])
        context.save_for_forward(*inputs[1:])
        context.mark_non_differentiable(*[y for y in outputs if not y.is_floating_point()])
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        given, wanted = [g is not None for g in cotangents], context.needs_input_grad[1:]
        if not any(given):
            return None, *[None] * len(wanted)
        reverse = context.pure.vjp(given, wanted)
        gradients = _Op.apply(reverse, *context.saved_tensors, *chosen(cotangents, given))
        return None, *spread(gradients, wanted)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        moving = [t is not None and t.is_floating_point() for t in tangents]
        wanted = real(context.pure.result_types)
        forward = context.pure.jvp(moving, wanted)
        results = _Op.apply(forward, *context.saved_tensors, *chosen(tangents, moving))
        return tuple(spread(results[len(wanted) :], wanted))

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], pure: Pure, *inputs: Any) -> tuple[Any, ...]:
        pairs = list(zip(inputs, axes[1:], strict=True))
        batched = pure.batched([axis is not None for _, axis in pairs], info.batch_size)
        results = _Op.apply(batched, *[x if a is None else x.movedim(a, 0) for x, a in pairs])
        return results, (0,) * len(results)


def _type_of(leaf: Any) -> Type | None:
    if not isinstance(leaf, torch.Tensor):
        return None
    name = str(leaf.dtype).removeprefix("torch.")
    if (
        not (leaf.is_cpu or leaf.is_cuda)
        or leaf.layout != torch.strided
        or name not in np.sctypeDict
    ):
        raise InteropError(
            f"wavesim takes dense CPU or CUDA tensors in NumPy's dtypes, not {leaf.dtype} in "
            f"{leaf.layout} on {leaf.device}. Convert with .cpu(), .to_dense() or .float()."
        )
    return Type(tuple(leaf.shape), np.dtype(name))


def bridge(function: Callable[..., Any]) -> Callable[..., Any]:
    return bridged(function, _type_of, lambda call: _Op.apply(call.pure, *call.arguments))
