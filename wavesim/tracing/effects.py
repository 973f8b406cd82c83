"""Side effects of compiled code. Each reads and assigns one variable, which keeps their order."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.checks import ensure
from wavesim.arrays.maths import stop_gradient
from wavesim.core.dispatch import apply
from wavesim.core.graph import Params, Type
from wavesim.core.op import Op
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.core.variable import Variable
from wavesim.rewriting import REPLACEMENTS

ORDER = Variable(0, dtype=np.int64, name="side effects")


class _Callback(Op):
    """Its first input, after calling `function` with the others."""

    differentiable = False

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        params["function"](*[Tensor(np.array(array)) for array in arrays[1:]])
        return arrays[:1]

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[:1]


CALLBACK = _Callback("callback")


def callback(function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
    """Call `function` with the values of these arguments, each time compiled code gets here.

    It is for logging: nothing comes back, and a gradient's recomputation does not call it again.
    """
    leaves, structure = tree.flatten((arguments, keywords))
    tensors = {place: x.read() for place, x in enumerate(leaves) if isinstance(x, Operand)}
    fixed = [None if place in tensors else leaf for place, leaf in enumerate(leaves)]
    places = list(tensors)

    def call(*values: Tensor) -> None:
        given = dict(enumerate(fixed)) | dict(zip(places, values, strict=True))
        positional, named = tree.unflatten(structure, given.values())
        function(*positional, **named)

    shown = stop_gradient(list(tensors.values()))
    if is_tracing():
        ORDER.assign(apply(CALLBACK, ORDER.read(), *shown, function=call))
    else:
        call(*shown)


def require(condition: Any, error: BaseException) -> None:
    """Have compiled code raise an error like this one, unless `condition` holds."""
    message = str(error).replace("{", "{{").replace("}", "}}")
    try:
        kind = type(type(error)(message))
    except Exception:  # It takes other arguments.
        kind, message = RuntimeError, f"{type(error).__name__}: {message}"
    ORDER.assign(ensure(ORDER.read(), condition, message, error=kind))  # type: ignore[arg-type]


REPLACEMENTS[builtins.print] = lambda *values, **options: callback(print, *values, **options)
