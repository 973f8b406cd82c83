"""One kernel for several whole steps: each block keeps its tile in shared memory meanwhile."""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np

from wavesim.compiler.access import whole_box
from wavesim.core import dtypes
from wavesim.core.graph import Shape, Type, Value
from wavesim.cuda.card import Array, Card, Code
from wavesim.cuda.expressions import stored_type
from wavesim.cuda.nests import Nest
from wavesim.cuda.points import each_of_a_cell
from wavesim.cuda.printer import function
from wavesim.cuda.program import Launch
from wavesim.cuda.rounds import repeat
from wavesim.cuda.shapes import RUN, Choice, choices, fitting, padded, run_of
from wavesim.cuda.statements import (
    Memory,
    Statements,
    guarded_runs,
    index_type,
    runs,
    strides_of,
    unravelled,
)
from wavesim.cuda.tables import MARKS, Table
from wavesim.cuda.windows import Windows

_MOST_TRIED = 12  # A choice is made from a sample of its tiles, so the others may not fit.
_HELPERS = """\
template <typename T> __device__ inline void fetch(T* to, const T* from) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) >= 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                 :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "n"(sizeof(T)));
    return;
  }
#endif
  *to = *from;
}
__device__ inline void await_fetches() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}
extern __shared__ __align__(16) int table[];
"""


