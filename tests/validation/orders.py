"""The observed orders of convergence of the operators and the integrators."""

import numpy as np
from scipy.integrate import solve_ivp

import wavesim as ws
from wavesim import solvers as pde

ORDERS = [2, 4, 6, 8]
LENGTHS = (2 * np.pi, 4 * np.pi, 3.0)


def torus(n, order, ndim=2, **options):
    shape = (n, n + n // 2, n)[:ndim]
    bounds = [(0, length) for length in LENGTHS[:ndim]]
    return pde.Grid(shape, bounds=bounds, order=order, boundary="periodic", **options)


def observed_order(error, coarse=24):
    return np.log2(error(coarse) / error(2 * coarse))


def worst(result, expected):
    return np.abs(result.numpy() - expected).max()


def on_faces(grid):
    return np.meshgrid(*grid.axes_of((0,)), indexing="ij")


def u(x, y):
    return np.sin(x + 0.3) * np.cos(y / 2)


def ux(x, y):
    return np.cos(x + 0.3) * np.cos(y / 2)


def uy(x, y):
    return -np.sin(x + 0.3) * np.sin(y / 2) / 2


def d(x, y):
    return 3 + np.cos(x)


def diffused(x, y):
    return -np.sin(x) * ux(x, y) - 1.25 * d(x, y) * u(x, y)


# Each gives the operator's result and the exact one.
OPERATORS = {
    "derivative": lambda g, *p: (g.derivative(u(*p), "y"), uy(*p)),
    "second": lambda g, *p: (g.derivative(u(*p), 0, degree=2), -u(*p)),
    "third": lambda g, *p: (g.derivative(u(*p), 0, degree=3), -ux(*p)),
    "fourth": lambda g, *p: (g.derivative(u(*p), 0, degree=4), u(*p)),
    "gradient": lambda g, *p: (ws.stack(g.gradient(u(*p))), np.stack([ux(*p), uy(*p)])),
    "divergence": lambda g, *p: (g.divergence([u(*p), 2 * u(*p)]), ux(*p) + 2 * uy(*p)),
    "curl": lambda g, *p: (g.curl([u(*p), 2 * u(*p)]), 2 * ux(*p) - uy(*p)),
    "laplacian": lambda g, *p: (g.laplacian(u(*p)), -1.25 * u(*p)),
    "diffusion": lambda g, *p: (g.diffusion(u(*p), d(*p)), diffused(*p)),
    "harmonic": lambda g, *p: (g.diffusion(u(*p), d(*p), mean="harmonic"), diffused(*p)),
    "to faces": lambda g, *p: (g.derivative_to_faces(u(*p)), ux(*on_faces(g))),
    "to centres": lambda g, *p: (g.derivative_to_centres(u(*on_faces(g))), ux(*p)),
}


def of_operator(name, order):
    def error(n):
        grid = torus(n, order)
        return worst(*OPERATORS[name](grid, *grid.coordinates))

    coarse = 48 if name == "harmonic" else 24  # the reciprocal of a coefficient has finer detail
    return observed_order(error, coarse)


def of_upwind(order):
    def error(n):
        grid = torus(n, order)
        x, y = grid.coordinates
        exact = d(x, y) * ux(x, y) - np.sin(x) * u(x, y) - 2 * uy(x, y)
        return worst(grid.advection(u(x, y), [d(x, y), -2.0]), exact)

    return observed_order(error, 32)


def of_limiter(limiter):
    def error(n):
        grid = pde.Grid(n, bounds=[(0, 1)])
        (x,) = grid.coordinates
        return worst(grid.advection(np.exp(x), 1.0, limiter=limiter)[3:-3], np.exp(x)[3:-3])

    return observed_order(error, 64)


METHODS = [
    (pde.Euler(), 1),
    (pde.SymplecticEuler(), 1),
    (pde.Leapfrog(), 2),
    (pde.Heun(), 2),
    (pde.RKC(stages=5), 2),
    (pde.SSPRK3(), 3),
    (pde.RK4(), 4),
]
START = {"x": 1.0, "v": 0.5}


def pendulum(t, state):
    """Driven, and with each rate depending on both fields, so that no method has it easy."""
    x, v = state["x"], state["v"]
    return {"x": v + 0.2 * x, "v": -np.sin(x) - 0.3 * v * v + np.cos(2 * t)}


def reference(times, damping=0.0):
    def rates(t, y):
        rate = pendulum(t, {"x": y[0], "v": y[1]})
        return [rate["x"], rate["v"] - damping * y[1]]

    span = (0, max(times))
    return solve_ivp(rates, span, [1.0, 0.5], "DOP853", times, rtol=1e-13, atol=1e-14).y


def final(result):
    return np.array([field.item() for field in result.state.values()])


def of_integrator(method, damping):
    equation = pde.Equation(None, pendulum, damping={"v": damping})

    def error(steps):
        simulation = pde.Simulation(
            equation, dt=1 / steps, integrator=method, check_stability=False
        )
        with ws.options(eager=True):
            result = simulation.run(START, until=1.0)
        return np.linalg.norm(final(result) - reference([1.0], damping)[:, 0])

    return np.log2(error(20) / error(40))


def of_dormand_prince():
    spring = pde.Equation(None, lambda t, s: {"x": s["v"], "v": -s["x"]})
    method = pde.DormandPrince(rtol=1e3)  # so loose that all but the first few steps are `dt`

    def error(dt):
        result = pde.Simulation(spring, dt=dt, integrator=method).run({"x": 1, "v": 0}, until=20.0)
        return np.linalg.norm(final(result) - [np.cos(20), -np.sin(20)])

    return np.log2(error(0.2) / error(0.1))
