"""Time each feature by each way of calling it, at a usual size and at ten times that.

Each row has a process of its own, and the first has an empty cache. Name prefixes to run only some.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import scipy.integrate
import scipy.ndimage
import scipy.optimize
import scipy.signal

import wavesim as ws
from wavesim import solvers as pde

RANDOM = np.random.default_rng(0)
ROWS = {}  # From a scale, 1 or 10, to our way and the usual one, if there is one.


def row(name, other=""):
    return lambda make: ROWS.update({name: (make, other)}) or make


def field(scale):
    return RANDOM.standard_normal((round(200 * math.sqrt(scale)),) * 2)


def laplacian(xp, u):
    return sum(xp.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u


def heat(xp, u, steps=range):
    for _ in steps(200):
        u = u + 0.1 * (laplacian(xp, u) - u * u * u / 9)
    return u


def periodic(u):
    grid = pde.Grid(u.shape, boundary="periodic")
    return pde.Equation(grid, lambda t, s: {"u": grid.laplacian(s["u"]) - s["u"] ** 3 / 9})


def stencil_way(name, run):
    def make(scale):
        u = field(scale)
        return lambda: run(u), lambda: heat(np, u)

    row(f"stencil, {name}", "NumPy")(make)


def simulated(u, **files):
    simulation = pde.Simulation(periodic(u), dt=0.1, integrator=pde.Euler())
    return simulation.run({"u": u}, steps=200, **files)


stencil_way("eager", lambda u: heat(ws, ws.asarray(u)))
stencil_way("compiled", ws.function(lambda u: heat(ws, u, ws.range)))
stencil_way("Simulation", simulated)
stencil_way("with 20 frames", lambda u: simulated(u, output=pde.Snapshots("u.h5", every=10)))
stencil_way("with a checkpoint", lambda u: simulated(u, checkpoint=pde.Checkpoint("state.h5")))
stencil_way("gradient", ws.grad(lambda u: ws.sum(simulated(u).state["u"] ** 2)))


def shipped(name, equation, boundary):
    def make(scale):
        u = 1 + field(scale) / 50
        grid = pde.Grid(u.shape, boundary=boundary)
        start = np.pad(u, [(0, name == "Elastic"), (0, 0)], "edge")  # Its first field is staggered.
        return lambda: pde.Simulation(equation(grid)).run(start, steps=200), None

    row(f"equation, {name}")(make)


shipped("Wave", pde.Wave, pde.Absorbing())
shipped("Acoustic", lambda grid: pde.Acoustic(grid, speed=1.0), pde.Absorbing())
shipped("Elastic", lambda grid: pde.Elastic(grid, p_speed=2.0, s_speed=1.0), pde.Absorbing())
shipped("Diffusion", pde.Diffusion, None)
shipped("ShallowWater", pde.ShallowWater, None)


@row("ODE, adaptive", "solve_ivp")
def ode(scale):
    def rates(t, y):
        return [y[1], (1 - y[0] ** 2) * y[1] - y[0]]

    equation = pde.Equation(None, lambda t, s: {"y": ws.stack(rates(t, s["y"]))})
    simulation = pde.Simulation(equation, integrator=pde.DormandPrince(rtol=1e-6))
    return (
        lambda: simulation.run({"y": np.array([2.0, 0.0])}, until=20.0 * scale),
        lambda: scipy.integrate.solve_ivp(rates, (0, 20 * scale), [2.0, 0.0], rtol=1e-6, atol=1e-9),
    )


def decay(scale):
    t = np.linspace(0, 5, 10_000 * scale)
    y = 3 * np.exp(-t) + 1 + RANDOM.normal(0, 0.1, t.size)
    pd.DataFrame({"t": t, "y": y}).to_csv("log.csv", index=False)
    return t, y


@row("fit, a curve", "curve_fit")
def fit(scale):
    (t, y), start = decay(scale), {"a": 1.0, "b": 0.5, "c": 0.0}
    return (
        lambda: ws.fit(lambda a, b, c: a * ws.exp(-b * t) + c, start, observed=y),
        lambda: scipy.optimize.curve_fit(
            lambda t, a, b, c: a * np.exp(-b * t) + c, t, y, [1, 0.5, 0]
        ),
    )


@row("fit, a Simulation")
def fit_simulation(scale):
    u = field(scale / 10)
    grid, record = pde.Grid(u.shape), {"u": pde.Probes("u", at=[(5.0, 5.0), (20.0, 30.0)])}

    def model(k):
        equation = pde.Diffusion(grid, diffusivity=k)
        return pde.Simulation(equation, dt=0.1, record=record).run(u, steps=200).records["u"]

    observed = model(0.7).numpy()
    return lambda: ws.fit(model, {"k": 0.3}, observed=observed), None


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


@row("fit, command line", "pandas and curve_fit")
def fit_command(scale):
    decay(scale)
    usual = (
        "import numpy, pandas, scipy.optimize as s; d = pandas.read_csv('log.csv'); "
        "s.curve_fit(lambda t, a, b, c: a * numpy.exp(-b * t) + c, d.t, d.y)"
    )
    ours = "fit log.csv --model y=a*exp(-b*t)+c --start a=1 b=0.5 c=0"
    return python("-m", "wavesim", *ours.split()), python("-c", usual)


@row("pond, command line")
def pond_command(scale):
    return python("-m", "wavesim", "run", "pond", "--size", str(round(316 * scale**0.5))), None


@row("minimize", "SciPy's L-BFGS")
def minimize(scale):
    x = np.zeros(1000 * scale)
    rosenbrock = ws.function(lambda x: ws.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
    options = {"jac": scipy.optimize.rosen_der, "method": "L-BFGS-B", "options": {"maxiter": 200}}
    return (
        lambda: ws.minimize(rosenbrock, {"x": x}, iterations=200),
        lambda: scipy.optimize.minimize(scipy.optimize.rosen, x, **options),
    )


def array_way(name, ours, usual, other):
    for way, wrap in (("eager", lambda function: function), ("compiled", ws.function)):

        def make(scale, function=wrap(ours)):  # noqa: B008
            u = field(scale)
            x = ws.asarray(u)
            return lambda: function(x), lambda: usual(u)

        row(f"{name}, {way}", other)(make)


for _name, _function in {
    "arithmetic": lambda xp, u: xp.sum(xp.tanh(u) * u + xp.exp(-u * u), axis=0),
    "statistics": lambda xp, u: (xp.std(u), xp.argmax(u), xp.cumsum(u, axis=1)),
    "indexing": lambda xp, u: u[xp.argsort(u[:, 0])][:, ::2],
    "matmul": lambda xp, u: u @ u.T,
    "solve": lambda xp, u: xp.linalg.solve(u, u[0]),
    "FFT": lambda xp, u: xp.abs(xp.fft.rfft(u)),
    "sort": lambda xp, u: xp.sort(u, axis=1),
}.items():
    array_way(_name, lambda x, f=_function: f(ws, x), lambda u, f=_function: f(np, u), "NumPy")
_BAND = scipy.signal.butter(4, 0.2, output="sos")
array_way(
    "bandpass",
    lambda x: ws.inversion.bandpass(x, 1.0, high=0.1, time_axis=0),
    lambda u: scipy.signal.sosfiltfilt(_BAND, u, axis=0),
    "sosfiltfilt",
)
array_way(
    "smooth",
    lambda x: ws.inversion.smooth(x, 4.0),
    lambda u: scipy.ndimage.gaussian_filter(u, 4.0),
    "gaussian_filter",
)
array_way(
    "random",
    lambda x: ws.random.normal(size=x.shape),
    lambda u: RANDOM.standard_normal(u.shape),
    "NumPy",
)


@row("read_table", "pandas")
def read(scale):
    decay(scale)
    return lambda: ws.read_table("log.csv"), lambda: pd.read_csv("log.csv")


@row("save and load", "savez")
def save(scale):
    u = field(10 * scale)
    return (
        lambda: (ws.save("tree.h5", {"u": u}), ws.load("tree.h5")),
        lambda: (np.savez("tree.npz", u=u), np.load("tree.npz")["u"]),
    )


@row("Dataset", "NumPy")
def dataset(scale):
    x = RANDOM.standard_normal((10_000 * scale, 8))
    batches = ws.data.Dataset.from_tensor_slices(x).shuffle(seed=0).batch(32)
    return (
        lambda: list(batches),
        lambda: [x[rows] for rows in np.array_split(RANDOM.permutation(len(x)), len(x) // 32)],
    )


@row("Model.fit")
def train(scale):
    x = RANDOM.standard_normal((3200 * scale, 8)).astype(np.float32)
    model = ws.nn.Sequential([ws.nn.Dense(32, "tanh"), ws.nn.Dense(1)])
    model.compile("adam", "mse")
    return lambda: model.fit(x, x[:, :1], batch_size=32, verbose=0), None


@row("movie")
def movie(scale):
    frames = RANDOM.standard_normal((20 * scale, 200, 200))
    return lambda: ws.plot.animate(frames, "movie.mp4"), None


def seconds(function) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def warm(function) -> float:
    times = [seconds(function)]
    while sum(times) < 1 and len(times) < 9:
        times.append(seconds(function))
    return min(times)


def measure(name: str) -> list[list[float]]:
    ways = (ROWS[name][0](scale) for scale in (1, 10))
    return [[seconds(ours), warm(ours), warm(usual) if usual else math.nan] for ours, usual in ways]


def main(prefixes: tuple[str, ...]) -> None:
    print("| Feature | First (s) | Warm (ms) | Ten times (ms) | Beside | Speed | Ten times |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"WAVESIM_CACHE": f"{folder}/cache"}
        for name in (name for name in ROWS if name.startswith(prefixes)):
            command = [sys.executable, os.path.abspath(__file__), "--row", name]
            output = subprocess.check_output(command, cwd=folder, env=environment)
            sizes = (first, small, _), (_, large, _) = json.loads(output)
            ratios = [
                "" if math.isnan(usual) else f"{usual / ours:.2f}" for _, ours, usual in sizes
            ]
            times = f"{first:.2f} | {1e3 * small:.4g} | {1e3 * large:.5g}"
            print(f"| {name} | {times} | {ROWS[name][1]} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--row"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        main(tuple(sys.argv[1:]) or ("",))
