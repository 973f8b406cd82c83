"""Short texts that tell whether values, or what a function computes, are as they were."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wavesim import devices, settings, tree
from wavesim.arrays.conversion import asarray
from wavesim.core.concrete import is_transformed
from wavesim.core.graph import Graph
from wavesim.core.tensor import Tensor
from wavesim.core.trace import Trace
from wavesim.core.variable import Variable
from wavesim.rewriting import with_loops
from wavesim.storage.slabs import slabs, source_of


class Fingerprint(NamedTuple):
    """What one trace shows of a function.

    Attributes:
        digest: Changes with its operations, and with any number or array that it reads.
        state: The variables that it assigns, and its random generators' keys, in a fixed order.
            Their values are not in the digest: save them, and assign them to go on.
        differentiated: Whether a derivative is being taken of anything that it reads.
    """

    digest: str
    state: list[Variable]
    differentiated: bool


def digest(values: Any) -> str:
    """A hash of a tree of arrays, tensors, numbers and strings, which is equal in any process."""
    leaves, structure = tree.flatten(values)
    total = hashlib.sha256(repr(structure).encode())
    for leaf in leaves:
        if isinstance(leaf, Tensor | Variable | np.ndarray | np.generic):
            source = source_of(leaf)
            total.update(f"{source.dtype}{source.shape}".encode())
            for _, slab in slabs(source):
                total.update(np.ascontiguousarray(slab).data)
        else:
            total.update(f"{leaf!r},".encode())
    return total.hexdigest()[:32]


def fingerprint(function: Callable[..., Any], *arguments: Any) -> Fingerprint:
    """Trace `function` for any arguments of these shapes and dtypes, without running it."""
    trace, inputs, outputs = _traced(function, arguments)
    written = trace.written()
    results = [*outputs, *(trace.assigned[variable] for variable in written)]
    graph = trace.graph(inputs, results, after=trace.initial.values())
    # An unseeded generator has another key in each process, so a key counts as state.
    keys = [v for v in trace.initial if v.dtype == np.uint64 and not v.trainable]
    state = dict.fromkeys([*written, *keys])
    read = [*trace.captures.values(), *(v for v in trace.initial if v not in state)]
    return Fingerprint(digest([_outline(graph), read]), [*state], any(map(is_transformed, read)))


def has_state(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether `function` assigns a variable, as a draw from a random generator does."""
    return bool(_traced(function, arguments)[0].written())


def _traced(
    function: Callable[..., Any], arguments: Any
) -> tuple[Trace, list[Tensor], list[Tensor]]:
    like = tree.map(asarray, arguments)
    with settings.options(mpi=False), Trace() as trace:
        inputs = tree.map(lambda tensor: trace.input(tensor.type, tensor.weak), like)
        outputs = [asarray(leaf) for leaf in tree.leaves(with_loops(function)(*inputs))]
    if devices.gpu is not None:  # Where it runs is no part of what it computes.
        trace.captures = {v: x for v, x in trace.captures.items() if x is not devices.gpu.token}
    return trace, tree.leaves(inputs), outputs


def _outline(item: Any) -> Any:
    """A graph's structure. Its own fingerprint may hold addresses, which differ by process."""
    if isinstance(item, Graph):
        numbers = {value: number for number, value in enumerate(item.inputs)}
        lines: list[Any] = [item.input_types]
        for node in item.nodes:
            lines.append((node.op.name, [numbers[v] for v in node.inputs], _outline(node.params)))
            numbers.update({value: len(numbers) + k for k, value in enumerate(node.outputs)})
        return digest(repr([*lines, [numbers[value] for value in item.outputs]]))
    if isinstance(item, dict):
        # A check's origin is the user's line, which moves with any edit above it.
        return {key: _outline(part) for key, part in item.items() if key != "origin"}
    if isinstance(item, list | tuple):
        return [_outline(part) for part in item]
    return type(item).__name__ if " at 0x" in repr(item) else item
