"""One CUDA kernel for nests that can run side by side, each on its own range of blocks."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from wavesim.compiler.access import ORIGIN, Box, whole_box
from wavesim.compiler.kernel import Body, terms_of
from wavesim.core.graph import Type, Value
from wavesim.cuda.card import Code
from wavesim.cuda.expressions import PRELUDE, c_type, literal, stored_type
from wavesim.cuda.nests import Nest, copying
from wavesim.cuda.points import each_of_a_cell
from wavesim.cuda.statements import (
    Memory,
    Statements,
    combined,
    index_type,
    runs,
    stencil_axis,
    strides_of,
    unravelled,
)

THREADS = 256
_SMALLEST_SPECIALISED = 1 << 14  # Cells; below this more copies of the code do not pay.
_CELLS_PER_RUN = 1 << 17  # A nest needs this many threads to fill a card.
_LONGEST_RUN, _MOST_TERMS = 4, 800
_PANEL = 40  # Cells; with three axes a block takes a patch this wide, whose rows share reads.
_MOST_PER_THREAD = 64  # Items of a reduction; more are shared among blocks.

Memories = Mapping[Value, Memory]


def function(buffers: Sequence[Value], threads: int, body: Sequence[str], blocks: int = 1) -> str:
    """The source of `kernel`, in which `a0`, `a1` and so on point to `buffers`."""
    kinds = [stored_type(buffer.dtype) for buffer in buffers]
    bounds = f"{threads}, {blocks}" if blocks > 1 else threads
    return "\n".join(
        [
            PRELUDE,
            f"struct Arrays {{ void* at[{len(buffers)}]; }};",
            f'extern "C" __global__ void __launch_bounds__({bounds}) kernel(Arrays arrays) {{',
            *[f"{kind}* const a{k} = ({kind}*)arrays.at[{k}];" for k, kind in enumerate(kinds)],
            *body,
            "}\n",
        ]
    )


def print_stage(nests: Sequence[Nest], home: Mapping[Value, Value]) -> tuple[Code, list[Value]]:
    """The kernel, and the buffers that it takes. `home` gives each array's buffer."""
    arrays = [array for nest in nests for array in (*nest.sources, *nest.results)]
    buffers = list(dict.fromkeys(home[array] for array in arrays))
    written = {home[array] for nest in nests for array in nest.results}
    memory = {
        x: Memory(f"a{buffers.index(home[x])}", strides_of(x.shape), home[x] not in written)
        for x in arrays
    }
    lines = [f"__shared__ long long board[{THREADS}];"] * any(nest.reduces for nest in nests)
    total = 0
    for nest in nests:
        layout = _reduction if nest.reduces else _scatter if nest.shared_axes else _map
        blocks, body = layout(nest, memory)
        kind = index_type(blocks * THREADS)
        lines += [f"if (blockIdx.x < {total + blocks}) {{"]
        lines += [f"const {kind} block = blockIdx.x - {total};", *body, "return;", "}"]
        total += blocks
    return Code(function(buffers, THREADS, lines), total, THREADS), buffers


