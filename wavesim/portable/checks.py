"""Checking a saved use of an op. Kernels trust a graph to be as array functions build it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import wavesim.linalg  # noqa: F401  It registers its ops.
from wavesim.autodiff.flat import chosen
from wavesim.control.loop import COUNT
from wavesim.core import dtypes
from wavesim.core.dispatch import bind
from wavesim.core.graph import Graph, Type
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import CONVERT, WHERE, Elementwise
from wavesim.ops.indexed import GATHER, SCATTER
from wavesim.ops.movement import Region, extent
from wavesim.settings import usable_memory

_MOST_AXES = 32
_FLAG = Type((), dtypes.BOOL)


class Invalid(ValueError):
    pass


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise Invalid(fault)


def _whole(*numbers: Any) -> bool:
    return all(type(number) is int and 0 <= number < 2**62 for number in numbers)


def _marks(marks: Any, count: int) -> bool:
    return len(marks) == count and all(type(mark) is bool for mark in marks)


def checked_type(type: Type) -> Type:
    expect(_whole(*type.shape) and len(type.shape) <= _MOST_AXES, "a shape is not valid")
    expect(type.dtype in dtypes.SUPPORTED, "a dtype is not valid")
    expect(type.nbytes <= usable_memory(), f"a {type} array needs more memory than there is")
    return type


def checked_use(op: Op, inputs: Sequence[Tensor], params: dict[str, Any]) -> Sequence[Tensor]:
    """`bind`, if the array functions could have made this use."""
    types = [x.type for x in inputs]
    rule = _elementwise(op) if isinstance(op, Elementwise) else _RULES.get(op.name)
    expect(rule and rule(*types, **params), f"a use of {op.name} does not fit its inputs")
    for result in op.infer(types, params):
        checked_type(result)
    if op in (GATHER, SCATTER):
        # The checks of the indices are part of the graph, so a changed file may lack them.
        first = 1 + (op is SCATTER)
        held = [
            index.clip(0, n - 1) for index, n in zip(inputs[first:], inputs[0].shape, strict=False)
        ]
        inputs = [*inputs[:first], *held]
    return bind(op, inputs, params)


def _elementwise(op: Elementwise) -> Callable[..., bool]:
    def fits(*types: Type, **params: Any) -> bool:
        operands = types[1:] if op is WHERE and types[0].dtype == dtypes.BOOL else types
        count = len(op.rules) or getattr(op.function, "nin", 1)
        if len(types) != count or len({type.dtype for type in operands}) != 1:
            return False
        with np.errstate(all="ignore"):
            (result,) = op.evaluate([np.ones(1, type.dtype) for type in types], params)
        known = params.keys() == ({"dtype"} if op is CONVERT else set())
        return known and result.dtype == op.infer(types, params)[0].dtype

    return fits


def _within(region: Region, type: Type) -> bool:
    pairs = zip(region, type.shape, strict=True)
    return all(
        isinstance(r, range) and all(0 <= e < n for e in (*r[:1], *r[-1:])) for r, n in pairs
    )


def _place(base: Type, *pieces: Type, regions: Sequence[Region], add: bool) -> bool:
    pairs = zip(pieces, regions, strict=True)
    fitting = all(_within(r, base) and p.size and p == (extent(r), base.dtype) for p, r in pairs)
    return fitting and _marks([add], 1) and bool(pieces)


def _stencil(x: Type, *, taps: Any, window: Any) -> bool:
    numbers = (int, float) if x.dtype.kind in "fc" else (int,)
    return bool(taps) and all(
        _whole(*offset, *window)
        and type(weight) in numbers
        and all(o < w <= n for o, w, n in zip(offset, window, x.shape, strict=True))
        for offset, weight in taps
    )


def _reduction(x: Type, *, axes: Any) -> bool:
    return _whole(*axes) and list(axes) == sorted(set(axes)) and all(x.shape[a] for a in axes)


def _gather(x: Type, *indices: Type) -> bool:
    readable = all(x.shape[: len(indices)]) or not indices[0].size
    alike = set(indices) == {(indices[0].shape, dtypes.INT)}
    return alike and readable and len(indices) <= len(x.shape)


def _scatter(x: Type, updates: Type, *indices: Type, add: bool) -> bool:
    return (
        _gather(x, *indices) and _marks([add], 1) and updates == GATHER.infer([x, *indices], {})[0]
    )


def _matrices(*types: Type) -> bool:
    return len({type.dtype for type in types}) == 1 and all(len(t.shape) >= 2 for t in types)


def _fourier(x: Type, *, kind: str, n: int) -> bool:
    fitting = _whole(n) and x.shape[-1:] == (n // 2 + 1 if kind == "irfft" else n,)
    return fitting and kind in ("fft", "ifft", "rfft", "irfft")


def _ensure(x: Type, flag: Type, *details: Type, message: str, error: type, origin: str) -> bool:
    text = re.sub(r"\{\{|\}\}|\{\d*(:[<>+-]?\d{0,2}[,_]?(\.\d\d?)?[a-z%]?|!r)?\}", "", message)
    return flag == _FLAG and "{" not in text + origin and issubclass(error, Exception)


def _choice(*types: Type, graphs: Sequence[Graph]) -> bool:
    return all(
        graph.input_types == list(types) and graph.output_types == graphs[0].output_types
        for graph in graphs
    )


def _loop(*types: Type, body: Graph, constants: int, conditional: bool) -> bool:
    carry = list(types[1 + constants :])
    steered = conditional is False or (conditional is True and carry[0] == _FLAG)
    fitting = body.input_types == list(types) and body.output_types == carry
    return (
        _whole(constants) and constants < len(types) and types[0] == COUNT and fitting and steered
    )


def _reverse(*types: Type, body: Graph, constants: int, varied: Any) -> bool:
    count = len(body.inputs)
    seeds = chosen(body.output_types, varied[1 + constants :])
    return (
        _marks(varied, count)
        and _loop(*types[:count], body=body, constants=constants, conditional=False)
        and list(types[count:]) == [*seeds, COUNT]
        and all(type.dtype.kind in "fc" for type in chosen(types, varied))
    )


def _each(*types: Type, graph: Graph, count: int, mapped: Any, summed: Any) -> bool:
    rows = zip(graph.input_types, mapped, strict=True)
    expected = [Type((count, *type.shape), type.dtype) if on else type for type, on in rows]
    marked = _marks(mapped, len(types)) and _marks(summed, len(graph.outputs))
    return marked and _whole(count) and count > 0 and expected == list(types)


def _custom(*types: Type, count: int, arguments: int, backward: Graph) -> bool:
    return (
        _whole(count, arguments)
        and backward.input_types == [*types[:count], *types]
        and backward.output_types == list(types[count : count + arguments])
    )


# Each takes the types of the inputs and the parameters. NumPy checks the rest of a library call.
_RULES: dict[str, Callable[..., Any]] = {
    "constant": lambda *, data, dtype: (
        len(data) == dtype.itemsize and (dtype.kind != "b" or data < b"\2")
    ),
    "iota": lambda *, size: _whole(size),
    "broadcast": lambda x, *, shape: (
        _whole(*shape) and np.broadcast_shapes(x.shape, shape) == shape
    ),
    "reshape": lambda x, *, shape: Type(shape, x.dtype).size == x.size,
    "permute": lambda x, *, axes: _whole(*axes) and sorted(axes) == list(range(len(x.shape))),
    "slice": lambda x, *, region: _within(region, x),
    "split": lambda x, *, axis: _whole(-axis) and 0 < -axis <= len(x.shape) and x.size,
    "place": _place,
    "stencil": _stencil,
    **dict.fromkeys(["sum", "max", "min"], _reduction),
    "gather": _gather,
    "scatter": _scatter,
    "matmul": lambda a, b: _matrices(a, b) and a.shape[-1] == b.shape[-2],
    "correlate": lambda x, window: x.dtype == window.dtype,
    "cumulative_sum": lambda x, *, axis: _whole(axis) and axis < len(x.shape),
    **dict.fromkeys(["argsort", "sort"], lambda x: x.shape),
    "fourier": _fourier,
    **dict.fromkeys(["solve", "cholesky", "eigh", "svd", "qr", "slogdet"], _matrices),
    "pinv": lambda x, *, rtol: _matrices(x) and type(rtol) is float,
    "ensure": _ensure,
    "call": lambda *types, graphs: len(graphs) == 1 and _choice(*types, graphs=graphs),
    "cond": lambda *t, graphs: len(graphs) == 2 and t[0] == _FLAG and _choice(*t, graphs=graphs),
    "loop": _loop,
    "reverse": _reverse,
    "each": _each,
    "custom": _custom,
}
