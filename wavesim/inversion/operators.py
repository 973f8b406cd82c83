"""Jacobians, Gauss-Newton matrices and Hessians that SciPy's solvers use without forming them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

import wavesim as ws
from wavesim.errors import DTypeError, ShapeError
from wavesim.inversion.arguments import Value, positive


def flatten(values: Any) -> np.ndarray:
    """The numbers in an array or a tree of arrays, as the float64 vector that an operator takes.

    Dicts go in the order of their sorted keys. A complex number takes two places.
    """
    arrays = [tensor.numpy().ravel() for tensor in _in_order(values)[0]]
    reals = [x.view(x.real.dtype) if x.dtype.kind == "c" else x for x in arrays]
    return np.concatenate([np.zeros(0), *reals])


def unflatten(vector: Value, like: Any) -> Any:
    """The inverse of `flatten`: tensors with the structure, shapes and dtypes of `like`."""
    tensors, structure = _in_order(like)
    stops = np.cumsum([0, *[x.size * (2 if x.dtype.kind == "c" else 1) for x in tensors]])
    numbers = np.asarray(vector)
    if numbers.shape not in ((stops[-1],), (stops[-1], 1)):
        raise ShapeError(f"The vector has shape {numbers.shape}, but must hold {stops[-1]} values.")
    pieces = []
    for piece, x in zip(np.split(numbers.ravel(), stops[1:-1]), tensors, strict=True):
        dtype = x.dtype if x.dtype.kind in "fc" else np.dtype(np.float64)
        values = piece.astype(np.finfo(dtype).dtype).view(dtype).reshape(x.shape)
        pieces.append(ws.asarray(values.item() if x.weak else values))
    return ws.tree.map(lambda _, piece: piece, like, ws.tree.unflatten(structure, pieces))


def jacobian_operator(function: Callable[[Any], Any], point: Any) -> LinearOperator:
    """The Jacobian `J` of `function` at `point`, for solvers such as `scipy.sparse.linalg.lsqr`.

    `J @ v` is one forward-mode run, and `J.T @ w` one adjoint run. The point and the result are
    arrays or trees of them, in the order of `flatten`.
    """
    point = _held(point)
    result, pullback = ws.vjp(function, point)
    return LinearOperator(
        (flatten(result).size, flatten(point).size),
        matvec=_on_vectors(lambda step: ws.jvp(function, (point,), (step,))[1], point),
        rmatvec=_on_vectors(pullback, result),
        dtype=np.float64,
    )


def gauss_newton_operator(
    residuals: Callable[[Any], Any], point: Any, *, damping: float = 0.0
) -> LinearOperator:
    """`J.T @ J + damping * I`, where `J` is the `jacobian_operator` of `residuals` at `point`.

    It is the Hessian of half the summed squares without the residuals' own curvature. No eigenvalue
    is negative, so it suits `scipy.sparse.linalg.cg`.
    """
    damping = positive(damping, "damping", or_zero=True)
    jacobian = jacobian_operator(residuals, point)
    return _symmetric(lambda v: jacobian.rmatvec(jacobian.matvec(v)) + damping * v, point)


def hessian_operator(loss: Callable[[Any], Any], point: Any) -> LinearOperator:
    """The Hessian of the scalar `loss` at `point`, by forward mode over the adjoint.

    Away from a minimum it may be indefinite, which `scipy.sparse.linalg.minres` allows.
    """
    point, gradient = _held(point), ws.grad(loss)
    return _symmetric(
        _on_vectors(lambda step: ws.jvp(gradient, (point,), (step,))[1], point), point
    )


def _in_order(values: Any) -> tuple[list[ws.Tensor], ws.tree.Structure]:
    """The leaves and structure of a tree, whatever the order in which its dicts were filled."""

    def by_key(node: ws.tree.Structure) -> ws.tree.Structure:
        children = tuple(map(by_key, node.children))
        if node.kind is None or not issubclass(node.kind, dict) or not children:
            return node._replace(children=children)
        pairs = sorted(zip(node.keys, children, strict=True), key=lambda pair: pair[0])
        return ws.tree.Structure(node.kind, *zip(*pairs, strict=True))

    structure = by_key(ws.tree.flatten(values)[1])
    return [ws.asarray(leaf) for leaf in ws.tree.flatten_like(structure, values)], structure


def _symmetric(product: Callable[[np.ndarray], np.ndarray], point: Any) -> LinearOperator:
    size = flatten(point).size
    return LinearOperator((size, size), matvec=product, rmatvec=product, dtype=np.float64)


def _held(point: Any) -> Any:
    """`point` as tensors, which later edits to its arrays and variables do not reach."""
    leaves, structure = ws.tree.flatten(point)
    tensors = [ws.asarray(leaf) for leaf in leaves]
    for path, tensor in zip(ws.tree.paths(structure, "point"), tensors, strict=True):
        if tensor.dtype.kind not in "fc":
            raise DTypeError(f"{path} holds {tensor.dtype}. Make it floating point: 2.0, not 2.")
    return ws.tree.unflatten(structure, tensors)


def _on_vectors(linear: Callable[[Any], Any], like: Any) -> Callable[[np.ndarray], np.ndarray]:
    """A linear function of trees shaped as `like`, as a function of flat vectors."""

    def product(vector: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(vector):
            return product(vector.real) + 1j * product(vector.imag)
        # A solver's vectors can be of any size, and float32 code would flush small ones to zero.
        _, exponent = np.frexp(np.abs(vector, dtype=np.float64).max(initial=0))
        scaled = np.ldexp(vector, -exponent, dtype=np.float64)
        return np.ldexp(flatten(linear(unflatten(scaled, like))), exponent)

    return product
