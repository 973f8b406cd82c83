"""The user's function as a vector of residuals with its Jacobian."""

import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

import wavesim as ws
from wavesim import settings
from wavesim.core.graph import Value
from wavesim.core.trace import Trace
from wavesim.errors import ShapeError
from wavesim.fitting.errors import FitError
from wavesim.fitting.observations import Observations
from wavesim.fitting.parameters import numbers
from wavesim.fitting.space import Space, precision_of
from wavesim.rewriting import with_loops
from wavesim.tracing.traced import Traced

_MOST_DIRECTIONS = 32
_MEMORY = 512 << 20
_LIVE_ARRAYS = 8  # How many of its largest arrays a function is taken to need at one time.


def as_tensors(outputs: Any) -> Any:
    """What a function of the parameters returned, as a tree of real tensors."""

    def convert(leaf: Any) -> ws.Tensor:
        if np.dtype(getattr(leaf, "dtype", type(leaf))).kind == "c":
            raise FitError(
                "The function returned complex values. Return their real and imaginary parts, "
                "as in (z.real, z.imag)."
            )
        if isinstance(leaf, ws.Tensor | ws.Variable):
            return ws.asarray(leaf)
        return ws.asarray(numbers(leaf, "What the function returns"))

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

    def unweighted(self) -> "Model":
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

        self._function = self._compile(outputs, start)
        self.outputs = self._outline()
        types = ws.tree.leaves(self.outputs)
        if not self._eager:
            graph = self._function.graph
            types += [value for node in graph.nodes for value in node.outputs]
            for output in graph.outputs:
                _refuse_outer_difference(output)
        self.data = Observations(self.outputs, observed, weights)
        self.precision = max(space.precision, precision_of(type.dtype for type in types))
        self.accuracy = self.precision**0.8
        largest = max([math.prod(t.shape) * t.dtype.itemsize for t in types], default=0)
        room = (settings.current.get().memory or _MEMORY) // max(1, _LIVE_ARRAYS * largest)
        self.passes = math.ceil(space.size / min(_MOST_DIRECTIONS, max(1, room)))
        self._width = math.ceil(space.size / self.passes)

    def prepared(self) -> "ExactModel":
        """This model, once its derivative has been traced, which shows that it has one."""
        _ = self._tangents
        return self

    def _tensors(self, x: np.ndarray) -> list[ws.Tensor]:
        return list(self.space.tensors(x).values())

    def _compile(self, function: Callable[..., Any], examples: list[ws.Tensor]) -> Any:
        if self._eager:
            return lambda values: function(*values)
        # Unlike ws.function, a bare trace is never made again, and a trial that blows up is not
        # run a second time to find out where.
        return Traced(function, examples, None, examples)

    def _outline(self) -> Any:
        """Arrays with the shapes and dtypes of the function's results, which take no memory."""
        with contextlib.nullcontext() if self._eager else Trace():
            outputs = self._function(self._start)
        return ws.tree.map(lambda y: np.broadcast_to(np.zeros((), y.dtype), y.shape), outputs)

    def _weighted(self, *values: ws.Tensor) -> list[ws.Tensor]:
        return self.data.residuals(self._function(values))

    @cached_property
    def _values(self) -> Any:
        return self._compile(self._weighted, self._start)

    @cached_property
    def _tangents(self) -> Any:
        count = len(self._start)

        def tangents(*inputs: ws.Tensor) -> Any:
            along = ws.vmap(lambda *direction: ws.jvp(self._weighted, inputs[:count], direction))
            values, slopes = along(*inputs[count:])
            return [value[0] for value in values], slopes

        return self._compile(tangents, self._start + self._directions(np.ones(self.space.size), 0))

    def _directions(self, slopes: np.ndarray, first: int) -> list[ws.Tensor]:
        """Each parameter's tangents along the next coordinates. Those past the last are zero."""
        rows = np.eye(self._width, self.space.size, first) * slopes
        found = []
        for block in self.space.moving:
            tangents = np.zeros((self._width, *block.shape), block.dtype)
            tangents[:, block.free] = rows[:, block.part]
            found.append(ws.asarray(tangents))
        return found

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return joined(self._values(self._tensors(x)))

    def linearize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes, size = self._tensors(x), self.space.slopes(x), self.space.size
        jacobian = np.empty((size, self.data.size)) if self.passes > 1 else None
        for first in range(0, size, self._width):
            residuals, tangents = self._tangents(values + self._directions(slopes, first))
            rows = joined(tangents, (self._width,))
            if jacobian is not None:
                jacobian[first : first + self._width] = rows[: size - first]
        return joined(residuals), rows if jacobian is None else jacobian

    def total_and_gradient(self, total: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        """A function of `x` and a scale: the sum of `total(residuals, scale)` and its gradient."""

        def summed(values: Sequence[ws.Tensor], scale: ws.Tensor) -> Any:
            return sum(total(part, scale) for part in self._weighted(*values))

        both = self._compile(
            lambda scale, *values: ws.value_and_grad(summed)(values, scale),
            [ws.asarray(1.0), *self._start],
        )

        def evaluate(x: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
            values = self.space.tensors(x)
            value, slopes = both([ws.asarray(float(scale)), *values.values()])
            return value.item(), self.space.gather(dict(zip(values, slopes, strict=True)), x)

        return evaluate

    def unweighted(self) -> Model:
        plain = super().unweighted()
        for compiled in ("_values", "_tangents"):
            plain.__dict__.pop(compiled, None)
        return plain


def _refuse_outer_difference(value: Value) -> None:
    """Raise if `value` is, but for a factor, a column minus a flat array of the same length."""
    while len(value.shape) == 2 and value.shape[0] == value.shape[1] > 1 and value.node:
        node, count = value.node, value.shape[0]
        if node.op.name in ("add", "subtract"):
            if {given.shape for given in node.inputs} == {(count, 1), (count,)}:
                raise ShapeError(
                    f"The residuals have the shape {value.shape}, because arrays of the shapes "
                    f"({count}, 1) and ({count},) were broadcast against each other. Ravel the first."
                )
            return
        square = [given for given in node.inputs if given.shape == value.shape]
        if len(square) != 1 or node.op.name not in ("multiply", "divide", "negative"):
            return
        value = square[0]
