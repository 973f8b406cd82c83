"""TensorFlow, with the whole loop in one `tf.function`."""

import tensorflow as tf
from job import Job


def pond(problem, *, jit_compile, stencil):
    kernel = problem.kernel[:, :, None, None]

    def laplacian(u):
        if stencil == "slices":
            return problem.sliced(tf.pad(u, [[1, 1], [1, 1]]))
        return tf.nn.depthwise_conv2d(u[None, :, :, None], kernel, [1] * 4, "SAME")[0, :, :, 0]

    @tf.function(jit_compile=jit_compile)
    def ripple(u, ut):
        for _ in tf.range(problem.steps):
            u, ut = problem.advance(u, ut, laplacian(u))
        return u

    u, ut = tf.constant(problem.u), tf.constant(problem.ut)
    return Job(lambda: ripple(u, ut))
