"""The user's function as a vector of residuals with its Jacobian."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

import wavesim as ws
from wavesim import settings
from wavesim.fitting.errors import FitError
from wavesim.fitting.observations import Observations
from wavesim.fitting.parameters import numbers
from wavesim.fitting.programs import Program, refuse_outer_difference
from wavesim.fitting.space import Space, precision_of
from wavesim.rewriting import with_loops
from wavesim.tracing.traced import Traced

_MOST_DIRECTIONS = 32
MOST_FUSED, LEAST_FUSED = 8, 200_000  # Parameters and residuals.
_MEMORY = 512 << 20
_LIVE_ARRAYS = 8  # How many of its largest arrays a function is taken to need at one time.


def as_tensors(outputs: Any) -> Any:
    """What a function of the parameters returned, as a tree of tensors."""

    def convert(leaf: Any) -> ws.Tensor:
        if isinstance(leaf, ws.Tensor | ws.Variable):
            return ws.asarray(leaf)
        return ws.asarray(numbers(leaf, "What the function returns", "biufc"))

    if outputs is None:
        raise FitError("The function returned None. Return the residuals: model minus data.")
    return ws.tree.map(convert, outputs)


def joined(arrays: Sequence[Any], lead: tuple[int, ...] = ()) -> np.ndarray:
    """`arrays` end to end, along the axes after those of `lead`."""
    rows = [np.reshape(ws.peek(array), (*lead, -1)) for array in arrays]  # type: ignore[arg-type]
    return rows[0] if len(rows) == 1 else np.concatenate(rows, axis=-1)


class Model:
    """Residuals as a function of a space's coordinates.

    `precision` is the rounding unit of its values, and `accuracy` the relative error that its
    Jacobian can be trusted to stay below.
    """

    space: Space
    data: Observations
    outputs: Any  # What the function returned at the start, for its shapes.
    precision: float
    accuracy: float
    exact: bool

    def residuals(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def linearize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residuals, and their Jacobian with one row for each coordinate."""
        raise NotImplementedError

    def products(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The residuals, and the inner products among the Jacobian's rows and then them.

        This is None unless it is quicker than `linearize`, by never storing the Jacobian.
        """
        return None

    def unweighted(self) -> Self:
        """The same function with no data, weights or gaps."""
        plain = copy.copy(self)
        plain.data = Observations(self.outputs)
        return plain


class ExactModel(Model):
    """A function that is traced once, and differentiated in forward mode."""

    exact = True

    def __init__(
        self, function: Callable[..., Any], space: Space, x: np.ndarray, observed: Any, weights: Any
    ) -> None:
        self.space = space
        self._eager = settings.current.get().eager
        names, held = [block.name for block in space.moving], space.held()
        start = self._start = self._tensors(x)

        def outputs(*values: ws.Tensor) -> Any:
            return as_tensors(with_loops(function)(**dict(zip(names, values, strict=True)), **held))

        arrays: list[Any] = []
        self._function = outputs
        if not self._eager:
            # Unlike a program, this refuses a function whose effects a trace would lose.
            traced = Traced(outputs, start, None, start)
            self._function = lambda *values: traced(values)
            arrays = [value for node in traced.graph.nodes for value in node.outputs]
            for output in traced.graph.outputs:
                refuse_outer_difference(output)
        self.outputs = self._program(self._function).outputs
        self.data = Observations(self.outputs, observed, weights)
        arrays += ws.tree.leaves(self.outputs)
        self.precision = max(space.precision, precision_of(array.dtype for array in arrays))
        self.accuracy = self.precision**0.8
        largest = max([array.type.nbytes for array in arrays], default=0)
        room = (settings.current.get().memory or _MEMORY) // max(1, _LIVE_ARRAYS * largest)
        self._passes = math.ceil(space.size / min(_MOST_DIRECTIONS, max(1, room)))
        self._width = math.ceil(space.size / self._passes)
        self._along = self._derive()

    def _tensors(self, x: np.ndarray) -> list[ws.Tensor]:
        return list(self.space.tensors(x).values())

    def _program(self, function: Callable[..., Any], *more: ws.Tensor) -> Program:
        """`function` of the values, and then of `more`."""
        return Program(function, [*self._start, *more], eager=self._eager)

    def _weighted(self, *values: ws.Tensor) -> list[ws.Tensor]:
        return self.data.residuals(self._function(*values))

    def _derive(self) -> Program:
        """From the values and a tangent of each, to the residuals and their tangents."""
        count = len(self._start)
        return self._program(
            lambda *inputs: ws.jvp(self._weighted, inputs[:count], inputs[count:]),
            *[ws.ones(value.shape, value.dtype) for value in self._start],
        )

    def _slopes(self, *inputs: ws.Tensor) -> tuple[list[ws.Tensor], list[ws.Tensor]]:
        count = len(self._start)
        values, slopes = self._along.batched(inputs[:count], inputs[count:])
        return [value[0] for value in values], slopes

    def _sums(self, *inputs: ws.Tensor) -> tuple[list[ws.Tensor], list[Any]]:
        values, slopes = self._slopes(*inputs)
        columns = [[*ws.unstack(rows), value] for rows, value in zip(slopes, values, strict=True)]
        pairs = zip(*np.tril_indices(self.space.size + 1), strict=True)
        return values, [sum(ws.sum(part[i] * part[j]) for part in columns) for i, j in pairs]

    @cached_property
    def _values(self) -> Program:
        return self._program(self._weighted)

    @cached_property
    def _tangents(self) -> Program:
        return self._program(self._slopes, *self._directions(self.space.start, 0))

    @cached_property
    def _products(self) -> Program:
        return self._program(self._sums, *self._directions(self.space.start, 0))

    def _directions(self, x: np.ndarray, first: int) -> list[ws.Tensor]:
        """Each parameter's tangents along the next coordinates. Those past the last are zero."""
        rows = np.eye(self._width, self.space.size, first) * self.space.slopes(x)
        found = []
        for block in self.space.moving:
            tangents = np.zeros((self._width, *block.shape), block.dtype)
            tangents[:, block.free] = rows[:, block.part]
            found.append(ws.asarray(tangents))
        return found

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return joined(self._values(*self._tensors(x)))

    def linearize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, size = self._tensors(x), self.space.size
        jacobian = np.empty((size, self.data.size)) if self._passes > 1 else None
        for first in range(0, size, self._width):
            residuals, tangents = self._tangents(*values, *self._directions(x, first))
            rows = joined(tangents, (self._width,))
            if jacobian is not None:
                jacobian[first : first + self._width] = rows[: size - first]
        return joined(residuals), rows if jacobian is None else jacobian

    def products(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        size = self.space.size
        if self._eager or self._passes > 1 or size > MOST_FUSED or self.data.size < LEAST_FUSED:
            return None
        residuals, sums = self._products(*self._tensors(x), *self._directions(x, 0))
        lower = np.zeros((size + 1, size + 1))
        lower[np.tril_indices(size + 1)] = joined(sums)
        return joined(residuals), lower + np.tril(lower, -1).T

    def total_and_gradient(self, total: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        """A function of `x` and a scale: the sum of `total(residuals, scale)` and its gradient."""

        def summed(values: Sequence[ws.Tensor], scale: ws.Tensor) -> Any:
            return sum(total(part, scale) for part in self._weighted(*values))

        both = self._program(
            lambda *inputs: ws.value_and_grad(summed)(inputs[:-1], inputs[-1]), ws.asarray(1.0)
        )

        def evaluate(x: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
            values = self.space.tensors(x)
            value, slopes = both(*values.values(), ws.asarray(float(scale)))
            return value.item(), self.space.gather(dict(zip(values, slopes, strict=True)), x)

        return evaluate

    def unweighted(self) -> Self:
        plain = super().unweighted()
        for compiled in ("_values", "_tangents", "_products"):
            plain.__dict__.pop(compiled, None)
        plain._along = plain._derive()
        return plain
