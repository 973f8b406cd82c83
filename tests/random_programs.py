"""Seeded random stencil programs."""

import numpy as np

import wavesim as ws

MODES = ["constant", "edge", "wrap", "reflect", "symmetric"]


def random_statement(rng, shape, tiled):
    """A function of two fields, a coefficient field, a scalar and the step number."""
    ndim, kind = (
        len(shape),
        rng.choice([0, 0, 0, 1, 2, 3, 5, 6, 8, 10, 12]) if tiled else rng.integers(13),
    )
    axis, mode = int(rng.integers(ndim)), MODES[rng.integers(len(MODES))]
    reach = int(rng.integers(1, 4 if ndim < 3 else 2))
    window = (2 * reach + 1,) * ndim
    kernel = rng.choice([0, 0, 0, 1, -1, 0.5], window) * 0.3 / (2 * reach + 1) ** (ndim - 1)
    points = tuple(rng.integers(0, size, 4) for size in shape)
    patch = tuple(slice(*sorted(rng.integers(0, size + 1, 2))) for size in shape)
    face = (*[slice(None)] * axis, int(rng.choice([0, -1])))
    shift = int(rng.integers(-3, 4))
    low, high = ((*[slice(None)] * axis, part) for part in (slice(None, -1), slice(1, None)))
    widths = [(1, 1) if other == axis else (0, 0) for other in range(ndim)]
    return [
        lambda a, b, c, k, n: a + k * ws.correlate(ws.pad(b, reach, mode), kernel, "valid"),
        lambda a, b, c, k, n: a + c * ws.convolve(b, kernel, "same"),
        lambda a, b, c, k, n: 0.5 * (a + ws.roll(b * c, shift, axis)),
        lambda a, b, c, k, n: ws.tanh(a * b) + k * c,
        lambda a, b, c, k, n: ws.where(a > b, 0.9 * a, k * b),
        lambda a, b, c, k, n: (a + k * b).at[points].add(k * ws.sin(0.3 * n)),
        lambda a, b, c, k, n: a.at[patch].set(b[patch] * k),
        lambda a, b, c, k, n: a.at[patch].add(ws.flip(b[patch])),
        lambda a, b, c, k, n: a.at[face].set(k * ws.cos(0.1 * n)),
        lambda a, b, c, k, n: a - ws.mean(b * c, axis if shift > 0 else None, keepdims=True),
        lambda a, b, c, k, n: (
            a + 0.2 * ws.diff(ws.pad(c[low] * (b[high] - b[low]), widths), axis=axis)
        ),
        lambda a, b, c, k, n: a * (1 + 0.01 * ws.sin(ws.sum(b[points]))),
        lambda a, b, c, k, n: b,
    ][kind], points


def random_program(seed):
    """Odd seeds give programs that are large and local enough to run in time tiles."""
    rng, tiled = np.random.default_rng(seed), seed % 2 == 1
    ndim = int(rng.choice([2, 2, 3] if tiled else [1, 2, 2, 2, 3]))
    largest = [[9, 9000], [7, 70, 260], [5, 45]][ndim - 1]
    shape = tuple(int(rng.integers(2, rng.choice(largest))) for _ in range(ndim))
    if tiled:
        shape = tuple(int(rng.integers(n, 2 * n)) for n in ([240, 140], [24, 36, 64])[ndim - 2])
    count, steps = int(rng.integers(2, 4)), int(rng.integers(1, 20))
    statements = [
        (*rng.integers(count, size=3).tolist(), *random_statement(rng, shape, tiled))
        for _ in range(rng.integers(2, 6))
    ]
    weights = rng.standard_normal(shape)

    def loss(fields, c, k):
        def step(fields, n):
            fields = list(fields)
            for target, a, b, statement, _ in statements:
                fields[target] = statement(fields[a], fields[b], c, k, n)
            return fields, fields[0][statements[0][-1]]

        fields, probes = ws.scan(step, fields, ws.arange(steps))
        return sum(ws.sum(u * u * weights) for u in fields) + ws.sum(probes**2), fields

    fields = [rng.standard_normal(shape) for _ in range(count)]
    return loss, (fields, rng.uniform(0.5, 1, shape), 0.4)
