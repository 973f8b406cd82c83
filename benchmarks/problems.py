"""The problems' inputs and constants, in NumPy alone, so that every contestant gets the same."""

import numpy as np


def noise(shape, dtype):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.dtype(dtype))


class Pond:
    """Ripples from noise: a nine-point stencil with zeros outside, and the velocity moved first."""

    dt = 0.03
    damping = 0.04

    def __init__(self, shape, steps, dtype="float32"):
        self.shape, self.steps = tuple(shape), steps
        self.kernel = np.array([[0.5, 1, 0.5], [1, -6, 1], [0.5, 1, 0.5]], dtype)
        self.u = noise(shape, dtype)
        self.ut = np.zeros_like(self.u)

    def stencil(self, at):
        """The kernel applied to `at(i, j)`, the field shifted by that much, in few operations."""
        edges = at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)
        corners = at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1)
        (corner, edge), (_, centre) = self.kernel[:2, :2].tolist()
        return corner * corners + (edges if edge == 1 else edge * edges) + centre * at(0, 0)

    def sliced(self, padded):
        """`stencil` for a field that has one more cell on every side."""
        rows, columns = self.shape
        return self.stencil(lambda i, j: padded[1 + i : 1 + i + rows, 1 + j : 1 + j + columns])

    def advance(self, u, ut, laplacian):
        ut = ut + self.dt * (laplacian - self.damping * ut)
        return u + self.dt * ut, ut
