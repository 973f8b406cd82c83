"""How kernels reach memory and find their place. An address is an int64 that counts bytes."""

import functools
from typing import Any

from llvmlite import ir
from numba.core import types

from wavesim.cpu.simd import I8, I32, I64, Vector, call, cast, primitive, shuffled, spread


def pointer(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def _in_memory(vector: Vector) -> Vector:
    return vector.of("uint8") if vector.kind == "b" else vector


def _cell(builder: Any, vector: Vector, row: Any, column: Any) -> Any:
    """A pointer to the vector that starts at this column of a row."""
    start = builder.gep(pointer(builder, row, vector.element), [column])
    return builder.bitcast(start, vector.llvm.as_pointer())


def _load(builder: Any, vector: Vector, row: Any, column: Any, mask: Any = None) -> Any:
    stored = _in_memory(vector)
    cell = _cell(builder, stored, row, column)
    if mask is None:
        raw = builder.load(cell, align=1, typ=stored.llvm)
    else:
        name = f"llvm.masked.load.{stored.suffix}.p0"
        raw = call(builder, name, stored.llvm, cell, I32(1), mask, stored.filled(0))
    return cast(builder, raw, stored, vector)


def _store(builder: Any, vector: Vector, row: Any, column: Any, x: Any, mask: Any = None) -> None:
    stored = _in_memory(vector)
    cell, raw = _cell(builder, stored, row, column), cast(builder, x, vector, stored)
    if mask is None:
        builder.store(raw, cell, align=1)
    else:
        call(
            builder, f"llvm.masked.store.{stored.suffix}.p0", ir.VoidType(), raw, cell, I32(1), mask
        )


def _single(vector: Vector) -> Vector:
    return Vector(vector.scalar.name, 1)


@primitive(lambda table, place: types.int64)
def word(builder: Any, kinds: Any, table: Any, place: Any) -> Any:
    """The int64 at this place in a table."""
    return builder.load(builder.gep(pointer(builder, table, I64), [place]), typ=I64)


@primitive(lambda vector, table, place: vector)
def constant(builder: Any, kinds: Any, _: Any, table: Any, place: Any) -> Any:
    """The number in this word of a table, in every lane."""
    address = builder.add(table, builder.mul(place, I64(8)))
    return shuffled(
        builder, _load(builder, _single(kinds[0]), address, I64(0)), [0] * kinds[0].lanes
    )


@primitive(lambda vector, row, column, shift: vector)
def load(builder: Any, kinds: Any, _: Any, row: Any, column: Any, shift: Any) -> Any:
    return _load(builder, kinds[0], row, builder.add(column, shift))


@primitive(lambda vector, row, column, shift, mask: vector)
def load_if(builder: Any, kinds: Any, _: Any, row: Any, column: Any, shift: Any, mask: Any) -> Any:
    return _load(builder, kinds[0], row, builder.add(column, shift), mask)


@primitive(lambda vector, row, column, mask: vector)
def load_reversed(builder: Any, kinds: Any, _: Any, row: Any, column: Any, mask: Any) -> Any:
    """The items from minus `column` downwards."""
    backwards = list(reversed(range(kinds[0].lanes)))
    lowest = builder.sub(I64(1 - kinds[0].lanes), column)
    items = _load(builder, kinds[0], row, lowest, shuffled(builder, mask, backwards))
    return shuffled(builder, items, backwards)


@primitive(lambda vector, address, mask: vector)
def load_one(builder: Any, kinds: Any, _: Any, address: Any, mask: Any) -> Any:
    """One item in every lane."""
    item = _load(builder, _single(kinds[0]), address, I64(0), shuffled(builder, mask, [0]))
    return shuffled(builder, item, [0] * kinds[0].lanes)


@primitive(lambda vector, address, offsets, mask: vector)
def gather(builder: Any, kinds: Any, _: Any, address: Any, offsets: Any, mask: Any) -> Any:
    stored, lanes = _in_memory(kinds[0]), kinds[0].lanes
    addresses = builder.add(spread(builder, address, lanes), offsets)
    cells = builder.inttoptr(addresses, ir.VectorType(I8.as_pointer(), lanes))
    name = f"llvm.masked.gather.{stored.suffix}.v{lanes}p0"
    raw = call(builder, name, stored.llvm, cells, I32(1), mask, stored.filled(0))
    return cast(builder, raw, stored, kinds[0])


@primitive(lambda address: types.none)
def prefetch(builder: Any, kinds: Any, address: Any) -> None:
    """A hint that this address will be read, which is harmless if it lies past its array."""
    reading, keep_near, data = I32(0), I32(3), I32(1)
    cell = pointer(builder, address, I8)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), cell, reading, keep_near, data)


