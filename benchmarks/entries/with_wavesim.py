"""wavesim, through its public interface."""

from job import Job

import wavesim as ws
from wavesim import solvers as pde


def limit_threads(threads):
    return ws.options(threads=threads)


def on_device(device):
    return ws.options(device=device)


def pond(problem):
    kernel, dt = problem.kernel, problem.dt

    @ws.function
    def ripple(u, ut, damping, steps):
        for _ in ws.range(steps):
            ut = ut + dt * (ws.convolve(u, kernel, mode="same") - damping * ut)
            u = u + dt * ut
        return u

    u, ut = ws.asarray(problem.u), ws.asarray(problem.ut)
    return Job(lambda: ripple(u, ut, problem.damping, problem.steps))


def pond_by_calls(problem):
    kernel = problem.kernel

    @ws.function
    def step(u, ut, dt, damping):
        ut.assign(ut + dt * (ws.convolve(u, kernel, mode="same") - damping * ut))
        u.assign(u + dt * ut)
        return u, ut

    u, ut = ws.Variable(problem.u), ws.Variable(problem.ut)

    def reset():
        u.assign(problem.u)
        ut.assign(problem.ut)

    def run():
        for _ in range(problem.steps):
            step(u, ut, problem.dt, problem.damping)
        return u

    return Job(run, reset)


def _gather(problem):
    layer = pde.Absorbing(problem.cells)
    if problem.layer == "sponge":
        layer = pde.Sponge(problem.cells, strength=problem.sponge_strength)
    spacing = problem.spacing
    grid = pde.Grid(
        problem.shape, spacing=spacing, order=problem.order, dtype=ws.float32, boundary=layer
    )
    signal = pde.Ricker(frequency=problem.frequency, delay=problem.delay)
    positions = spacing * problem.sources
    probes = pde.Probes("u", at=spacing * problem.receivers)

    def gather(speed, start, position):
        source = pde.PointSource(at=position, signal=signal)
        wave = pde.Wave(grid, speed=speed, sources=[source], max_speed=problem.max_speed)
        simulation = pde.Simulation(wave, dt=problem.dt, record={"gather": probes})
        # The peers take as many steps, but do not record the last.
        return simulation.run(start, steps=problem.steps).records["gather"][:-1]

    if problem.shots == 1:
        return lambda speed, start: gather(speed, start, tuple(positions[0]))
    return lambda speed, start: ws.map(lambda at: gather(speed, start, at), positions)


def shot(problem):
    return _compiled(_gather(problem), problem.speed, problem.start)


def shot_gradient(problem):
    gather, observed = _gather(problem), ws.asarray(problem.observed)
    gradient = ws.grad(lambda speed, start: problem.misfit(gather(speed, start) - observed))
    return _compiled(gradient, problem.speed, problem.start, memory=problem.memory)


def _evolve(problem):
    grid = pde.Grid(problem.shape, spacing=1.0, dtype=ws.float32, boundary="periodic")
    integrator = getattr(pde, problem.integrator)()

    def evolve(coefficient, start):
        equation = pde.Equation(grid, lambda t, state: problem.rates(ws, grid, coefficient, state))
        # JAX estimates no stability limit either.
        simulation = pde.Simulation(
            equation, dt=problem.dt, integrator=integrator, check_stability=False
        )
        return simulation.run(start, steps=problem.steps).state["u"]

    return evolve


def equation(problem):
    return _compiled(_evolve(problem), problem.coefficient, problem.start)


def equation_gradient(problem):
    evolve = _evolve(problem)
    gradient = ws.grad(lambda coefficient, start: problem.loss(evolve(coefficient, start)))
    return _compiled(gradient, problem.coefficient, problem.start)


def elastic(problem):
    grid = pde.Grid(
        problem.shape, spacing=problem.spacing, order=4, dtype=ws.float32, boundary=pde.Absorbing()
    )
    middle = tuple(problem.spacing * size / 2 for size in problem.shape)
    force = {"uy": pde.PointSource(at=middle, signal=pde.Ricker(frequency=10.0))}

    def evolve(speed, _):
        solid = pde.Elastic(
            grid, p_speed=speed, s_speed=0.55 * speed, sources=force, max_speed=3500
        )
        return pde.Simulation(solid, dt=problem.dt).run(steps=problem.steps).state["uy"]

    return _compiled(evolve, problem.speed, {})


def shallow_water(problem):
    grid = pde.Grid(problem.shape, spacing=1.0, dtype=ws.float32)

    def evolve(bed, start):
        water = pde.ShallowWater(grid, bed=bed, friction=problem.friction)
        return pde.Simulation(water, dt=problem.dt).run(start, steps=problem.steps).state["h"]

    return _compiled(evolve, problem.bed, problem.start)


def _compiled(function, coefficient, start, memory=None):
    function, coefficient = ws.function(function), ws.asarray(coefficient)
    start = {name: ws.asarray(field) for name, field in start.items()}

    def run():
        with ws.options(memory=memory):
            return function(coefficient, start)

    return Job(run)
