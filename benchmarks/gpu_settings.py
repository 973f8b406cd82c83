"""The settings that each contestant tries on a GPU, the likeliest first.

Each costs a compilation, so a workload gets only those that suit what limits it: the launch of
kernels on small grids, and bandwidth on large ones. Deepwave's defaults are its fastest exact ones.
"""

_TORCH = [{"unroll": 1, "tune": True}, {"unroll": 2, "tune": False}]

_TRIES = {
    ("pond-8192", "torch"): _TORCH,
    ("pond-500", "torch"): _TORCH,
    ("pond-8192", "jax"): [
        {"stencil": "slices", "unroll": 2, "apart": True},
        {"stencil": "slices", "unroll": 4},
    ],
    ("pond-500", "jax"): [
        {"stencil": "slices", "unroll": 50, "apart": True},
        {"stencil": "slices", "unroll": 10},
        {"stencil": "slices", "unroll": 10, "apart": True, "graphed": True},
    ],
    ("pml-600", "jax"): [
        {"strips": False, "unroll": 10},
        {"strips": False, "unroll": 4, "graphed": True},
    ],
    # An even number of steps in the loop lets two time levels swap without a copy.
    ("pml-16-shots", "jax"): [{"strips": True, "unroll": 2}, {"strips": False, "unroll": 2}],
    ("pml-3d", "jax"): [{"strips": True, "unroll": 2}, {"strips": False, "unroll": 2}],
}


def settings(workload: str, contestant: str) -> list[dict]:
    """A gradient tries the same settings as its forward run."""
    return _TRIES.get((workload.removesuffix("-gradient"), contestant), [{}])
