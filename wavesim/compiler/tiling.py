"""Whether a loop's kernels can run several steps at a time on each band of rows, and how they meet.

Every task of a kernel gets a position on one common axis, near the rows that it touches. From how
far each kernel reaches, the back end works out which tasks may run before others.
"""

import math
from typing import NamedTuple

from wavesim.compiler.access import volume
from wavesim.compiler.kernel import Kernel, Touch, row_axis
from wavesim.compiler.lowering import Plan
from wavesim.compiler.points import SMALLEST_TILED
from wavesim.core.graph import Value
from wavesim.ops.library import ENSURE
from wavesim.ops.movement import RESHAPE, squeezed

Reach = tuple[int, int]  # The least and the greatest of a row's number minus the position.


class Tiled(NamedTuple):
    """A kernel whose tasks lie at `extent` positions from `origin`."""

    origin: int
    extent: int  # 1 for a kernel that stays in one row, whatever its tasks.
    reaches: dict[Value, Reach]  # Of the arrays that it uses by rows.


class Tiling(NamedTuple):
    kernels: dict[Kernel, Tiled]  # The others use only small arrays, whole.
    origins: dict[Value, int]  # The position of each array's first row.
    constants: frozenset[Value]
    positions: int
    ring: bool  # Whether the last position is next to the first.
    reach: int  # How far one step spreads.


class _Refused(Exception):
    pass


def tiling(plan: Plan, constants: int) -> Tiling | str:
    """How to tile the body of a loop with so many constants, or why not to."""
    try:
        return _Placement(plan, frozenset(plan.graph.inputs[1 : 1 + constants])).tiling()
    except _Refused as refusal:
        return str(refusal)


def largest_first(kernel: Kernel) -> list[Touch]:
    return sorted([*kernel.writes, *kernel.reads], key=lambda touch: -volume(touch.box))


def _offsets(kernel: Kernel, touch: Touch, *, by_task: bool) -> Reach:
    """The least and greatest of the row touched minus the task's number."""
    if touch.array is kernel.indexed:
        return 0, 0
    row = None if touch.item is None else touch.item[row_axis(touch.array)]
    if row is None or row.axis > 0 or (row.axis == 0 and not by_task):
        raise _Refused("a nest reads or sums a field across its rows")
    tasks = (touch.box[0][0], touch.box[0][1] - 1) if by_task else (0, 0)
    low, high = sorted((row.step - by_task) * task + row.offset for task in tasks)
    return low, high


class _Placement:
    def __init__(self, plan: Plan, constants: frozenset[Value]) -> None:
        self._plan, self._constants = plan, constants
        self._kernels = [step for step in plan.steps if isinstance(step, Kernel)]
        nests = [k for k in self._kernels if len(k.space) > 1 and k.order is None]
        if any(not isinstance(s, Kernel) and s.op not in (ENSURE, RESHAPE) for s in plan.steps):
            raise _Refused("the step holds a loop, a branch or a library call")
        # A nest that writes a row of results is a probe's or a frame's, not the step itself.
        main = max(nests, key=lambda k: (k.base is None) * math.prod(k.space), default=None)
        if main is None or math.prod(main.space) < SMALLEST_TILED:
            raise _Refused("the fields are small, or have one axis")
        self._whole = {
            source
            for kernel in self._kernels
            if kernel.order is None and any(touch.item is None for touch in kernel.writes)
            for source in kernel.sources
            if 8 * source.type.size < math.prod(main.space)
        }
        self._origins: dict[Value, int] = {}
        self._placed: dict[Kernel, tuple[int, bool]] = {}
        self._place(main, 0, main.is_parallel)
        if not self._origins:
            raise _Refused("a nest reads or sums a field across its rows")
        while any([self._join(k) for k in self._kernels if k not in self._placed]):  # noqa: C419
            pass

    def _place(self, kernel: Kernel, origin: int, by_task: bool) -> None:
        self._placed[kernel] = origin, by_task
        for touch in largest_first(kernel) if by_task and kernel.order is None else ():
            array, item, _ = touch
            variable = array not in self._constants and array not in self._whole
            has_rows = variable and len(squeezed(array.shape)) > 1
            if has_rows and item and item[row_axis(array)].axis == 0:
                offset = sum(_offsets(kernel, touch, by_task=True)) // 2
                self._origins.setdefault(array, origin - offset)
        if kernel.base is not None and kernel.results[0] in self._origins:
            self._origins.setdefault(kernel.base, self._origins[kernel.results[0]])

    def _join(self, kernel: Kernel) -> bool:
        """Place a kernel beside the rows that it touches, if those have their places."""
        if kernel.base in self._origins:
            self._origins.setdefault(kernel.results[0], self._origins[kernel.base])
        known = [t for t in largest_first(kernel) if t.array in self._origins]
        if not known:
            return False
        stays = all(t.item and t.item[row_axis(t.array)].step == 0 for t in known)
        by_task = not stays and kernel.is_parallel and kernel.grain == 1
        offset = sum(_offsets(kernel, known[0], by_task=by_task)) // 2
        self._place(kernel, self._origins[known[0].array] + offset, by_task)
        return True

    def tiling(self) -> Tiling:
        self._refuse_feedback()
        counts = {k: k.tasks if by_task else 1 for k, (_, by_task) in self._placed.items()}
        first = min(origin for origin, _ in self._placed.values())
        positions = max(origin + counts[k] for k, (origin, _) in self._placed.items()) - first
        origins = {array: origin - first for array, origin in self._origins.items()}
        kernels, ring, reach = {}, False, 0
        for kernel, (origin, by_task) in self._placed.items():
            reaches: dict[Value, Reach] = {}
            spread, origin = 0, origin - first
            for touch in (*kernel.reads, *kernel.writes):
                if touch.array not in origins:
                    continue
                low, high = (o - origin for o in _offsets(kernel, touch, by_task=by_task))
                turns = round((origins[touch.array] + low) / positions)
                low, high, ring = (
                    low - turns * positions,
                    high - turns * positions,
                    ring or turns != 0,
                )
                spread = max(spread, -(origins[touch.array] + low), origins[touch.array] + high)
                earlier = reaches.get(touch.array, (low, high))
                reaches[touch.array] = min(low, earlier[0]), max(high, earlier[1])
            if 4 * spread > positions:
                raise _Refused("a nest reads rows that are far from those it writes")
            if kernel.base is not None and kernel.results[0] not in origins:
                raise _Refused("each step saves a whole field")
            kernels[kernel], reach = Tiled(origin, counts[kernel], reaches), reach + spread
        return Tiling(kernels, origins, self._constants, positions, ring, reach)

    def _refuse_feedback(self) -> None:
        """Small results of tiled kernels, such as sums, are complete only after the tiles are."""
        graph, late = self._plan.graph, set[Value]()
        for _ in range(len(graph.outputs) + 1):
            for step in self._plan.steps:
                if not isinstance(step, Kernel):
                    if not late.isdisjoint(step.inputs[step.op is ENSURE :]):
                        raise _Refused("a check or a reshape needs a result of the whole field")
                    if step.op is RESHAPE and {*step.inputs, *step.outputs} & self._origins.keys():
                        raise _Refused("the step reshapes a field")
                elif step in self._placed:
                    if not late.isdisjoint(step.sources):
                        raise _Refused("a reduction or a probe of a field feeds back into the step")
                    late.update(value for value in step.results if value not in self._origins)
                elif not late.isdisjoint([*step.sources, step.base]):
                    late.update(step.results)
            carried = zip(graph.inputs[::-1], graph.outputs[::-1], strict=False)
            late.update([entering for entering, leaving in carried if leaving in late])
