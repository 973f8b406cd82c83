"""`minimize`: a scalar loss over any number of unknowns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.fitting.descent import Descent
from wavesim.fitting.errors import FitError, check_call
from wavesim.fitting.journal import Journal, Progress
from wavesim.fitting.lbfgs import LBFGS
from wavesim.fitting.networks import Networks
from wavesim.fitting.objective import Objective, Point
from wavesim.fitting.space import Space, Values, precision_of
from wavesim.optimizers import Optimizer
from wavesim.rewriting import with_loops

_ITERATIONS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class MinimizeResult:
    """The best point that `minimize` found.

    Attributes:
        values: Each parameter, as a Python float or a NumPy array.
        loss: The loss at those values.
        history: The loss at the start and after each iteration.
        converged: Whether the values are a minimum, to the tolerance.
        message: Why the search ended.
        evaluations: How often this call computed the loss and its gradient.
    """

    values: Values
    loss: float
    history: np.ndarray
    converged: bool
    message: str
    evaluations: int

    @property
    def iterations(self) -> int:
        """The steps taken, with those before a checkpoint."""
        return len(self.history) - 1

    def __repr__(self) -> str:
        return f"MinimizeResult(loss={self.loss:.6g}, from {self.history[0]:.6g}. {self.message})"


def outcome(doubt: str, iterations: int) -> str:
    count = f"{iterations} iteration{'s' * (iterations != 1)}"
    return f"Not converged after {count}: {doubt}." if doubt else f"Converged in {count}."


def method_name(method: Any, default: str, *others: str) -> str:
    """The name of one of these methods, or the class of an optimiser."""
    if isinstance(method, Optimizer):
        return type(method).__name__
    name = default if method is None else method
    if isinstance(name, str) and name.lower() in (default, *others):
        return name.lower()
    raise FitError(
        f"There is no method {method!r:.60}. Choose {', '.join(map(repr, (default, *others)))}, or "
        "pass an optimiser such as ws.optimizers.Adam(0.05)."
    )


def checked_tolerance(tolerance: Any) -> Any:
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise FitError(f"tolerance must be at least 0 and below 1, not {tolerance!r}.")
    return tolerance


def descend(
    objective: Objective,
    method: Any,
    journal: Journal,
    tolerance: float | None,
    origin: np.ndarray | dict[str, Any],
    extra: Callable[[], dict[str, Any]] = dict,
) -> Point:
    """Search from a point or a saved state, until it rests or the journal halts it."""
    saved = origin if isinstance(origin, dict) else None
    if saved is None:
        point = objective.start(np.asarray(origin))
    else:
        point, objective.scale = Point(saved["x"], saved["loss"], saved["gradient"]), saved["scale"]
    tolerance = objective.precision / 1000 if tolerance is None else tolerance
    search: LBFGS | Descent
    if isinstance(method, Optimizer):
        search = Descent(objective, point, tolerance, method)
    else:
        search = LBFGS(objective, point, tolerance)

    def state() -> dict[str, Any]:
        own = {"gradient": search.point.gradient, "scale": objective.scale}
        return own | {"search": search.state()} | extra()

    if saved is not None:
        search.restore(saved["search"])
    elif not journal.history:
        journal.record(point.x, point.loss, state)
    while not journal.halt and search.advance():
        journal.record(search.point.x, search.point.loss, state)
    journal.keep(search.point.x, search.point.loss, state)
    return search.best


def minimize(
    loss: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    iterations: int | None = None,
    method: str | Optimizer | None = None,
    tolerance: float | None = None,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> MinimizeResult:
    """Find the parameters that make a scalar loss least. It suits millions of unknowns.

    Neither the loss nor the parameters need scaling. A step at which the loss raises a
    `ValueError` or `ArithmeticError`, or is not finite, is taken back and shortened.

    Args:
        loss: Takes the parameters by keyword, as tensors. It is differentiated as it is, so that
            `ws.map` can give each thread a shot. Wrap plain array code in `ws.function`.
        parameters: A start for each name: a number, an array, a `Parameter` or a network.
        iterations: The most steps, with those before a checkpoint. The default is 1000.
        method: "lbfgs", the default, or an optimiser, whose learning rate is then the share of
            their size by which the first step moves the parameters.
        tolerance: Stop once steps lower the loss by less than this share of it. By default the
            search goes on until rounding stops it.
        callback: Gets a `Progress` after each iteration, and stops the search by returning True.
        progress: Whether to show a bar. By default a slow search does, in a terminal or notebook.
        checkpoint: A file to save to as the search goes, and to go on from if it exists.
    """
    networks = Networks(parameters)
    space = Space(networks.starts)
    check_call(loss, list(parameters))
    name, held = method_name(method, "lbfgs"), space.held()
    checked_tolerance(tolerance)

    def scalar(values: dict[str, ws.Tensor]) -> ws.Tensor:
        result = with_loops(networks.of_vectors(loss))(**values, **held)
        if result is None or ws.tree.flatten(result)[1].kind or ws.asarray(result).shape:
            found = getattr(result, "type", result)
            raise ShapeError(
                f"minimize needs a loss that is one number, but got {found!r:.60}. "
                "Reduce it with ws.sum, or give residuals to ws.fit."
            )
        return ws.asarray(result)

    def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = ws.value_and_grad(scalar)(space.tensors(x))
        objective.precision = max(objective.precision, precision_of([value.dtype]))
        return value.item(), space.gather(slopes, x)

    objective = Objective(evaluate, space, space.precision)
    journal = Journal(
        space,
        iterations=_ITERATIONS if iterations is None else iterations,
        callback=callback,
        progress=progress,
        checkpoint=checkpoint,
        options={"the kind of search": "minimize", "the method": name},
        open_ended=iterations is None,
    )
    with journal, np.errstate(all="ignore"):
        if journal.saved is not None:
            _confirm(
                objective, journal, journal.saved, repeatable=not isinstance(method, Optimizer)
            )
        best = descend(objective, method, journal, tolerance, journal.saved or space.start)
        doubt = journal.halt or objective.doubt(best, tolerance or 0.0)
    if journal.halt and objective.failure:
        doubt += f". Some trials failed, which bounds would avoid: {objective.failure.rstrip('.')}"
    networks.assign(space.values(best.x))
    return MinimizeResult(
        values=space.values(best.x),
        loss=best.loss,
        history=np.array(journal.history),
        converged=not doubt,
        message=outcome(doubt, journal.iteration),
        evaluations=objective.evaluations,
    )


def _confirm(
    objective: Objective, journal: Journal, saved: dict[str, Any], *, repeatable: bool
) -> None:
    """Check that a checkpoint is of this loss, unless the loss draws a new batch on each call."""
    point = objective.trial(saved["x"])
    loss = math.nan if point is None else point.loss
    differs = point is not None and loss != saved["loss"]
    if differs and not repeatable and objective.evaluate(saved["x"]).loss != loss:
        return
    journal.confirm(loss, objective.precision)
