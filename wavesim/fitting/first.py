"""`fit` and `minimize`."""

from types import SimpleNamespace
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.parameters import Space


def minimize(
    loss: Any,
    parameters: Any,
    *,
    iterations: int = 1000,
    method: Any = None,
    callback: Any = None,
    progress: bool = False,
    checkpoint: Any = None,
) -> Any:
    """Minimise a scalar loss."""
    from scipy import optimize

    space = Space(parameters)
    scale = space.scales(space.start, itemwise=False)
    scale = 0.02 * np.where(scale > 0, scale, 1.0)
    history: list[float] = []

    def evaluate(z: np.ndarray) -> tuple[float, np.ndarray]:
        x = z * scale
        value, slopes = ws.value_and_grad(lambda v: loss(**v, **space.held()))(space.tensors(x))
        return value.item(), space.gather(slopes, x) * scale

    first, slope = evaluate(space.start / scale)
    unit = np.abs(slope).max()
    history.append(first)

    def step(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun * unit)
        if callback is not None:
            callback(
                SimpleNamespace(
                    iteration=len(history) - 1,
                    loss=history[-1],
                    values=space.values(intermediate_result.x * scale),
                )
            )

    found = optimize.minimize(
        lambda z: tuple(a / unit for a in evaluate(z)),
        space.start / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(space.lower / scale, space.upper / scale),
        callback=step,
        options={"maxiter": iterations, "ftol": 0, "gtol": 1e-10},
    )
    return SimpleNamespace(
        values=space.values(found.x * scale),
        loss=found.fun * unit,
        history=np.array(history),
        converged=found.success,
    )


def fit(
    residuals: Any,
    parameters: Any,
    *,
    weights: Any = None,
    loss: str = "squared",
    time_axis: int | None = None,
    method: Any = None,
    checkpoint: Any = None,
) -> Any:
    """Least squares."""
    from scipy import optimize

    space = Space(parameters)

    def flat(x: np.ndarray) -> np.ndarray:
        found = residuals(**space.tensors(x), **space.held())
        found = found if weights is None else found * weights
        return np.concatenate([np.ravel(np.asarray(r)) for r in ws.tree.leaves(found)])

    found = optimize.least_squares(
        flat, space.start, "3-point", bounds=(space.lower, space.upper), x_scale="jac"
    )
    jacobian = found.jac / space.slopes(found.x)
    covariance = (
        np.linalg.pinv(jacobian.T @ jacobian) * 2 * found.cost / (len(jacobian) - space.size)
    )
    values = space.values(found.x)
    stderr = {b.name: b.plain(b.spread(np.sqrt(np.diag(covariance)))) for b in space.blocks}
    return SimpleNamespace(
        values=values,
        stderr=stderr,
        covariance=covariance,
        converged=found.success,
        report=lambda: f"{values} +- {stderr}",
    )
