"""What several test files share."""

import os
import subprocess
import sys

import numpy as np

import wavesim as ws

KERNEL = np.array([[0.5, 1, 0.5], [1, -6, 1], [0.5, 1, 0.5]], np.float32)


@ws.function
def pond(u, ut, damping, steps):
    for _ in ws.range(steps):
        ut = ut + 0.03 * (ws.convolve(u, KERNEL, mode="same") - damping * ut)
        u = u + 0.03 * ut
    return u


def numpy_laplacian(u):
    padded, (rows, columns) = np.pad(u, 1), u.shape
    return sum(w * padded[i : i + rows, j : j + columns] for (i, j), w in np.ndenumerate(KERNEL))


def numpy_pond(u, ut, damping, steps):
    for _ in range(steps):
        ut = ut + 0.03 * (numpy_laplacian(u) - damping * ut)
        u = u + 0.03 * ut
    return u


def assert_close(actual, expected, tolerance=1e-12):
    """Trees agree in shape and dtype, and in value relative to each array's largest item."""
    for a, b in zip(ws.tree.leaves(actual), ws.tree.leaves(expected), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind not in "fc":
            np.testing.assert_array_equal(a, b)
            continue
        size = np.abs(b[np.isfinite(b)]).max(initial=0)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * size)


def run_script(path, text, **environment):
    """The standard output of `text`, saved at `path` and run in a new process."""
    path.write_text(text)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    done = subprocess.run(
        [sys.executable, path], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
