"""The array namespace against NumPy in values and types, and against autograd in gradients."""

import itertools

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.errors import DTypeError, TracingError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DTYPES = [bool, np.uint8, np.int32, np.int64, np.float32, np.float64, np.complex64, np.complex128]
UNARY = """abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor
    imag isfinite isinf isnan log log1p log2 log10 logical_not negative positive real round sign
    signbit sin sinh square sqrt tan tanh trunc all any argmax argmin count_nonzero max mean min
    prod std sum var argsort sort flip squeeze matrix_transpose tril triu zeros_like ones_like
    unique_values unique_counts unique_inverse unique_all nonzero diag median""".split()  # noqa: SIM905
BINARY = """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp
    logical_and logical_or logical_xor maximum minimum multiply not_equal pow remainder subtract
    matmul vecdot tensordot cross isin""".split()  # noqa: SIM905
# Complex numbers have no order, and neither they nor bools are rounded here.
REFUSED_COMPLEX = {
    *("max", "min", "argmax", "argmin", "sort", "argsort", "median", "isin", "maximum", "minimum"),
    *("greater", "greater_equal", "less", "less_equal"),
}


def sample(dtype, rng, shape=(3, 3)):
    kind = np.dtype(dtype).kind
    values = (
        rng.uniform(0.1, 0.9, shape)
        if kind in "fc"
        else rng.integers(kind != "b", 2 + 3 * (kind != "b"), shape)
    )
    return (values + 1j * rng.uniform(0.1, 0.9, shape) if kind == "c" else values).astype(dtype)


def compare(name, arrays):
    try:
        expected = getattr(np, name)(*arrays)
    except TypeError:
        return
    if any(x.dtype == np.float16 for x in ws.tree.leaves(expected)):  # We have no half precision.
        expected = getattr(np, name)(*[x.astype(np.float32) for x in arrays])
    if name in REFUSED_COMPLEX and any(x.dtype.kind == "c" for x in arrays):
        with pytest.raises(DTypeError):
            getattr(ws, name)(*arrays)
        return
    if name.startswith("unique"):  # NumPy promises no order.
        expected = np.unique(*arrays) if name == "unique_values" else tuple(expected)
    found = getattr(ws, name)(*map(ws.asarray, arrays))
    assert_close(tuple(found) if isinstance(found, tuple) else found, expected, 1e-5)


@pytest.mark.parametrize("name", UNARY)
def test_one_array_of_each_dtype(name, rng):
    for dtype in DTYPES:
        compare(name, [sample(dtype, rng)])


@pytest.mark.parametrize("name", BINARY)
def test_each_pair_of_dtypes(name, rng):
    for pair in itertools.product(DTYPES, repeat=2):
        compare(name, [sample(dtype, rng) for dtype in pair])


def positive(xp, x):
    return x @ xp.swapaxes(x, -1, -2).conj() if xp is not anp else x @ xp.swapaxes(x, -1, -2)


