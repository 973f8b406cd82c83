"""JAX, with one `jit` round a `scan`."""

from functools import partial

import jax
import jax.numpy as jnp
from job import Job

from entries import jax_shot

# These put a whole loop in a CUDA graph. Unlike XLA_FLAGS, an unknown one only raises an error.
_GRAPHED_LOOPS = {
    "xla_gpu_enable_command_buffer": "FUSION,WHILE",
    "xla_gpu_graph_min_graph_size": 1,
}


def on_device(device):
    return jax.default_device(jax.devices(device)[0])


def _on_device(*arrays):
    jax.config.update("jax_enable_x64", arrays[0].dtype == "float64")
    return jax.device_put(arrays)


def _repeat(step, state, steps, unroll=1):
    return jax.lax.scan(lambda state, _: (step(state), None), state, length=steps, unroll=unroll)[0]


def _compiled(function, *arrays, graphed=False):
    arrays = _on_device(*arrays)
    function = jax.jit(function).lower(*arrays).compile(_GRAPHED_LOOPS if graphed else None)
    sizes = function.memory_analysis()
    needed = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
    return Job(lambda: function(*arrays).block_until_ready(), device_bytes=needed)


def _pond_step(problem, stencil):
    def step(state):
        u, ut = state
        if stencil == "slices":
            return problem.advance(u, ut, problem.sliced(jnp.pad(u, 1)))
        laplacian = jax.lax.conv(u[None, None], problem.kernel[None, None], (1, 1), "SAME")
        return problem.advance(u, ut, laplacian[0, 0])

    return step


def pond(problem, *, stencil, unroll, apart=False, graphed=False):
    """`apart` keeps XLA from recomputing unrolled steps inside one another."""
    advance = _pond_step(problem, stencil)

    def step(state):
        return jax.lax.optimization_barrier(advance(state)) if apart else advance(state)

    def ripple(u, ut):
        return _repeat(step, (u, ut), problem.steps, unroll)[0]

    return _compiled(ripple, problem.u, problem.ut, graphed=graphed)


def pond_by_calls(problem):
    step, start = jax.jit(_pond_step(problem, "slices")), _on_device(problem.u, problem.ut)

    def run():
        state = start
        for _ in range(problem.steps):
            state = step(state)
        return state[0].block_until_ready()

    return Job(run)


def shot(problem, *, graphed=False, **settings):
    return _compiled(partial(jax_shot.gather, problem, **settings), problem.speed, graphed=graphed)


def shot_gradient(problem, *, graphed=False, **settings):
    """The step is linear, so `jax.grad` stores one field a step and needs no checkpoints."""

    def misfit(speed, observed):
        return problem.misfit(jax_shot.gather(problem, speed, **settings) - observed)

    return _compiled(jax.grad(misfit), problem.speed, problem.observed, graphed=graphed)


class _Torus:
    """Second-order differences on a periodic grid of unit cells, by "roll" or by "slices"."""

    def __init__(self, stencil):
        self.stencil = stencil

    def neighbours(self, u, axis):
        if self.stencil == "roll":
            return jnp.roll(u, 1, axis), jnp.roll(u, -1, axis)
        padded = jnp.pad(u, 1, mode="wrap")
        if axis == 0:
            return padded[:-2, 1:-1], padded[2:, 1:-1]
        return padded[1:-1, :-2], padded[1:-1, 2:]

    def laplacian(self, u):
        (left, right), (below, above) = self.neighbours(u, 0), self.neighbours(u, 1)
        return left + right + below + above - 4 * u

    def derivative(self, u, axis):
        before, after = self.neighbours(u, axis)
        return 0.5 * (after - before)


def _moved(state, duration, rates):
    return jax.tree.map(lambda field, rate: field + duration * rate, state, rates)


def _euler(rates, dt, state):
    return _moved(state, dt, rates(state))


def _symplectic_euler(rates, dt, state):
    ut = state["ut"] + dt * rates(state)["ut"]
    return {"u": state["u"] + dt * ut, "ut": ut}


def _rk4(rates, dt, state):
    slopes = [rates(state)]
    for share in (0.5, 0.5, 1.0):
        slopes.append(rates(_moved(state, share * dt, slopes[-1])))
    return _moved(state, dt / 6, jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, *slopes))


_INTEGRATORS = {"Euler": _euler, "SymplecticEuler": _symplectic_euler, "RK4": _rk4}


def _evolve(problem, stencil, unroll, checkpoint=None):
    """`checkpoint` is how many steps the gradient recomputes from each state that it stores."""

    def evolve(coefficient, start):
        rates = partial(problem.rates, jnp, _Torus(stencil), coefficient)
        step = partial(_INTEGRATORS[problem.integrator], rates, problem.dt)
        if checkpoint:
            step = jax.checkpoint(step, prevent_cse=False)
        if checkpoint in (None, 1):
            return _repeat(step, start, problem.steps, unroll)["u"]
        segments, rest = divmod(problem.steps, checkpoint)
        segment = partial(_repeat, step, steps=checkpoint, unroll=unroll)
        state = _repeat(jax.checkpoint(segment, prevent_cse=False), start, segments)
        return _repeat(step, state, rest)["u"]

    return evolve


def equation(problem, **settings):
    return _compiled(_evolve(problem, **settings), problem.coefficient, problem.start)


def equation_gradient(problem, **settings):
    evolve = _evolve(problem, **settings)
    gradient = jax.grad(lambda coefficient, start: problem.loss(evolve(coefficient, start)))
    return _compiled(gradient, problem.coefficient, problem.start)
