"""From a start to the least loss: attempts, robust thresholds, and whether it has converged."""

import math
from typing import Any

import numpy as np

from wavesim.fitting import trust_region
from wavesim.fitting.errors import FitError
from wavesim.fitting.journal import Journal
from wavesim.fitting.linearization import Linearization, NotFiniteError, Problem
from wavesim.fitting.minimizing import descend
from wavesim.fitting.models import ExactModel, Model
from wavesim.fitting.objective import Objective

# No one shape of trust region suits every poor start, so a search that fails gets another.
_BY_EFFECT = (False, True)
_STEPS_PER_ATTEMPT, _HARDLY = 2000, 0.95
_RUNAWAY = 1e3  # Growth in the model's terms, beyond both their start and the residuals there.
_MOST_THRESHOLDS, _THRESHOLD_CHANGE, _LOOSE = 200, 1e-4, 0.1


class Solver:
    """Minimises a problem's loss. `method` is None for the trust region."""

    def __init__(
        self,
        problem: Problem,
        journal: Journal,
        method: Any,
        tolerance: float,
        threshold: float | None,
    ) -> None:
        self._problem, self._journal, self._method = problem, journal, method
        self._tolerance, self._threshold = tolerance, threshold
        self._attempt = self._round = 0
        self._fallback: np.ndarray | None = None  # The end of the best attempt that has failed.

    def solve(self) -> tuple[Linearization, str]:
        """The best point, and why it may be no minimum, or nothing."""
        problem, journal, saved = self._problem, self._journal, self._journal.saved
        here = self._begin() if saved is None else self._resume(saved)
        self._first = here
        while True:
            here = self._search(here, saved)
            saved, self._round = None, self._round + (not self._is_loose(here))
            if problem.loss is None or self._threshold is not None or journal.halt:
                break
            before = problem.threshold
            threshold = self._judge_threshold(here)
            if abs(threshold / before - 1) <= _THRESHOLD_CHANGE or self._round >= _MOST_THRESHOLDS:
                break
            problem.threshold = threshold
            here = problem.at(here.x) or here
        return self._verdict(here)

    def _state(self) -> dict[str, Any]:
        return {
            "threshold": self._problem.threshold,
            "round": self._round,
            "attempt": self._attempt,
            "fallback": self._fallback,
        }

    def _judge_threshold(self, here: Linearization) -> float:
        """The robust threshold that the residuals call for, but not below their rounding."""
        problem = self._problem
        assert problem.loss is not None
        used = here.residuals[problem.model.data.measured()]
        # A fit can make as many residuals zero as it has parameters.
        kept = np.sort(np.abs(used))[min(problem.space.size, used.size - 1) :]
        floor = max(1e3 * here.rounding / math.sqrt(used.size), problem.model.precision * kept[-1])
        return max(problem.loss.threshold(kept), floor) or 1.0

    def _begin(self) -> Linearization:
        problem, x = self._problem, self._problem.space.start
        try:
            if problem.loss is not None:
                squared = Problem(problem.model, None).linearize(x)
                problem.threshold = self._threshold or self._judge_threshold(squared)
            here = problem.linearize(x)
        except NotFiniteError:
            raise _bad_start(problem.model) from None
        if self._method is None:
            self._record(here)
        return here

    def _resume(self, saved: dict[str, Any]) -> Linearization:
        self._problem.threshold, self._round = saved["threshold"], saved["round"]
        self._attempt, self._fallback = saved["attempt"], saved["fallback"]
        here = self._problem.at(saved["x"])
        loss = math.nan if here is None else here.norm * here.norm
        self._journal.confirm(loss, self._problem.model.precision)
        assert here is not None
        return here

    def _record(self, here: Linearization) -> bool:
        self._journal.record(here.x, here.norm * here.norm, self._state)
        return bool(self._journal.halt) or self._is_loose(here)

    def _is_loose(self, here: Linearization) -> bool:
        """Whether the threshold is so far behind that a long search should not go on with it."""
        if self._problem.loss is None or self._threshold is not None:
            return False
        return self._judge_threshold(here) < _LOOSE * self._problem.threshold

    def _search(self, here: Linearization, saved: dict[str, Any] | None) -> Linearization:
        problem = self._problem
        if self._method is not None:
            return self._descend(here, saved)
        best = None if self._fallback is None else problem.at(self._fallback)
        while not self._journal.halt:
            search = trust_region.TrustRegion(problem, here, self._tolerance, self._record)
            here = search.run(by_effect=_BY_EFFECT[self._attempt], steps=_STEPS_PER_ATTEMPT)
            last = self._round or self._attempt + 1 == len(_BY_EFFECT) or self._journal.halt
            if last or self._is_loose(here) or self._is_sound(here):
                break
            best, self._fallback, self._attempt = here, here.x, self._attempt + 1
            here = problem.at(problem.space.start) or here
        self._fallback = None
        if best is not None and best.norm < here.norm * (1 - problem.model.precision**0.75):
            here = best
        self._journal.keep(here.x, here.norm * here.norm, self._state)
        return here

    def _is_sound(self, here: Linearization) -> bool:
        """Whether this is a minimum, and not one of those at which a model has given up: by
        merging its terms, or by going far from the start to fit hardly better.
        """
        first = self._first
        strayed = (
            here.norm > _HARDLY * first.norm
            and (np.abs(here.x - first.x) > trust_region.scales(first) / 2).any()
        )
        return here.rank >= first.rank and not strayed and not self._verdict(here)[1]

    def _descend(self, here: Linearization, saved: dict[str, Any] | None) -> Linearization:
        """Search by gradients alone."""
        problem, model, loss = self._problem, self._problem.model, self._problem.loss
        backward = None
        if isinstance(model, ExactModel):
            backward = model.total_and_gradient(loss.total if loss else lambda r, _: np.sum(r * r))

        def evaluate(x: np.ndarray) -> tuple[float, np.ndarray]:
            if backward is not None:
                problem.evaluations += 1
                total, gradient = backward(x, problem.threshold)
                # In reverse mode, a gap can multiply its NaN by zero.
                if np.isfinite(gradient).all() or not math.isfinite(total):
                    return total, gradient
            near = problem.linearize(x)
            return near.norm * near.norm, 2 * near.reach @ near.upper

        objective = Objective(evaluate, problem.space, model.precision)
        origin = here.x if saved is None else saved
        best = descend(objective, self._method, self._journal, None, origin, self._state)
        problem.failure = objective.failure
        return problem.at(best.x) or here

    def _verdict(self, here: Linearization) -> tuple[Linearization, str]:
        problem, space = self._problem, self._problem.space
        dead = here.columns == 0
        for block in space.moving:
            if dead[block.part].all() or (dead & (self._first.columns > 0))[block.part].any():
                return here, (
                    f"the residuals do not change with {block.name!r} here, so nothing says where "
                    "it belongs. Check that the model uses it, or try another start"
                )
        if (view := trust_region.settled(here, self._tolerance)) is not None:
            first = self._first
            terms = _RUNAWAY * (first.rounding + first.precision * first.norm)
            if view.rank < space.size and view.rounding > terms:
                return view, "parameters ran off to cancel each other. Try another start, or bounds"
            return view, ""
        distance = f"about {here.gain / here.sigma:.2g} standard errors short of a minimum"
        if self._journal.halt:
            return here, f"{self._journal.halt}, {distance}"
        failure = f". The last trial that failed said: {problem.failure}" * bool(problem.failure)
        return here, f"it stalled {distance}. Try another start, or bounds{failure}".rstrip(".")


def _bad_start(model: Model) -> FitError:
    residuals, jacobian = model.linearize(model.space.start)
    if (wrong := np.flatnonzero(~np.isfinite(residuals))).size:
        return FitError(
            f"{wrong.size} of the {model.data.count} residuals are NaN or infinite at the start, "
            f"the first being residuals{model.data.place(wrong[0])}. If the data have gaps, pass "
            "them as observed=, or give weights=np.isfinite(data). Otherwise choose a start where "
            "the model is defined."
        )
    name = model.space.labels()[np.argmin(np.isfinite(jacobian).all(axis=1))]
    return FitError(
        f"The derivative of the residuals by {name!r} is NaN or infinite at the start. Start away "
        "from where the model has no slope, as at sqrt(0)."
    )
