"""Solves, inverses, determinants and factorisations."""

import operator
from typing import NamedTuple

import numpy as np

from wavesim.arrays.contractions import tril
from wavesim.arrays.conversion import ArrayLike, array_function, asarray, broadcast_shapes, promote
from wavesim.arrays.creation import eye
from wavesim.arrays.maths import exp, real, where
from wavesim.arrays.shaping import broadcast_to
from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind
from wavesim.core.tensor import Tensor
from wavesim.errors import ShapeError
from wavesim.linalg.factors import CHOLESKY, EIGH, PINV, QR, SLOGDET, SOLVE, SVD, adjoint
from wavesim.ops.elementwise import convert
from wavesim.ops.sharing import by_columns

linalg_function = array_function(within="linalg")


class Eigh(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class Qr(NamedTuple):
    Q: Tensor
    R: Tensor


class Svd(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class Slogdet(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _matrices(x: ArrayLike, name: str, *, square: bool = True) -> Tensor:
    x = asarray(x)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise ShapeError(f"{name} needs {kind} in the last two axes, not the shape {x.shape}.")
    return convert(x, dtypes.common(x.dtype, float))


def _hermitian(x: Tensor, upper: bool) -> Tensor:
    """The matrix that one triangle of `x` stands for, so that the other has no gradient."""
    x = adjoint(x) if upper else x
    below = tril(x, k=-1)
    return below + adjoint(below) + where(eye(x.shape[-1], dtype=bool), real(x), 0)


@linalg_function
def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """The `x` for which `a @ x` is `b`. A `b` with one axis is a vector."""
    (a, b), _ = promote((_matrices(a, "solve"), b))
    columns = b[:, None] if b.ndim == 1 else b
    if columns.shape[-2:-1] != a.shape[-1:]:
        raise ShapeError(f"solve needs as many rows in {b.shape} as in the matrix {a.shape}.")
    broadcast_shapes("solve", a.shape[:-2], columns.shape[:-2])
    x = by_columns(SOLVE, a, columns)
    return x[..., 0] if b.ndim == 1 else x


@linalg_function
def inv(a: ArrayLike) -> Tensor:
    """The inverse of `a`."""
    a = _matrices(a, "inv")
    return solve(a, eye(a.shape[-1], dtype=a.dtype))


@linalg_function
def slogdet(a: ArrayLike) -> Slogdet:
    """The sign of the determinant, and the logarithm of its size."""
    return Slogdet(*bind(SLOGDET, [_matrices(a, "slogdet")], {}))


@linalg_function
def det(a: ArrayLike) -> Tensor:
    """The determinant. At a singular matrix its derivative is an error."""
    sign, size = slogdet(_matrices(a, "det"))
    return sign * exp(size)


@linalg_function
def cholesky(a: ArrayLike, *, upper: bool = False) -> Tensor:
    """The triangular factor of a positive definite matrix, of which it reads that triangle."""
    low = apply(CHOLESKY, _hermitian(_matrices(a, "cholesky"), upper))
    return adjoint(low) if upper else low


@linalg_function
def eigh(a: ArrayLike, UPLO: str = "L") -> Eigh:
    """The rising eigenvalues and the eigenvectors of a Hermitian matrix, from one triangle."""
    return Eigh(*bind(EIGH, [_hermitian(_matrices(a, "eigh"), UPLO.upper() == "U")], {}))


@linalg_function
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """The eigenvalues that `eigh` gives."""
    return eigh(a, UPLO).eigenvalues


@linalg_function
def qr(a: ArrayLike, mode: str = "reduced") -> Qr:
    """The reduced QR factors of `a`."""
    if mode != "reduced":
        raise ValueError(f'qr has only the mode "reduced", which has derivatives, not {mode!r}.')
    return Qr(*bind(QR, [_matrices(a, "qr", square=False)], {}))


@linalg_function
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Svd | Tensor:
    """The singular value decomposition. Unless `a` is square, pass `full_matrices=False`."""
    a = _matrices(a, "svd", square=False)
    if compute_uv and full_matrices and a.shape[-1] != a.shape[-2]:
        raise ShapeError(
            f"The full singular vectors of a {a.shape} matrix are not unique, so they have no "
            "derivative. Pass full_matrices=False."
        )
    factors = Svd(*bind(SVD, [a], {}))
    return factors if compute_uv else factors.S


@linalg_function
def svdvals(a: ArrayLike) -> Tensor:
    """The singular values, largest first."""
    return bind(SVD, [_matrices(a, "svdvals", square=False)], {})[1]


def _relative(a: Tensor, rtol: float | None) -> float:
    return float(max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol)


@linalg_function
def matrix_rank(a: ArrayLike, *, rtol: float | None = None) -> Tensor:
    """How many singular values are above `rtol` times the largest."""
    a = _matrices(a, "matrix_rank", square=False)
    values = svdvals(a)
    return (values > _relative(a, rtol) * values[..., :1]).sum(-1)


@linalg_function
def pinv(a: ArrayLike, *, rtol: float | None = None) -> Tensor:
    """The pseudo-inverse, leaving out singular values below `rtol` times the largest."""
    a = _matrices(a, "pinv", square=False)
    return apply(PINV, a, rtol=_relative(a, rtol))


@linalg_function
def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """`a` times itself `n` times. A negative `n` is a power of the inverse."""
    a, n = asarray(a), operator.index(n)
    _matrices(a, "matrix_power")
    if n <= 0:
        return (
            matrix_power(inv(a), -n)
            if n
            else broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape)
        )
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
