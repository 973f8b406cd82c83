"""Loops over fields of short vectors, which the compiler splits into their components."""

import os

import numpy as np
import pytest
from support import assert_close

import wavesim as ws


def random_statement(rng, shape, short):
    """A function of two fields, a small matrix and a scalar. The axis `short` is the vectors'."""
    count, long = shape[short], [axis for axis in range(len(shape)) if axis != short]
    axis, shift = int(rng.choice(long)), int(rng.integers(-2, 3))
    one, other = (int(k) for k in rng.integers(count, size=2))
    rows, pairs = (
        rng.integers(0, shape[long[0]], 5),
        rng.integers(0, shape[long[0]], (shape[long[0]], 2)),
    )
    patch = tuple(slice(*sorted(rng.choice(size + 1, 2, replace=False))) for size in shape)
    kernel = rng.uniform(-0.3, 0.3, [3 if k == axis else 1 for k in range(len(shape))])

    def last(function):
        return lambda a, b, m, k: ws.moveaxis(
            function(ws.moveaxis(a, short, -1), ws.moveaxis(b, short, -1), m, k), -1, short
        )

    def branch(a, b, m, k):
        yes, no = (random_statement(inner(side), shape, short) for side in range(2))
        return ws.cond(ws.sum(a) > ws.sum(b), lambda: yes(a, b, m, k), lambda: no(b, a, m, k))

    def substeps(a, b, m, k):
        statement = random_statement(inner(0), shape, short)
        return ws.fori_loop(0, 3, lambda _, a: 0.5 * statement(a, b, m, k), a)

    def inner(side):
        return np.random.default_rng([*rows, side])

    statements = [
        branch,
        substeps,
        lambda a, b, m, k: a + k * ws.convolve(b, kernel, "same"),
        lambda a, b, m, k: 0.5 * (a + ws.roll(b, (shift, 1), (axis, short))),
        lambda a, b, m, k: a / ws.sqrt(1 + ws.sum(b * b, short, keepdims=True)),
        lambda a, b, m, k: a - k * ws.mean(b, (axis, short)[: 1 + shift % 2], keepdims=True),
        lambda a, b, m, k: a + 0.1 * ws.max(b, axis, keepdims=True),
        lambda a, b, m, k: a + 0.1 * ws.min(b, (short, axis)[: 1 + shift % 2], keepdims=True),
        lambda a, b, m, k: 0.5 * a + ws.cumsum(b, (axis, short)[shift % 2]) / shape[axis],
        lambda a, b, m, k: ws.where(ws.any(b > 1, short, keepdims=True), k * a, ws.flip(b, short)),
        lambda a, b, m, k: a.at[patch].set(k * b[patch]),
        lambda a, b, m, k: a.at[patch].add(ws.flip(b[patch])),
        last(lambda a, b, m, k: a + ws.tanh(b @ m)),
        last(lambda a, b, m, k: a + 0.1 * ws.sum(a[..., None] * ws.sin(b)[..., None, :] * m, -2)),
        last(lambda a, b, m, k: a.at[..., one].set(b[..., other] * m[one, other])),
        last(
            lambda a, b, m, k: ws.stack([a[..., j - 1] * k - b[..., j] for j in range(count)], -1)
        ),
        last(lambda a, b, m, k: a.at[rows].add(k * b[rows[::-1]])),
        last(lambda a, b, m, k: 0.5 * a + 0.2 * ws.sum(b[pairs], 1)),
        last(lambda a, b, m, k: a * (b.reshape(-1, count) @ m).reshape(a.shape) * 0.2),
        last(lambda a, b, m, k: a + 0.1 * ws.sin(b[(3,) * len(long)] @ m)),
    ]
    return statements[rng.integers(len(statements))]


def assert_compiled_equals_eager(function, *arguments):
    with ws.options(eager=True):
        expected = function(*arguments)
    assert_close(ws.function(function)(*arguments), expected, 1e-9)


def is_split(function, *arguments):
    """Whether no nest in the loop has the shape of the first field."""
    shape = ws.tree.leaves(arguments)[0].shape
    inside = [
        line for line in ws.function(function).explain(*arguments).splitlines() if line[2] == " "
    ]
    return not any(f"over {' x '.join(map(str, shape))}:" in line for line in inside)


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAVESIM_RANDOM_PROGRAMS", 8))))
def test_random_programs(seed):
    rng = np.random.default_rng(seed)
    shape = [int(n) for n in rng.integers(*[(1100, 3000, 1), (35, 60, 2), (130, 220, 2)][seed % 3])]
    short = int(rng.integers(len(shape) + 1))
    shape.insert(short, int(rng.integers(2, 5)))
    statements = [
        (*rng.integers(2, size=3).tolist(), random_statement(rng, shape, short)) for _ in range(4)
    ]

    def loss(fields, matrix, k):
        def step(fields, _):
            fields = [0.9 * u - 0.1 * u.sum(short, keepdims=True) for u in fields]
            for target, a, b, statement in statements:
                fields[target] = statement(fields[a], fields[b], matrix, k)
            return fields, ws.moveaxis(fields[0], short, -1)[7]

        fields, probes = ws.scan(step, fields, length=11)
        return sum(ws.sum(ws.sin(u)) for u in [*fields, probes]), fields

    fields = [rng.standard_normal(shape) for _ in range(2)]
    arguments = fields, rng.uniform(-0.5, 0.5, (shape[short],) * 2), 0.4
    assert is_split(loss, *arguments)
    assert_compiled_equals_eager(ws.value_and_grad(loss, (0, 1, 2), has_aux=True), *arguments)


