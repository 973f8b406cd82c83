"""A network among a fit's parameters: its weights as one vector, and a prior that tames them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim.fitting.errors import FitError
from wavesim.fitting.losses import MEDIAN_TO_SIGMA
from wavesim.fitting.observations import Observations, Penalised
from wavesim.rewriting import with_loops

_SPREAD = 1.0  # How far a weight is expected to lie from its start.


class Network(NamedTuple):
    module: Any
    start: np.ndarray

    def parts(self, vector: Any) -> list[Any]:
        """The value of each of the module's variables."""
        variables = self.module.trainable_variables
        stops = np.cumsum([variable.size for variable in variables]).tolist()
        pairs = zip(variables, stops, strict=True)
        return [vector[stop - v.size : stop].reshape(v.shape) for v, stop in pairs]


class Networks:
    """Those among some parameters. `starts` has a vector in the place of each."""

    def __init__(self, parameters: Any) -> None:
        given = parameters.items() if isinstance(parameters, Mapping) else ()
        self.found = {name: _network(name, x) for name, x in given if hasattr(x, "with_weights")}
        vectors = {name: network.start for name, network in self.found.items()}
        self.starts = {**parameters, **vectors} if vectors else parameters

    def of_vectors(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, in which each network runs with the weights of the vector in its place."""

        def run(**values: Any) -> Any:
            modules = {name: network.module for name, network in self.found.items()}
            call = functools.partial(with_loops(function), **values | modules)
            for name, network in self.found.items():
                call = network.module.with_weights(network.parts(values[name]), call)
            return call()

        return run if self.found else function

    def with_prior(self, function: Callable[..., Any], noise: float) -> Callable[..., Any]:
        """A function of vectors, with residuals that pull them back against noise of this size."""

        def run(**values: Any) -> Penalised:
            moves = [values[name] - network.start for name, network in self.found.items()]
            return Penalised(function(**values), noise / _SPREAD * ws.concat(moves))

        return run

    def assign(self, values: Mapping[str, Any]) -> None:
        for name, network in self.found.items():
            variables = network.module.trainable_variables
            for variable, part in zip(variables, network.parts(values[name]), strict=True):
                variable.assign(part)


def _network(name: str, module: Any) -> Network:
    if not module.trainable_variables:
        raise FitError(
            f"The network {name!r} has no weights to fit. Start it with an nn.Input or call it "
            "once, and leave it trainable."
        )
    return Network(module, np.concatenate([v.numpy().ravel() for v in module.trainable_variables]))


def noise_of(data: Observations, residuals: np.ndarray, axis: int) -> float:
    """The size of the noise, from second differences, in which a smooth misfit cancels."""
    arrays = data.split(np.where(data.used(), residuals, np.nan))
    pairs = zip(data.parts, arrays, strict=True)
    bends = np.concatenate([np.diff(p.series(x, axis), 2, axis=0).ravel() for p, x in pairs])
    bends = np.abs(bends[np.isfinite(bends)])
    rough = MEDIAN_TO_SIGMA * float(np.median(bends)) / 6**0.5 if bends.size else 0.0
    return max(rough, 1e-6 * float(np.abs(residuals).mean()))
