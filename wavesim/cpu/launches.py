"""The instruction that runs a kernel: at once, or through the queue of time tiles."""

from collections.abc import Container, Hashable, Mapping

from wavesim.compiler.columns import columns
from wavesim.compiler.kernel import Kernel, row_axis
from wavesim.compiler.lowering import Plan
from wavesim.compiler.tiling import Tiling, tiling
from wavesim.core.graph import Value
from wavesim.cpu import machine, tiles
from wavesim.cpu.cache import function_address
from wavesim.cpu.host import cache_bytes
from wavesim.cpu.printer import ALL_COLUMNS, print_kernel
from wavesim.cpu.program import Array, Program
from wavesim.cpu.workspace import padded_pitch, strides_of

_WORK_PER_THREAD = 100_000  # Operations; with fewer, handing them over takes longer than they do.
_BAND = 1 << 14  # Cells that a kernel does at a time.
_SLAB, _NARROWEST_SLAB = 1 << 13, 16  # The cells of a plane, and the columns, in one slab.
_FEWEST_ROWS, _LEAST_LAG = 4, 16  # For planes so large that few fit in the cache.


class Launcher:
    """Emits the kernels of one plan. With `constants`, the plan is the body of a loop."""

    def __init__(self, program: Program, plan: Plan, constants: int | None) -> None:
        self._program, self._in_loop = program, constants is not None
        found = "" if constants is None else tiling(plan, constants)
        kernels = [step for step in plan.steps if isinstance(step, Kernel)]
        fits = all(len(k.sources) + len(k.results) <= tiles.MOST_ARRAYS for k in kernels)
        self._tiling = found if fits and not isinstance(found, str) else None
        if self._tiling is not None:
            self._columns = columns(self._tiling)
            self._numbers: dict[Hashable, int] = {}
            self._geometry = self._tile_shape(self._tiling)

    def _tile_shape(self, tiling: Tiling) -> int:
        """The address of the table that shapes the tiles.

        A step finds the last step's band in its core's own cache. The depth is chosen for the
        shared cache, which measured faster than keeping whole tiles in the small one.
        """
        arrays = {
            array for kernel in tiling.kernels for array in (*kernel.sources, *kernel.results)
        }
        largest = max(array.type.size for array in tiling.origins)
        # Results mostly take the memory of arrays that are done with, so count half of them.
        results = {array for kernel in tiling.kernels for array in kernel.results}
        in_use = sum(
            array.type.nbytes * (0.5 if array in results else 1)
            for array in arrays
            if array in tiling.origins or (array in tiling.constants and array.type.size <= largest)
        )
        count, width, part = 1, ALL_COLUMNS, 1.0
        if self._columns is not None:
            count = self._columns.positions
            width = max(_SLAB * tiling.positions * count // largest, _NARROWEST_SLAB)
            part = min(1, width / count)
        # A slab's slant makes it about twice as wide in the cache.
        rows_in_cache = int(cache_bytes() * tiling.positions / in_use / min(1, 2 * part))
        band = int(_BAND * tiling.positions / largest / part)
        band = max(band, min(tiling.reach, _FEWEST_ROWS), 1)
        lag = max(rows_in_cache - band - tiling.reach, 2 * tiling.reach, _LEAST_LAG)
        work = sum(kernel.work for kernel in tiling.kernels)
        parts = max(1, min(work // _WORK_PER_THREAD, tiling.positions))
        self._program.most_threads = max(self._program.most_threads, parts)
        entry = function_address(tiles.SOURCE)
        shape = [tiling.positions, tiling.ring, band, lag, parts, count, width]
        return self._program.table([entry, *shape])

    def layout(self, value: Value, pitch: int | None = None) -> int:
        """What a block that queued kernels still use must have held, to be reused for `value`."""
        if self._tiling is None or value not in self._tiling.origins:
            return 0
        strides = strides_of(value.shape, padded_pitch(value.type) if pitch is None else pitch)
        origins = self._tiling.origins[value], self._columns.origins[value] if self._columns else 0
        keys = (strides, row_axis(value), value.dtype), tuple((o + 8) // 16 for o in origins)
        exact, rough = (self._numbers.setdefault(key, len(self._numbers) + 1) for key in keys)
        return (exact << tiles.LAYOUT_SHIFT) + rough

    def emit(
        self, kernel: Kernel, arrays: Mapping[Value, Array], optional: Container[Value]
    ) -> None:
        """`arrays` holds the kernel's sources and then its results. Those may be `optional`."""
        program = self._program
        strides = {value: array.strides for value, array in arrays.items()}
        source, numbers = print_kernel(kernel, strides, self._in_loop, optional)
        sharers = max(1, min(kernel.tasks, kernel.work // _WORK_PER_THREAD))
        program.most_threads = max(program.most_threads, sharers)
        common = (
            function_address(source),
            program.table(numbers),
            kernel.tasks,
            sharers,
            kernel.work,
        )
        if self._tiling is None:
            slots = [array.slot for array in arrays.values()]
            program.emit(machine.LAUNCH, *common, program.reserve(len(slots)), *slots)
            return
        origin, count, reaches = self._tiling.kernels.get(kernel, (0, 0, {}))
        by_columns = self._columns.kernels if self._columns else {}
        column, _, sideways = by_columns.get(kernel, (0, 0, {}))
        uses: list[int] = []
        for value, array in arrays.items():
            if value in self._tiling.constants:
                use = tiles.CONSTANT
            elif value in reaches:
                use = tiles.WRITE_ROWS if value in kernel.results else tiles.READ_ROWS
            elif value in kernel.results:
                use = tiles.WRITE_WHOLE if kernel.base is None else tiles.UPDATE_WHOLE
            else:
                use = tiles.READ_WHOLE
            uses += [array.slot, use, *reaches.get(value, (0, 0)), self.layout(value, array.pitch)]
            uses += sideways.get(value, (0, 0))
        program.emit(machine.QUEUE, *common, self._geometry, origin, count, column, *uses)
