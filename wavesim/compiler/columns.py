"""Tiling a loop over three axes along its second one too, since few whole planes fit in a cache."""

from typing import NamedTuple

from wavesim.compiler.kernel import Kernel, Touch
from wavesim.compiler.tiling import Reach, Tiled, Tiling, largest_first
from wavesim.core.graph import Value


class Columns(NamedTuple):
    """The same facts as `Tiling` has of the first axis."""

    kernels: dict[Kernel, Tiled]
    origins: dict[Value, int]
    positions: int


def _offsets(kernel: Kernel, touch: Touch) -> Reach | None:
    if touch.array is kernel.indexed:
        return 0, 0
    if touch.item is None or len(kernel.space) != 3 or touch.item[1].axis not in (-1, 1):
        return None
    (_, step, offset), (first, end) = touch.item[1], touch.box[1]
    low, high = sorted((step - 1) * position + offset for position in (first, end - 1))
    return low, high


def columns(tiling: Tiling) -> Columns | None:
    """Each kernel's place along the second axis, if all of them stay near it."""
    if any(len(array.shape) != 3 or 1 in array.shape for array in tiling.origins):
        return None
    origins: dict[Value, int] = {}
    placed: dict[Kernel, tuple[Tiled, int]] = {}
    for kernel, by_rows in tiling.kernels.items():  # Each comes after one that it shares rows with.
        touches = [t for t in largest_first(kernel) if t.array in by_rows.reaches]
        found = [(t.array, reach) for t in touches if (reach := _offsets(kernel, t)) is not None]
        if len(found) < len(touches) or not found or by_rows.extent == 1:
            return None
        if kernel.base in origins:
            origins.setdefault(kernel.results[0], origins[kernel.base])
        origin = next((origins[array] + sum(r) // 2 for array, r in found if array in origins), 0)
        reaches: dict[Value, Reach] = {}
        for array, (low, high) in found:
            origins.setdefault(array, origin - (low + high) // 2)
            earlier = reaches.get(array, (low - origin, high - origin))
            reaches[array] = min(low - origin, earlier[0]), max(high - origin, earlier[1])
        if kernel.base is not None:
            origins.setdefault(kernel.base, origins[kernel.results[0]])
        extent = kernel.space[1] if kernel.indexed is None else kernel.indexed.shape[1]
        spread = max(abs(origins[array] + end) for array, r in reaches.items() for end in r)
        placed[kernel] = Tiled(origin, extent, reaches), spread
    first = min(tiled.origin for tiled, _ in placed.values())
    positions = max(tiled.origin + tiled.extent for tiled, _ in placed.values()) - first
    if any(4 * spread > positions for _, spread in placed.values()):
        return None
    kernels = {
        kernel: Tiled(
            origin - first, extent, {a: (r[0] + first, r[1] + first) for a, r in reaches.items()}
        )
        for kernel, ((origin, extent, reaches), _) in placed.items()
    }
    return Columns(kernels, origins, positions)