def test_particles_are_split_with_their_pairs(rng):
    def energy(x):
        def step(_, x):
            apart = x[:, None] - x
            return x - 1e-3 * ws.sum(apart / (1 + ws.sum(apart**2, -1, keepdims=True)), 1)

        return ws.sum(ws.fori_loop(0, 5, step, x) ** 2)

    x = rng.standard_normal((70, 3))
    assert is_split(energy, x)
    assert_compiled_equals_eager(ws.value_and_grad(energy), x)


@pytest.mark.parametrize(
    ("change", "splits"),
    [
        (lambda n, u: u + 0.5 * ws.max(u, -1, keepdims=True) + 0.2 * ws.min(u), True),
        (lambda n, u: u + 0.1 * ws.cumsum(u, axis=-1) + 1e-3 * ws.cumsum(u, axis=0), True),
        (lambda n, u: u + 0.1 * ws.convolve(u, np.arange(9.0).reshape(3, 3), "same"), True),
        (lambda n, u: ws.cond(n % 2 == 0, lambda: u * u.mean(0), lambda: u[:, ::-1]), True),
        (lambda n, u: ws.fori_loop(0, n, lambda _, v: v + u[:, ::-1] / v, 2 * u), True),
        (lambda n, u: u * ws.linalg.solve(9 * np.eye(3) + u[:3], u[3]), True),
        (lambda n, u: u + 0.1 * ws.sort(u) * np.arange(3), True),
        (lambda n, u: ws.stack([u[:, 1], ws.sin(u[:, 2]), u[:, 0] * u[:, 1]], 1), True),
        (lambda n, u: u + 0.1 * ws.sort(u, 0), False),
        (lambda n, u: u.at[:, n % 3].add(1.0) * 0.5, False),
    ],
)
def test_ops_across_components(change, splits, rng):
    def total(u):
        return ws.sum(ws.fori_loop(0, 4, change, u) ** 2)

    u = rng.integers(1, 4, (1200, 3)).astype(float)  # With ties of two and of three.
    assert is_split(total, u) == splits
    assert_compiled_equals_eager(ws.value_and_grad(total), u)


def test_an_extreme_of_a_stack_keeps_nan_and_infinity(rng):
    def total(u):
        def step(_, u):
            return ws.min(ws.stack([u, ws.roll(u, 1), ws.roll(u, -1)]), axis=0) + 1

        return ws.sum(ws.fori_loop(0, 2, step, u)[:1000])

    u = rng.choice([1.0, 2.0, np.inf], 1200)
    u[[500, 1100]] = np.nan  # Only the first reaches the total.
    with ws.options(eager=True), np.errstate(all="ignore"):
        expected = ws.grad(total)(u)
    assert " x 1200" not in ws.function(total).explain(u)
    assert np.isnan(expected[500]) and np.isfinite(expected[1000:]).all()
    np.testing.assert_allclose(ws.function(ws.grad(total))(u), expected)


def test_a_gradient_takes_up_the_snapshots_of_a_separate_call(rng):
    @ws.function
    def relax(u):
        for _ in ws.range(40):
            u = u + 0.1 * ws.sin(ws.roll(u, 1, 0) * u[:, ::-1])
        return u

    def gradient(u):
        with ws.options(memory=30 * u.nbytes):
            return ws.grad(lambda u: ws.sum(relax(u) ** 2))(u)

    u = rng.standard_normal((1500, 2))
    with ws.options(eager=True):
        expected = gradient(u)
    assert is_split(relax, u)
    assert_close(gradient(u), expected, 1e-9)


def test_a_gradient_inside_a_loop_over_vectors(rng):
    def energy(u):
        return ws.sum(ws.fori_loop(0, 6, lambda _, u: ws.sin(u) * u.sum(1, keepdims=True), u))

    def descend(u):
        return ws.fori_loop(0, 3, lambda _, v: v - 0.1 * ws.grad(energy)(v) * energy(u), u)

    assert_compiled_equals_eager(descend, rng.uniform(0, 0.3, (1100, 3)))


def test_a_batch_of_fields_is_not_split():
    def spread(u):
        return ws.fori_loop(0, 4, lambda _, u: 0.5 * (u + ws.roll(u, 1, 2)), u)

    assert not is_split(spread, np.ones((4, 50, 50)))
