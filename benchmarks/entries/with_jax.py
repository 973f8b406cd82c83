"""JAX, with one `jit` round a `scan`."""

from functools import partial

import jax
import jax.numpy as jnp
from job import Job


def _on_device(*arrays):
    jax.config.update("jax_enable_x64", arrays[0].dtype == "float64")
    return jax.device_put(arrays)


def _repeat(step, state, steps, unroll=1):
    return jax.lax.scan(lambda state, _: (step(state), None), state, length=steps, unroll=unroll)[0]


def _compiled(function, *arrays):
    function, arrays = jax.jit(function), _on_device(*arrays)
    return Job(lambda: function(*arrays).block_until_ready())


def _pond_step(problem, stencil):
    def step(state):
        u, ut = state
        if stencil == "slices":
            return problem.advance(u, ut, problem.sliced(jnp.pad(u, 1)))
        laplacian = jax.lax.conv(u[None, None], problem.kernel[None, None], (1, 1), "SAME")
        return problem.advance(u, ut, laplacian[0, 0])

    return step


def pond(problem, *, stencil, unroll):
    step = _pond_step(problem, stencil)
    return _compiled(
        lambda u, ut: _repeat(step, (u, ut), problem.steps, unroll)[0], problem.u, problem.ut
    )


def pond_by_calls(problem):
    step, start = jax.jit(_pond_step(problem, "slices")), _on_device(problem.u, problem.ut)

    def run():
        state = start
        for _ in range(problem.steps):
            state = step(state)
        return state[0].block_until_ready()

    return Job(run)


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
