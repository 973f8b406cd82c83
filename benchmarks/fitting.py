"""How right and how fast `ws.fit` is.

    python benchmarks/fitting.py [nist] [coverage] [speed]

`nist` reads NIST's Statistical Reference Datasets from the folder nist/ under WAVESIM_DATA.
`speed` compares with SciPy, and needs JAX for the diffusion model.
"""

import argparse
import functools
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin
from scipy import optimize, signal

import wavesim as ws
from wavesim import solvers as pde


def _cycles(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
    waves = [(12, b2, b3), (b4, b5, b6), (b7, b8, b9)]
    return b1 + sum(c * cos(2 * pi * x / p) + s * sin(2 * pi * x / p) for p, c, s in waves)


def _peaks(x, b1, b2, b3, b4, b5, b6, b7, b8):
    peaks = b3 * exp(-((x - b4) ** 2) / b5**2) + b6 * exp(-((x - b7) ** 2) / b8**2)
    return b1 * exp(-b2 * x) + peaks


def _cubics(x, b1, b2, b3, b4, b5, b6, b7):
    return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)


def _decays(x, b1, b2, b3, b4, b5, b6):
    return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)


# By a data set's name, or else by its name without the last digit.
MODELS = {
    "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
    "BoxBOD": lambda x, b1, b2: b1 * (1 - exp(-b2 * x)),
    "Chwirut": lambda x, b1, b2, b3: exp(-b1 * x) / (b2 + b3 * x),
    "DanWood": lambda x, b1, b2: b1 * x**b2,
    "ENSO": _cycles,
    "Eckerle4": lambda x, b1, b2, b3: b1 / b2 * exp(-0.5 * ((x - b3) / b2) ** 2),
    "Gauss": _peaks,
    "Hahn1": _cubics,
    "Kirby2": lambda x, b1, b2, b3, b4, b5: (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2),
    "Lanczos": _decays,
    "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
    "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
    "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
    "Misra1a": lambda x, b1, b2: b1 * (1 - exp(-b2 * x)),
    "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
    "Misra1c": lambda x, b1, b2: b1 * (1 - (1 + 2 * b2 * x) ** -0.5),
    "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
    "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[:, 0] * exp(-b3 * x[:, 1]),
    "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
    "Rat43": lambda x, b1, b2, b3, b4: b1 / (1 + exp(b2 - b3 * x)) ** (1 / b4),
    "Roszman1": lambda x, b1, b2, b3, b4: b1 - b2 * x - np.arctan(b3 / (x - b4)) / pi,
    "Thurber": _cubics,
}


def model_of(name: str):
    return MODELS.get(name) or MODELS.get(name[:-1])


class Reference(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    values: np.ndarray
    stderr: np.ndarray


def read_nist(path: Path) -> Reference:
    lines = path.read_text().splitlines()
    rows = [re.fullmatch(r"\s*(?:b\d+ *=|B\d+)([-+.\dE ]+)", line) for line in lines[:60]]
    table = np.array([row[1].split() for row in rows if row], float).T
    data = np.loadtxt(lines[60:])
    y = np.log(data[:, 0]) if path.stem == "Nelson" else data[:, 0]
    return Reference(np.squeeze(data[:, 1:]), y, table[:-2], table[-2], table[-1])


def digits(found: dict, certified: np.ndarray) -> float:
    """The fewest right digits of any value."""
    error = np.abs(np.hstack(list(found.values())) / certified - 1).max()
    return -np.log10(max(error, 1e-15))


def nist_fits(path: Path) -> list[tuple[str, float, float, ws.fitting.FitResult]]:
    """For each way to fit a data set: the right digits of its values and of their errors."""
    x, y, starts, values, stderr = read_nist(path)
    fits = {}
    for number, start in enumerate(starts, start=1):
        parameters = {f"b{place}": value for place, value in enumerate(start.tolist(), start=1)}
        fits[f"start {number}"] = ws.fitting.curve_fit(model_of(path.stem), x, y, parameters)
    if not fits:
        if x.ndim == 1:
            design = np.vander(x, len(values), increasing=True)
            fits["regression"] = ws.fitting.polynomial_fit(x, y, len(values) - 1)
        else:
            design = np.column_stack([np.ones(len(y)), x])
            fits["regression"] = ws.fitting.linear_fit(x, y)
        fits["from zero"] = ws.fit(lambda b: design @ b - y, {"b": np.zeros(len(values))})
    return [(k, digits(f.values, values), digits(f.stderr, stderr), f) for k, f in fits.items()]


def nist() -> None:
    paths = sorted(Path(os.environ.get("WAVESIM_DATA", "data"), "nist").glob("*.dat"))
    if not paths:
        print("No NIST files: put them in nist/ under the folder that WAVESIM_DATA names.")
        return
    print(f"{'NIST data set':<22}{'digits':>7}{'of errors':>11}{'evaluations':>13}")
    for path in paths:
        for way, right, right_errors, fit in nist_fits(path):
            name, note = f"{path.stem} {way}", "" if fit.converged else "  not converged"
            print(f"{name:<22}{right:7.1f}{right_errors:11.1f}{fit.evaluations:13}{note}")


def covered(memory: float, time_axis: int | None, *, sets: int = 200) -> dict[str, float]:
    """How often each 95% interval holds the truth, if neighbours' noise correlates by `memory`."""
    t, truth = np.linspace(0, 5, 200), {"a": 2.0, "b": 1.3, "c": 0.5}
    clean, rng = 2.0 * exp(-1.3 * t) + 0.5, np.random.default_rng(0)
    hits = dict.fromkeys(truth, 0)
    for _ in range(sets):
        noise = signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=500))[-200:]
        result = ws.fit(
            lambda a, b, c: a * exp(-b * t) + c,
            {"a": 1.0, "b": 1.0, "c": 0.0},
            observed=clean + 0.05 * noise,
            time_axis=time_axis,
        )
        for name, (lower, upper) in result.intervals().items():
            hits[name] += lower <= truth[name] <= upper
    return {name: count / sets for name, count in hits.items()}


