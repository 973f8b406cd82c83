"""Noticing that a run has blown up, and saying when and where."""

from collections.abc import Callable
from typing import Any

import wavesim as ws

from .boundaries import AXES
from .equations.base import BaseEquation
from .errors import BlowUpError
from .values import State, first_index, require

_ADVICE = "Try a smaller dt, and check the equation's signs, coefficients and sources."


def is_finite(fields: State) -> bool:
    """Whether every value that is known now is finite."""
    known = (ws.peek(ws.all(ws.isfinite(field))) for field in fields.values())
    return all(finite is None or finite for finite in known)


def first_bad_step(
    advance: Callable[[Any, int, int], Any],
    fields: Callable[[Any], State],
    carry: Any,
    good: int,
    bad: int,
) -> tuple[int, Any]:
    """The first step that is not finite and its carry, by bisection from `carry` at step `good`."""
    while bad - good > 1:
        middle = (good + bad) // 2
        trial = advance(carry, good, middle)
        if is_finite(fields(trial)):
            carry, good = trial, middle
        else:
            bad = middle
    return bad, advance(carry, good, bad)


def blow_up(equation: BaseEquation, fields: State, step: int, t: float) -> BlowUpError:
    """The error for `fields`, which are the first not to be finite."""
    name = next(name for name, field in fields.items() if not is_finite({name: field}))
    bad = ~ws.isfinite(fields[name])
    index = first_index(ws.any(bad, axis=tuple(range(1, bad.ndim))).numpy())
    index += first_index(bad[index].numpy())
    return BlowUpError(
        f"The run blew up at step {step} (t={t:.6g}): {name!r} is {fields[name][index].numpy()}"
        f"{_place(equation, name, index)}. {_ADVICE}"
    )


def finite_at_run_time(value: Any, fields: State, step: int) -> Any:
    """Return the tree `value`, which in a compiled function raises if `fields` are not finite."""
    for name, field in fields.items() if ws.is_tracing() else ():
        if ws.peek(ws.all(ws.isfinite(field))) is None:
            # A compiled function that assigns no variable runs again to find the step and place.
            message = f"The run blew up by step {step}: {name!r} is not finite. {_ADVICE}"
            value = require(value, ws.all(ws.isfinite(field)), message, error=BlowUpError)
    return value


def _place(equation: BaseEquation, name: str, index: tuple[int, ...]) -> str:
    grid = equation.grid
    if grid is None or name in equation.memory_shapes():
        return f" at index {index}" if index else ""
    staggering = equation.staggering.get(name, ())
    cell = tuple(i - low for i, (low, _) in zip(index, grid.layers, strict=True))
    place = ", ".join(
        f"{AXES[k]}={grid.origin[k] + grid.spacing[k] * (i - (k in staggering) / 2):.6g}"
        for k, i in enumerate(cell)
    )
    on_grid = all(0 <= i < n for i, n in zip(cell, grid.shape_of(staggering), strict=True))
    return f" at {place} ({f'index {cell}' if on_grid else 'in a layer'})"
