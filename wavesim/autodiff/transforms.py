"""`grad`, `value_and_grad`, `jvp` and `vjp`, over trees of tensors."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from wavesim import tree
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.arrays.maths import conj
from wavesim.autodiff.flat import pull_back, push_forward
from wavesim.autodiff.gain import gain_for, without_gain
from wavesim.core.deferring import deferrable
from wavesim.core.op import Derivatives
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable
from wavesim.errors import DTypeError, ShapeError
from wavesim.ops.linear import scalar, zeros
from wavesim.rewriting import with_loops


def differentiable(leaf: Any, name: str) -> Tensor:
    """`leaf` as a tensor that can have a gradient."""
    try:
        tensor = asarray(leaf)
    except DTypeError:
        raise DTypeError(f"Cannot differentiate with respect to {name}: {leaf!r:.60}.") from None
    if tensor.dtype.kind not in "fc":
        raise DTypeError(
            f"Cannot differentiate with respect to {name}, which holds {tensor.dtype}. "
            "Make it floating point: 2.0 rather than 2."
        )
    return tensor


def matching(
    structure: tree.Structure, given: Any, like: Sequence[Tensor], what: str
) -> Derivatives:
    """The leaves of the tangents or cotangents `given`, checked against their tensors."""
    leaves = tree.flatten_like(structure, given, f"The {what}")
    found: list[Tensor | None] = []
    for path, leaf, tensor in zip(tree.paths(structure, what), leaves, like, strict=True):
        derivative = asarray(leaf)
        if derivative.shape != tensor.shape:
            raise ShapeError(f"The {path} has shape {derivative.shape}, not {tensor.shape}.")
        found.append(asarray(derivative, tensor.dtype) if tensor.dtype.kind in "fc" else None)
    return found


def conjugated(derivatives: Derivatives) -> Derivatives:
    """Between our rules' complex cotangents and users' gradients, which point uphill."""
    return [d if d is None or d.dtype.kind != "c" else conj(d) for d in derivatives]


def completed(derivatives: Derivatives, like: Sequence[Tensor]) -> list[Tensor]:
    """`derivatives` with zeros in the gaps, each as weak as the tensor it goes with."""
    pairs = zip(derivatives, like, strict=True)
    return [with_weakness(zeros(x.type) if d is None else d, x.weak) for d, x in pairs]


class Flattened:
    """A function of trees, seen as a function of their leaves."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        self._function, self._has_aux = with_loops(function), has_aux
        leaves, self.structure = tree.flatten(tuple(primals))
        names = tree.paths(self.structure, "argument")
        self.primals = [differentiable(*pair) for pair in zip(leaves, names, strict=True)]
        self._variables = [(k, leaf) for k, leaf in enumerate(leaves) if isinstance(leaf, Variable)]
        self.aux: tuple[Any, ...] = ()

    def __call__(self, inputs: list[Tensor]) -> list[Tensor]:
        with contextlib.ExitStack() as stack:
            # A model reads its variables directly, not through the arguments that stand for them.
            for place, variable in self._variables:
                stack.enter_context(variable.holding(inputs[place]))
            result = self._function(*tree.unflatten(self.structure, inputs))
            return self._flat(result)

    def _flat(self, result: Any) -> list[Tensor]:
        if self._has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise ShapeError("With has_aux=True, the function must return (result, extra).")
            result, self.aux = result[0], (result[1],)
        leaves, self.result_structure = tree.flatten(result)
        return [asarray(leaf) for leaf in leaves]

    def results(self, leaves: Sequence[Tensor]) -> Any:
        return tree.unflatten(self.result_structure, leaves)


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`function(*primals)` and its derivative in the direction `tangents`, by forward mode."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and tangents as tuples: jvp(f, (x,), (dx,)).")
    flat = Flattened(function, primals, has_aux)
    directions = matching(flat.structure, tuple(tangents), flat.primals, "tangent")
    outputs, slopes = push_forward(flat, flat.primals, directions)
    return flat.results(outputs), flat.results(completed(slopes, outputs)), *flat.aux


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from its cotangent to a tuple of the primals'."""
    flat = Flattened(function, primals, has_aux)
    outputs, backward = pull_back(flat, flat.primals, [True] * len(flat.primals))

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        seeds = matching(flat.result_structure, cotangent, outputs, "cotangent")
        gradients = conjugated(backward(conjugated(seeds)))
        return tree.unflatten(flat.structure, completed(gradients, flat.primals))

    return flat.results(outputs), pullback, *flat.aux


def restricted(
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
) -> tuple[Callable[..., Any], list[Any]]:
    """A call of `function` as a function of the arguments at `argnums`, and those arguments."""
    positions, count = [argnums] if isinstance(argnums, int) else list(argnums), len(arguments)
    places = [place % count for place in positions if -count <= place < count]
    if len(set(places)) != len(positions):
        raise TypeError(f"argnums={argnums} does not fit {count} positional argument(s).")

    def varying(*varied: Any) -> Any:
        replaced = dict(enumerate(arguments)) | dict(zip(places, varied, strict=True))
        return with_loops(function)(*replaced.values(), **keywords)

    return varying, [arguments[place] for place in places]


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the scalar result of `function` and its gradient.

    Args:
        argnums: The position of the argument to differentiate by, or several, for a tuple of
            gradients. An argument may be any tree of floats and floating-point arrays.
        has_aux: `function` returns `(scalar, extra)`, and the value is that pair.
    """

    @functools.wraps(function, updated=())
    def evaluate(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        varying, varied = restricted(function, argnums, arguments, keywords)
        value, pullback, *aux = vjp(varying, *varied, has_aux=has_aux)
        if not isinstance(value, Tensor) or value.shape or value.dtype.kind != "f":
            found = value.type if isinstance(value, Tensor) else tree.flatten(value)[1]
            raise ShapeError(
                f"A gradient needs one real float, but the function returned {found}. "
                "Reduce it with ws.sum, pass has_aux=True for extra results, or use ws.vjp."
            )
        gain = gain_for(value)
        gradients = pullback(scalar(1, value.dtype) if gain is None else gain)
        if gain is not None:
            leaves, structure = tree.flatten(gradients)
            gradients = tree.unflatten(structure, completed(without_gain(leaves, gain), leaves))
        slopes = gradients[0] if isinstance(argnums, int) else gradients
        return (value, *aux) if aux else value, slopes

    return deferrable(evaluate)


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar result of `function`.

    It takes the options of `value_and_grad`. With `has_aux` it gives `(gradient, extra)`.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        value, slopes = both(*arguments, **keywords)
        return (slopes, value[1]) if has_aux else slopes

    return deferrable(gradient)
