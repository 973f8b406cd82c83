"""How well the data determine the parameters at a minimum."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from wavesim.fitting.errors import FitError
from wavesim.fitting.linearization import Linearization, Problem, length
from wavesim.fitting.observations import Observations


class Uncertainty(NamedTuple):
    """The errors of a vector of estimates.

    Attributes:
        factor: The covariance is `factor @ factor.T`, but for what `loose` adds.
        loose: Columns along which the estimates can move with no effect on the residuals.
        firm: The other directions. Both are scaled alike, to judge which a quantity follows.
        leak: The share of `loose` in a quantity that rounding can explain.
        freedom: The degrees of freedom of the errors' size, for Student's t.
    """

    factor: np.ndarray
    loose: np.ndarray
    firm: np.ndarray
    leak: float
    freedom: float

    def mapped(self, matrix: np.ndarray) -> Uncertainty:
        """The errors of `matrix @ estimates`."""
        return self._replace(
            factor=matrix @ self.factor, loose=matrix @ self.loose, firm=matrix @ self.firm
        )

    @property
    def undetermined(self) -> np.ndarray:
        return _lengths(self.loose) > self.leak * _lengths(self.firm)

    @property
    def stderr(self) -> np.ndarray:
        return np.where(self.undetermined, np.inf, _lengths(self.factor))

    @property
    def covariance(self) -> np.ndarray:
        return self._blanked(self.factor @ self.factor.T, np.inf)

    @property
    def correlation(self) -> np.ndarray:
        sizes = _lengths(self.factor)[:, None]
        rows = self.factor / np.where(sizes > 0, sizes, np.nan)
        return self._blanked(np.clip(rows @ rows.T, -1, 1), 1.0)

    def _blanked(self, matrix: np.ndarray, diagonal: float) -> np.ndarray:
        places = np.flatnonzero(self.undetermined)
        matrix[places], matrix[:, places] = np.nan, np.nan
        matrix[places, places] = diagonal
        return matrix

    def quantile(self, level: float) -> float:
        """How many standard errors to each side hold the truth with the probability `level`."""
        from scipy.special import stdtrit

        if not 0 < level < 1:
            raise FitError(f"level is a probability, such as 0.95, not {level!r}.")
        return float(stdtrit(self.freedom, (1 + level) / 2))


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(rows, axis=1, initial=0.0)


def check_time_axis(axis: Any, data: Observations) -> None:
    if axis is None:
        return
    most = max(part.axes for part in data.parts)
    if not isinstance(axis, Integral) or isinstance(axis, bool) or not -most <= int(axis) < most:
        raise FitError(
            f"time_axis={axis!r} is no axis of residuals with the shapes "
            f"{[part.shape for part in data.parts]}. Give the axis that time runs along."
        )


def estimate(problem: Problem, here: Linearization, time_axis: int | None) -> Uncertainty:
    """The errors of the free values, in their own units."""
    model, rank = problem.model, here.rank
    _, values, right = here.singular
    directions = right.T / here.units[:, None]
    freedom: float = model.data.count - rank
    scores, stiffness, inflation = here.residuals, 1.0, 1.0
    if problem.loss is not None:
        # Huber's covariance for an M-estimate, which is built on the Jacobian with no reweighting.
        squares = (scores / problem.threshold) ** 2
        each = problem.loss.stiffness(squares[model.data.used()])
        scores, stiffness = scores * problem.loss.weight(squares), float(each.mean())
        inflation = (
            (1 + rank / each.size * each.var() / stiffness**2) / stiffness
            if stiffness > 0
            else math.nan
        )
        plain = Problem(model, None).linearize(here.x)
        _, values, right = np.linalg.svd(plain.upper @ directions[:, :rank], full_matrices=False)
        inverse = directions[:, :rank] @ right.T / values
    else:
        inverse = directions[:, :rank] / values[:rank]
    size = length(scores)
    if freedom < 1:
        factor = inverse * math.nan
    elif time_axis is None or not size or not rank:
        factor = inverse * (size / math.sqrt(freedom))
    else:
        basis = inverse.T @ model.linearize(here.x)[1]
        root, effective = _correlated(model.data, scores / size, basis, time_axis)
        factor, freedom = inverse @ root * size, max(1.0, min(freedom, effective))
    found = Uncertainty(
        factor * inflation,
        directions[:, rank:],
        directions[:, :rank],
        math.sqrt(here.cutoff),
        freedom,
    )
    return found.mapped(np.diag(problem.space.slopes(here.x)))


def _correlated(
    data: Observations, scores: np.ndarray, basis: np.ndarray, axis: int
) -> tuple[np.ndarray, float]:
    """A root of the noise's covariance along the rows of `basis`, and its degrees of freedom."""
    from wavesim.fitting.autocorrelation import projected_covariance

    bases = [np.moveaxis(rows, 0, -1) for rows in data.split(basis)]
    series = [
        [
            np.ascontiguousarray(p.series(a, axis))
            for p, a in zip(data.parts, arrays, strict=True)
            if p.count
        ]
        for arrays in (data.split(scores), data.split(data.used()), bases)
    ]
    middle, freedom = projected_covariance(*series)
    values, vectors = np.linalg.eigh(middle)
    return vectors * np.sqrt(np.maximum(values, 0)), freedom
