"""Run the cases with known answers, and print the tables of docs/validation.md.

The cases are those of the tests, in tests/validation. The status is 1 if any misses its target.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import WavesimError
from wavesim.scenarios import _datasets, monai
from wavesim.solvers.advection import LIMITERS

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from validation import adjoints, orders, solids, water, waves

Row = tuple[str, str, str, bool]
"""A case, its result, its target and whether it is met."""


def below(case: str, value: float, limit: float, form: str = ".1e") -> Row:
    """The row for a value that must stay below a limit."""
    return case, f"{value:{form}}", f"below {limit:{form}}", value < limit


def near(case: str, value: float, reference: float, share: float) -> Row:
    """The row for a value that must be within a share of its reference."""
    error = abs(value / reference - 1)
    return case, f"{value:.7g}, off by {error:.3%}", f"{reference} ± {share:.1%}", error < share


def order(case: str, found: list[float], expected: list[int], slack: float) -> Row:
    """The row for some observed orders of convergence."""
    target = f"{', '.join(map(str, expected))} ± {slack}"
    met = np.allclose(found, expected, rtol=0, atol=slack)
    return case, ", ".join(f"{value:.2f}" for value in found), target, met


def convergence() -> Iterator[Row]:
    """Each operator at the grid's four orders, and each integrator."""
    grid_orders = orders.ORDERS
    for name in orders.OPERATORS:
        found = [orders.of_operator(name, n) for n in grid_orders]
        yield order(f"Operator: {name}", found, grid_orders, 0.35)
    found = [orders.of_upwind(n) for n in grid_orders]
    yield order("Upwind advection", found, [n - 1 for n in grid_orders], 0.2)
    for limiter in LIMITERS:
        yield order(f"Limited advection: {limiter}", [orders.of_limiter(limiter)], [2], 0.2)
    with warnings.catch_warnings(action="ignore", category=pde.AccuracyWarning):
        for method, expected in orders.METHODS:
            found = [orders.of_integrator(method, damping) for damping in (0.0, 1.5)]
            yield order(f"`{method}`, undamped and damped", found, [expected] * 2, 0.15)
    yield order("`DormandPrince()`", [orders.of_dormand_prince()], [5], 0.15)


def known_answers() -> Iterator[Row]:
    """Closed forms, published values and conservation."""
    yield below("Green's function in 2-D", waves.pulse_in_two_dimensions()[2], 0.01, ".2%")
    yield below("Green's function in 3-D", waves.misfit_in_three_dimensions(), 0.01, ".2%")
    yield below("Rayleigh wave's speed", solids.rayleigh_error(), 0.005, ".2%")
    yield near("Burgers' steepest slope", waves.burgers_slope(), waves.BURGERS_SLOPE, 0.005)
    for name, value in water.dam_break().items():
        yield near(f"Dam break: {name}", value, water.DAM_BREAK[name], 0.005)
    for dtype in (np.float64, np.float32):
        rounding = 100 * np.finfo(dtype).eps
        yield below(f"Lake at rest, {dtype.__name__}", water.lake_at_rest(dtype), rounding)
    yield below("Change of mass with wetting and drying", water.mass_drift(), 1e-13)


def tsunami(tank: _datasets.Tank) -> Iterator[Row]:
    """The peaks at the three gauges."""
    _, simulation, still = monai.set_up(tank, coarsen=2)
    simulated = monai.peaks(monai.surface(simulation.run(still, until=monai.DURATION)))
    rows = zip(monai.CHANNELS, simulated, monai.peaks(tank.measured), strict=True)
    for channel, (height, time), (true_height, true_time) in rows:
        error, delay = height / true_height - 1, time - true_time
        yield (
            f"Gauge {channel}",
            f"{height:.3f} cm ({error:+.1%}) at {time:.2f} s ({delay:+.2f})",
            f"{true_height:.3f} cm ± 20% at {true_time:.2f} s ± 0.5",
            abs(error) < 0.2 and abs(delay) < 0.5,
        )


def layers() -> Iterator[Row]:
    """Echoes, and stability over 100,000 steps."""
    for name, options in waves.ECHOES.items():
        echo = waves.echo_in_one_dimension(pde.Absorbing(20), **options)
        yield below(f"Echo at normal incidence: {name}", echo, 1e-3)
    for name, case in waves.HALF_SPACES.items():
        yield below(
            f"Echo under a free surface: {name}", waves.echo_under_a_free_surface(*case), 1e-3
        )
    for name, run in waves.LONG_RUNS.items():
        yield below(
            f"Noise after 100,000 steps: {name}", waves.noise_left_in_a_layer(*run)[-1], 1e-3
        )
    for guide in waves.GUIDES:
        yield below(f"Guided noise after 100,000 steps: {guide}", waves.guided_noise(guide), 0.01)
    echo = waves.echo_in_one_dimension(pde.Sponge(60))
    yield below("Echo from a `Sponge` of three wavelengths", echo, 0.02, ".2%")


def gradients() -> Iterator[Row]:
    """The dot-product test, and slopes on dry cells."""
    for kind in adjoints.KINDS:
        with ws.options(eager=True):
            problems = (adjoints.problem(*case) for case in adjoints.PROBLEMS if case[0] == kind)
            worst = max(adjoints.mismatch(*problem) for problem in problems)
        yield below(f"Every input, eager: {kind}", worst, 1e-11)
    for kind in adjoints.COMPILED:
        yield below(f"60 compiled steps: {kind}", adjoints.compiled_mismatch(kind), 1e-11)
    count = water.bad_slopes_on_a_beach()
    yield "Slopes that are not finite, on a half-dry beach", str(count), "0", count == 0


def main() -> int:
    """Print every table, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monai", type=Path, metavar="DIR", help="the Monai valley's files")
    folder = parser.parse_args().monai
    try:
        tank = None if folder is None else _datasets.monai(folder)
    except WavesimError as error:
        parser.error(str(error))
    tables = {
        "Orders of convergence": convergence(),
        "Known answers": known_answers(),
        "Monai valley": None if tank is None else tsunami(tank),
        "Absorbing layers": layers(),
        "Gradients": gradients(),
    }
    missed = 0
    for title, rows in tables.items():
        print(f"\n## {title}\n")
        print(
            "Skipped: pass --monai."
            if rows is None
            else "| Case | Result | Target |\n|---|---|---|"
        )
        for case, result, target, met in rows or ():
            print(f"| {case} | {result}{'' if met else ' **missed**'} | {target} |", flush=True)
            missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
