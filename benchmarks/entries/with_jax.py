"""JAX, with one `jit` round a `scan`."""

import jax
import jax.numpy as jnp
from job import Job


def _on_device(*arrays):
    jax.config.update("jax_enable_x64", arrays[0].dtype == "float64")
    return [jnp.asarray(array) for array in arrays]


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
    step, start = jax.jit(_pond_step(problem, "slices")), tuple(_on_device(problem.u, problem.ut))

    def run():
        state = start
        for _ in range(problem.steps):
            state = step(state)
        return state[0].block_until_ready()

    return Job(run)
