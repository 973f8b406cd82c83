"""Ops that LAPACK computes. Each has one rule, for tangents; reverse mode transposes that rule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wavesim.arrays.checks import ensure
from wavesim.arrays.contractions import diagonal, trace, tril
from wavesim.arrays.creation import eye
from wavesim.arrays.maths import conj, real, where
from wavesim.autodiff.flat import pull_back
from wavesim.core import dtypes
from wavesim.core.dispatch import apply, bind
from wavesim.core.graph import Params, Shape, Type
from wavesim.core.op import Derivatives, Op
from wavesim.core.tensor import Tensor
from wavesim.errors import GradientError
from wavesim.ops.library import SINGULAR_DETERMINANT
from wavesim.ops.linear import filled, zeros


class _Factor(Op):
    """`sizes` gives the last axes of each result from those of the inputs, and `real` marks
    the results that are never complex. `rule` takes the results, the inputs and their tangents.
    """

    stacks = reads_memory = True

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        sizes: Callable[..., Sequence[Shape]],
        rule: Callable[..., Sequence[Tensor]],
        real: Sequence[int] = (),
    ) -> None:
        super().__init__(name)
        self._function, self._sizes, self._rule, self._real = function, sizes, rule, real

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        results = self._function(*arrays, **params)
        return results if isinstance(results, tuple) else (results,)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        shape, dtype = types[-1]
        return [
            Type((*shape[:-2], *last), dtypes.real_part(dtype) if place in self._real else dtype)
            for place, last in enumerate(self._sizes(*shape[-2:]))
        ]

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        results = bind(self, inputs, params)
        with np.errstate(all="ignore"):
            return results, self._rule(*results, *inputs, *filled(tangents, inputs))

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        def rule(tangents: list[Tensor]) -> Sequence[Tensor]:
            return self._rule(*outputs, *inputs, *tangents)

        backward = pull_back(rule, [zeros(x.type) for x in inputs], wanted)[1]
        found = iter(backward(cotangents))
        return [next(found) if want else None for want in wanted]


class _Solve(_Factor):
    columnwise = True

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        # The other rules solve, so this one cannot be derived in their way.
        of_b = _solved(inputs[0].mT, *filled(cotangents, outputs))
        return -of_b @ outputs[0].mT if wanted[0] else None, of_b if wanted[1] else None


def adjoint(x: Tensor) -> Tensor:
    return conj(x.mT)


def _solved(a: Tensor, b: Tensor) -> Tensor:
    return apply(SOLVE, a, b)


def _over_gaps(change: Tensor, values: Tensor) -> Tensor:
    """`change[i, j] / (values[j] - values[i])` off the diagonal. Zero over a zero gap is zero."""
    same = eye(values.shape[-1], dtype=bool)
    gaps = where(same, 1, values[..., None, :] - values[..., None])
    return where(same, 0, change) / gaps


def _cholesky(low: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    inner = _solved(low, adjoint(_solved(low, da)))
    return (low @ (0.5 * (tril(inner) + tril(inner, k=-1))),)


def _eigh(values: Tensor, vectors: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    inner = adjoint(vectors) @ da @ vectors
    return real(diagonal(inner)), vectors @ _over_gaps(inner, values)


def _svd(u: Tensor, s: Tensor, vh: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    v, columns, rows = adjoint(vh), s[..., None, :], s[..., None]
    inner = adjoint(u) @ da @ v
    du = u @ _over_gaps(inner * columns + adjoint(inner * columns), s * s)
    dv = v @ _over_gaps(rows * inner + adjoint(rows * inner), s * s)
    if a.dtype.kind == "c":  # The phase that a pair of vectors gains is all given to the left one.
        du = du + u * (1j * (diagonal(inner).imag / s))[..., None, :]
    if a.shape[-2] > a.shape[-1]:
        du = du + (da @ v - u @ inner) / columns
    if a.shape[-2] < a.shape[-1]:
        dv = dv + (adjoint(da) @ u - v @ adjoint(inner)) / columns
    return du, real(diagonal(inner)), adjoint(dv)


def _qr(q: Tensor, r: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    size = q.shape[-1]
    spread = _solved(r[..., :size].mT, da[..., :size].mT).mT
    inner = adjoint(q) @ spread
    turn = tril(inner, k=-1) - adjoint(tril(inner, k=-1))
    if a.dtype.kind == "c":
        turn = turn + 1j * (eye(size, dtype=inner.real.dtype) * inner.imag)
    dq = q @ (turn - inner) + spread
    return dq, adjoint(q) @ (da - dq @ r)


def _pinv(p: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    """Unlike the derivative of the singular vectors, this holds where singular values repeat."""
    if a.shape[-2] < a.shape[-1]:  # In this order, no product is square in a tall matrix's rows.
        return [*map(adjoint, _pinv(adjoint(p), adjoint(a), adjoint(da)))]
    left, right = p @ adjoint(p) @ adjoint(da), adjoint(da) @ adjoint(p) @ p
    return (left - left @ a @ p + right - p @ a @ right - p @ da @ p,)


def _slogdet(sign: Tensor, size: Tensor, a: Tensor, da: Tensor) -> Sequence[Tensor]:
    regular = ensure(a, (sign != 0).all(), SINGULAR_DETERMINANT, error=GradientError)
    change = trace(_solved(regular, da))
    return (sign * (change - change.real), change.real)


# fmt: off
SOLVE: Op = _Solve("solve", np.linalg.solve, lambda n, k: [(n, k)],
                   lambda x, a, b, da, db: (_solved(a, db - da @ x),))
CHOLESKY = _Factor("cholesky", np.linalg.cholesky, lambda n, _: [(n, n)], _cholesky)
EIGH = _Factor("eigh", np.linalg.eigh, lambda n, _: [(n,), (n, n)], _eigh, real=[0])
SVD = _Factor("svd", lambda a: np.linalg.svd(a, full_matrices=False),
              lambda m, n: [(m, min(m, n)), (min(m, n),), (min(m, n), n)], _svd, real=[1])
QR = _Factor("qr", np.linalg.qr, lambda m, n: [(m, min(m, n)), (min(m, n), n)], _qr)
# CuPy knows `rtol` only by its place.
PINV = _Factor("pinv", lambda a, rtol: np.linalg.pinv(a, rtol), lambda m, n: [(n, m)], _pinv)
SLOGDET = _Factor("slogdet", np.linalg.slogdet, lambda *_: [(), ()], _slogdet, real=[1])
# fmt: on