def run_length(nest: Nest, longest: int) -> int:
    terms = len(terms_of(nest.within(nest.inner))) if len(nest.space) > 1 else _MOST_TERMS
    return max(1, min(longest, _MOST_TERMS // terms))


def _threads(names: Sequence[str], shape: Sequence[int]) -> tuple[int, list[str]]:
    """The blocks for one thread at each position of `shape`, and the lines that say which."""
    count = math.prod(shape)
    kind = index_type(count + THREADS)
    return -(-count // THREADS), [
        f"const {kind} n = block * {THREADS} + threadIdx.x;",
        f"if (n >= {count}) return;",
        *unravelled("n", names, tuple(shape), kind),
    ]


def _map(nest: Nest, memory: Memories) -> tuple[int, list[str]]:
    space, whole = nest.space, whole_box(nest.space)
    guarded, cells = Statements(nest, memory).run(whole), math.prod(space)
    names = [f"p{axis}" for axis in range(len(space))]
    if len(space) < 2 or cells < _SMALLEST_SPECIALISED:
        blocks, lines = _threads(names, space)
        return blocks, lines + guarded
    axis, last = stencil_axis(nest), len(space) - 1
    count = run_length(nest, min(_LONGEST_RUN, cells // _CELLS_PER_RUN))
    shape, names[axis] = list(space), "run"
    shape[axis] = -(-space[axis] // count)
    placed = [f"int p{axis} = run * {count};"]
    if axis < last - 1 and space[last] > _PANEL:
        panels = -(-space[last] // _PANEL)
        width = -(-space[last] // (8 * panels)) * 8
        shape[-2:], names[-2:] = [panels, shape[-2], width], ["panel", names[-2], "across"]
        placed += [f"const int p{last} = panel * {width} + across;"]
        placed += [f"if (p{last} >= {space[last]}) return;"]
    blocks, lines = _threads(names, shape)
    rim = [
        "#pragma unroll 1",
        f"for (int r = 0; r < {count} && p{axis} < {space[axis]}; r++, p{axis}++)",
        *guarded,
    ]
    return blocks, lines + placed + runs(
        nest, lambda: Statements(nest, memory), axis, count, rim, ""
    )


def _scatter(nest: Nest, memory: Memories) -> tuple[int, list[str]]:
    space, body = nest.space, Statements(nest, memory).run(whole_box(nest.space))
    if nest.points is not None:
        rest = range(nest.points.axes, len(space))
        names, shape = ["k", *[f"p{k}" for k in rest]], [nest.points.count, *space[rest.start :]]
        blocks, lines = _threads(names, shape)
        return blocks, lines + each_of_a_cell(nest, memory[nest.points.order].pointer, body)
    apart = [axis for axis in range(len(space)) if axis not in nest.shared_axes]
    blocks, lines = _threads([f"p{k}" for k in apart], [space[k] for k in apart])
    loops = [f"for (int p{k} = 0; p{k} < {space[k]}; p{k}++)" for k in nest.shared_axes]
    return blocks, lines + loops + body


def _team(nest: Nest) -> tuple[int, int]:
    """How many items make each result, and how many threads share them.

    That depends on nothing else, so a sum has the same bits in a batch of any size.
    """
    items = math.prod(nest.space[axis] for axis in nest.shared_axes)
    most = THREADS if len(nest.space) - 1 in nest.shared_axes else THREADS // 32
    return items, min(most, 1 << (max(items // 4, 1) - 1).bit_length())


def in_parts(nest: Nest) -> list[Nest]:
    """A nest, or if it reduces too many items for one block, partial reductions and their sums."""
    items, team = _team(nest)
    parts = -(-items // (team * _MOST_PER_THREAD))
    if not nest.reduces or parts <= 1:
        return [nest]
    reduced = [s for s in nest.body.stores if s.combine is not None]
    partial = {s.array: Value(Type((parts, *s.array.shape), s.array.dtype)) for s in reduced}

    def within(box: Box) -> Body:
        return Body(
            tuple(
                s._replace(array=partial[s.array], address=(ORIGIN, *s.address)) if s.combine else s
                for s in nest.within(box).stores
            )
        )

    rest = [copying(partial[store.array], store.array, store.combine) for store in reduced]
    begun = dataclasses.replace(nest, within=within, parts=parts)
    return [begun, *[part for finish in rest for part in in_parts(finish)]]


def _reduction(nest: Nest, memory: Memories) -> tuple[int, list[str]]:
    space, reduced, (items, team) = nest.space, nest.shared_axes, _team(nest)
    kept = [axis for axis in range(len(space)) if axis not in reduced]
    results, teams = math.prod(space[axis] for axis in kept), THREADS // team
    # Neighbouring threads take neighbouring items of the last axis.
    along = len(space) - 1 in reduced
    member, which, apart = (
        (f"% {team}", f"/ {team}", 1) if along else (f"/ {teams}", f"% {teams}", teams)
    )
    kind = index_type(max(items, results) * nest.parts + THREADS * nest.parts)
    statements = Statements(nest, memory)
    stores = statements.evaluate(whole_box(space))
    before, inside, after = [], [], []
    for number, (store, place, value) in enumerate(stores):
        if store.combine is None:
            inside.append(f"{place} = {value};")
            continue
        dtype, total = store.term.dtype, f"total{number}"
        before.append(f"{c_type(dtype)} {total} = {literal(store.combine.identity(dtype), dtype)};")
        inside.append(f"{total} = {combined(store, total, value)};")
        board = f"(({c_type(dtype)}*)board + threadIdx.x)"
        other = f"{board}[half * {apart}]"
        after += [
            f"for (int half = {team // 2}; half; half /= 2) {{",
            f"if (member >= half && member < 2 * half) {board}[0] = {total};",
            "__syncthreads();",
            f"if (member < half) {total} = {combined(store, total, other)};",
            "}",
            "__syncthreads();",
            f"if (member == 0 && n < {results * nest.parts})",
            f"{memory[store.array].pointer}[n] = {total};",
        ]
    return -(-results * nest.parts // teams), [
        f"const int member = threadIdx.x {member};",
        f"const {kind} n = block * {teams} + threadIdx.x {which};",
        *unravelled(
            "n", ["part", *[f"p{k}" for k in kept]], (nest.parts, *[space[k] for k in kept]), kind
        ),
        *before,
        f"if (part < {nest.parts})",
        f"for ({kind} m = part * {team} + member; m < {items}; m += {team * nest.parts}) {{",
        *unravelled("m", [f"p{k}" for k in reduced], tuple(space[k] for k in reduced), kind),
        *statements.code(whole_box(space), inside),
        "}",
        *after,
    ]