def coverage() -> None:
    print("95% intervals that hold the truth, of 200 noisy decays of 200 points")
    for memory, time_axis in [(0, None), (0, 0), (0.8, None), (0.8, 0), (0.95, 0)]:
        shares = "  ".join(f"{k} {v:.1%}" for k, v in covered(memory, time_axis).items())
        print(f"  correlation {memory:<5} time_axis={time_axis!s:<5} {shares}")


def race(title: str, target: float, peer: str, ours, theirs) -> None:
    """Print the ratio of the best times of two whole fits, once both have been compiled."""
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
    best = {ours: np.inf, theirs: np.inf}
    for _ in range(7):
        for run in best:
            began = time.perf_counter()
            run()
            best[run] = min(best[run], time.perf_counter() - began)
    print(
        f"{title}: {1e3 * best[ours]:.0f} ms against {1e3 * best[theirs]:.0f} ms for {peer}, "
        f"{best[theirs] / best[ours]:.2f}x (target {target:g}x)"
    )


def million_rows() -> None:
    x = np.linspace(0, 5, 1_000_000)

    def decay(x, a, b, c):
        return a * exp(-b * x) + c

    y = decay(x, 2.0, 1.3, 0.5) + np.random.default_rng(0).normal(0, 0.05, x.size)
    start = {"a": 1.0, "b": 1.0, "c": 0.0}
    race(
        "A decay on a million rows",
        2,
        "curve_fit",
        lambda: [*ws.fit(lambda a, b, c: decay(x, a, b, c) - y, start).values.values()],
        lambda: optimize.curve_fit(decay, x, y, [*start.values()])[0],
    )


def heated_rod() -> None:
    """A rod that is heated at one end, held at 20 degrees at the other, and cooled along it."""
    try:
        import jax
        import jax.numpy as jnp
    except ImportError:
        print("A diffusion model and five sensors: skipped, since JAX is not installed.")
        return
    jax.config.update("jax_enable_x64", True)
    cells, dt, every, rows = 120, 0.01, 100, 300
    width, places = 0.3 / cells, np.array([8, 24, 40, 60, 84])

    def sensors(diffusivity, cooling, slope):
        ends = {"x-": pde.Neumann(slope), "x+": pde.Dirichlet(0.0)}
        rod = pde.Grid(cells, bounds=[(0, 0.3)], boundary=ends)
        heat = pde.Diffusion(rod, diffusivity=diffusivity, damping=cooling)
        probes = {"u": pde.Probes("u", at=(places + 0.5) * width, every=every)}
        return 20 + pde.Simulation(heat, dt=dt, record=probes).run(steps=every * rows).records["u"]

    def jax_sensors(values):
        diffusivity, cooling, slope = values

        def rate(u):
            padded = jnp.concatenate([u[:1] + slope * width, u, -u[-1:]])
            return diffusivity * (padded[2:] - 2 * u + padded[:-2]) / width**2 - cooling * u

        def heun(_, u):
            first = rate(u)
            return u + dt / 2 * (first + rate(u + dt * first))

        def row(u, _):
            return jax.lax.fori_loop(0, every, heun, u), u[places]

        last, records = jax.lax.scan(row, jnp.zeros(cells), length=rows)
        return 20 + jnp.vstack([records, last[places]])

    observed = sensors(1.1e-4, 2e-3, 400.0).numpy()
    observed += np.random.default_rng(0).normal(0, 0.1, observed.shape)
    start = {"diffusivity": 0.6e-4, "cooling": 5e-3, "slope": 250.0}

    def jax_residuals(values):
        return (jax_sensors(values) - observed).ravel()

    theirs = functools.partial(
        optimize.least_squares,
        jax.jit(jax_residuals),
        [*start.values()],
        jax.jit(jax.jacfwd(jax_residuals)),
        x_scale="jac",
    )
    race(
        "A diffusion model and five sensors",
        3,
        "SciPy with JAX",
        lambda: [*ws.fit(lambda **p: sensors(**p) - observed, start).values.values()],
        lambda: theirs().x,
    )


def speed() -> None:
    million_rows()
    heated_rod()


if __name__ == "__main__":
    parts = {"nist": nist, "coverage": coverage, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), default=[*parts])
    for part in parser.parse_args().parts:
        parts.get(part, lambda part=part: parser.error(f"there is no part {part!r}"))()