@primitive(lambda row, column, x: types.none)
def store(builder: Any, kinds: Any, row: Any, column: Any, x: Any) -> None:
    _store(builder, kinds[2], row, column, x)


@primitive(lambda row, column, x, mask: types.none)
def store_if(builder: Any, kinds: Any, row: Any, column: Any, x: Any, mask: Any) -> None:
    _store(builder, kinds[2], row, column, x, mask)


@primitive(lambda address, x: types.none)
def store_one(builder: Any, kinds: Any, address: Any, x: Any) -> None:
    _store(builder, _single(kinds[1]), address, I64(0), shuffled(builder, x, [0]))


@primitive(lambda x: types.int64)
def first_lane(builder: Any, kinds: Any, x: Any) -> Any:
    return builder.extract_element(x, I32(0))


@functools.cache
def from_lane(first: int) -> Any:
    """A function that gives the lanes of two vectors in a row, from this one on."""

    @primitive(lambda x, y: x)
    def emit(builder: Any, kinds: Any, x: Any, y: Any) -> Any:
        lanes = list(range(first, first + kinds[0].lanes))
        return builder.shuffle_vector(x, y, ir.Constant(kinds[0].of("int32").llvm, lanes))

    return emit


@primitive(lambda a, b: types.int64)
def smaller(builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    """As `min`, which would take longer to compile than a small kernel."""
    return call(builder, "llvm.smin.i64", I64, a, b)


@primitive(lambda a, b: types.int64)
def larger(builder: Any, kinds: Any, a: Any, b: Any) -> Any:
    return call(builder, "llvm.smax.i64", I64, a, b)


@primitive(lambda mask, a, b: types.int64)
def either(builder: Any, kinds: Any, mask: Any, a: Any, b: Any) -> Any:
    """`a` if the first lane of `mask` is set, and else `b`."""
    return builder.select(builder.extract_element(mask, I32(0)), a, b)


def _lane_numbers(vector: Vector) -> Any:
    return ir.Constant(vector.llvm, list(range(vector.lanes)))


@primitive(lambda vector, column: vector)
def columns(builder: Any, kinds: Any, _: Any, column: Any) -> Any:
    """The position of each lane."""
    return builder.add(spread(builder, column, kinds[0].lanes), _lane_numbers(kinds[0]))


def _lanes_where(symbol: str) -> Any:
    @primitive(lambda mask, column, limit: mask)
    def emit(builder: Any, kinds: Any, _: Any, column: Any, limit: Any) -> Any:
        narrow, gap = kinds[0].of("int32"), builder.sub(limit, column)
        gap = call(builder, "llvm.smax.i64", I64, gap, I64(0))
        gap = builder.trunc(call(builder, "llvm.smin.i64", I64, gap, I64(narrow.lanes)), I32)
        return builder.icmp_signed(
            symbol, _lane_numbers(narrow), spread(builder, gap, narrow.lanes)
        )

    return emit


columns_from, columns_below = _lanes_where(">="), _lanes_where("<")


@primitive(lambda mask, flag: mask)
def everywhere(builder: Any, kinds: Any, _: Any, flag: Any) -> Any:
    return spread(builder, flag, kinds[0].lanes)
