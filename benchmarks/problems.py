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


class Shot:
    """A Ricker source and a line of receivers near the top of a layered medium, on grid points.

    The last axis is depth. The answer is the gather, as (step, receiver) from time zero, or the
    gradient of `misfit` with respect to the speed. `layer` is "sponge" or "pml". `start` gives an
    initial field of "zeros" or "noise", and `memory` a budget for the gradient.

    Several `shots` have their sources spread along the first axis, and share everything else.
    Their gathers are stacked as (shot, step, receiver), and their misfits are summed.
    """

    spacing = 10.0
    max_speed = 2500.0
    dt = 1.25e-3  # A Courant number under 0.6 in 3-D, above which Deepwave takes substeps.
    frequency = 12.0
    delay = 0.11
    cells = 20
    sponge_strength = 100.0

    def __init__(self, shape, steps, order, layer, start=None, memory=None, shots=1):
        self.shape, self.steps, self.order = tuple(shape), steps, order
        self.layer, self.memory, self.shots = layer, memory, shots
        across = np.linspace(0, 1, shape[0], dtype=np.float32).reshape(-1, *[1] * (len(shape) - 1))
        depth = np.linspace(0, 1, shape[-1], dtype=np.float32)
        speed = 1800 + 500 * depth + 100 * np.tanh(40 * (depth - 0.3 - 0.2 * across))
        self.speed = np.broadcast_to(speed, shape).copy()
        self.start = {}
        if start:
            self.start["u"] = noise(shape, "float32") * (start == "noise")

        self.sources = np.tile(np.array(shape) // 2, (shots, 1))
        self.sources[:, 0] = (2 * np.arange(shots) + 1) * shape[0] // (2 * shots)
        self.sources[:, 1:][:, -1:] = 8
        line = np.arange(1, shape[0], max(2, shape[0] // 150))
        self.receivers = np.tile(self.sources[0], (len(line), 1))
        self.receivers[:, 0] = line
        self.receivers[:, 1:][:, -1:] = 4

        square = (np.pi * self.frequency * (self.dt * np.arange(steps) - self.delay)) ** 2
        self.wavelet = ((1 - 2 * square) * np.exp(-square)).astype(np.float32)
        self.observed = np.outer(self.wavelet, np.full(len(line), 1e-3, np.float32))

    def answer(self, gathers):
        """(shot, step, receiver), without the first axis if there is one shot."""
        return gathers if self.shots > 1 else gathers[0]

    def misfit(self, residual):
        return (residual * residual).sum() / 2

    @property
    def source_density(self):
        return self.wavelet / self.spacing ** len(self.shape)


class Periodic:
    """An equation that wavesim does not ship, on a periodic grid of unit cells.

    `rates` is the user's code, and serves every contestant: `xp` is its array library and `grid`
    has its `laplacian` and `derivative`. The answer is the last `u`, or the gradient of `loss`
    with respect to the field `coefficient`.
    """

    dt: float
    integrator: str

    def __init__(self, shape, steps):
        self.shape, self.steps = tuple(shape), steps
        axes = [np.linspace(0, 2 * np.pi, size, False, dtype=np.float32) for size in shape]
        x, y = np.meshgrid(*axes, indexing="ij")
        self.start, self.coefficient = self.fields(x, y, 0.01 * noise(shape, "float32"))

    def loss(self, u):
        return (u * u).sum()


class GrayScott(Periodic):
    """Reaction and diffusion. The coefficient is the feed rate."""

    dt, integrator = 1.0, "Euler"

    def fields(self, x, y, jitter):
        seeds = (np.sin(3 * x) * np.sin(2 * y)) ** 8
        start = {"u": 1 - 0.5 * seeds + jitter, "v": 0.25 * seeds + abs(jitter)}
        return start, 0.04 + 0.002 * np.cos(x)

    def rates(self, xp, grid, feed, state):
        u, v = state["u"], state["v"]
        reaction = u * v * v
        return {
            "u": 0.16 * grid.laplacian(u) - reaction + feed * (1 - u),
            "v": 0.08 * grid.laplacian(v) + reaction - (feed + 0.06) * v,
        }


class Burgers(Periodic):
    """Viscous flow without pressure. The coefficient is the viscosity."""

    dt, integrator = 0.25, "RK4"

    def fields(self, x, y, jitter):
        start = {"u": 0.5 * np.sin(x) * np.cos(y) + jitter, "v": 0.4 * np.cos(2 * x + y)}
        return start, 0.4 + 0.1 * np.sin(y)

    def rates(self, xp, grid, viscosity, state):
        return {
            name: viscosity * grid.laplacian(field)
            - state["u"] * grid.derivative(field, 0)
            - state["v"] * grid.derivative(field, 1)
            for name, field in state.items()
        }


class SineGordon(Periodic):
    """Coupled pendulums with a friction that saturates. The coefficient is their weight."""

    dt, integrator = 0.1, "SymplecticEuler"

    def fields(self, x, y, jitter):
        u = 2 * np.sin(2 * x) * np.sin(3 * y) + jitter
        return {"u": u, "ut": np.zeros_like(u)}, 0.5 + 0.1 * np.cos(x + y)

    def rates(self, xp, grid, weight, state):
        u, ut = state["u"], state["ut"]
        return {"u": ut, "ut": grid.laplacian(u) - weight * xp.sin(u) - 0.02 * xp.tanh(ut)}


class Solid:
    """A point force in a solid that stiffens with depth. The answer is the last displacement."""

    spacing, dt = 10.0, 1e-3

    def __init__(self, shape, steps):
        self.shape, self.steps = tuple(shape), steps
        self.speed = np.broadcast_to(np.linspace(2500, 3500, shape[-1], dtype=np.float32), shape)


class Flood:
    """A mound of water collapsing over a rough, sloping bed. The answer is the last depth."""

    dt, friction = 0.04, 0.02

    def __init__(self, shape, steps):
        self.shape, self.steps = tuple(shape), steps
        x, y = np.meshgrid(*[np.linspace(-1, 1, n, dtype=np.float32) for n in shape], indexing="ij")
        self.bed, self.start = 0.1 * x * y, {"h": 1 + np.exp(-50 * (x * x + y * y))}
