"""What `fit` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting import report
from wavesim.fitting.differences import make_model
from wavesim.fitting.errors import FitError, check_call
from wavesim.fitting.linearization import length
from wavesim.fitting.models import Model
from wavesim.fitting.networks import Networks
from wavesim.fitting.observations import Observations
from wavesim.fitting.space import Space, Values
from wavesim.fitting.uncertainty import Uncertainty


@dataclass(frozen=True)
class Solution:
    """A minimum in an optimiser's coordinates. `errors` are in the values' own units."""

    space: Space
    x: np.ndarray
    errors: Uncertainty

    def propagate(self, model: Model) -> tuple[Any, Any]:
        """The model's results here and their standard errors, to first order."""
        with np.errstate(all="ignore"):
            values, jacobian = model.linearize(self.x)
            stderr = self.errors.mapped(jacobian.T / self.space.slopes(self.x)).stderr
        return model.data.tree(values), model.data.tree(stderr)


@dataclass(repr=False, eq=False)
class FitResult:
    """The parameters that fit the data best, and how well they are known.

    Attributes:
        converged: Whether the values are a minimum. If not, the errors mean little.
        message: Why the search ended.
        loss: The sum of the squared weighted residuals, or of their robust loss.
        history: The loss at the start and after each iteration.
        evaluations: How often the search ran the model, with or without its derivatives.
        derivatives: "exact", or "differences" for a function that cannot be traced.
        time_axis: The axis along which the errors allow for autocorrelation, if any.
    """

    converged: bool
    message: str
    loss: float
    history: np.ndarray
    evaluations: int
    derivatives: str
    time_axis: int | None
    _solution: Solution
    _bounded: np.ndarray  # -1 where a lower bound holds a value, and 1 where an upper one does.
    _residuals: np.ndarray
    _rounding: float
    _robust: tuple[str, float] | None  # The loss's name and threshold.
    _data: Observations
    _networks: Networks
    _curve: Callable[[], tuple[Any, Any]] | None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_curve": None}  # Compiled code stays in its process.

    def _by_name(self, vector: np.ndarray) -> Values:
        return {b.name: b.plain(b.spread(vector)) for b in self._solution.space.blocks}

    @cached_property
    def values(self) -> Values:
        """Each parameter, as a Python float or a NumPy array."""
        return self._solution.space.values(self._solution.x)

    @cached_property
    def stderr(self) -> Values:
        """The standard errors: zero where fixed, and infinite where the data do not tell."""
        return self._by_name(self._solution.errors.stderr)

    @property
    def names(self) -> list[str]:
        """The free values, such as `k` and `c[0]`, in the order of `covariance`."""
        return self._solution.space.labels()

    @cached_property
    def covariance(self) -> np.ndarray:
        """The covariance matrix of the free values."""
        return self._solution.errors.covariance

    @cached_property
    def correlation(self) -> np.ndarray:
        """The correlation matrix of the free values."""
        return self._solution.errors.correlation

    @property
    def iterations(self) -> int:
        """The steps taken, with those before a checkpoint."""
        return len(self.history) - 1

    @property
    def degrees_of_freedom(self) -> int:
        """The residuals that count, less the combinations of parameters that they determine."""
        return self._data.count - self._solution.errors.firm.shape[1]

    @property
    def sigma(self) -> float:
        """The standard deviation of the weighted residuals. It is near 1 for true weights."""
        freedom = self.degrees_of_freedom
        return length(self._residuals) / freedom**0.5 if freedom else np.nan

    @property
    def residuals(self) -> Any:
        """The weighted residuals in the function's shapes, with NaN in the gaps."""
        return self._data.tree(np.where(self._data.used(), self._residuals, np.nan))

    @property
    def at_bound(self) -> list[str]:
        """The `names` that a bound holds."""
        return [name for name, side in zip(self.names, self._bounded, strict=True) if side]

    @property
    def unidentifiable(self) -> list[str]:
        """The `names` that can change, alone or together, with no effect on the residuals."""
        loose = self._solution.errors.undetermined
        return [name for name, flag in zip(self.names, loose, strict=True) if flag]

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader of the values should know, as the report says it."""
        return report.warnings(self)

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """The confidence interval of each parameter, within its bounds.

        For one with `log=True` it is symmetric in the logarithm.
        """
        space, x, errors = self._solution.space, self._solution.x, self._solution.errors
        reach = errors.quantile(level) * errors.stderr / space.slopes(x)
        lower, upper = (space.values(space.clip(x + side * reach)) for side in (-1, 1))
        return {name: (lower[name], upper[name]) for name in lower}

    def predict(self, function: Callable[..., Any]) -> tuple[Any, Any]:
        """The result of any `function` of all the parameters, and its standard error."""
        solution = self._solution
        check_call(function, list(self.values))
        function = self._networks.of_vectors(function)
        return solution.propagate(make_model(function, solution.space, solution.x))

    def _fitted_with_errors(self) -> tuple[Any, Any]:
        if self._curve is None:
            raise FitError(
                "A result that was pickled has lost its function. Use predict(function)."
            )
        return self._curve()

    @property
    def fitted(self) -> Any:
        """What the function returns at the fitted values, as NumPy arrays."""
        return self._fitted_with_errors()[0]

    def band(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper edge of the confidence band around `fitted`."""
        values, stderr = self._fitted_with_errors()
        reach = self._solution.errors.quantile(level)
        lower = ws.tree.map(lambda value, error: value - reach * error, values, stderr)
        return lower, ws.tree.map(lambda value, error: value + reach * error, values, stderr)

    def report(self, level: float = 0.95) -> str:
        """The values, errors, intervals, strong correlations and warnings, as text."""
        return report.text(self, level)

    def plot(
        self,
        path: Any = None,
        *,
        x: Any = None,
        observed: Any = None,
        xlabel: str | None = None,
        ylabel: str = "",
        level: float = 0.95,
    ) -> Any:
        """Draw the data and the fit with its band, the residuals and the loss. Gives the figure.

        Args:
            path: A picture to write, such as "fit.png".
            x: The positions along the time axis, or else the first: one array, or a tree of them.
            observed: The data, if the function subtracted them from the model itself.
        """
        from wavesim.fitting.plots import draw

        return draw(self, path, x, observed, xlabel, ylabel, level)

    def as_tree(self) -> dict[str, Any]:
        """The figures and the report in a dict, which is what `ws.save` keeps of a result."""
        names = "values stderr names covariance converged loss history sigma residuals warnings"
        return {name: getattr(self, name) for name in names.split()} | {"report": self.report()}

    def __repr__(self) -> str:
        return self.report()
