"""Einstein summation, as a series of matrix products."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from wavesim.arrays.contractions import Labels, contracted, diagonal
from wavesim.arrays.conversion import ArrayLike, array_function, promote
from wavesim.arrays.shaping import moveaxis, transpose
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError

Factor = tuple[Tensor, Labels]


def _labels(term: str, ndim: int) -> list[object]:
    """The letters of `term`, with the axes of an ellipsis numbered from its end."""
    before, dots, after = term.partition("...")
    spare = ndim - len(before) - len(after)
    if spare < 0 or (spare and not dots):
        raise ShapeError(f"The subscripts {term!r} do not fit an array with {ndim} axes.")
    return [*before, *range(-spare, 0), *after]


def _narrowed(x: Tensor, labels: Labels, sizes: dict[object, int]) -> Factor:
    """`x` without the axes along which it would be broadcast."""
    if any(size not in (1, sizes[label]) for label, size in zip(labels, x.shape, strict=True)):
        wanted = tuple(sizes[label] for label in labels)
        raise ShapeError(f"einsum has an array of shape {x.shape}, where others make it {wanted}.")
    kept = [label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label]]
    return x.reshape([sizes[label] for label in kept]), kept


def _reduced(x: Tensor, labels: Labels, needed: Labels) -> Factor:
    """`x` with one axis for each label, and summed along those that are not `needed`."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        x = diagonal(moveaxis(x, pair, (-2, -1)))
        labels = [*[s for axis, s in enumerate(labels) if axis not in pair], repeated[0]]
    alone = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(alone, x.dtype), [label for label in labels if label in needed]


def _product(factors: Sequence[Factor], needed: Labels) -> Factor:
    """These, contracted from left to right until only the `needed` labels are left."""
    for place, factor in enumerate(factors):
        later = [*needed, *[label for _, rest in factors[place + 1 :] for label in rest]]
        if place == 0:
            result = _reduced(*factor, later)
        else:
            result = contracted(*result, *_reduced(*factor, [*later, *result[1]]), later)
    return result


def _path(factors: Sequence[Factor], final: Labels) -> Sequence[Sequence[int]]:
    """Which factors to take out at each stage, whose product then goes last."""
    if len(factors) < 3:
        return [range(len(factors))]
    numbers = list(dict.fromkeys(label for _, labels in factors for label in labels))
    arguments: list[Any] = []
    for x, labels in factors:
        arguments += [np.broadcast_to(0, x.shape), [*map(numbers.index, labels)]]
    path, _ = np.einsum_path(
        *arguments, [*map(numbers.index, final)], optimize=("greedy", sys.maxsize)
    )
    return path[1:]


@array_function()
def einsum(subscripts: str, *operands: ArrayLike, optimize: object = None) -> Tensor:
    """NumPy's `einsum`. It always finds a cheap order for its products, whatever `optimize` is."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms, tensors = given.split(","), promote(operands)[0]
    if len(terms) != len(tensors) or not all(
        re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term) for term in [*terms, wanted]
    ):
        raise ShapeError(f"{subscripts!r} is not a list of subscripts for {len(tensors)} arrays.")
    labelled = [_labels(term, x.ndim) for term, x in zip(terms, tensors, strict=True)]
    every = [label for labels in labelled for label in labels]
    if not arrow:
        wanted = "..." + "".join(
            sorted(s for s in every if isinstance(s, str) and every.count(s) == 1)
        )
    spare = len({label for label in every if isinstance(label, int)})
    final = _labels(wanted, len(wanted.replace("...", "")) + spare)
    if len(set(final)) < len(final) or not set(final) <= set(every):
        raise ShapeError(f"The result of {subscripts!r} repeats a letter, or has one of its own.")
    sizes: dict[object, int] = {}
    for label, size in zip(every, [n for x in tensors for n in x.shape], strict=True):
        sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    factors = [_narrowed(*factor, sizes) for factor in zip(tensors, labelled, strict=True)]
    for stage in _path(factors, final):
        taken = [factors[place] for place in sorted(stage)]
        factors = [factor for place, factor in enumerate(factors) if place not in stage]
        factors.append(_product(taken, [*final, *[s for _, labels in factors for s in labels]]))
    ((result, labels),) = factors
    return transpose(result, [labels.index(label) for label in final])
