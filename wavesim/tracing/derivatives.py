"""`jacobian`, `hessian` and `check_gradients`: derivatives built from the two modes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import asarray
from wavesim.arrays.creation import arange
from wavesim.arrays.maths import conj, real
from wavesim.arrays.shaping import concat, moveaxis
from wavesim.arrays.statistics import sum as total
from wavesim.autodiff.flat import pull_back, push_forward
from wavesim.autodiff.transforms import Flattened, completed, jvp, restricted, vjp
from wavesim.core.deferring import deferrable
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, GradientError
from wavesim.ops.elementwise import convert
from wavesim.tracing.loops import scan
from wavesim.tracing.mapping import vmap

_AT_ONCE = 32  # Directions in a batch. More take turns, so that memory does not grow with them.
Linear = Callable[[list[Tensor]], list[Tensor]]


def _matrix(linear: Linear, like: Sequence[Tensor]) -> list[list[Tensor]]:
    """For each of `like`, the results of `linear` for a one in each of its items in turn."""
    ends = np.cumsum([0, *[x.size for x in like]]).tolist()
    count = max(ends[-1], 1)
    batches = math.ceil(count / _AT_ONCE)
    width = math.ceil(count / batches)

    @vmap
    def results(item: Tensor) -> list[Tensor]:
        ones = [arange(x.size) + start == item for x, start in zip(like, ends, strict=False)]
        return linear([convert(u, x.dtype).reshape(x.shape) for u, x in zip(ones, like)])  # noqa: B905

    if batches == 1:
        rows = results(arange(width))
    else:
        items = arange(batches * width).reshape(batches, width)
        stacked = scan(lambda _, batch: (None, results(batch)), None, items)[1]
        rows = [y.reshape(batches * width, *y.shape[2:]) for y in stacked]
    return [
        [y[start : start + x.size].reshape((*x.shape, *y.shape[1:])) for y in rows]
        for x, start in zip(like, ends, strict=False)
    ]


def jacobian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives each result's derivative by each argument, as JAX's does.

    A block has the result's axes and then the argument's. It uses forward mode if the results
    have at least as many items as the arguments, and reverse mode otherwise.
    """

    @functools.wraps(function, updated=())
    def blocks(*arguments: Any, **keywords: Any) -> Any:
        flat = Flattened(*restricted(function, argnums, arguments, keywords), has_aux)
        xs = flat.primals
        ys, backward = pull_back(flat, xs, [True] * len(xs))
        if any(x.dtype.kind == "c" for x in xs):
            raise DTypeError("jacobian takes real arguments. Pass the two parts separately.")
        aux = flat.aux
        if sum(x.size for x in xs) <= sum(y.size for y in ys) or any(
            y.dtype.kind != "f" for y in ys
        ):
            columns = _matrix(lambda dx: completed(push_forward(flat, xs, dx)[1], ys), xs)
            rows = [
                [moveaxis(c[k], range(x.ndim), range(-x.ndim, 0)) for c, x in zip(columns, xs)]  # noqa: B905
                for k in range(len(ys))
            ]
        else:
            rows = _matrix(lambda dy: completed(backward(dy), xs), ys)
        by_argument = [tree.unflatten(flat.structure, row) for row in rows]
        result = flat.results([row[0] if isinstance(argnums, int) else row for row in by_argument])
        return (result, *aux) if has_aux else result

    return deferrable(blocks)


