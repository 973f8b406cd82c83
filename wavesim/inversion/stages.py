"""A chain of minimisations, each starting where the last one ended."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting import MinimizeResult
from wavesim.inversion.arguments import whole_number
from wavesim.inversion.errors import InversionError


@dataclass(frozen=True)
class StagedResult:
    """What `in_stages` found.

    Attributes:
        stages: The stages, as they were given.
        results: What `ws.minimize` returned for each.
    """

    stages: tuple[Any, ...]
    results: tuple[MinimizeResult, ...]

    @property
    def values(self) -> dict[str, Any]:
        """The parameters after the last stage."""
        return self.results[-1].values

    def report(self) -> str:
        """A line for each stage, with its loss before and after."""
        return "\n".join(
            f"At {stage}, the loss went from {result.history[0]:.4g} to {result.loss:.4g}. "
            + result.message
            for stage, result in zip(self.stages, self.results, strict=True)
        )


def in_stages(
    loss: Callable[..., Any],
    parameters: Mapping[str, Any],
    stages: Iterable[Any],
    *,
    iterations: int | Sequence[int] = 20,
    method: Any = None,
    tolerance: float | None = None,
    callback: Callable[[Any, Any], Any] | None = None,
    progress: bool | None = None,
    checkpoint: str | Path | None = None,
) -> StagedResult:
    """Minimise `loss(stage, **values)` for each of `stages` in turn, as `ws.minimize` does.

    A stage is whatever the loss needs, such as the `high` corner of a `bandpass`. Going from low
    frequencies to high ones keeps a waveform fit from locking on to the wrong cycle. Bounds, fixed
    items and scales hold throughout.

    Args:
        iterations: The most for each stage: one number, or one for each.
        callback: Called with the stage, and with what `ws.minimize` gives its own callback.
            Returning True ends that stage.
        checkpoint: A folder, which gets the checkpoint `stage-N.h5` of each stage. The same call
            then goes on from where it was stopped. A stage that has a successor stays ended.
    """
    ordered = isinstance(stages, Iterable) and not isinstance(stages, str | set | frozenset)
    steps = tuple(stages) if ordered else ()
    if not steps:
        raise InversionError(
            f"stages must list at least one, in order, such as [3, 6], not {stages!r:.60}."
        )
    given = list(iterations) if isinstance(iterations, Iterable) else [iterations] * len(steps)
    counts = [whole_number(count, "iterations", 1) for count in given]
    if len(counts) != len(steps):
        raise InversionError(
            f"There are {len(steps)} stages, but iterations has {len(counts)} numbers. "
            "Give one for all, or one for each."
        )
    results: list[MinimizeResult] = []
    for number, (stage, count) in enumerate(zip(steps, counts, strict=True), start=1):
        if results:
            reached = results[-1].values
            parameters = {name: _moved(old, reached[name]) for name, old in parameters.items()}
        path = None if checkpoint is None else Path(checkpoint) / f"stage-{number}.h5"
        # The next stage started from this one's end, which must then stay where it is.
        ended = (
            path is not None and path.exists() and path.with_stem(f"stage-{number + 1}").exists()
        )
        result = ws.minimize(
            functools.partial(loss, stage),
            parameters,
            iterations=0 if ended else count,
            method=method,
            tolerance=tolerance,
            callback=callback and functools.partial(callback, stage),
            progress=progress,
            checkpoint=path,
        )
        if ended:
            message = f"It ended after {result.iterations} iterations, in an earlier call."
            result = replace(result, message=message)
        results.append(result)
    return StagedResult(steps, tuple(results))


def _moved(parameter: Any, value: Any) -> Any:
    """`parameter` with a new start."""
    if not isinstance(parameter, ws.Parameter):
        return value
    moved = copy.copy(parameter)
    moved.value = np.asarray(value, parameter.value.dtype)
    return moved
