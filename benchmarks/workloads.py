"""Every workload and its targets.

To add one, add an entry here and a function named after its task to each contestant's file in
`entries/`. The function takes an instance of the class in `problems.py` and returns a `Job`.
"""

import random
from dataclasses import dataclass, replace

from targets import AddsAtMost, CompilesUnder, CostsAtMost, Faster, Leaner, StepUnder, Target, Under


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


_LAYERS = {
    "sponge": Workload(
        "Sponge shot",
        "Shot",
        "shot",
        {"layer": "sponge"},
        ("devito",),
        tolerance=0.03,
        differs="Devito runs wavesim's sponge scheme, but with a fixed wall behind the sponge "
        "where wavesim's is free.",
    ),
    "pml": Workload(
        "PML shot",
        "Shot",
        "shot",
        {"layer": "pml"},
        ("deepwave",),
        tolerance=0.05,  # Deepwave's PML returns a few percent of a wave that grazes it.
        differs="Deepwave has wavesim's interior scheme, and a PML of its own.",
    ),
}


def _shot(layer, shape, steps, order, *targets, start=None, memory=None) -> Workload:
    parameters = {"shape": shape, "steps": steps, "order": order, "start": start, "memory": memory}
    shot = _LAYERS[layer]
    return replace(shot, parameters=shot.parameters | parameters, targets=targets)


def _gradient(forward: Workload, *targets: Target) -> Workload:
    title, task = f"{forward.title} gradient", f"{forward.task}_gradient"
    return replace(forward, title=title, task=task, targets=targets)


def _alone(title: str, workload: Workload, **changes) -> Workload:
    return replace(workload, title=title, peers=(), **changes)


def _shots(layer: str) -> dict[str, Workload]:
    small = _shot(layer, (600, 220), 2000, 4, Faster(3))
    large = _shot(layer, (2000, 2000), 300, 8, Faster(3))
    cube = _shot(layer, (160, 160, 160), 150, 8, Faster(2))
    return {
        f"{layer}-600": small,
        f"{layer}-600-gradient": _gradient(small, Faster(2), Leaner(3), CompilesUnder(15)),
        f"{layer}-2000": large,
        f"{layer}-2000-gradient": _gradient(large, Faster(2), Leaner(3)),
        f"{layer}-3d": cube,
        f"{layer}-3d-gradient": _gradient(cube, Faster(1.2), Leaner(3)),
    }


def _equation(name: str, title: str, problem: str, steps: int) -> dict[str, Workload]:
    parameters = {"shape": (256, 256), "steps": steps}
    forward = Workload(title, problem, "equation", parameters, ("jax",), (Faster(3),))
    return {name: forward, f"{name}-gradient": _gradient(forward, Faster(3))}


def catalogue(seed: int) -> dict[str, Workload]:
    """The workloads by name. `seed` draws the sizes of those named "random"."""
    draw = random.Random(seed).randint
    compilers = ("devito", "jax")
    everyone = (*compilers, "tensorflow", "tensorflow-xla", "numpy")
    named_rivals = Faster(4, "jax"), Faster(1.5, "devito"), Faster(20, "tensorflow")
    long = _alone("Long shot", _shot("sponge", (1000, 1000), 20_000, 4, memory="512MiB"))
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
        **_shots("sponge"),
        "sponge-1d": _shot("sponge", (20_000,), 10_000, 4),
        "sponge-random": _shot(
            "sponge", (draw(300, 1200), draw(150, 800)), 600, 2 * draw(2, 4), Faster(3)
        ),
        **_shots("pml"),
        **_equation("gray-scott", "Gray-Scott", "GrayScott", 1000),
        **_equation("burgers", "Burgers (RK4)", "Burgers", 200),
        **_equation("sine-gordon", "Sine-Gordon", "SineGordon", 500),
        "elastic": Workload(
            "Elastic shot", "Solid", "elastic", {"shape": (600, 220), "steps": 500}
        ),
        "shallow-water": Workload(
            "Shallow water", "Flood", "shallow_water", {"shape": (400, 400), "steps": 200}
        ),
        "noise": _alone("Shot in noise", _shot("sponge", (800, 800), 500, 4, start="noise")),
        "quiet": _alone(
            "Shot in a quiet field",
            _shot("sponge", (800, 800), 500, 4, CostsAtMost(1.1, "noise"), start="zeros"),
        ),
        "long": long,
        "long-gradient": _gradient(long, AddsAtMost(512, "long"), CostsAtMost(7, "long")),
        "start-up": _alone(
            "A new process's first shot",
            _shot("pml", (80, 50), 200, 4, Under(1.5)),
            new_process=True,
        ),
    }


def gpu_catalogue() -> dict[str, Workload]:
    """The workloads of `gpu.py` by name."""
    workloads = {
        "pond-8192": _pond((8192, 8192), 200, ("jax", "torch"), Faster(2)),
        "pond-500": _pond((500, 500), 2000, ("jax", "torch"), Faster(2)),
    }
    small = _shot("pml", (600, 220), 2000, 4, Faster(2))
    shots = {
        "pml-600": small,
        # Deepwave's PML returns more from sources near a corner: 7% of this gradient.
        "pml-16-shots": replace(small, parameters=small.parameters | {"shots": 16}, tolerance=0.1),
        "pml-3d": _shot("pml", (160, 160, 160), 150, 8, Faster(1.3)),
    }
    differs = "Deepwave and JAX have wavesim's interior scheme, and PMLs of their own."
    for name, shot in shots.items():
        workloads[name] = forward = replace(shot, peers=("deepwave", "jax"), differs=differs)
        workloads[f"{name}-gradient"] = _gradient(forward, *forward.targets)
    return workloads
