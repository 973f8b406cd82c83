"""The Numba statements for a kernel's terms and stores.

Sizes, strides and constants are read from a table, so the text depends on the kernel's structure
alone: another grid or coefficient compiles nothing. No name or text of the user's appears in it.
"""

import dataclasses
from collections.abc import Container, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from wavesim.compiler.access import Coordinate
from wavesim.compiler.kernel import (
    Address,
    Body,
    Bound,
    Kernel,
    Load,
    Number,
    Operation,
    Position,
    Recent,
    Store,
    Term,
    number,
    terms_of,
)
from wavesim.core import dtypes
from wavesim.core.graph import Shape, Value
from wavesim.cpu.host import vector_bytes

_PREFETCH_BYTES = 1536
_NEAR = 8  # Shifts along a row up to this past a vector are printed, and share the row's address.


@dataclasses.dataclass
class Block:
    """Statements that run together, and the names that they have given to expressions."""

    lines: list[str] = dataclasses.field(default_factory=list)
    names: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Scope:
    """One copy of the body: what runs once for its row, and what runs for each vector."""

    row: Block
    inner: Block = dataclasses.field(default_factory=Block)
    names: dict[Term, str] = dataclasses.field(default_factory=dict)


class _Place(NamedTuple):
    """An address: a row, and what is added to it along the last axis."""

    row: str
    step: int  # In items for each position.
    shift: int
    offsets: str | None  # In bytes for each lane, if a step of -1, 0 or 1 cannot say it.


