"""Noise that is correlated in time: noticing it, and what it does to the parameters.

The noise of an array is taken to be one autoregressive process along the time axis, with any
covariance between the series that lie side by side. A fit absorbs the slowest part of such noise,
so the residuals look whiter and smaller than it is. That part is estimated and put back.
"""

from typing import NamedTuple

import numpy as np
from scipy import signal

_MOST_ORDER, _CORRECTIONS = 30, 20
_PENALTY, _RIVALRY = 3.0, 7.0  # In twice the log-likelihood: the cost of a lag, and a near tie.
_SIGNIFICANT, _NOTICEABLE = 3.5, 0.2  # Standard errors, and the correlation itself.


def neighbour_correlation(residuals: np.ndarray, used: np.ndarray, axis: int) -> float:
    """The correlation of neighbours along `axis`, or zero where chance could explain it."""
    series, present = np.moveaxis(residuals, axis, 0), np.moveaxis(used, axis, 0)
    pairs, size = np.count_nonzero(present[1:] & present[:-1]), np.abs(series).max(initial=0)
    if not pairs or not size:
        return 0.0
    series = series / size
    found = np.vdot(series[1:], series[:-1]) / pairs / (np.vdot(series, series) / present.sum())
    return min(float(found), 1.0) if found > max(_NOTICEABLE, _SIGNIFICANT / pairs**0.5) else 0.0


def _lagged(first: np.ndarray, second: np.ndarray, order: int) -> np.ndarray:
    """The sum of `first[t] * second[t + lag]` for each lag up to `order`."""
    count = len(first)
    return np.array([np.vdot(first[: count - lag], second[lag:]) for lag in range(order + 1)])


class Process(NamedTuple):
    """A stationary autoregression with a variance of one.

    Attributes:
        predictor: The weights of the last values in the next one.
        error: The variance of what they leave unexplained.
        correlations: At the lags from zero to its order.
    """

    predictor: np.ndarray
    error: float
    correlations: np.ndarray

    @property
    def drift(self) -> float:
        """The spectrum at the lowest frequency, which is what a fit is most exposed to."""
        return self.error / (1 - self.predictor.sum()) ** 2

    def extended(self, count: int) -> np.ndarray:
        """The first `count` autocorrelations."""
        known, poles = self.correlations, np.append(1, -self.predictor)
        if len(known) == 1:
            return np.eye(1, count)[0]
        state = signal.lfiltic([1], poles, known[:0:-1])
        return np.append(
            known, signal.lfilter([1], poles, np.zeros(count - len(known)), zi=state)[0]
        )


def _processes(correlations: np.ndarray, limit: float) -> list[Process]:
    """The process of each order from zero, by Levinson's recursion, while the lags agree."""
    found = [Process(np.zeros(0), 1.0, np.ones(1))]
    for wanted in correlations[1:]:
        predictor, error, known = found[-1]
        expected = predictor @ known[:0:-1]
        reflection = (wanted - expected) / error
        if abs(reflection) > limit and len(predictor):
            break
        reflection = np.clip(reflection, -limit, limit)
        predictor = np.append(predictor - reflection * predictor[::-1], reflection)
        known = np.append(known, expected + reflection * error)
        found.append(Process(predictor, error * (1 - reflection**2), known))
    return found


