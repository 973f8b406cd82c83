"""Noise that is correlated in time: noticing it, and what it does to the parameters.

The noise of an array is taken to be one autoregressive process along the time axis, with any
covariance between the series that lie side by side. A fit absorbs the slowest part of such noise,
so the residuals look whiter and smaller than it is. That part is estimated and put back.
"""

import math

import numpy as np
from scipy import signal

_MOST_ORDER, _CORRECTIONS = 30, 20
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


def _levinson(
    covariances: np.ndarray, limit: float
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each order's predictor and error, and the autocorrelations of the last, all stationary."""
    predictors, errors, correlations = [np.zeros(0)], [1.0], [1.0]
    for wanted in covariances[1:] / covariances[0]:
        known = predictors[-1] @ np.array(correlations[:0:-1])
        reflection = float(np.clip((wanted - known) / errors[-1], -limit, limit))
        correlations.append(known + reflection * errors[-1])
        predictors.append(np.append(predictors[-1] - reflection * predictors[-1][::-1], reflection))
        errors.append(errors[-1] * (1 - reflection**2))
        if abs(reflection) == limit:  # The later lags are at odds with this one.
            break
    return predictors, np.array(errors), np.array(correlations)


class Noise:
    """The noise in one array of residuals, shaped (time, series) with zeros in its gaps."""

    def __init__(self, residuals: np.ndarray, used: np.ndarray) -> None:
        self._used, self._steps = used, len(residuals)
        most = min(_MOST_ORDER, self._steps // 4)
        self._pairs = _lagged(1.0 * used, 1.0 * used, most)
        self._sums = _lagged(residuals, residuals, most)
        self._limit = 1 - 1 / (self._steps + 1)
        self._order, self._mixing = 0, None
        self.variance = 0.0
        if self._sums[0]:
            predictors, errors, _ = _levinson(self._covariances(self._sums), self._limit)
            scores = self._pairs[0] * np.log(errors) + math.log(
                self._pairs[0]
            ) ** 0.5 * 1.5 * np.arange(len(errors))
            self._order = min(max(1, int(np.argmin(scores))), len(errors) - 1)
            self._mixing = self._innovations(residuals, predictors[self._order])
        self.update(np.zeros(self._order + 1))

    def _covariances(self, sums: np.ndarray) -> np.ndarray:
        """The mean products. A lag that the gaps leave no pairs for is interpolated."""
        pairs, lags = self._pairs[: len(sums)], np.arange(len(sums))
        seen = pairs > 0
        return np.interp(lags, lags[seen], sums[seen] / pairs[seen])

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
        return (
            factor / np.where(norms > 0, norms, 1) * sizes * (self._pairs[0] / self._sums[0]) ** 0.5
        )

    def update(self, absorbed: np.ndarray) -> None:
        """Fit the process to the residuals' lagged sums, with those that the fit has absorbed."""
        covariances = self._covariances(self._sums[: self._order + 1] + absorbed)
        self.correlations = np.eye(1, self._steps)[0]
        self.variance = covariances[0]
        if self._order and self.variance > 0:
            predictors, _, first = _levinson(covariances, self._limit)
            poles = np.append(1, -predictors[-1])
            state = signal.lfiltic([1], poles, first[:0:-1])
            rest = signal.lfilter([1], poles, np.zeros(self._steps - len(first)), zi=state)[0]
            self.correlations = np.concatenate([first, rest])

    def times(self, basis: np.ndarray) -> np.ndarray:
        """The noise's covariance times each column of `basis`, shaped (time, series, column)."""
        if self._mixing is not None:
            basis = self._mixing.T @ (self._mixing @ basis)
        kernel = self.variance * np.concatenate([self.correlations[:0:-1], self.correlations])
        spread = signal.fftconvolve(basis, kernel[:, None, None], mode="same", axes=0)
        return spread * self._used[..., None]

    def absorb(self, basis: np.ndarray, spread: np.ndarray, middle: np.ndarray) -> None:
        """Allow for a fit along `basis`, given `times(basis)` and the fit's own covariance."""
        half = spread - basis @ middle / 2
        self.update(_lagged(basis, half, self._order) + _lagged(half, basis, self._order))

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