INDICES = np.array([[[0, 2, 2, 1]], [[1, 1, 0, 2]]])
# Functions of an array of shape (2, 3, 4). Autograd lacks those that are marked with a star.
# fmt: off
CALLS = {
    "repeat": lambda xp, x: xp.repeat(x, 2, 1),
    "repeat unevenly*": lambda xp, x: xp.repeat(x, np.array([0, 3, 1]), 1),
    "tile": lambda xp, x: xp.tile(x, (2, 1, 2)),
    "split": lambda xp, x: xp.split(x, 2, 2)[1] * xp.split(x, [1, 2], 1)[2][..., :2],
    "take_along_axis*": lambda xp, x: xp.take_along_axis(x, INDICES, 1),
    "diff*": lambda xp, x: xp.diff(x, 2, 1, prepend=x[:, :1], append=x[:, :2] * 2),
    "cumulative_sum*": lambda xp, x: xp.cumulative_sum(x, axis=1, include_initial=True),
    "cumulative_prod*": lambda xp, x: xp.cumulative_prod(x, axis=2, include_initial=True),
    "cumsum": lambda xp, x: xp.cumsum(x, 1),
    "statistics": lambda xp, x: xp.var(x, 1) * xp.mean(x, 1) + xp.prod(x, 1) / xp.std(x, 1),
    "triangles": lambda xp, x: xp.tril(x, 1) * xp.triu(x, -1),
    "diag": lambda xp, x: xp.diag(xp.diag(x[0, :, :3], 1), -1),
    "diagonal*": lambda xp, x: xp.linalg.diagonal(x, offset=1) * xp.linalg.trace(x, offset=-1)[0],
    "tensordot": lambda xp, x: xp.tensordot(x, x * x, ([0, 2], [0, 2])),
    "einsum": lambda xp, x: xp.einsum("bij,bkj,ckl->lib", x, x, x),
    "einsum diagonals*": lambda xp, x: xp.einsum("...ii,...ji", x[..., :3], x[:1, :, :3]),
    "cross": lambda xp, x: xp.cross(x[0].T, x[1].T),
    "outer": lambda xp, x: xp.outer(x[0, 0], x[1, 1]),
    "fft": lambda xp, x: xp.fft.ifft(xp.fft.fft(x, axis=1) ** 2),
    "fft sizes*": lambda xp, x: xp.fft.ifft(xp.fft.fft(x, 5, 1, "ortho"), 3, norm="forward"),
    "fftn": lambda xp, x: xp.fft.ifft2(xp.fft.fftn(x) ** 2),
    "rfft": lambda xp, x: xp.fft.irfft(xp.fft.rfft(xp.real(x)) ** 2),
    "rfftn*": lambda xp, x: xp.fft.irfftn(xp.fft.rfftn(xp.real(x), (3, 5), (0, 2)), (2, 3), (1, 2)),
    "hfft*": lambda xp, x: xp.fft.ihfft(xp.fft.hfft(x, 5, norm="ortho") ** 2),
    "fftshift": lambda xp, x: xp.fft.fftshift(x) * xp.fft.ifftshift(x, 1),
    "solve": lambda xp, x: xp.linalg.solve(x[..., :3], x),
    "inv": lambda xp, x: xp.linalg.inv(x[..., :3]),
    "det": lambda xp, x: xp.linalg.det(x[..., :3]) * xp.linalg.slogdet(x[..., 1:])[1],
    "pinv": lambda xp, x: xp.linalg.pinv(x),
    "cholesky": lambda xp, x: xp.linalg.cholesky(positive(xp, x)),
    "upper cholesky*": lambda xp, x: xp.linalg.cholesky(positive(xp, x), upper=True),
    "eigh": lambda xp, x: abs(xp.linalg.eigh(positive(xp, x))[1]) * xp.linalg.eigh(x[0, :, 1:])[0],
    "svd": lambda xp, x: abs(xp.linalg.svd(x, full_matrices=False)[2]),
    "svd product*": lambda xp, x: (f := xp.linalg.svd(x.mT, False)).U @ f.Vh,
    "qr*": lambda xp, x: xp.linalg.qr(x).R @ xp.linalg.qr(x.mT).Q,
    "matrix_power*": lambda xp, x: sum(xp.linalg.matrix_power(x[..., :3], n) for n in (-1, 0, 5)),
    "norm": lambda xp, x: xp.linalg.norm(x) * xp.linalg.norm(x, 3, 1) / xp.linalg.norm(x[0], "nuc"),
    "norms*": lambda xp, x: sum(
        xp.linalg.norm(x, order, axis, keepdims=True)
        for order in (None, 1, -1, 2, np.inf, -np.inf) for axis in (1, (2, 0))),
    "rank*": lambda xp, x: x[0, 0, :2] * xp.linalg.matrix_rank(x[:, :1] * x[..., :1]),
}
# fmt: on


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(name, rng):
    call = CALLS[name]
    for dtype in DTYPES[4:]:
        x = sample(dtype, rng, (2, 3, 4))
        assert_close(call(ws, ws.asarray(x)), call(np, x), 3000 * np.finfo(dtype).eps)
        assert_close(call(np, ws.asarray(x)), call(np, x), 3000 * np.finfo(dtype).eps)
        if np.finfo(dtype).bits == 64:
            ws.check_gradients(lambda x: call(np, x), x, order=2)
    if not name.endswith("*"):
        x = sample(np.float64, rng, (2, 3, 4))
        found = ws.grad(lambda x: ws.sum(abs(call(ws, x) + 1)))(x)
        assert_close(found, autograd.grad(lambda x: anp.sum(anp.abs(call(anp, x) + 1)))(x), 1e-8)


ALIASES = {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "pow": "power"}
ALIASES |= {f"{a}{end}": f"{b}{end}" for a, b in ALIASES.items() for end in ("h", "2")}
SMOOTH = """abs acos asin asinh atan atanh cos cosh exp expm1 log log1p log2 log10 negative sin sinh
    square sqrt tan tanh reciprocal sinc max min mean prod sum std var add atan2 divide hypot
    logaddexp maximum minimum multiply pow remainder subtract matmul dot""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_are_autograds(name, rng):
    xs = [sample(np.float64, rng) for _ in range(1 + (name in [*BINARY, "dot"]))]
    theirs = getattr(anp, ALIASES.get(name, name))
    expected = autograd.grad(lambda xs: anp.sum(anp.sin(theirs(*xs))))(xs)
    assert_close(ws.grad(lambda xs: ws.sum(ws.sin(getattr(ws, name)(*xs))))(xs), expected)


def test_sorting_is_stable_both_ways_with_nan_last():
    x = np.array([2, np.nan, 1, 2, 1])
    assert ws.argsort(x).tolist() == [2, 4, 0, 3, 1]
    assert ws.argsort(x, descending=True).tolist() == [1, 0, 3, 2, 4]
    for side in ("left", "right"):
        assert_close(ws.searchsorted(np.sort(x), x, side), np.searchsorted(np.sort(x), x, side))


def test_a_size_that_depends_on_values_is_refused_in_compiled_code():
    with pytest.raises(TracingError, match="size depends on the values"):
        ws.function(ws.unique_values)(np.ones(3))


def test_norms_and_eigenvalues_have_gradients_where_they_degenerate():
    assert_close(ws.grad(ws.linalg.norm)(np.zeros(3)), np.zeros(3))
    assert_close(ws.grad(lambda a: ws.linalg.eigvalsh(a).sum())(np.eye(3)), np.eye(3))
    assert_close(ws.grad(lambda a: ws.linalg.pinv(a).sum())(np.eye(3)), -np.ones((3, 3)))


def test_dlpack_copies_both_ways_and_keeps_gradients_safe():
    source = np.arange(3.0)
    x = ws.from_dlpack(source)
    source[0] = np.from_dlpack(x)[1] = 9
    assert x.tolist() == [0, 1, 2]
    assert x.__array_namespace__() is ws
    with pytest.raises(ws.errors.GradientError):
        ws.grad(lambda x: ws.from_dlpack(x).sum())(x)


def test_questions_about_dtypes():
    x = ws.zeros(2, ws.float32)
    assert ws.result_type(x, ws.asarray(1.0), 1j) == ws.complex64
    assert ws.result_type(x, ws.int32) == ws.float64
    assert ws.can_cast(x, ws.float64) and not ws.can_cast(x, ws.int64)
    assert ws.finfo(x).eps == 2.0**-23 and ws.iinfo(ws.int8).max == 127