class Noise:
    """The noise in one array of residuals, shaped (time, series) with zeros in its gaps."""

    def __init__(self, residuals: np.ndarray, used: np.ndarray) -> None:
        self._used, self._steps = used, len(residuals)
        self._present, self._limit = 1.0 * used, 1 - 1 / (self._steps + 1)
        self._order = min(_MOST_ORDER, self._steps // 4, round(1.5 * self._steps ** (1 / 3)))
        self._pairs = _lagged(self._present, self._present, self._order)
        self._seen = self._moments(residuals[..., None], residuals[..., None])
        self._mixing = None
        if self._seen[0]:
            process = self._choose(self._fit(self._seen))
            self._order = len(process.predictor)
            self._mixing = self._innovations(residuals, process.predictor)
        self._update(0.0)

    def _moments(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For the matrix `first @ second.T`, made symmetric: its mean variance, then for each lag
        half the mean square of a difference. Gaps and ends disturb those less than products.
        """
        order, squares = self._order, np.sum(first * second, axis=-1)
        sums = _lagged(squares, self._present, order) + _lagged(self._present, squares, order)
        sums -= _lagged(first, second, order) + _lagged(second, first, order)
        lags, pairs = np.arange(order + 1), self._pairs[: order + 1]
        moments = np.interp(lags, lags[pairs > 0], sums[pairs > 0] / pairs[pairs > 0] / 2)
        moments[0] = squares.sum() / pairs[0]
        return moments

    def _fit(self, moments: np.ndarray) -> list[Process]:
        return _processes(1 - moments / moments[0], self._limit)

    def _choose(self, processes: list[Process]) -> Process:
        """Of the orders that explain the residuals about equally well, the most cautious."""
        errors, count = np.array([process.error for process in processes]), self._pairs[0]
        # With gaps, each lag has pairs of its own, so it is noisier and has to explain more.
        lost = np.maximum(1 - self._pairs[1 : len(errors)] / count, 0) * (not self._used.all())
        penalties = _PENALTY * (
            1 + lost * (1 - errors[:-1]) * errors[min(1, len(errors) - 1)] / errors[:-1] ** 2
        )
        scores = count * np.log(errors) + np.append(0, np.cumsum(penalties))
        # Where the lags are at odds, the scores cannot be trusted.
        margin = _RIVALRY if len(processes) > self._order else np.inf
        rivals = np.flatnonzero(scores <= scores.min() + margin)
        return max((processes[order] for order in rivals), key=lambda process: process.drift)

    def _innovations(self, residuals: np.ndarray, predictor: np.ndarray) -> np.ndarray | None:
        """A factor of the covariance between the series, whose mean variance is one."""
        if residuals.shape[1] == 1:
            return None
        order = len(predictor)
        fresh = signal.lfilter(np.append(1, -predictor), 1, residuals, axis=0)[order:]
        whole = np.lib.stride_tricks.sliding_window_view(self._used, order + 1, axis=0).all(-1)
        if not np.array_equal(whole.sum(axis=0) > order, self._used.any(axis=0)):
            fresh, whole = residuals, self._used
        factor = np.linalg.qr(fresh * whole / np.sqrt(np.maximum(whole.sum(axis=0), 1)), mode="r")
        # The sizes come from the residuals, since a smoother series has smaller innovations.
        sizes = np.sqrt(np.sum(residuals**2, axis=0) / np.maximum(self._used.sum(axis=0), 1))
        norms = np.linalg.norm(factor, axis=0)
        return factor / np.where(norms > 0, norms, 1) * sizes * self._seen[0] ** -0.5

    def _update(self, absorbed: np.ndarray | float) -> None:
        """Fit the process to the residuals' moments, with those that the fit has absorbed."""
        moments = self._seen[: self._order + 1] + absorbed
        self.variance = max(moments[0], 0.0)
        self.correlations = np.eye(1, self._steps)[0]
        if self.variance:
            self.correlations = self._fit(moments)[-1].extended(self._steps)

    def times(self, basis: np.ndarray) -> np.ndarray:
        """The noise's covariance times each column of `basis`, shaped (time, series, column)."""
        if self._mixing is not None:
            basis = self._mixing.T @ (self._mixing @ basis)
        kernel = self.variance * np.concatenate([self.correlations[:0:-1], self.correlations])
        spread = signal.fftconvolve(basis, kernel[:, None, None], mode="same", axes=0)
        return spread * self._used[..., None]

    def absorb(self, basis: np.ndarray, spread: np.ndarray, middle: np.ndarray) -> None:
        """Allow for a fit along `basis`, given `times(basis)` and the fit's own covariance."""
        self._update(self._moments(basis, 2 * spread - basis @ middle))

    def independent(self) -> float:
        """How many independent values would tell the variance of a mean as well as these do."""
        memory = 1 + 2 * np.abs(self.correlations[1:]).sum()
        return self._pairs[0] / (memory + 2 * max(self._order - 1, 0))


def projected_covariance(
    residuals: list[np.ndarray], used: list[np.ndarray], bases: list[np.ndarray]
) -> tuple[np.ndarray, float]:
    """The covariance of the noise along the orthonormal columns of a basis, and its degrees of
    freedom. Each list has an array for each experiment, shaped (time, series) or with columns too.
    """
    noises = [Noise(*pair) for pair in zip(residuals, used, strict=True)]
    middle = np.zeros((bases[0].shape[-1],) * 2)
    for _ in range(_CORRECTIONS):
        spreads = [noise.times(basis) for noise, basis in zip(noises, bases, strict=True)]
        shares = [
            np.tensordot(*pair, axes=([0, 1], [0, 1])) for pair in zip(bases, spreads, strict=True)
        ]
        before, middle = middle, sum(shares[1:], shares[0])
        if np.allclose(np.diag(middle), np.diag(before), rtol=1e-3, atol=0):
            break
        for noise, basis, spread in zip(noises, bases, spreads, strict=True):
            noise.absorb(basis, spread, middle)
    total = np.trace(middle)
    # Satterthwaite's rule, for a sum of variances that are each estimated.
    doubt = (
        sum(
            (np.trace(s) / total) ** 2 / n.independent()
            for s, n in zip(shares, noises, strict=True)
        )
        if total
        else 1.0
    )
    return (middle + middle.T) / 2, 1 / doubt
