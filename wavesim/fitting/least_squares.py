"""`fit`: least squares with error bars."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavesim import settings
from wavesim.fitting.differences import make_model
from wavesim.fitting.errors import FitError, check_call
from wavesim.fitting.journal import Journal, Progress
from wavesim.fitting.linearization import Problem
from wavesim.fitting.losses import robust_loss
from wavesim.fitting.minimizing import checked_tolerance, method_name, outcome
from wavesim.fitting.models import Model
from wavesim.fitting.networks import Networks, noise_of
from wavesim.fitting.result import FitResult, Solution
from wavesim.fitting.solving import Solver
from wavesim.fitting.space import Space
from wavesim.fitting.uncertainty import check_time_axis, estimate
from wavesim.optimizers import Optimizer

_ITERATIONS, _DESCENT_ITERATIONS = 5000, 1000
_MOST_PARAMETERS = 5000


def _check_size(model: Model) -> None:
    size, data = model.space.size, model.data
    if data.count < size:
        raise FitError(
            f"There are {size} values to fit but only {data.count} residuals that count. Return "
            "one for each observation, not their sum, or use ws.minimize for a scalar loss."
        )
    needed, memory = 8 * size * data.size, settings.usable_memory()
    if 3 * needed > memory:
        raise FitError(
            f"The Jacobian of {data.size} residuals by {size} values takes "
            f"{settings.format_bytes(needed)}, over a third of the memory. Thin the data, or use "
            "ws.minimize."
        )


def fit(
    residuals: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    observed: Any = None,
    weights: Any = None,
    loss: str = "squared",
    threshold: float | None = None,
    time_axis: int | None = None,
    method: str | Optimizer | None = None,
    derivatives: str = "auto",
    iterations: int | None = None,
    tolerance: float = 1e-8,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> FitResult:
    """Find the parameters that make the sum of squared residuals least, with their errors.

    Nothing needs scaling. A step at which the function raises a `ValueError` or
    `ArithmeticError`, as an unstable simulation does, or is not finite, is taken back.

    Args:
        residuals: Takes the parameters by keyword, and returns model minus data: an array, or a
            dict, list or tuple of arrays for several experiments. It is traced once.
        parameters: A start for each name: a number, an array or a `Parameter`. A network from
            `ws.nn` is fitted too, and is left with its fitted weights.
        observed: The data, in the same shapes, for a function that returns the model alone. NaN
            marks a gap.
        weights: Factors on the residuals, such as 1 / sigma. Only their ratios matter. Zero leaves
            a residual out, even if it is NaN.
        loss: "squared", or against outliers "huber", "soft_l1" or "cauchy".
        threshold: The weighted residual at which a robust loss leaves the square. By default it
            follows the median residual.
        time_axis: The axis of the residuals along which their noise may be autocorrelated.
        method: "trust-region", the default, or "lbfgs" or an optimiser as in `minimize`.
        derivatives: "exact", "differences", or "auto" for differences only if the function cannot
            be traced. It then gets Python floats and NumPy arrays in place of tensors.
        iterations: The most steps, with those before a checkpoint.
        tolerance: How near the minimum to stop, as a share of each value or of its error.
        callback: As in `minimize`, and so are `progress` and `checkpoint`.
    """
    networks = Networks(parameters)
    space = Space(networks.starts)
    check_call(residuals, list(parameters))
    name, robust = method_name(method, "trust-region", "lbfgs"), robust_loss(loss)
    if space.size > _MOST_PARAMETERS:
        raise FitError(
            f"fit takes up to {_MOST_PARAMETERS} free values, not {space.size}, since it needs a "
            "derivative along each. Use ws.minimize."
        )
    if threshold is not None and not (
        robust and isinstance(threshold, int | float | np.number) and 0 < threshold < math.inf
    ):
        raise FitError(f"threshold={threshold!r} needs a robust loss, and a number above zero.")
    descends = name != "trust-region"
    with np.errstate(all="ignore"):
        function = networks.of_vectors(residuals)
        given = {"observed": observed, "weights": weights, "derivatives": derivatives}
        model = make_model(function, space, space.start, **given)
        if networks.found:
            noise = noise_of(model.data, model.residuals(space.start), time_axis or 0)
            model = make_model(networks.with_prior(function, noise), space, space.start, **given)
        _check_size(model)
        check_time_axis(time_axis, model.data)
        problem = Problem(model, robust)
        options = {
            "the kind of search": "fit",
            "the method": name,
            "the loss": loss if robust else "squared",
            "the threshold": threshold,
            "the observed data": [part.observed for part in model.data.parts],
            "the weighting": [part.weights for part in model.data.parts],
        }
        most = _DESCENT_ITERATIONS if descends else _ITERATIONS
        journal = Journal(
            space,
            iterations=most if iterations is None else iterations,
            callback=callback,
            progress=progress,
            checkpoint=checkpoint,
            options=options,
            open_ended=iterations is None,
        )
        with journal:
            solver = Solver(
                problem,
                journal,
                method if descends else None,
                checked_tolerance(tolerance) or 0.0,
                threshold,
            )
            here, doubt = solver.solve()
        solution = Solution(space, here.x, estimate(problem, here, time_axis))
    networks.assign(space.values(here.x))
    reached = here.x if doubt else here.target
    return FitResult(
        converged=not doubt,
        message=outcome(doubt, journal.iteration),
        loss=here.norm * here.norm,
        history=np.array(journal.history),
        evaluations=problem.evaluations,
        derivatives="exact" if model.exact else "differences",
        time_axis=time_axis,
        _solution=solution,
        _bounded=1 * (reached >= space.upper) - (reached <= space.lower),
        _residuals=here.residuals,
        _rounding=here.rounding,
        _robust=(loss, problem.threshold) if robust else None,
        _data=model.data,
        _networks=networks,
        _curve=functools.cache(lambda: solution.propagate(model.unweighted())),
    )
