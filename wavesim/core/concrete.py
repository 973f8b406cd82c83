"""Taking values out of tensors: when that is possible, and when it would lose a gradient."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from wavesim.core.dispatch import is_followed, state
from wavesim.core.graph import Node, Value, ancestors
from wavesim.core.operand import FUNCTIONS, Operand
from wavesim.core.tensor import Tensor, escaped
from wavesim.devices import DeviceArray
from wavesim.errors import GradientError, TracingError

_MOST_FETCHED = 1 << 16  # Items; a check on so few is not worth compiling kernels for a GPU.


class Recipe:
    """How a traced tensor follows from constants, captured tensors and Python float arguments."""

    def __init__(self, tensor: Tensor) -> None:
        self.floats: list[Value] = []
        self.complete = True  # False if it also needs something that is known only at run time.
        self._arrays: dict[Value, np.ndarray] = {}
        self._steps: list[Node | tuple[Value, Value]] = []
        self._result = self._include(tensor)

    def _include(self, tensor: Tensor) -> Value:
        value, trace = tensor._value, tensor._trace
        if tensor._data is not None:
            value = Value(tensor.type)
            self._arrays[value] = tensor._data
            return value
        if value is None or trace is None or not trace.open:
            raise escaped(tensor)
        nodes = ancestors([value])
        for leaf in dict.fromkeys([value, *(v for node in nodes for v in node.inputs)]):
            if leaf in trace.captures:
                self._steps.append((leaf, self._include(trace.captures[leaf])))
            elif leaf in trace.floats:
                self.floats.append(leaf)
            elif leaf.node is None:
                self.complete = False
        self._steps += nodes
        return value

    def run(self, floats: dict[Value, float]) -> np.ndarray:
        arrays = {value: np.asarray(floats[value]) for value in self.floats}
        for value, array in self._arrays.items():
            is_small = type(array) is DeviceArray and value.type.size <= _MOST_FETCHED
            arrays[value] = np.asarray(array) if is_small else array
        for step in self._steps:
            if isinstance(step, Node):
                given, op = [arrays[value] for value in step.inputs], step.op
                if all(type(x) is np.ndarray for x in given):
                    results: Sequence[Any] = [*map(np.asarray, op.evaluate(given, step.params))]
                else:
                    results = op.placed(given, step.params)
                arrays.update(zip(step.outputs, results, strict=True))
            else:
                arrays[step[0]] = arrays[step[1]]
        return np.asarray(arrays[self._result])


def follows_from_numbers(tensor: Tensor) -> bool:
    """Whether `tensor` is known now, or follows from constant scalars and Python floats alone."""
    if tensor._data is not None:
        return True
    if tensor._value is None or tensor._trace is None or not tensor._trace.open:
        raise escaped(tensor)
    trace, pending, seen = tensor._trace, [tensor._value], set()
    while pending:
        value = pending.pop()
        if value in seen or value in trace.floats:
            continue
        seen.add(value)
        if value.shape or (value.node is not None and value.node.graphs):
            return False
        if value.node is not None:
            pending += value.node.inputs
        elif value not in trace.captures or not follows_from_numbers(trace.captures[value]):
            return False
    return True


def _sources(tensor: Tensor) -> list[Tensor]:
    """`tensor`, and the tensors outside its trace whose gradients pass through it."""
    found, trace = [tensor], tensor._trace
    if trace is not None and tensor._value is not None and tensor._data is None:
        pending, seen = [tensor._value], set()
        while pending:
            value = pending.pop()
            if value in seen or value.dtype.kind not in "fc":
                continue
            seen.add(value)
            if value in trace.captures:
                found += _sources(trace.captures[value])
            elif value.node is not None and value.node.op.differentiable:
                pending += value.node.inputs
    return found


def _is_differentiated(tensor: Tensor) -> bool:
    """Whether a derivative passes through `tensor`. If not, a trace holds only while that is so."""
    sources = _sources(tensor)
    if any(map(is_followed, sources)):
        return True
    if state.trace is not None:
        state.trace.root.frozen += [source for source in sources if source._data is not None]
    return False


def _refuse_losing_gradient(tensor: Tensor, use: str) -> None:
    if _is_differentiated(tensor):
        raise GradientError(
            f"{use} would drop the gradient of a tensor that is being differentiated. Use "
            "wavesim's own functions, or take the value out on purpose with .numpy() or .item()."
        )


def shared(tensor: Tensor) -> Any:
    """The very array that holds a tensor on the GPU, for another library."""
    _refuse_losing_gradient(tensor, "DLPack")
    return cast(DeviceArray, tensor._data).array


def concrete(
    tensor: Tensor, convert: Callable[[np.ndarray], Any], use: str, *, explicit: bool
) -> Any:
    """`convert` of the tensor's values. A trace then holds only while that gives the same."""
    trace = state.trace
    if not explicit:
        _refuse_losing_gradient(tensor, use)
    if tensor._data is not None:
        return convert(np.asarray(tensor._data))
    recipe = Recipe(tensor)
    if trace is None or not recipe.complete:
        raise TracingError(
            f"{use} needs the value of a tensor ({tensor.type}) that is known only when the "
            "compiled code runs. Use wavesim's functions in place of NumPy's and math's, index "
            "ws.asarray(array) in place of an array, loop with ws.range, or pass the value as a "
            "Python number. In a generator, a comprehension's filter or code with no source, "
            "choose with ws.where, ws.cond or ws.while_loop."
        )
    result = convert(recipe.run(trace.root.floats))
    if recipe.floats:
        assumed = np.asarray(result).tobytes() if isinstance(result, np.ndarray) else repr(result)

        def holds(floats: dict[Value, float]) -> bool:
            now = convert(recipe.run(floats))
            return (now.tobytes() if isinstance(now, np.ndarray) else repr(now)) == assumed

        trace.root.assumptions.append(holds)
        trace.root.pinned.update(recipe.floats)
    return result


FUNCTIONS["_concrete"], FUNCTIONS["_shared"] = concrete, shared


def peek(x: Any) -> np.ndarray | None:
    """The values of `x` as a read-only NumPy array, or None where only compiled code has them.

    This is for checking input. No gradient flows through the result.
    """
    if not isinstance(x, Operand):
        x = FUNCTIONS["asarray"](x)
    tensor = x.read()
    data = tensor._data
    if data is None:
        recipe = Recipe(tensor)
        if not recipe.complete or recipe.floats:
            return None
        data = recipe.run({})
    view = np.asarray(data).view()
    view.flags.writeable = False
    return view


def is_transformed(x: Any) -> bool:
    """Whether `x` is being differentiated, or is known only when compiled code runs."""
    tensor = x.read() if isinstance(x, Operand) else FUNCTIONS["asarray"](x)
    if _is_differentiated(tensor):
        return True
    if tensor._data is not None:
        return False
    recipe = Recipe(tensor)
    return not recipe.complete or bool(recipe.floats)
