"""The wave equations' reference cases, and Burgers'."""

import numpy as np
from scipy.integrate import quad_vec

from wavesim import solvers as pde

BURGERS_SLOPE = -152.00516


def ricker(t, frequency):
    square = (np.pi * (frequency * t - 1.5)) ** 2
    return (1 - 2 * square) * np.exp(-square)


def misfit(trace, exact):
    return np.abs(trace - exact).max() / np.abs(exact).max()


def green_2d(times, distance, speed, frequency):
    def echo(s):
        return ricker(times - distance / speed * np.cosh(s), frequency)

    return quad_vec(echo, 0, 6)[0] / (2 * np.pi)


def pulse_in_two_dimensions(dtype=np.float64):
    """The times, a trace between samples, and its misfit to the Green's function."""
    grid = pde.Grid((70, 90), spacing=(1.5, 1.2), order=8, dtype=dtype, boundary=pde.Absorbing())
    source = pde.PointSource((20.3, 21.0), pde.Ricker(90.0, 1.5 / 90))
    record = {"trace": pde.Probes("u", at=[(80.3, 81.0)])}
    wave = pde.Wave(grid, speed=1500.0, sources=[source])
    result = pde.Simulation(wave, dt=5e-5, record=record).run(until=0.11)
    trace, times = result.records["trace"].numpy()[:, 0], result.times["trace"]
    return times, trace, misfit(trace, green_2d(times, 60 * 2**0.5, 1500, 90))


def misfit_in_three_dimensions():
    grid = pde.Grid((24, 22, 20), spacing=(10, 9, 8), order=8, boundary=pde.Absorbing(8))
    here, there = np.array([52.0, 47.0, 41.0]), np.array([171.0, 133.0, 104.5])
    wave = pde.Wave(grid, speed=2000.0, sources=pde.PointSource(here, pde.Ricker(15.0)))
    result = pde.Simulation(wave, dt=8e-4, record={"u": pde.Probes("u", at=there)}).run(until=0.3)
    distance = np.linalg.norm(there - here)
    exact = ricker(result.times["u"] - distance / 2000, 15) / (4 * np.pi * distance)
    return misfit(result.records["u"].numpy()[:, 0], exact)


def burgers_slope():
    grid = pde.Grid(2048, bounds=[(-1, 1)], order=6, boundary="periodic")

    def burgers(t, state):
        u = state["u"]
        return {"u": 0.01 / np.pi * grid.laplacian(u) - grid.derivative(u * u / 2)}

    simulation = pde.Simulation(pde.Equation(grid, burgers))
    u = simulation.run({"u": -np.sin(np.pi * grid.axes[0])}, until=1.6037 / np.pi).state["u"]
    return grid.derivative_to_faces(u)[1024].item()


def elastic(grid, *, speed, sources=()):
    """`Elastic` with the arguments of `Wave`, and an exact layer."""
    return pde.Elastic(
        grid, p_speed=speed, s_speed=speed / 1.8, sources={"ux": sources}, multiaxial=False
    )


def echo_in_one_dimension(boundary, *, equation=pde.Wave, order=4, h=1.0, c=1.0, **options):
    """The largest echo of a Ricker pulse of 20 cells, as a share of the pulse."""

    def trace(cells, origin, boundary):
        grid = pde.Grid(cells, spacing=h, origin=origin * h, order=order, boundary=boundary)
        wave = equation(grid, speed=c, sources=pde.PointSource(50 * h, pde.Ricker(c / h / 20)))
        record = {"trace": pde.Probes(wave.fields[0], at=[80 * h])}
        simulation = pde.Simulation(wave, dt=0.5 * h / c, record=record, **options)
        return simulation.run(steps=600).records["trace"].numpy()

    return misfit(trace(100, 0, boundary), trace(400, -150, None))


def echo_under_a_free_surface(equation, surface, frequency):
    """The same in a layered half space, at probes along its surface and in its corners."""

    def gather(margin, boundary):
        shape = (60 + 2 * margin, 40 + margin)
        faces = {"default": boundary, "y-": surface}
        grid = pde.Grid(shape, origin=(-margin, 0), order=4, boundary=faces)
        speed = np.broadcast_to(np.where(grid.axes[1] < 20, 1.0, 1.4), shape)
        wave = equation(grid, speed=speed, sources=pde.PointSource((20, 6), pde.Ricker(frequency)))
        record = {"line": pde.Probes(wave.fields[0], at=[(1, 3), (58, 3), (30, 38), (58, 38)])}
        return pde.Simulation(wave, dt=0.4, record=record).run(until=180.0).records["line"].numpy()

    return max(
        map(misfit, gather(0, pde.Absorbing(20)).T, gather(130, pde.Neumann()).T, strict=True)
    )


def noise_left_in_a_layer(equation, surface, order, dtype):
    """The peak after each quarter of 100,000 steps, from noise of size 1 under a free surface."""
    random = np.random.default_rng(0)
    faces = {"default": pde.Absorbing(20), "y-": surface}
    grid = pde.Grid((16, 12), spacing=(1.0, 1.3), order=order, dtype=dtype, boundary=faces)
    wave = equation(grid, speed=np.broadcast_to(np.linspace(1, 2, 12), grid.shape))
    result = {k: random.normal(size=grid.shape_of(wave.staggering.get(k, ()))) for k in wave.fields}
    simulation, peaks = pde.Simulation(wave), []
    for _ in range(4):
        result = simulation.run(result, steps=25_000)
        peaks.append(np.abs(result.state[wave.fields[0]].numpy()).max())
    return peaks


def guided_noise(guide):
    """The peak velocity after 100,000 steps from noise, where an exact layer would be unstable."""
    random = np.random.default_rng(0)
    faces = {"default": pde.Absorbing(20), "y" if guide == "plate" else "y-": pde.Neumann()}
    grid = pde.Grid((16, 12), boundary=faces)
    medium = {"p_speed": 2.0, "s_speed": 1.0}
    medium |= {
        k: np.where(grid.coordinates[1] < 5, top, medium[k]) for k, top in GUIDES[guide].items()
    }
    start = {"ux": random.normal(size=(17, 12)), "uy": random.normal(size=(16, 13))}
    state = pde.Simulation(pde.Elastic(grid, **medium)).run(start, steps=100_000).state
    return np.abs(state["uxt"].numpy()).max()


GUIDES = {
    "plate": {},
    "soft stratum": {"p_speed": 0.6, "s_speed": 0.3},
    "sea bed": {"p_speed": 1.2, "s_speed": 0.0},
}
ECHOES = {
    "Wave, order 2": {"order": 2},
    "Wave, order 8": {"order": 8},
    "Wave, 0.1 Hz": {"h": 1500.0, "c": 3000.0},
    "Wave, 7.5 MHz": {"h": 1e-5, "c": 1500.0},
    "Wave, RK4": {"integrator": pde.RK4()},
    "Acoustic": {"equation": pde.Acoustic},
    "Elastic": {"equation": elastic},
}
HALF_SPACES = {"Wave": (pde.Wave, pde.Dirichlet(), 0.06), "Elastic": (elastic, pde.Neumann(), 0.03)}
LONG_RUNS = {
    "Wave, order 8, float32": (pde.Wave, pde.Dirichlet(), 8, np.float32),
    "Wave, order 2, float64": (pde.Wave, pde.Dirichlet(), 2, np.float64),
    "Acoustic, order 4, float32": (pde.Acoustic, pde.Dirichlet(), 4, np.float32),
    "Elastic, order 4, float64": (elastic, pde.Neumann(), 4, np.float64),
}
