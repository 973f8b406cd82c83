"""Printing a kernel as Numba source: the loops around its statements."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from wavesim.compiler.access import whole_box
from wavesim.compiler.kernel import Interior, Kernel, Segment, Vectors
from wavesim.core.graph import Shape, Value
from wavesim.cpu.host import has_slow_masks, has_slow_shifts
from wavesim.cpu.statements import Block, Statements

# A kernel on three axes takes a range of the second one too, in the high bits of its range of
# tasks: where it starts, and how far short of ALL_COLUMNS it ends. So zeros mean all of it.
COLUMN_SHIFT, ALL_COLUMNS = 32, 1 << 30
_UNPACK = [
    f"left = first >> {COLUMN_SHIFT}",
    f"right = {ALL_COLUMNS} - (last >> {COLUMN_SHIFT})",
    *[f"{end} &= {(1 << COLUMN_SHIFT) - 1}" for end in ("first", "last")],
]
_MODULES = ("addressing", "exponentials", "remainders", "simd", "staging", "trigonometry")
_CELLS_IN_A_STRIP = 8192  # Of a plane, so that the planes that a stencil spans stay in the cache.


class Printed(NamedTuple):
    """The source of `kernel(arrays, numbers, first, last)`, which runs those of its tasks."""

    source: str
    numbers: list[int]


def print_kernel(
    kernel: Kernel, strides: Mapping[Value, Shape], in_loop: bool, optional: Container[Value]
) -> Printed:
    """`arrays` holds the addresses of the kernel's sources and results; `strides` count items.

    An `optional` result is not stored if its address is zero.
    """
    writer = Statements(kernel, strides, optional)
    if kernel.order is None:
        vectors = Vectors(writer.lanes, has_slow_shifts(), in_loop and has_slow_masks())
        loops = _nest(kernel, kernel.interiors(vectors), writer)
    else:
        loops = _points(kernel, kernel.order, writer)
    lines = [
        *[f"from wavesim.cpu.{module} import *" for module in _MODULES],
        "",
        *[f"{name} = {value}" for name, value in sorted(writer.globals.items())],
        "\n\n@staged\ndef loops(arrays, numbers, first, last):",
        *_indent([*writer.start.lines, *loops]),
        "\n\ndef kernel(arrays, numbers, first, last):",
        *_indent(["loops(arrays, numbers, first, last)", "return 0"]),
    ]
    return Printed("\n".join(lines) + "\n", writer.numbers)


def _indent(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _loop(
    name: str, start: str | None, stop: str, body: Sequence[str], step: object = 1
) -> list[str]:
    begin = [] if start is None else [f"{name} = {start}"]
    return [*begin, f"while {name} < {stop}:", *_indent([*body, f"{name} += {step}"])]


def _points(kernel: Kernel, order: Value, writer: Statements) -> list[str]:
    row, table = Block(), writer.address_of(order)
    inner = writer.body(kernel.guarded, row, ragged=False)
    names = [*[f"i{axis}" for axis in range(len(writer.space) - 1)], "j"]
    position = [f"{name} = word({table}, point + {k})" for k, name in enumerate(names)]
    body = [*position, *row.lines, *inner]
    return _UNPACK + _loop(
        "point", f"word({table}, first)", f"word({table}, last)", body, len(names)
    )


def _nest(kernel: Kernel, interiors: list[Interior], writer: Statements) -> list[str]:
    space = writer.space
    if not interiors or interiors[-1].box != whole_box(space[:-1]):
        interiors = [*interiors, Interior((), (), (Segment(space[-1], kernel.guarded, True),))]
    lines = _row(kernel, interiors[-1], writer)
    for interior in reversed(interiors[:-1]):
        inside = " & ".join(
            f"({writer.limit(axis, low)} <= i{axis}) & (i{axis} < {writer.limit(axis, high)})"
            for axis, (low, high) in enumerate(interior.box)
        )
        quicker = _row(kernel, interior, writer)
        lines = [f"if {inside}:", *_indent(quicker), "else:", *_indent(lines)]
    before, after = writer.totals()
    lines = [*before, *lines, *after]
    ranges = [("0", writer.limit(axis, size)) for axis, size in enumerate(space[:-1])]
    if ranges and kernel.is_parallel:
        ranges[0] = "first", "last"
    in_strips = len(space) == 3 and kernel.is_parallel
    if in_strips:
        width = writer.integer("strip", max(8, _CELLS_IN_A_STRIP // space[-1]))
        ranges[1] = "strip", f"smaller(strip + {width}, right)"
    for axis, (start, stop) in reversed(list(enumerate(ranges))):
        lines = _loop(f"i{axis}", start, stop, lines)
    if in_strips:
        clipped = f"right = smaller(right, {writer.limit(1, space[1])})"
        lines = [*_UNPACK, clipped, *_loop("strip", "left", "right", lines, width)]
    return lines


def _row(kernel: Kernel, interior: Interior, writer: Statements) -> list[str]:
    row, lanes, last = Block(), writer.lanes, len(writer.space) - 1
    in_tasks = last == 0 and kernel.is_parallel
    start = f"first * {kernel.grain}" if in_tasks else "0"
    lines = [f"j = {start} - {len(interior.warm_ups) * lanes}"]
    for k, window in enumerate(interior.segments[0].body.windows):
        lines += [f"{age}{k} = {writer.zeros(window.dtype)}" for age in ("here", "ahead")]
    for body in interior.warm_ups:
        lines += [*writer.body(body, row, ragged=False), f"j += {lanes}"]
    for place, (stop, body, ragged) in enumerate(interior.segments):
        end = writer.limit(last, stop) if ragged else writer.integer(("segment", place), stop)
        end = f"smaller({end}, last * {kernel.grain})" if in_tasks else end
        lines += _loop("j", None, end, writer.body(body, row, ragged=ragged), lanes)
    return [*row.lines, *lines]
