"""The items of a map, shared out among the ranks."""

from collections.abc import Sequence

import numpy as np

from wavesim import settings
from wavesim.control.each import EACH
from wavesim.core.graph import Params
from wavesim.mpi.arrays import SplitArray, owned, ranks, whole
from wavesim.mpi.splits import Split


def run_items(arrays: Sequence[np.ndarray], params: Params) -> list[np.ndarray]:
    """What `EACH` gives, on every rank. Each takes a run of the items."""
    split = Split.even((params["count"],))
    ((start, stop),) = split.box((params["count"],), ranks().rank, ranks().size)
    own = params | {"count": stop - start}

    def run() -> list[np.ndarray]:
        if start == stop:
            return [np.zeros(*type) for type in EACH.infer((), own)]
        pairs = zip(arrays, params["mapped"], strict=True)
        with settings.options(mpi=False):
            made = EACH.placed([x[start:stop] if mapped else x for x, mapped in pairs], own)
        return [*map(np.asarray, made)]

    results = []
    made = ranks().together("running the items of a map", run)
    for part, type, summed in zip(made, EACH.infer((), params), params["summed"], strict=True):
        if summed:
            results.append(ranks().combined(part, np.add))
        else:
            held = dict.fromkeys(owned(type.shape, split), part)
            results.append(whole(SplitArray(type, split, held)))
    return results
