"""`custom_gradient`: a derivative that the user gives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim import tree
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.arrays.maths import stop_gradient
from wavesim.autodiff.flat import pull_back
from wavesim.autodiff.transforms import conjugated, matching
from wavesim.core.dispatch import bind, is_plain, replay, state
from wavesim.core.graph import Graph, Params, Type
from wavesim.core.op import Derivatives, Op
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace, is_tracing, subgraph
from wavesim.errors import GradientError, ShapeError
from wavesim.ops.linear import filled, zeros
from wavesim.rewriting import with_loops


class _Call:
    """One call of a function with a custom gradient, as a function of its floating-point leaves."""

    def __init__(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> None:
        self._function, self._keywords = function, keywords
        self._leaves, self._structure = tree.flatten(arguments)
        numbers = (Operand, np.ndarray, np.inexact, float, complex)
        self._places = [
            place
            for place, leaf in enumerate(self._leaves)
            if isinstance(leaf, numbers) and asarray(leaf).dtype.kind in "fc"
        ]
        self.inputs = [asarray(self._leaves[place]) for place in self._places]
        self.outputs, self.backward = self._run(stop_gradient(self.inputs))

    def _run(self, inputs: Sequence[Tensor]) -> tuple[list[Tensor], Callable[..., list[Tensor]]]:
        leaves = dict(enumerate(self._leaves)) | dict(zip(self._places, inputs, strict=True))
        arguments = tree.unflatten(self._structure, leaves.values())
        pair = with_loops(self._function)(*arguments, **self._keywords)
        if not isinstance(pair, tuple | list) or len(pair) != 2 or not callable(pair[1]):
            raise ShapeError("A function with a custom gradient must return (result, backward).")
        results, self.result_structure = tree.flatten(pair[0])

        def backward(*cotangents: Tensor) -> list[Tensor]:
            given = tree.unflatten(self.result_structure, conjugated(cotangents))
            found = with_loops(pair[1])(*(given if type(given) is tuple else [given]))
            return self._checked(found, inputs)

        return [asarray(result) for result in results], backward

    def _checked(self, found: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
        arguments = self._structure.children
        single = len(arguments) == 1 and (arguments[0].kind or not isinstance(found, tuple | list))
        found = (found,) if single else found
        if not isinstance(found, tuple | list) or len(found) != len(arguments):
            raise ShapeError(
                f"A custom gradient must give one result for each of {len(arguments)} positional "
                "arguments, with None for one that has no gradient."
            )
        leaves: list[Any] = []
        for structure, part in zip(arguments, found, strict=True):
            blank = [None] * len(tree.paths(structure))
            leaves += blank if part is None else tree.flatten_like(structure, part, "A gradient")
        given = filled([leaves[place] for place in self._places], inputs)
        checked = matching(tree.flatten(inputs)[1], given, inputs, "custom gradient")
        return filled(conjugated(checked), inputs)

    def traced(self) -> tuple[Graph, list[Tensor]]:
        """The graph of `backward`, and what it closes over. See `_Custom` for its inputs."""
        with Trace() as trace:
            seeds, results, inputs = (
                [trace.input(x.type, x.weak) for x in tensors]
                for tensors in (self.outputs, self.outputs, self.inputs)
            )
            made, backward = self._run(inputs)
            graph = trace.graph(
                [*seeds, *results, *inputs], backward(*seeds), trace.initial.values()
            )
        # Where it reads the function's result, that result's derivative is the custom one too.
        starts = list(graph.inputs)
        for place, value in enumerate([y._value for y in made], len(seeds)):
            if value is not None and value.node is not None and value not in starts:
                starts[place] = value
        closed_over = [*trace.captures.values(), *[variable.read() for variable in trace.initial]]
        return subgraph(starts, graph.outputs), closed_over


class _Custom(Op):
    """Its first `count` inputs, which are a function's results. The next are its `arguments`.

    The graph `backward` takes the results' cotangents and then the op's inputs. In eager code it
    is the call itself, so that it may leave wavesim, and is traced only for other derivatives.
    """

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return arrays[: params["count"]]

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return types[: params["count"]]

    @staticmethod
    def _backward(given: Sequence[Tensor], varied: Sequence[object], params: Params) -> Any:
        count, backward = params["count"], params["backward"]
        if any(varied[:count]) or any(varied[count + params["arguments"] :]):
            raise GradientError(
                "A function with a custom gradient closes over a value that is being "
                "differentiated, whose gradient would be lost. Pass it as a positional argument."
            )
        if isinstance(backward, _Call):
            backward, closed_over = backward.traced()
            given = [*given, *closed_over]
        return lambda seeds: replay(backward, [*seeds, *given])

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        results, count = bind(self, inputs, params), params["count"]
        varied = [tangent is not None for tangent in tangents]
        backward = self._backward([*results, *inputs[count:]], varied, params)
        inexact = [y.dtype.kind in "fc" for y in results]
        transposed = pull_back(backward, [zeros(y.type) for y in results], inexact)[1]
        found = iter(transposed(tangents[count : count + params["arguments"]]))
        return results, [next(found) if on else None for on in inexact]

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        count, call, seeds = params["count"], params["backward"], filled(cotangents, outputs)
        higher = any(o.follows(x) for o in state.observers for x in inputs) or is_tracing()
        if isinstance(call, _Call) and not higher and not any(wanted[:count]):
            found = call.backward(*seeds)
        else:
            found = self._backward([*outputs, *inputs[count:]], wanted, params)(seeds)
        padded = [*[None] * count, *found, *[None] * len(inputs)]
        return [g if want else None for g, want in zip(padded, wanted, strict=False)]


CUSTOM = _Custom("custom")


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for a function that returns its result and a function for its gradient.

    That function takes the result's cotangent, or one for each item of a tuple, and returns a
    gradient for each positional argument; None counts as zero. Forward mode transposes it, and
    higher derivatives differentiate it.
    """

    @functools.wraps(function)
    def with_gradient(*arguments: Any, **keywords: Any) -> Any:
        call = _Call(function, arguments, keywords)
        results: Sequence[Tensor] = call.outputs
        if not is_plain():
            backward, closed_over = call.traced() if is_tracing() else (call, [])
            params = {"count": len(results), "arguments": len(call.inputs), "backward": backward}
            results = bind(CUSTOM, [*results, *call.inputs, *closed_over], params)
        weak = [y.weak for y in call.outputs]
        return tree.unflatten(call.result_structure, map(with_weakness, results, weak, strict=True))

    return with_gradient
