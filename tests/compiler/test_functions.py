"""The transcendental functions of compiled code, against NumPy's in a wider type."""

import functools

import numpy as np
import pytest

import wavesim as ws

UNARY = "exp expm1 sinh cosh tanh log log2 log10 log1p asinh acosh atanh sin cos tan asin acos atan"
NAMES = [*UNARY.split(), "atan2", "hypot", "pow"]
MOST_ULPS = 4

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def everything(xp, x, y):
    return {n: getattr(xp, n)(x) if n in UNARY.split() else getattr(xp, n)(x, y) for n in NAMES}


compiled = ws.function(functools.partial(everything, ws))


def arguments(rng, dtype, count):
    """Floats of every size, and many near the places where a function changes its method."""
    info, unit = np.finfo(dtype), rng.uniform(-1, 1, count)
    signs, small = rng.choice([-1, 1], count), 2 ** rng.uniform(-info.nmant, 0, count)
    spread = 2 ** rng.uniform(info.minexp, info.maxexp, count)
    last = np.log(info.max) + unit
    sizes = [abs(unit), 20 * abs(unit), small, 1 / small, 1 + unit * small, spread, last]
    return (signs * np.array([*sizes, rng.integers(1, 40000, count) * np.pi / 2])).astype(dtype)


def ulps(found, exact):
    """The error in units of the last place. Below the smallest normal float, zero will do."""
    rounded = exact.astype(found.dtype)
    same = (found == rounded) | (np.isnan(found) & np.isnan(exact))
    same |= (found == 0) & (abs(exact) < np.finfo(found.dtype).tiny)
    unit = np.ldexp(np.finfo(found.dtype).epsneg.astype(exact.dtype), np.frexp(rounded)[1])
    return np.where(
        same & ~np.isfinite(rounded) | same & (found == 0), 0, abs(found - exact) / unit
    )


def errors(x, y):
    exact = everything(np, x.astype(np.longdouble), y.astype(np.longdouble))
    return {name: ulps(found.numpy(), exact[name]) for name, found in compiled(x, y).items()}


def test_errors_are_a_few_roundings(dtype, rng):
    x, y = (arguments(rng, dtype, 4000).ravel() for _ in range(2))
    y = rng.permutation(y)
    y[::7] = np.round(y[::7])  # A negative base has only whole powers.
    worst = {name: error.max() for name, error in errors(x, y).items()}
    assert {name: error for name, error in worst.items() if not error <= MOST_ULPS} == {}


def test_the_ends_of_each_range(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, info.tiny, 0.5, 1, 2, 3, 17, info.max, np.inf, np.nan], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(*[np.concatenate([sizes, -sizes])] * 2))
    assert [name for name, error in errors(x, y).items() if not error.max() <= MOST_ULPS] == []
    expected = everything(np, x, y)
    for name, found in compiled(x, y).items():
        told = ~np.isnan(expected[name])
        assert (np.signbit(found.numpy()) == np.signbit(expected[name]))[told].all(), name


def test_whole_results_are_exact(dtype):
    def compute(name, x, y=1):
        x, y = (np.array(a, dtype) for a in np.broadcast_arrays(x, y))
        return compiled(x, y)[name].tolist()

    info = np.finfo(dtype)
    decades = list(range(-int(np.log10(info.max)) + 1, int(np.log10(info.max)) + 1))
    assert compute("log10", [float(f"1e{k}") for k in decades]) == decades
    octaves = list(range(info.minexp, info.maxexp))
    assert compute("log2", np.ldexp(1.0, octaves)) == octaves
    cases = [(x, y) for x in range(1, 2000) for y in range(17) if x**y < 2**info.nmant]
    assert compute("pow", *zip(*cases, strict=True)) == [x**y for x, y in cases]
    roots = np.arange(1, 200)
    assert compute("pow", roots**2, 1.5) == (roots**3).tolist()
    assert compute("hypot", 3 * roots, 4 * roots) == (5 * roots).tolist()
    assert compute("acos", [1, -1]) == [0, dtype(np.pi)]


def test_remainders_are_those_of_numpy(dtype, rng):
    x, y = (arguments(rng, dtype, 2000).ravel() for _ in range(2))
    y = rng.permutation(y)
    # At a multiple and just beside it, the rounded quotient can be one too many.
    x[::2] = y[::2] * rng.integers(-1000, 1000, y[::2].size)
    x[::4] = np.nextafter(x[::4], dtype(0))
    ends = np.array([0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    x, y = np.concatenate([x, np.repeat(ends, 6)]), np.concatenate([y, np.tile(ends, 6)])
    kept = ~((abs(x) > 0) & (abs(x) < 1e-20) | (abs(y) > 0) & (abs(y) < 1e-20))  # No denormal rest
    np.testing.assert_array_equal(ws.function(ws.remainder)(x, y).numpy()[kept], (x % y)[kept])
