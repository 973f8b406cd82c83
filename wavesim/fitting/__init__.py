"""Fitting parameters to data, with error bars, and minimising a loss over many unknowns."""

from wavesim.fitting.errors import FitError
from wavesim.fitting.journal import Progress
from wavesim.fitting.least_squares import fit
from wavesim.fitting.minimizing import MinimizeResult, minimize
from wavesim.fitting.observations import difference
from wavesim.fitting.parameters import Parameter
from wavesim.fitting.regression import curve_fit, linear_fit, polynomial_fit
from wavesim.fitting.result import FitResult

__all__ = [
    "FitError",
    "FitResult",
    "MinimizeResult",
    "Parameter",
    "Progress",
    "curve_fit",
    "difference",
    "fit",
    "linear_fit",
    "minimize",
    "polynomial_fit",
]
