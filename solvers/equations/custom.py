"""A user's own equation."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import wavesim as ws
from wavesim.errors import ShapeError

from .. import obstacles
from ..damping import Damping
from ..errors import SetupError
from ..grid import Grid
from ..layers import LAYERS, rounded_rate
from ..mesh import Axis, fits
from ..sources import Injection, PointSource, add_patches, read_sources
from ..spectrum import Spectrum, estimate_spectrum
from ..system import System
from ..values import NOT_NEGATIVE, State, Value, as_tensor, checked, choose, is_zero
from .base import BaseEquation, expect_grid, needs_sponge_tuning, refuse_absorbing


class Equation(BaseEquation):
    """Any equation, as a function `rates(t, state)` from a dict of fields to a dict of rates.

    The initial state names the fields. With `grid=None` it is a system of ODEs, whose fields may
    have any shape. The options are dicts by field:

    - `damping` adds `-damping * field` to a rate, in a way that never limits the step.
    - `sources` adds `PointSource`s to a rate.
    - `staggered` gives the axes along which a field lies on cell faces.

    On a grid with a `Sponge`, the fields that `rates` sees include its cells. Bring a coefficient
    to their shape with `grid.extend`.
    """

    needs_state = follows_signals = True

    def __init__(
        self,
        grid: Grid | None,
        rates: Callable[[Any, State], Mapping[str, Value]],
        *,
        damping: Mapping[str, Value] | None = None,
        sources: Mapping[str, PointSource | Sequence[PointSource]] | None = None,
        staggered: Mapping[str, Axis | Sequence[Axis]] | None = None,
    ) -> None:
        super().__init__(grid)
        if not callable(rates):
            raise SetupError(f"Equation takes a function rates(t, state), not {rates!r}.")
        for name, option in (("damping", damping), ("sources", sources), ("staggered", staggered)):
            if not isinstance(option, Mapping | None):
                raise SetupError(f'Equation takes {name} by field, as in {name}={{"u": ...}}.')
        self.rates = rates
        self.damping = {name: self.keep(rate, "damping") for name, rate in (damping or {}).items()}
        self.sources: dict[str, tuple[PointSource, ...]] = {}
        # The limit holds only at the initial state, and with no grid it is accuracy that counts.
        self.margin = 0.04 if grid is None else 0.5
        if grid is not None or sources or staggered:
            grid = expect_grid(grid, "An Equation with fields in space")
            refuse_absorbing(grid, "an Equation")
            self.sources = {k: read_sources(grid, v) for k, v in (sources or {}).items() if v}
            self.staggering = {
                name: tuple(map(grid.axis_number, [axes] if isinstance(axes, int | str) else axes))
                for name, axes in (staggered or {}).items()
            }

    def initial_state(self, initial: Any) -> State:
        state = super().initial_state(initial)
        for name in (*self.damping, *self.sources, *self.staggering):
            choose(name, state, "field")
        if isinstance(initial, Mapping) and LAYERS in initial and self.grid is None:
            raise SetupError(f"A field cannot be named {LAYERS!r}.")
        return state

    def spectrum(self, t: Value, state: State) -> Spectrum:
        system = System(self._checked_rates)
        return estimate_spectrum(lambda fields: system.rates(t, fields), state)

    def system(self, dt: float, spectrum: Spectrum | None, state: State) -> System:
        grid = self.grid
        own = {name: self._damping(name, field) for name, field in state.items()}
        if grid is None:
            return System(self._checked_rates, Damping(own))
        injections = {
            name: Injection(grid, sources, self.staggering.get(name, ()))
            for name, sources in self.sources.items()
        }

        def rates(t: Value, fields: State) -> State:
            result = self._checked_rates(t, fields)
            for name, injection in injections.items():
                result[name] = add_patches(result[name], [injection.patch(injection.strengths(t))])
            return result

        crossing: list[Value] = [0.0] * grid.ndim
        if needs_sponge_tuning(grid):
            # The speed of a wave whose highest frequency on this grid is the spectrum's radius.
            radius = (spectrum or self.spectrum(0.0, state)).radius
            speed = radius / (2 * math.hypot(*(1 / h for h in grid.spacing)))
            crossing = [rounded_rate(speed / h, dt) for h in grid.spacing]
        return System(rates, self.sponge_damping(own, crossing))

    def _damping(self, name: str, field: ws.Tensor) -> Value:
        rate, label = self.damping.get(name, 0.0), f"The damping of {name!r}"
        if is_zero(rate):
            return 0.0
        if self.grid is not None:
            staggering = self.staggering.get(name, ())
            return self.grid.extend(self.grid.coefficient(rate, label, NOT_NEGATIVE, staggering))
        rate = checked(as_tensor(rate, field.dtype), label, NOT_NEGATIVE)
        if not fits(rate.shape, field.shape):
            raise ShapeError(f"{label} has shape {rate.shape}, but the field has {field.shape}.")
        return rate

    def _checked_rates(self, t: Value, state: State) -> State:
        try:
            given = self.rates(t, dict(state))
        except ShapeError as error:
            if self.grid is not None and self.grid.full_shape != self.grid.shape:
                raise ShapeError(
                    f"{error} With their sponge the fields have shape {self.grid.full_shape}. "
                    "Bring a coefficient to that shape with grid.extend(coefficient)."
                ) from error
            raise
        except KeyError as error:
            error.add_note(f"The initial state has the fields {list(state)}.")
            raise
        if not isinstance(given, Mapping) or given.keys() != state.keys():
            found = list(given) if isinstance(given, Mapping) else f"a {type(given).__name__}"
            raise SetupError(
                f"The equation must return a dict with a rate for each of {list(state)}, "
                f"but returned {found}."
            )
        rates = {}
        for name, field in state.items():
            rate = as_tensor(given[name], field.dtype)
            if not fits(rate.shape, field.shape):
                raise ShapeError(
                    f"The rate of {name!r} has shape {rate.shape}, but the field has {field.shape}."
                )
            rate = ws.broadcast_to(rate, field.shape)
            rates[name] = rate if self.grid is None else obstacles.clear(self.grid, rate)
        return rates
