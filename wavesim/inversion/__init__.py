"""Misfits, filters, penalties, stages and linear operators for recovering a model from waves."""

from wavesim.inversion.errors import InversionError
from wavesim.inversion.filters import bandpass, envelope, smooth, taper
from wavesim.inversion.misfits import correlation_misfit, envelope_misfit, l2_misfit
from wavesim.inversion.operators import (
    flatten,
    gauss_newton_operator,
    hessian_operator,
    jacobian_operator,
    unflatten,
)
from wavesim.inversion.regularization import freeze, tikhonov, total_variation
from wavesim.inversion.stages import StagedResult, in_stages

__all__ = [
    "InversionError",
    "StagedResult",
    "bandpass",
    "correlation_misfit",
    "envelope",
    "envelope_misfit",
    "flatten",
    "freeze",
    "gauss_newton_operator",
    "hessian_operator",
    "in_stages",
    "jacobian_operator",
    "l2_misfit",
    "smooth",
    "taper",
    "tikhonov",
    "total_variation",
    "unflatten",
]
