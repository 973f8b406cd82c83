"""What a `Simulation` asks of an equation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

import wavesim as ws

from .. import layers, obstacles
from ..boundaries import Absorbing, Faces, Sponge, face_name
from ..damping import Damping
from ..errors import SetupError
from ..grid import Grid
from ..integrators import RK4, Integrator
from ..layers import LAYERS
from ..mesh import Staggering
from ..spectrum import Spectrum
from ..system import System
from ..values import State, Value, as_tensor, checked, choose, is_zero, keep


class BaseEquation(ABC):
    """An equation, described but not yet prepared for a run.

    A subclass keeps its arguments as they come, and does its arithmetic in `spectrum` and
    `system`. These see fields that have their layers.

    Attributes:
        fields: The names of the state's fields. It is empty if the initial state names them.
        staggering: For each field that lies on cell faces, the axes along which it does.
        integrator: The method that a `Simulation` uses unless told otherwise.
        needs_state: Whether `spectrum` depends on the state.
        watch_limit: Whether to keep checking the stable step as the run goes.
        follows_signals: Whether a stable step could pass over a pulse of a signal.
        margin: The share of the stable step that is taken when `dt` is left out.
        way_out: What to pass when the step cannot be chosen.
    """

    fields: tuple[str, ...] = ()
    staggering: Mapping[str, Staggering] = {}
    integrator: Integrator = RK4()
    needs_state = False
    watch_limit = False
    follows_signals = False
    margin = 0.9
    way_out = "Pass dt."

    def __init__(self, grid: Grid | None) -> None:
        self.grid = grid

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.grid!r})"

    def keep(self, value: Value, name: str) -> Value:
        """A coefficient as it comes. Of an array, each MPI rank copies only its own rows."""
        if self.grid is not None and not isinstance(value, ws.Tensor | ws.Variable):
            value = self.grid.split(value)
        return keep(value, name)

    @abstractmethod
    def spectrum(self, t: Value, state: State) -> Spectrum:
        """The eigenvalues that limit the step. `state` may be empty unless `needs_state`."""

    @abstractmethod
    def system(self, dt: float, spectrum: Spectrum | None, state: State) -> System:
        """The terms of the equation, for a run from `state`. `dt` only tunes layers."""

    def energy(self, state: State) -> ws.Tensor:
        """The energy on the grid."""
        raise SetupError(
            f"{type(self).__name__} defines no energy. Record your own with Record(function)."
        )

    def conditions(self, name: str) -> Faces | None:
        """The boundary conditions that this field is known to obey, which sharpen probes."""
        return None

    def memory_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the variables that exist only in layers."""
        return {}

    def into_layers(self, name: str, field: ws.Tensor) -> ws.Tensor:
        """Continue an initial field into the layers."""
        assert self.grid is not None
        return self.grid.extend(field)

    def initial_state(self, initial: Any) -> State:
        """Check the user's initial state, and complete it with zeros, layers and memory."""
        given = self._by_name(initial)
        outside = given.pop(LAYERS, None)
        for name in given:
            choose(name, self.fields or given, "field")
        names = self.fields or tuple(given)
        if self.grid is None:
            return _free_state(given)
        state = {name: self._initial_field(name, given.get(name, 0.0)) for name in names}
        shapes = self.memory_shapes()
        if outside is not None:
            return layers.unpack(self.grid, state, outside, shapes)
        memory = {name: ws.zeros(shape, dtype=self.grid.dtype) for name, shape in shapes.items()}
        return {name: self.into_layers(name, field) for name, field in state.items()} | memory

    def field_names(self, state: State) -> list[str]:
        """The names in a complete state that are not the layers' memory."""
        return list(self.fields or state)

    def public_state(self, state: State) -> State:
        """A complete state as the user sees it, which `initial_state` takes back."""
        fields = {name: state[name] for name in self.field_names(state)}
        if self.grid is None:
            return fields
        return layers.pack(self.grid, fields, {name: state[name] for name in self.memory_shapes()})

    def sponge_damping(
        self,
        rates: Mapping[str, Value],
        crossing_rates: list[Value],
        rest: Mapping[str, Value] | None = None,
    ) -> Damping:
        """Each field's own damping, which pulls toward zero, together with the sponges'.

        `rest` holds what the sponges pull toward where they do not say.
        """
        assert self.grid is not None
        totals, targets = dict(rates), {}
        for name in rates:
            pull: Value = 0.0
            staggering = self.staggering.get(name, ())
            for sponge, rate in layers.sponge_rates(self.grid, crossing_rates, staggering):
                for key in sponge.toward:
                    choose(key, rates, "field for a sponge")
                target = (rest or {}).get(name, 0.0)
                if name in sponge.toward:
                    given = self.grid.coefficient(
                        sponge.toward[name], "toward", staggering=staggering
                    )
                    target = self.grid.extend(given)
                totals[name] = totals[name] + rate
                pull = pull if is_zero(target) else pull + rate * target
            if not is_zero(pull):
                targets[name] = pull / ws.where(totals[name] > 0, totals[name], 1.0)
        return Damping(totals, targets)

    def _by_name(self, initial: Any) -> dict[str, Value]:
        if isinstance(initial, Mapping) and (initial or self.fields):
            return dict(initial)
        if not self.fields:
            raise SetupError(
                'An Equation needs a dict of initial fields, as in run({"u": u0}, ...).'
            )
        return {} if initial is None else {self.fields[0]: initial}

    def _initial_field(self, name: str, value: Value) -> ws.Tensor:
        assert self.grid is not None
        staggering = self.staggering.get(name, ())
        field = self.grid.coefficient(value, f"The initial {name!r}", staggering=staggering)
        field = self.grid.split(ws.broadcast_to(field, self.grid.shape_of(staggering)))
        return obstacles.clear(self.grid, field)


def _free_state(given: Mapping[str, Value]) -> State:
    """A state with no grid: float32 if all that has a type is float32, and otherwise float64."""
    types = {getattr(value, "dtype", None) for value in given.values()} - {None}
    dtype = np.float32 if types == {np.dtype(np.float32)} else np.float64
    return {k: checked(as_tensor(v, dtype), f"The initial {k!r}") for k, v in given.items()}


def expect_grid(grid: Any, owner: str) -> Grid:
    """Refuse a first argument that is not a grid."""
    if not isinstance(grid, Grid):
        raise SetupError(f"{owner} takes a Grid as its first argument, not {grid!r}.")
    return grid


def refuse_absorbing(grid: Grid, owner: str) -> None:
    """Refuse a perfectly matched layer, for an equation that has none."""
    for axis, side, _ in layers.layers_of(grid, Absorbing):
        raise SetupError(
            f"The boundary at {face_name(axis, side)} is Absorbing, which only the wave equations "
            f"have. For {owner}, use Sponge."
        )


def needs_sponge_tuning(grid: Grid) -> bool:
    """Whether a sponge leaves its strength to the equation."""
    sponges = [layer for *_, layer in layers.layers_of(grid, Sponge) if isinstance(layer, Sponge)]
    return any(sponge.strength is None for sponge in sponges)


def describe(grid: Grid, **tops: Value) -> str:
    """The order, the spacing and the largest coefficients, for a message about the step."""
    parts = ["spacing " + " x ".join(dict.fromkeys(f"{h:g}" for h in grid.spacing))]
    known = {name: ws.peek(value) for name, value in tops.items()}
    parts += [f"top {name} {float(value):g}" for name, value in known.items() if value is not None]
    return f"at order {grid.order} ({', '.join(parts)})"
