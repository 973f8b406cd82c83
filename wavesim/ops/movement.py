"""Ops that move items without computing: each is the transpose of one of the others.

`slice` and `place` between them give slicing, flipping, padding, rolling, joining and assignment.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.core.dispatch import apply
from wavesim.core.graph import Node, Params, Shape, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.ops.linear import BROADCAST, Linear, zeros

Region = tuple[range, ...]  # The positions along each axis.


def whole(shape: Shape) -> Region:
    return tuple(range(size) for size in shape)


def extent(region: Region) -> Shape:
    return tuple(len(positions) for positions in region)


@functools.lru_cache(maxsize=1024)
def as_slices(region: Region) -> tuple[slice, ...]:
    return tuple(
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0, 0)
        for r in region
    )


class _Slice(Linear):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        view = arrays[0][as_slices(params["region"])]
        # A small view would keep its whole array alive, as when a probe is read at each step.
        return (view.copy() if 2 * view.size < arrays[0].size else view,)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(extent(params["region"]), types[0].dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return place(zeros(inputs[0].type), [g], [params["region"]])


class _Place(Linear):
    """The first input with each later one written, or added, into its own disjoint region."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        result = np.array(arrays[0], order="C")
        for piece, region in zip(arrays[1:], params["regions"], strict=True):
            if params["add"]:
                result[as_slices(region)] += piece
            else:
                result[as_slices(region)] = piece
        return (result,)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[:1]

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        if position > 0:
            return cut(g, params["regions"][position - 1])
        if params["add"]:
            return g
        return place(g, [zeros(piece.type) for piece in inputs[1:]], params["regions"])


class _Reshape(Linear):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (arrays[0].reshape(params["shape"]),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(params["shape"], types[0].dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return reshape(g, inputs[0].shape)


class _Permute(Linear):
    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (arrays[0].transpose(params["axes"]),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type(tuple(types[0].shape[axis] for axis in params["axes"]), types[0].dtype),)

    def transpose(
        self, g: Tensor, inputs: Sequence[Tensor], position: int, params: Params
    ) -> Tensor:
        return permute(g, tuple(params["axes"].index(axis) for axis in range(g.ndim)))


class _Iota(Op):
    """The integers from 0 to `size`."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (np.arange(params["size"], dtype=np.int64),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type((params["size"],), np.dtype(np.int64)),)


SLICE, PLACE, IOTA = _Slice("slice"), _Place("place"), _Iota("iota")
UPDATE = _Place("update")  # A place of one piece that compiled code does in place.
RESHAPE, PERMUTE = _Reshape("reshape"), _Permute("permute")


def _plain(region: Region) -> Region:
    """One spelling for each set of positions, so that equal regions look equal."""
    return tuple(
        range(0) if not r else range(r[0], r[-1] + 1) if len(r) == 1 or r.step == 1 else r
        for r in region
    )


def cut(x: Tensor, region: Region) -> Tensor:
    return x if region == whole(x.shape) else apply(SLICE, x, region=_plain(region))


def place(
    base: Tensor, pieces: Sequence[Tensor], regions: Sequence[Region], *, add: bool = False
) -> Tensor:
    kept = [(piece, region) for piece, region in zip(pieces, regions, strict=True) if piece.size]
    if not kept:
        return base
    if kept[0][1] == whole(base.shape):
        return base + kept[0][0] if add else kept[0][0]
    regions = tuple(_plain(region) for _, region in kept)
    return apply(PLACE, base, *[piece for piece, _ in kept], regions=regions, add=add)


def reshape(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else apply(RESHAPE, x, shape=shape)


def permute(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x if axes == tuple(range(x.ndim)) else apply(PERMUTE, x, axes=axes)


def zero_padded(x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
    pairs = list(zip(x.shape, widths, strict=True))
    shape = tuple(before + size + after for size, (before, after) in pairs)
    region = tuple(range(before, before + size) for size, (before, _) in pairs)
    return place(zeros(Type(shape, x.dtype)), [x], [region])


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def is_view(node: Node) -> bool:
    """Whether each item of the result is its input's item at an affine function of the position."""
    if node.op is RESHAPE:
        return squeezed(node.inputs[0].shape) == squeezed(node.outputs[0].shape)
    return node.op in (SLICE, PERMUTE, BROADCAST)
