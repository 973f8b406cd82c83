"""Every workload and its targets.

To add one, add an entry here and a function named after its task to each contestant's file in
`entries/`. The function takes an instance of the class in `problems.py` and returns a `Job`.
"""

import random
from dataclasses import dataclass

from targets import Faster, StepUnder, Target


@dataclass(frozen=True)
class Workload:
    """`tolerance` bounds the relative L2 distance of a peer's answer from wavesim's.

    `differs` says how the peers' scheme differs, if it does. With `new_process`, the time is that
    from starting Python to having the answer, with a warm cache.
    """

    title: str
    problem: str
    task: str
    parameters: dict
    peers: tuple[str, ...] = ()
    targets: tuple[Target, ...] = ()
    tolerance: float = 1e-3
    differs: str = ""
    new_process: bool = False


def shrunk(parameters: dict) -> dict:
    """The same problem at a size that only checks the answers."""
    side = (400, 60, 30)[len(parameters["shape"]) - 1]
    shape = [min(size, side - 4 * axis) for axis, size in enumerate(parameters["shape"])]
    return parameters | {"shape": shape, "steps": min(parameters["steps"], 150)}


def _pond(shape, steps, peers, *targets, dtype="float32", tolerance=1e-3) -> Workload:
    parameters = {"shape": shape, "steps": steps, "dtype": dtype}
    return Workload("Pond", "Pond", "pond", parameters, peers, targets, tolerance)


def catalogue(seed: int) -> dict[str, Workload]:
    """The workloads by name. `seed` draws the sizes of those named "random"."""
    draw = random.Random(seed).randint
    compilers = ("devito", "jax")
    everyone = (*compilers, "tensorflow", "tensorflow-xla", "numpy")
    named_rivals = Faster(4, "jax"), Faster(1.5, "devito"), Faster(20, "tensorflow")
    return {
        "pond-100": _pond((100, 100), 1000, everyone, Faster(2)),
        "pond-500": _pond((500, 500), 1000, everyone, Faster(2), *named_rivals),
        "pond-4096": _pond((4096, 4096), 60, (*compilers, "tensorflow-xla"), Faster(3)),
        "pond-float64": _pond(
            (500, 500), 1000, compilers, Faster(2), dtype="float64", tolerance=1e-10
        ),
        "pond-random": _pond((draw(200, 900), draw(200, 900)), 500, compilers, Faster(2)),
        "call": Workload(
            "One pond step a call, from a Python loop",
            "Pond",
            "pond_by_calls",
            {"shape": (16, 16), "steps": 2000},
            ("jax", "numpy"),
            (StepUnder(15),),
        ),
    }
