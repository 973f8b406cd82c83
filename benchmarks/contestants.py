"""Who competes, and the settings that each may try. Their code is in `entries/`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contestant:
    """`tries` lists, by task, the keyword arguments (and `threads`) to try. The fastest set counts.

    If a contestant `compiles` nothing, a very slow first call is also its one timed run.
    """

    title: str
    library: str
    always: dict = field(default_factory=dict)
    tries: dict[str, list[dict]] = field(default_factory=dict)
    compiles: bool = True

    def settings(self, task: str) -> list[dict]:
        return [self.always | tried for tried in self.tries.get(task, [{}])]


def _each(name: str, *values: object) -> list[dict]:
    return [{name: value} for value in values]


CONTESTANTS = {
    "wavesim": Contestant("wavesim", "wavesim"),
    # Where cores are far apart, a barrier at every step can cost more than a second thread gains.
    "devito": Contestant(
        "Devito",
        "devito",
        tries={
            "pond": [*_each("in_place", True, False), {"in_place": True, "threads": 1}],
            **dict.fromkeys(["shot", "shot_gradient"], ({}, {"threads": 1})),
        },
    ),
    "deepwave": Contestant(
        "Deepwave",
        "deepwave",
        tries={"shot_gradient": _each("checkpoint_segments", None, 10)},
        compiles=False,
    ),
    "jax": Contestant(
        "JAX",
        "jax",
        tries={
            "pond": [
                {"stencil": "slices", "unroll": 2},
                {"stencil": "slices", "unroll": 1},
                {"stencil": "conv", "unroll": 2},
            ],
            # XLA recomputes unrolled stencils inside one another, so unrolling further only loses.
            "equation": [
                {"stencil": "roll", "unroll": 1},
                {"stencil": "slices", "unroll": 1},
                {"stencil": "roll", "unroll": 2},
            ],
            "equation_gradient": [
                {"stencil": "roll", "unroll": 1, "checkpoint": 1},
                {"stencil": "roll", "unroll": 1, "checkpoint": 25},
                {"stencil": "roll", "unroll": 1, "checkpoint": None},
                {"stencil": "slices", "unroll": 1, "checkpoint": 1},
            ],
        },
    ),
    "torch": Contestant("torch.compile", "torch"),
    "tensorflow": Contestant("TensorFlow", "tensorflow", {"jit_compile": False, "stencil": "conv"}),
    "tensorflow-xla": Contestant(
        "TensorFlow XLA", "tensorflow", {"jit_compile": True, "stencil": "slices"}
    ),
    "numpy": Contestant("NumPy", "numpy", compiles=False),
}
