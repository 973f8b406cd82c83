"""`save_function` and `load_function`."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from wavesim import storage, tree
from wavesim.arrays.checks import ensure
from wavesim.arrays.conversion import asarray, with_weakness
from wavesim.core import dtypes
from wavesim.core.dispatch import replay
from wavesim.core.graph import Type
from wavesim.core.operand import Operand
from wavesim.core.signatures import signature_of
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable
from wavesim.errors import DTypeError, ShapeError, TracingError, WavesimError
from wavesim.portable.checks import expect
from wavesim.portable.encoding import decoded, encoded
from wavesim.rewriting import with_loops
from wavesim.tracing.effects import ORDER
from wavesim.tracing.function import Function
from wavesim.tracing.signature import classify, is_run_time
from wavesim.tracing.traced import Traced

_FORMAT, _VERSION = "wavesim function", 1


def _traced(function: Callable[..., Any], structure: tree.Structure, leaves: list[Any]) -> Traced:
    def by_leaves(*given: Any) -> Any:
        arguments, keywords = tree.unflatten(structure, given)
        return with_loops(function)(*arguments, **keywords)

    traced = Traced(by_leaves, leaves, None, classify(leaves)[1])
    # A first call may only have made its variables.
    return traced if traced.reusable else Traced(by_leaves, leaves, None, classify(leaves)[1])


def _names(function: Callable[..., Any], count: int) -> list[str]:
    """What the first `count` positional arguments are called."""
    named = [
        parameter.name
        for parameter in signature_of(function).parameters.values()
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    return [*named, *[f"argument_{place}" for place in range(len(named), count)]][:count]


def save_function(
    function: Callable[..., Any], path: storage.PathLike, /, *arguments: Any, **keywords: Any
) -> None:
    """Save the graph of `function(*arguments, **keywords)`, with the values that it closes over.

    The loaded function takes arrays of the same shapes. Numbers may change too, unless the code
    needed their values, as a shape does. Nothing is run, and no variable changes.
    """
    bound = signature_of(function).bind(*arguments, **keywords)
    leaves, structure = tree.flatten((bound.args, bound.kwargs))
    traced = _traced(function, structure, leaves)
    for place, leaf in enumerate(leaves):
        if type(leaf) is int:  # Often a count of steps, which the graph can take when it runs.
            trial = [*leaves[:place], asarray(leaf), *leaves[place + 1 :]]
            try:
                traced, leaves = _traced(function, structure, trial), trial
            except WavesimError, TypeError:
                continue
    if not traced.reusable:
        raise TracingError(
            f"A function that changes Python state (`{traced.side_effect}`), reads an iterator or "
            "returns a new Variable cannot be saved. Keep the state in a Variable made outside."
        )
    given = [leaf for leaf in leaves if isinstance(leaf, Variable)]
    returned = [leaf for leaf in traced.template if isinstance(leaf, Variable)]
    variables = list(dict.fromkeys([*given, *traced.reads, *traced.writes, *returned]))
    number = {variable: place for place, variable in enumerate(variables)}
    places = iter(range(len(leaves)))

    def described(leaf: Any, place: int | None = None, weak: bool = False) -> list[Any]:
        if isinstance(leaf, Variable):
            return ["variable", number[leaf]]
        return ["fixed", leaf] if place is None else ["tensor", weak]

    inputs = []
    for leaf in leaves:
        among = next(places) if is_run_time(leaf) else None
        inputs.append(["pinned", leaf] if among in traced.pinned else described(leaf, among))
    weak = dict(traced.results)
    results = [
        described(leaf, place if place in weak else None, weak.get(place, False))
        for place, leaf in enumerate(traced.template)
    ]
    arguments, keywords = tree.unflatten(structure, range(len(leaves)))
    storage.save(
        path,
        {
            "format": _FORMAT,
            "version": _VERSION,
            "graph": json.dumps(encoded(traced.graph)),
            "arguments": dict(zip(_names(function, len(arguments)), arguments, strict=True))
            | keywords,
            "inputs": inputs,
            "result": tree.unflatten(traced.structure, range(len(results))),
            "outputs": results,
            "constants": [tensor.numpy() for tensor in traced.captures],
            "variables": [None if variable is ORDER else variable for variable in variables],
            "reads": [*map(number.get, traced.reads)],
            "writes": [*map(number.get, traced.writes)],
        },
    )


def _fitted(leaf: Any, type: Type, name: str) -> Tensor:
    tensor = asarray(leaf)
    if tensor.shape != type.shape:
        raise ShapeError(
            f"The function was saved for {name} of shape {type.shape}, not {tensor.shape}."
        )
    if not dtypes.can_hold(type.dtype, tensor):
        raise DTypeError(f"The function was saved for {name} of {type.dtype}, not {tensor.dtype}.")
    return asarray(tensor, type.dtype)


class LoadedFunction:
    """A saved function. It compiles, differentiates and nests like any other.

    `variables` are those that it closed over, with their saved values.
    """

    def __init__(self, saved: dict[str, Any]) -> None:
        graph = decoded(json.loads(saved.pop("graph")))
        variables = [ORDER if variable is None else variable for variable in saved["variables"]]
        expect(all(isinstance(v, Variable) for v in variables), "a variable is not one")
        constants = [asarray(array) for array in saved["constants"]]
        numbers, structure = tree.flatten(saved["arguments"])
        paths = [path.lstrip("[") for path in tree.paths(structure)]
        inputs = [saved["inputs"][number] for number in numbers]
        expect(numbers == list(range(len(saved["inputs"]))), "its arguments are not in order")
        count = sum(kind in ("tensor", "pinned") for kind, _ in inputs)
        reads, writes, outputs = saved["reads"], saved["writes"], saved["outputs"]
        held = [*constants, *[variables[number] for number in reads]]
        expect(
            [x.type for x in held] == graph.input_types[count:], "its values do not fit its graph"
        )
        made = sum(kind == "tensor" for kind, _ in outputs)
        expect(made + len(writes) == len(graph.outputs), "its results do not fit its graph")
        result = saved["result"]
        expect(tree.leaves(result) == list(range(len(outputs))), "its results are not in order")
        passed = {number for kind, number in inputs if kind == "variable"}
        self.variables = [v for k, v in enumerate(variables) if k not in passed and v is not ORDER]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(n, kind) for n in saved["arguments"]]
        )

        def run(arguments: dict[str, Any]) -> Any:
            leaves = tree.flatten_like(structure, arguments, "The call")
            cells, tensors = list(variables), list[Tensor]()
            for leaf, name, (kind, value) in zip(leaves, paths, inputs, strict=True):
                name = name.replace("]", "", 1)
                if kind == "variable":
                    _fitted(leaf, variables[value].type, name)
                    if not isinstance(leaf, Variable):
                        raise DTypeError(f"The function was saved for a Variable as {name}.")
                    cells[value] = leaf
                    continue
                fault = f"The function was saved for {name} = {value!r}, which its code depends on."
                if kind == "fixed":
                    if isinstance(leaf, Operand) or leaf != value:
                        raise TracingError(fault)
                    continue
                tensor = _fitted(leaf, graph.input_types[len(tensors)], name)
                if kind == "pinned":
                    message = fault.replace("{", "{{").replace("}", "}}")
                    checked = ensure(ORDER.read(), tensor == value, message, error=TracingError)
                    ORDER.assign(checked)
                tensors.append(tensor)
            found = iter(replay(graph, [*tensors, *constants, *[cells[k].read() for k in reads]]))
            leaves = [
                with_weakness(next(found), bool(value))
                if kind == "tensor"
                else cells[value]
                if kind == "variable"
                else value
                for kind, value in outputs
            ]
            for number in writes:
                cells[number].assign(next(found))
            return tree.map(leaves.__getitem__, result)

        self._compiled = Function(run)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._compiled(dict(self.__signature__.bind(*arguments, **keywords).arguments))


def load_function(path: storage.PathLike) -> LoadedFunction:
    """Load what `save_function` wrote. Each operation is checked before anything is compiled."""
    saved = storage.load(path)
    if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
        raise storage.StorageError(f"{path} holds saved values, not a function. Use ws.load.")
    if saved.get("version") != _VERSION:
        raise storage.StorageError(
            f"{path} is a function of version {saved.get('version')!r:.20}, and this wavesim reads "
            f"version {_VERSION}. Upgrade wavesim."
        )
    try:
        return LoadedFunction(saved)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise storage.StorageError(
            f"{path} is a damaged function, and was not compiled: {error!s:.200}. Save it again."
        ) from None
