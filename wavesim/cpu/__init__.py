"""The CPU back end: kernels printed for Numba, and the native loop that runs a plan of them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.compiler.pairs import with_pairs
from wavesim.control.call import Nested
from wavesim.core.graph import Graph


@functools.lru_cache(maxsize=256)
def compiled(graph: Graph) -> Callable[[Sequence[np.ndarray]], Sequence[Any]]:
    """A function from the graph's input arrays to its output arrays."""
    from wavesim.cpu.executable import Executable  # Numba is slow to import.

    return with_pairs(graph, lambda real: Executable(real).__call__)


Nested.compiled = compiled