class _Printer:
    """`leaving` has the buffer in the card's memory that takes each held value of the carry."""

    def __init__(self, windows: Windows, table: Table, choice: Choice) -> None:
        self._windows, self._table, self._choice = windows, table, choice
        self._threads, self._busy = choice.threads, 0
        self.leaving = {x: Value(x.type) for x in windows.body.entering if x in windows.held}
        self.words, self.skipped = Value(Type((), np.dtype(np.int32))), Value(Type((), dtypes.INT))
        home = windows.body.home
        outside = [
            home[x]
            for nest in table.nests
            for x in (*nest.sources, *nest.results)
            if x not in windows.held
        ]
        self.buffers = list(
            dict.fromkeys(
                [self.words, self.skipped, *self.leaving, *self.leaving.values(), *outside]
            )
        )

    def source(self) -> str:
        table, words = self._table, self._table.words.shape[1]
        head, row = len(table.head.columns), len(table.row.columns)
        lines = [
            f"for (int n = threadIdx.x; n < {words}; n += {self._threads})",
            f"table[n] = __ldg(a0 + (long long)blockIdx.x * {words} + n);",
            f"const int* row = table + {head} + {row} * (int)__ldg(a1);",
            "__syncthreads();",
            *[line for value in self.leaving for line in self._copy("load", value)],
            "await_fetches();",
            "#pragma unroll 1",
            f"for (;; row += {row}) {{",
            *[f"const int marks{k} = row[{k}];" for k in range(-(-len(table.nests) // MARKS))],
        ]
        for stage in self._windows.body.stages:
            self._busy, marks = 0, []
            for nest in (nest for nest in stage if nest in table.nests):
                word, bit = divmod(table.nests.index(nest), MARKS)
                marks.append(f"(marks{word} & {1 << bit})")
                work = self._points(nest) if nest.points else self._nest(nest)
                lines += [f"if {marks[-1]} {{", *work, "}"]
            lines += [f"if ({' | '.join(marks)}) __syncthreads();"] * bool(marks)
        lines += [f"if (row == table + {words - row}) break;", "}"]
        lines += [line for value in self.leaving for line in self._copy("store", value)]
        return _HELPERS + function(self.buffers, self._threads, lines, self._choice.together)

    def _window(self, buffer: Value) -> str:
        table = self._table
        start = f"({stored_type(buffer.dtype)}*)(table + {table.reserved // 4})"
        return f"{start} + row[{table.row.at[buffer]}]"

    def _memory(self, nest: Nest) -> tuple[dict[Value, Memory], list[str]]:
        """Where the nest's arrays are, and the lines that find its windows."""
        memory, lines = {}, []
        for number, array in enumerate(dict.fromkeys([*nest.sources, *nest.results])):
            buffer = self._windows.body.home[array]
            if array in self._windows.held:
                lines.append(
                    f"{stored_type(array.dtype)}* const w{number} = {self._window(buffer)};"
                )
                memory[array] = Memory(f"w{number}", self._table.strides[buffer], window=True)
            else:
                pointer = f"a{self.buffers.index(buffer)}"
                memory[array] = Memory(pointer, strides_of(array.shape), array not in nest.results)
        return memory, lines

    @staticmethod
    def _box(at: str, axes: int) -> list[str]:
        return [
            f"const int low{k} = {at}[{2 * k + 2}], high{k} = {at}[{2 * k + 3}];"
            for k in range(axes)
        ]

    def _first_thread(self, count: int) -> str:
        """The nests of a stage start at different warps, so that small ones run side by side."""
        first, self._busy = self._busy, (self._busy + -(-count // 32) * 32) % self._threads
        return f"(threadIdx.x + {self._threads - first}) % {self._threads}"

    def _over_box(
        self, key: Hashable, at: str, run: tuple[int, int], work: Sequence[str]
    ) -> list[str]:
        """Do `work` with `q0`, `q1` and so on at the start of each run in a box."""
        extents, (axis, count) = self._table.extents[key], run
        spans = [count if k == axis else 1 for k in range(len(extents))]
        shape = [-(-extent // span) for extent, span in zip(extents, spans, strict=True)]
        shape[1:] = [*shape[1:-1], *padded(np.array(shape[1:][-1:], int)).tolist()]
        total = str(math.prod(shape))
        for k in [k for k, size in enumerate(shape) if size > 1][:1]:
            total = (
                f"(high{k} - low{k} + {spans[k] - 1}) / {spans[k]} * {math.prod(shape[k + 1 :])}"
            )
        return [
            *self._box(at, len(shape)),
            "#pragma unroll 1",
            f"for (int n = {self._first_thread(math.prod(shape))}, end = {total};",
            f"n < end; n += {self._threads}) {{",
            *unravelled("n", [f"i{k}" for k in range(len(shape))], tuple(shape)),
            *[f"int q{k} = low{k} + i{k} * {span};" for k, span in enumerate(spans)],
            *[f"if (q{k} >= high{k}) continue;" for k in range(len(shape))],
            *work,
            "}",
        ]

    def _copy(self, way: str, value: Value) -> list[str]:
        """Load a value of the carry into its window, or store the tile's own part of it."""
        body, shape = self._windows.body, value.shape
        buffer = value if way == "load" else body.turns[value]
        outside = self.buffers.index(value if way == "load" else self.leaving[value])
        steps = enumerate(zip(self._table.strides[buffer], strides_of(shape), strict=True))
        terms = [
            (f"q{k} * {near}", f"({index_type(value.type.size)})p{k} * {far}")
            for k, (near, far) in steps
        ]
        near, far = (" + ".join([term[side] for term in terms] or "0") for side in (0, 1))
        copy = f"fetch(w + ({near}), a{outside} + ({far}));"
        copy = copy if way == "load" else f"a{outside}[{far}] = w[{near}];"
        run = (len(shape) - 2, RUN) if len(shape) > 1 else (0, 1)
        work = _each_of_run(shape, self._windows.places.periods(value), run, [copy], unroll=True)
        at = f"(table + {self._table.head.at[way, value]})"
        return [
            f"if ({at}[1]) {{",
            f"{stored_type(value.dtype)}* const w = {self._window(buffer)};",
            *self._over_box((way, value), at, run, work),
            "}",
        ]

    def _nest(self, nest: Nest) -> list[str]:
        places, run = self._windows.places, run_of(nest, self._windows)
        (memory, lines), periods = self._memory(nest), places.periods(nest)

        def statements() -> Statements:
            return Statements(nest, memory, functools.partial(places.turned, nest))

        whole, end = whole_box(nest.space), f"high{run[0]} - q{run[0]}"
        if len(nest.space) < 2 or periods[run[0]]:
            work = _each_of_run(nest.space, periods, run, statements().run(whole))
            work = runs(nest, statements, *run, work, end) if len(nest.space) > 1 else work
        else:
            work = guarded_runs(nest, statements, *run, end)
        if len(nest.space) > 1:
            work = [
                *[f"const int p{k} = {_wrapped(k, period)};" for k, period in enumerate(periods)],
                *[
                    f"if (p{k} >= {size}) continue;"
                    for k, size in enumerate(nest.space)
                    if periods[k] and k != run[0]
                ],
                *work,
            ]
        return lines + self._over_box(nest, f"(row + {self._table.row.at[nest]})", run, work)

    def _points(self, nest: Nest) -> list[str]:
        """Visit the points on the box's lines, and take those that lie in it."""
        assert nest.points is not None
        (field, order, count, *_), (memory, lines) = nest.points, self._memory(nest)
        shape, periods, table = (
            field.shape,
            self._windows.places.periods(nest),
            memory[order].pointer,
        )
        axes, window = range(len(shape)), memory[field]
        first, last = (
            " + ".join(
                [f"({end.format(k)}) * {s}" for k, s in enumerate(strides_of(shape[:-1]))] or "0"
            )
            for end in ("low{}", "high{} - 1")
        )
        wraps = " || ".join(
            [f"low{k} < 0 || high{k} > {shape[k]}" for k in axes[:-1] if periods[k]] or ["false"]
        )
        lines += self._box(f"(row + {self._table.row.at[nest]})", len(shape))
        lines += [
            f"const bool wraps = {wraps};",
            f"const int first = wraps ? 0 : __ldg({table} + {2 * count} + {first});",
            f"const int end = wraps ? {count} : __ldg({table} + {2 * count + 1} + {last});",
            f"for (int k = first + {self._first_thread(32)}; k < end; k += {self._threads}) {{",
            *unravelled(
                f"__ldg({table} + {count} + k)",
                [f"c{k}" for k in axes],
                shape,
                index_type(field.type.size),
            ),
        ]
        for k, period in enumerate(periods):
            lines += [
                f"for (int q{k} = c{k} - {period}; q{k} <= c{k} + {period}; q{k} += {period or 1})"
            ]
            lines += [f"if (q{k} >= low{k} && q{k} < high{k})"]
        cell = " + ".join([window.pointer, *[f"q{k} * {window.strides[k]}" for k in axes]])
        memory[field] = Memory(f"({cell})", (0,) * len(shape))
        work = Statements(nest, memory).run(whole_box(nest.space))
        return [*lines, *each_of_a_cell(nest, table, work), "}"]


def _wrapped(axis: int, period: int) -> str:
    q = f"q{axis}"
    return f"{q} < 0 ? {q} + {period} : {q} < {period} ? {q} : {q} - {period}" if period else q


def _each_of_run(
    shape: Shape,
    periods: Sequence[int],
    run: tuple[int, int],
    work: Sequence[str],
    unroll: bool = False,
) -> list[str]:
    """Do `work` at each position of a run that is in its box, and exists."""
    axis, count = run
    if not shape:
        return list(work)
    exists = [f"p{k} < {shape[k]}" for k, period in enumerate(periods) if period > shape[k]]
    return [
        f"#pragma unroll {count if unroll else 1}",
        f"for (int r = 0; r < {count}; r++, q{axis}++) {{",
        *[f"const int p{k} = {_wrapped(k, period)};" for k, period in enumerate(periods)],
        f"if ({' && '.join([f'q{axis} < high{axis}', *exists])})",
        *work,
        "}",
    ]


class Tiled:
    """A loop that makes one launch for several steps."""

    def __init__(self, card: Card, windows: Windows, table: Table, choice: Choice) -> None:
        self._card, self._body, self.choice = card, windows.body, choice
        self._printer = printer = _Printer(windows, table, choice)
        code = Code(printer.source(), len(table.words), choice.threads, table.shared)
        card.prepare([code])
        self._launches = [Launch(code, printer.buffers)]
        self._words, self._skips = card.upload(table.words), card.upload(np.arange(choice.depth))
        # A tile's neighbours still read the cells that it has finished with.
        self._turns = printer.leaving | {new: old for old, new in printer.leaving.items()}

    def __call__(
        self, steps: int, constants: Sequence[Array], carry: Sequence[Array]
    ) -> list[Array]:
        body, depth = self._body, self.choice.depth
        memory = dict(zip((*body.constants, *body.entering), (*constants, *carry), strict=True))
        memory[self._printer.words] = self._words
        for skipped, times in ((0, steps // depth), (-steps % depth, int(steps % depth > 0))):
            memory[self._printer.skipped] = self._skips[skipped:]
            repeat(self._card, self._launches, memory, self._turns, times)
        return [memory[buffer] for buffer in body.entering]


def tiled(card: Card, windows: Windows) -> Tiled | None:
    """The loop in tiles, if those fit and seem to be quicker."""
    crowded = None
    for choice in choices(windows, card.limits)[:_MOST_TRIED]:
        table = Table(windows, choice)
        fit = fitting(np.array(table.shared), card.limits) * table.wraps_once
        if fit >= choice.together:
            return Tiled(card, windows, table, choice)
        crowded = crowded or (fit and (table, choice._replace(together=1)))
    return Tiled(card, windows, *crowded) if crowded else None