def hessian(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the second derivatives of `function`: `jacobian` twice over."""
    return jacobian(jacobian(function, argnums, has_aux=has_aux), argnums, has_aux=has_aux)


def _inner(left: Any, right: Any) -> Tensor:
    pairs = zip(tree.leaves(left), tree.leaves(right), strict=True)
    return concat([real(conj(a) * b).ravel() for a, b in pairs]).astype(float)


def _like(values: Any, generator: np.random.Generator, power: int = 1) -> Any:
    """Random directions, each on the scale of its value to this power."""

    def direction(leaf: Any) -> Tensor:
        x = asarray(leaf).numpy()
        noise = (
            generator.standard_normal((2, *x.shape)) * float(np.abs(x).max(initial=0) or 1) ** power
        )
        if x.dtype.kind not in "fc":
            return asarray(np.zeros_like(x))
        return asarray(noise[0] + 1j * noise[1] if x.dtype.kind == "c" else noise[0], x.dtype)

    return tree.map(direction, values)


def check_gradients(
    function: Callable[..., Any],
    *arguments: Any,
    order: int = 1,
    modes: Sequence[str] = ("forward", "reverse"),
    tolerance: float | None = None,
) -> float:
    """Compare the derivatives of `function(*arguments)` with central differences.

    Returns the largest relative error, and raises `GradientError` if it is above `tolerance`: by
    default 1e-5, or 1e-2 with float32. Each argument is moved along a seeded random direction, by
    several steps that scale with it, and the step that agrees best counts.
    """
    if not set(modes) <= {"forward", "reverse"} or not modes or order < 1:
        raise ValueError(
            'check_gradients needs modes from "forward" and "reverse", and order >= 1.'
        )
    generator = np.random.default_rng(order)
    leaves, structure = tree.flatten(tree.map(asarray, arguments))
    value = function(*tree.unflatten(structure, leaves))
    weights = _like(value, generator, -1)
    tensors = [x for x in map(asarray, [*leaves, *tree.leaves(value)]) if x.dtype.kind in "fc"]
    rounding = max((float(np.finfo(x.dtype).eps) for x in tensors), default=0)
    limit = tolerance or (1e-5 if rounding < 1e-10 else 1e-2)
    worst = 0.0
    for place, name in enumerate(tree.paths(structure, "argument")):

        def varied(x: Tensor, place: int = place) -> Any:
            return function(*tree.unflatten(structure, [*leaves[:place], x, *leaves[place + 1 :]]))

        x, direction = leaves[place], _like(leaves[place], generator)
        slopes = {}
        if "forward" in modes:
            slopes["forward"] = _inner(weights, jvp(varied, (x,), (direction,))[1])
        if "reverse" in modes:
            slopes["reverse"] = _inner(vjp(varied, x)[1](weights), direction)
        errors = dict.fromkeys(slopes, (math.inf, math.nan))
        for step in rounding ** (1 / 3) * np.array([1, 0.03, 10]):
            ahead, behind = (
                _inner(weights, varied(x + float(h) * direction)) for h in (step, -step)
            )
            terms = (ahead - behind).numpy() / (2 * step)
            # Where the true slope is zero, differences give only their own rounding or curvature.
            floor = rounding * np.linalg.norm(abs(ahead.numpy()) + abs(behind.numpy())) / step
            for mode, slope in slopes.items():
                found, expected = total(slope).item(), terms.sum()
                scale = max(abs(found), np.linalg.norm(terms), floor / limit, np.finfo(float).tiny)
                errors[mode] = min(errors[mode], (abs(found - expected) / scale, expected))
        for mode, (error, expected) in errors.items():
            if not error <= limit:
                raise GradientError(
                    f"In {mode} mode the slope along a random change of {name} is "
                    f"{total(slopes[mode]).item():.6g}, but differences give {expected:.6g}. "
                    "Check any custom_gradient or stop_gradient, and that the point is no kink."
                )
            worst = max(worst, float(error))
    if order == 1:
        return worst

    def derivative(*given: Any) -> Any:
        if "reverse" in modes:
            return vjp(function, *given)[1](weights)
        return jvp(function, given, directions)[1]

    directions = _like(arguments, generator)
    options = {"order": order - 1, "modes": modes, "tolerance": tolerance}
    return max(worst, check_gradients(derivative, *arguments, **options))  # type: ignore[arg-type]
