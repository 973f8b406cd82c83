"""A least-squares problem near one point, reduced to the size of its parameters."""

import copy
import math
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from wavesim.fitting.errors import FAILED_TRIAL
from wavesim.fitting.losses import Loss
from wavesim.fitting.models import Model

_ROWS_IN_CACHE = 8192
_SAFE_CONDITION = 1e4  # Products square it, which leaves eight digits.
_SAFE_RANGE = 1e250  # Of sums of squares, which then lose nothing to underflow or overflow.


class NotFiniteError(FloatingPointError):
    """Residuals or derivatives that are NaN or infinite."""


def length(vector: np.ndarray) -> float:
    """The Euclidean norm, even where the squares would overflow or underflow."""
    with np.errstate(all="ignore"):
        square = float(vector @ vector)
    if 1 / _SAFE_RANGE < square < _SAFE_RANGE:
        return math.sqrt(square)
    return float(linalg.norm(vector, check_finite=False))


def _upper(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _factorize(products: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """As `triangulate`, from the inner products, or None if those have lost too many digits."""
    squares = np.diag(products)
    if not ((squares > 1 / _SAFE_RANGE) & (squares < _SAFE_RANGE)).all():
        return None
    norms = np.sqrt(squares)
    least, most = np.linalg.eigvalsh(products / norms / norms[:, None])[[0, -1]]
    if least * _SAFE_CONDITION**2 <= most:
        return None
    lower = np.linalg.cholesky(products)
    return lower.T, linalg.solve_triangular(lower, pull, lower=True, check_finite=False)


def triangulate(jacobian: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`R` and `Q.T @ residuals`, where `jacobian.T` is `Q @ R` and `R` is square."""
    size, count = jacobian.shape
    if count > _ROWS_IN_CACHE and (
        found := _factorize(jacobian @ jacobian.T, jacobian @ residuals)
    ):
        return found
    # Householder reflections, a block of rows at a time, keep every digit that the columns have.
    upper = np.zeros((size + 1, size + 1))
    stride = max(_ROWS_IN_CACHE, 8 * size)
    for first in range(0, count, stride):
        rows = slice(first, first + stride)
        block = np.vstack([jacobian[:, rows], residuals[rows]])
        upper = _upper(np.hstack([block, upper.T]).T)
    return upper[:size, :size], upper[:size, size]


class Problem:
    """A model and its loss. `threshold` is where a robust loss leaves the square."""

    def __init__(self, model: Model, loss: Loss | None) -> None:
        self.model, self.space, self.loss = model, model.space, loss
        self.threshold = math.inf
        self.freedom = model.data.count - model.space.size
        self.evaluations = 0
        self.failure = ""  # Why the last trial that failed did so.

    def _norm(self, residuals: np.ndarray) -> float:
        if self.loss is None:
            return length(residuals)
        return math.sqrt(self.loss.total(residuals, self.threshold))

    def norm(self, x: np.ndarray) -> float:
        """The root of the loss at `x`, or infinity if the model fails there."""
        self.evaluations += 1
        try:
            norm = self._norm(self.model.residuals(x))
        except FAILED_TRIAL as error:
            self.failure = str(error)
            return math.inf
        return norm if math.isfinite(norm) else math.inf

    def at(self, x: np.ndarray) -> Linearization | None:
        """The problem near `x`, or None if the model or its derivative fails there."""
        try:
            return self.linearize(x)
        except FAILED_TRIAL as error:
            self.failure = str(error)
            return None

    def linearize(self, x: np.ndarray) -> Linearization:
        self.evaluations += 1
        if self.loss is None and (fused := self.model.products(x)):
            residuals, products = fused
            found = _factorize(products[:-1, :-1], products[-1, :-1])
            if found and 1 / _SAFE_RANGE < products[-1, -1] < _SAFE_RANGE:
                return Linearization(self, x, residuals, math.sqrt(products[-1, -1]), *found)
        residuals, jacobian = self.model.linearize(x)
        norm, weighted = self._norm(residuals), residuals
        if not math.isfinite(norm):
            raise NotFiniteError("The residuals were not finite.")
        if self.loss is not None:
            roots = np.sqrt(self.loss.weight((residuals / self.threshold) ** 2))
            weighted, jacobian = residuals * roots, jacobian * roots
        upper, reach = triangulate(jacobian, weighted)
        if not (np.isfinite(upper).all() and np.isfinite(reach).all()):
            raise NotFiniteError("The derivatives were not finite.")
        return Linearization(self, x, residuals, norm, upper, reach)


class Linearization:
    """Near `x`, the loss after a step is `|upper @ step + reach|²` and a constant."""

    def __init__(
        self,
        problem: Problem,
        x: np.ndarray,
        residuals: np.ndarray,
        norm: float,
        upper: np.ndarray,
        reach: np.ndarray,
    ) -> None:
        self.x, self.residuals, self.norm, self.upper, self.reach = x, residuals, norm, upper, reach
        self.space, self.precision = problem.space, problem.model.precision
        self.cutoff = problem.model.accuracy
        self.columns = np.hypot.reduce(upper, axis=0, initial=0.0)
        self.units = np.where(self.columns > 0, self.columns, 1.0)
        self.sigma = min(norm / math.sqrt(max(problem.freedom, 1)), problem.threshold)
        # What rounding each parameter does to the residuals.
        self.rounding = self.precision * length(self.columns * self.space.magnitudes(x))

    @cached_property
    def singular(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The singular value decomposition of `upper` with its columns scaled to length one."""
        return linalg.svd(self.upper / self.units, check_finite=False, lapack_driver="gesvd")

    @property
    def rank(self) -> int:
        values = self.singular[1]
        return int(np.sum(values > self.cutoff * values[0]))

    def with_cutoff(self, cutoff: float) -> Linearization:
        """The same, with directions that are weaker than `cutoff` taken for noise."""
        other = copy.copy(self)
        other.cutoff = cutoff
        other.__dict__.pop("newton", None)
        return other

    @cached_property
    def newton(self) -> tuple[np.ndarray, float]:
        """The best point within the bounds by this model, and how far it moves the residuals."""
        if not self.norm or not self.rank:
            return self.x, 0.0
        left, values, right = self.singular
        kept = slice(self.rank)
        matrix, goal = values[kept, None] * right[kept], -(self.reach / self.norm) @ left[:, kept]
        step = (goal / values[kept]) @ right[kept]
        units, lower, upper = self.units / self.norm, self.space.lower, self.space.upper
        target = self.x + step / units
        if ((target < lower) | (target > upper)).any():
            room = (lower - self.x) * units, (upper - self.x) * units
            if (room[0] < room[1]).all():  # They are equal only by underflow.
                found = optimize.lsq_linear(matrix, goal, room, method="bvls", tol=1e-15)
                step, side = found.x, found.active_mask
                target = np.select([side < 0, side > 0], [lower, upper], self.x + step / units)
        return self.space.clip(target), length(matrix @ step) * self.norm

    @property
    def target(self) -> np.ndarray:
        return self.newton[0]

    @property
    def gain(self) -> float:
        """Divided by `sigma`, this bounds the distance to the minimum in standard errors."""
        return self.newton[1]

    def within(self, share: float, sizes: np.ndarray) -> bool:
        """Whether every coordinate is within `share` of its size from the target."""
        return bool((np.abs(self.target - self.x) <= share * sizes).all())

    def rotated(self) -> np.ndarray:
        """The Jacobian in a basis whose first axis lies along the residuals.

        There the residuals are `(norm, 0, 0, ...)` whatever the point, so an optimiser can
        compare points by their norms alone.
        """
        size = len(self.reach)
        joint = np.zeros((size + 1, size + 1))
        joint[:size, 0], joint[:size, 1:] = self.reach / self.norm, self.upper
        joint[size, 0] = math.sqrt(max(0.0, 1 - length(joint[:, 0]) ** 2))
        turned = _upper(joint)
        return turned[:, 1:] * np.sign(turned[0, 0])
