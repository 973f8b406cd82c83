"""NumPy, on one thread."""

import numpy as np
from job import Job


def pond(problem):
    def run():
        padded, ut = np.pad(problem.u, 1), problem.ut
        u = padded[1:-1, 1:-1]
        for _ in range(problem.steps):
            u[...], ut = problem.advance(u, ut, problem.sliced(padded))
        return u

    return Job(run)


pond_by_calls = pond
