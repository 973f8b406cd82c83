"""Fitting parameters to data, with error bars, and minimising a loss over many unknowns."""

from wavesim.fitting.errors import FitError
from wavesim.fitting.first import fit, minimize
from wavesim.fitting.parameters import Parameter

__all__ = ["FitError", "Parameter", "fit", "minimize"]