class Statements:
    """Writes the bodies of one kernel. Its position is `i0`, `i1`, ... and `j` on the last axis."""

    def __init__(
        self, kernel: Kernel, strides: Mapping[Value, Shape], optional: Container[Value]
    ) -> None:
        self._kernel, self._strides, self._optional = kernel, strides, optional
        self.space = kernel.space or (1,)
        self._last = len(self.space) - 1
        self.lanes = self._choose_lanes()
        self.globals: dict[str, str] = {}
        self.numbers: list[int] = []
        self.start = Block()  # Runs once for each call.
        self._words: dict[Hashable, int] = {}
        self._count = 0
        self._arrays = {v: k for k, v in enumerate([*kernel.sources, *kernel.results])}

    def _choose_lanes(self) -> int:
        kernel = self._kernel
        if kernel.order is not None or (self._last == 0 and kernel.grain == 1):
            return 1
        for store in kernel.guarded.stores:
            step, irregular = self._along_row(store.array, store.address)
            if irregular or step not in (0, 1):
                return 1  # Scattered writes may collide, so they go one at a time.
        arrays = [*kernel.sources, *kernel.results]
        sizes = [v.dtype.itemsize for v in arrays if v.dtype.kind == "f" and v.shape]
        return min(vector_bytes() // min(sizes, default=8), 1 << (self.space[-1] - 1).bit_length())

    def _along_row(self, array: Value, address: Address) -> tuple[int, list[tuple[Term, int]]]:
        pairs = list(zip(address, self._strides[array], strict=True))
        step = sum(
            c.step * n for c, n in pairs if isinstance(c, Coordinate) and c.axis == self._last
        )
        return step, [(c, n) for c, n in pairs if isinstance(c, Term) and self._last in c.axes]

    def _type(self, dtype: np.dtype) -> str:
        name = "MASK" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}_"
        self.globals[name] = f'Vector("{dtype.name}", {self.lanes})'
        return name

    def _shuffled(self, first: str, second: str, distance: int) -> str:
        if distance % self.lanes == 0:
            return second if distance else first
        self.globals[f"from_lane_{distance}"] = f"from_lane({distance})"
        return f"from_lane_{distance}({first}, {second})"

    def _define(self, block: Block, text: str) -> str:
        if text not in block.names:
            block.names[text], self._count = f"v{self._count}", self._count + 1
            block.lines.append(f"{block.names[text]} = {text}")
        return block.names[text]

    def _word(self, key: Hashable, value: int) -> int:
        """The place of `value` in the table. Words with one key and value are shared."""
        if (key, value) not in self._words:
            self._words[key, value] = len(self.numbers)
            self.numbers.append(value)
        return self._words[key, value]

    def integer(self, key: Hashable, value: int) -> str:
        return self._define(self.start, f"word(numbers, {self._word(key, value)})")

    def limit(self, axis: int, value: int) -> str:
        return self.integer(("limit", axis), value)

    def address_of(self, array: Value) -> str:
        return self._define(self.start, f"word(arrays, {self._arrays[array]})")

    def _constant(self, data: bytes, dtype: np.dtype) -> str:
        if not any(data):
            return self.zeros(dtype)
        place = self._word(dtype, int(np.frombuffer(data.ljust(8, b"\0"), np.int64)[0]))
        return self._define(self.start, f"constant({self._type(dtype)}, numbers, {place})")

    def zeros(self, dtype: np.dtype) -> str:
        return self._define(self.start, f"like({self._type(dtype)}, 0)")

    def _place(self, scope: _Scope, array: Value, address: Address) -> _Place:
        size, row = array.dtype.itemsize, self.address_of(array)
        step, irregular = self._along_row(array, address)
        fixed, shift, moved = 0, 0, False
        for place, (c, stride) in enumerate(zip(address, self._strides[array], strict=True)):
            if isinstance(c, Term):
                if self._last not in c.axes:
                    pitch = self.integer("pitch", stride * size)
                    row = self._define(scope.row, f"{row} + first_lane({scope.names[c]}) * {pitch}")
                continue
            near = abs(c.offset) <= self.lanes + _NEAR
            if c.axis == self._last and step == 1 and not irregular and near:
                shift = c.offset * stride
            elif c.offset:
                fixed, moved = fixed + c.offset * stride, True
            if 0 <= c.axis < self._last:
                pitch = self.integer(("stride", place), c.step * stride * size)
                row = self._define(scope.row, f"{row} + i{c.axis} * {pitch}")
        if moved:
            row = self._define(scope.row, f"{row} + {self.integer('offset', fixed * size)}")
        if not irregular and abs(step) <= 1:
            return _Place(row, step, shift, None)
        parts = [(scope.names[term], stride) for term, stride in irregular]
        parts += [(f"columns({self._type(dtypes.INT)}, j)", step)] if step else []
        offsets = " + ".join(f"{name} * {self.integer('pitch', n * size)}" for name, n in parts)
        return _Place(row, step, 0, self._define(scope.inner, offsets))

    def _expression(self, scope: _Scope, term: Term) -> str:
        vector = self._type(term.dtype)
        if isinstance(term, Operation):
            operands = [scope.names[part] for part in term.operands]
            return term.template.format(*operands, dtype=vector)
        if isinstance(term, Recent):
            held = [f"{age}{term.window}" for age in ("behind", "here", "ahead")]
            first, second = held[1:] if term.shift >= 0 else held[:2]
            return self._shuffled(first, second, term.shift + self.lanes * (term.shift < 0))
        if isinstance(term, Position):
            inner = term.axis == self._last
            return f"columns({vector}, j)" if inner else f"like({vector}, i{term.axis})"
        if isinstance(term, Bound):
            limit = self.limit(term.axis, term.limit)
            if term.axis == self._last:
                return f"columns_{'below' if term.upper else 'from'}({vector}, j, {limit})"
            return f"everywhere({vector}, i{term.axis} {'<' if term.upper else '>='} {limit})"
        assert isinstance(term, Load)
        guard = None if term.guard is None else scope.names[term.guard]
        place, of_row = self._place(scope, term.array, term.address), term.guard
        while of_row is not None and self._last in of_row.axes:
            of_row = of_row.parts[0] if of_row.parts else None
        if of_row is not None:
            # A masked load is slow if its address lies in no page, even with every lane off.
            text = f"either({scope.names[of_row]}, {place.row}, {self.address_of(term.array)})"
            place = place._replace(row=self._define(scope.row, text))
        return self._loading(vector, place, guard)

    def _loading(self, vector: str, place: _Place, guard: str | None) -> str:
        row, step, shift, offsets = place
        if offsets is None and step == 1 and guard is None:
            return f"load({vector}, {row}, j, {shift})"
        guard = guard or self._define(self.start, f"like({self._type(dtypes.BOOL)}, 1)")
        if offsets is not None:
            return f"gather({vector}, {row}, {offsets}, {guard})"
        if step == 0:
            return f"load_one({vector}, {row}, {guard})"
        if step == 1:
            return f"load_if({vector}, {row}, j, {shift}, {guard})"
        return f"load_reversed({vector}, {row}, j, {guard})"

    def _name_terms(self, scope: _Scope, body: Body) -> None:
        for term in terms_of(body):
            if term in scope.names:
                continue
            if isinstance(term, Number):
                scope.names[term] = self._constant(term.data, term.dtype)
                continue
            once = not term.axes and all(
                scope.names[part] in self.start.names.values() for part in term.parts
            )
            if isinstance(term, Load):  # Any other needs an address that is worked out by row.
                once &= all(isinstance(c, Coordinate) and not c.offset for c in term.address)
            block = self.start if once else scope.inner if self._last in term.axes else scope.row
            scope.names[term] = self._define(block, self._expression(scope, term))

    def body(self, body: Body, row: Block, *, ragged: bool) -> list[str]:
        """The statements for one vector. Those that its whole row can share go to `row`."""
        scope, guard = _Scope(row), None
        self._name_terms(scope, Body((), body.windows))
        for k, term in enumerate(body.windows):
            latest = scope.names[term]
            scope.inner.lines += [
                f"behind{k} = here{k}",
                f"here{k} = ahead{k}",
                f"ahead{k} = {latest}",
            ]
        self._name_terms(scope, body)
        if ragged and self.lanes > 1:
            end = self.limit(self._last, self.space[-1])
            guard = self._define(scope.inner, f"columns_below({self._type(dtypes.BOOL)}, j, {end})")
        if self._last >= 2 and not ragged:
            self._prefetch(scope)
        lines, named = scope.inner.lines, len(scope.inner.lines)
        # The sums come first. LLVM 22 moves a masked load down to the `select` of a sum, even past
        # a store that overwrites what it reads.
        for store in sorted(body.stores, key=self._sums_its_row, reverse=True):
            self._store(scope, store, guard)
            if store.array in self._optional:
                lines[-1:] = [f"if j < {self._end_if_wanted(store.array)}:", f"    {lines[-1]}"]
        if self._kernel.indexed is not None:  # Each point belongs to one range of columns.
            (store,) = body.stores
            access: Any = store.term if self._kernel.base is None else store
            at = f"first_lane({scope.names[access.address[1]]})"
            inside = [f"    {line}" for line in lines[named:]]
            lines[named:] = [f"if (left <= {at}) & ({at} < right):", *inside]
        return lines

    def _end_if_wanted(self, array: Value) -> str:
        """Zero if `array` has no address, and else a position past any row.

        Given a plain flag, LLVM would make two loops, whose sums it might round differently.
        """
        return self._define(self.start, f"smaller({self.address_of(array)}, 1) * {1 << 62}")

    def _prefetch(self, scope: _Scope) -> None:
        """Ask early for each array's foremost row, which no earlier row has brought near.

        With fewer than three axes, the processor's own guesses are as good.
        """
        foremost: dict[Value, tuple[Any, ...]] = {}
        in_order = [(axis, 1) for axis in range(self._last + 1)]
        for term in scope.names:
            if isinstance(term, Load) and term.guard is None:
                at = term.address
                if [c[:2] if isinstance(c, Coordinate) else c for c in at] == in_order:
                    foremost[term.array] = max(foremost.get(term.array, at), at)
        for array, address in foremost.items():
            row, size = self._place(scope, array, address).row, array.dtype.itemsize
            scope.inner.lines.append(f"prefetch({row} + j * {size} + {_PREFETCH_BYTES})")

    def _store(self, scope: _Scope, store: Store, guard: str | None) -> None:
        value, dtype, lines = scope.names[store.term], store.array.dtype, scope.inner.lines
        if self._sums_its_row(store):
            if guard is not None:
                value = self._define(
                    scope.inner, f"select({guard}, {value}, {self._identity(store)})"
                )
            lines.append(f"{self._total(store)} = {_combined(store, self._total(store), value)}")
            return
        row, step, shift, offsets = place = self._place(scope, store.array, store.address)
        if store.combine is not None:
            value = self._folded(store, self._loading(self._type(dtype), place, guard), value)
        column = f"j + {shift}" if shift else "j"
        if offsets is not None:
            lines.append(f"store_one({row} + first_lane({offsets}), {value})")
        elif step != 1:
            lines.append(f"store_one({row} + j * {step * dtype.itemsize}, {value})")
        elif guard is None:
            lines.append(f"store({row}, {column}, {value})")
        else:
            lines.append(f"store_if({row}, {column}, {value}, {guard})")

    def _sums_its_row(self, store: Store) -> bool:
        reduces = store.combine is not None and self._kernel.base is None
        return reduces and self._along_row(store.array, store.address)[0] == 0

    def _total(self, store: Store) -> str:
        return f"total{self._arrays[store.array]}"

    def _identity(self, store: Store) -> str:
        assert store.combine is not None
        dtype = store.array.dtype
        return self._constant(number(store.combine.identity(dtype), dtype), dtype)

    def _folded(self, store: Store, stored: str, value: str) -> str:
        """`value` combined with what earlier rows have `stored` at its address."""
        if self._kernel.base is None:
            kept = {c.axis for c in store.address if isinstance(c, Coordinate)}
            outer = [f"i{axis}" for axis in range(self._last) if axis not in kept]
            if not outer:
                return value
            first = f"everywhere({self._type(dtypes.BOOL)}, {' + '.join(outer)} == 0)"
            stored = f"select({first}, {self._identity(store)}, {stored})"
        return _combined(store, stored, value)

    def totals(self) -> tuple[list[str], list[str]]:
        """What starts a row's reductions in registers, and what ends them across the lanes."""
        before, after = [], Block()
        for store in filter(self._sums_its_row, self._kernel.guarded.stores):
            total = self._total(store)
            before.append(f"{total} = {self._identity(store)}")
            for bit in reversed(range(self.lanes.bit_length() - 1)):
                other = self._shuffled(total, total, 1 << bit)
                after.lines.append(f"{total} = {_combined(store, total, other)}")
            place = self._place(_Scope(after), store.array, store.address)
            stored = self._loading(self._type(store.array.dtype), place, None)
            after.lines.append(f"store_one({place.row}, {self._folded(store, stored, total)})")
        return before, after.lines


def _combined(store: Store, left: str, right: str) -> str:
    assert store.combine is not None
    return store.combine.combine.template.format(left, right)
