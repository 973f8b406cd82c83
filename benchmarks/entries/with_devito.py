"""Devito, on OpenMP threads, with its buffers allocated once and cleared outside the timing."""

import devito as dv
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
