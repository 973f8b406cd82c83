"""Devito, on OpenMP threads, with its buffers allocated once and cleared outside the timing."""

import devito as dv
import numpy as np
from job import Job

dv.configuration["language"] = "openmp"
dv.configuration["log-level"] = "ERROR"


def pond(problem, *, in_place):
    grid = dv.Grid(problem.shape, dtype=problem.u.dtype.type)
    t, (x, y) = grid.stepping_dim, grid.dimensions
    u = dv.TimeFunction(name="u", grid=grid, space_order=1)
    ut = (dv.Function if in_place else dv.TimeFunction)(name="ut", grid=grid, space_order=0)
    next_ut = ut if in_place else ut.forward
    _, velocity = problem.advance(u, ut, problem.stencil(lambda i, j: u[t, x + i, y + j]))
    operator = dv.Operator([dv.Eq(next_ut, velocity), dv.Eq(u.forward, u + problem.dt * next_ut)])

    def reset():
        u.data[0], ut.data[:] = problem.u, 0

    def run():
        operator.apply(time_M=problem.steps - 1)
        return u.data[problem.steps % 2]

    return Job(run, reset)


class _Medium:
    """A shot's grid with its sponge, and wavesim's update, which needs no division:

    `u(t + dt) = u + kept * (u - u(t - dt)) + gain * (laplacian(u) + source)`.
    """

    def __init__(self, problem):
        self.problem = problem
        speed = np.pad(problem.speed, problem.cells, mode="edge")
        self.grid = dv.Grid(
            speed.shape,
            extent=tuple(problem.spacing * (size - 1) for size in speed.shape),
            origin=(-problem.spacing * problem.cells,) * speed.ndim,
        )
        ramp = ((np.arange(problem.cells, dtype=np.float32) + 0.5) / problem.cells) ** 2
        profiles = [np.r_[ramp[::-1], np.zeros(size, np.float32), ramp] for size in problem.shape]
        decay = 2 * problem.sponge_strength * problem.dt * sum(np.ix_(*profiles))
        self.kept, self.gain = self.field("kept"), self.field("gain")
        self.kept.data[:] = kept = 1 / (1 + decay * (1 + decay / 2))
        self.gain.data[:] = (speed * problem.dt) ** 2 * (1 + decay / 2) * kept

    def field(self, name):
        return dv.Function(name=name, grid=self.grid, space_order=1)

    def wavefield(self, name, save=None):
        order = self.problem.order
        return dv.TimeFunction(
            name=name,
            grid=self.grid,
            time_order=2,
            space_order=(order, order // 2, order // 2),
            save=save,
        )

    def points(self, name, indices):
        """Time series at grid points. Row 0 is unused, as step 1 needs a level before it."""
        return dv.SparseTimeFunction(
            name=name,
            grid=self.grid,
            npoint=len(indices),
            nt=self.problem.steps + 2,
            coordinates=self.problem.spacing * indices,
        )

    def step(self, u, before, after, sources):
        update = dv.Eq(after, u + self.kept * (u - before) + self.gain * u.laplace)
        return update, sources.inject(after, expr=self.gain * sources)

    def loop(self, equations):
        """A function that takes every step. In 3-D, Devito first tunes its loop blocks."""
        operator = dv.Operator(equations, subs=self.grid.spacing_map)
        arguments = {"time_m": 1, "time_M": self.problem.steps}
        if self.grid.dim == 3:
            tuned = operator.arguments(**arguments, autotune=("aggressive", "destructive"))
            arguments |= {name: size for name, size in tuned.items() if name.endswith("blk0_size")}
        return lambda: operator.apply(**arguments)

    def gather(self, u):
        """A function that runs the shot in `u`, from rest, and gives the gather."""
        source = self.points("source", self.problem.sources)
        source.data[1:-1, 0] = self.problem.source_density
        receivers = self.points("receivers", self.problem.receivers)
        march = self.loop([*self.step(u, u.backward, u.forward, source), receivers.interpolate(u)])

        def run():
            march()
            return np.asarray(receivers.data[1:-1])

        return run


def shot(problem):
    medium = _Medium(problem)
    u = medium.wavefield("u")
    return Job(medium.gather(u), lambda: u.data.fill(0))


def shot_gradient(problem):
    """The exact adjoint, from a history of every step.

    Scaled by `gain`, the adjoint field `v` obeys the forward update, backward in time. The gradient
    is `2 / speed` times the sum over time of `u * (laplacian(v) + residual)`.
    """
    medium = _Medium(problem)
    u, v = medium.wavefield("u", save=problem.steps + 2), medium.wavefield("v")
    image, residuals = medium.field("image"), medium.points("residuals", problem.receivers)
    forward = medium.gather(u)
    update, injection = medium.step(v, v.forward, v.backward, residuals)
    backward = medium.loop([update, dv.Eq(image, image + u * v.laplace), injection])

    def reset():
        u.data[:2], v.data[:], image.data[:] = 0, 0, 0

    def run():
        gather = forward()
        residuals.data[1:-1] = residual = gather - problem.observed
        backward()
        total = _fold_layers(np.asarray(image.data), problem.cells)
        total[tuple(problem.receivers.T)] += (gather * residual).sum(axis=0)
        return 2 * total / problem.speed

    return Job(run, reset)


def _fold_layers(field, cells):
    """The transpose of padding with edge values. It overwrites `field`."""
    for _ in range(field.ndim):
        field[cells] += field[:cells].sum(axis=0)
        field[-cells - 1] += field[-cells:].sum(axis=0)
        field = np.moveaxis(field[cells:-cells], 0, -1)
    return field
