"""wavesim, through its public interface."""

from job import Job

import wavesim as ws


def limit_threads(threads):
    return ws.options(threads=threads)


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
