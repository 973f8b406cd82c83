"""The flat vector of free values that an optimiser moves."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.errors import FitError
from wavesim.fitting.parameters import Parameter

Values = dict[str, Any]


def precision_of(dtypes: Iterable[np.dtype]) -> float:
    """The rounding unit of the coarsest floating type among `dtypes`."""
    return float(
        max(np.finfo(dtype).eps for dtype in {*dtypes, np.dtype(float)} if dtype.kind in "fc")
    )


def label(name: str, shape: tuple[int, ...], place: int) -> str:
    """The name of one item of an array, such as `speed[3, 4]`."""
    return f"{name}{[int(i) for i in np.unravel_index(place, shape)]}" if shape else name


class Block:
    """One parameter's share of the vector."""

    def __init__(self, name: str, parameter: Parameter, offset: int) -> None:
        self.name, self.parameter = name, parameter
        self.shape, self.dtype = parameter.value.shape, parameter.value.dtype
        self.free = (parameter.fixed == 0) & (parameter.lower != parameter.upper)
        self.size = int(self.free.sum())
        self.part = slice(offset, offset + self.size)
        self._check()
        self.lower = self._inside(parameter.lower, np.inf)
        self.upper = self._inside(parameter.upper, -np.inf)

    def _inside(self, bound: np.ndarray, inward: float) -> np.ndarray:
        """The nearest bound that the value's dtype can hold, so that rounding cannot cross it."""
        with np.errstate(over="ignore"):
            rounded = bound.astype(self.dtype)
        crossed = rounded < bound if inward > 0 else rounded > bound
        return np.where(crossed, np.nextafter(rounded, inward), rounded)

    def _check(self) -> None:
        given = self.parameter
        value, lower, upper = given.value, given.lower, given.upper
        with np.errstate(over="ignore"):  # A float32 start may be a bound, rounded.
            outside = (value < lower.astype(self.dtype)) | (value > upper.astype(self.dtype))
        faults = {
            "starts at {value}. Give it a finite start.": ~np.isfinite(value),
            "has the bounds ({lower}, {upper}). Give them as (lower, upper).": ~(lower <= upper),
            "has fixed={fixed}. Give True, False or a boolean array.": (given.fixed != 0)
            & (given.fixed != 1),
            "starts at {value}, outside its bounds ({lower}, {upper}). Move the start or widen "
            "the bounds.": outside & (given.fixed == 0),
            "starts at {value}, but log=True needs a start above zero.": (
                self.free & (value <= 0) & given.log
            ),
        }
        if given.scale is not None:
            positive = np.isfinite(given.scale) & (given.scale > 0)
            faults["has a scale that is not a number above zero."] = self.free & ~positive
        for message, wrong in faults.items():
            if wrong.any():
                place = int(np.argmax(wrong))
                items = {"value": value, "lower": lower, "upper": upper, "fixed": given.fixed}
                found = message.format(**{key: a.flat[place] for key, a in items.items()})
                raise FitError(f"The parameter {label(self.name, self.shape, place)!r} {found}")

    def coordinates(self, array: np.ndarray) -> np.ndarray:
        """The free items of `array`, as the optimiser sees them."""
        items = array[self.free].astype(np.float64)
        if not self.parameter.log:
            return items
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(items, 0) / self.parameter.value[self.free])

    def array(self, x: np.ndarray) -> np.ndarray:
        """The whole value at the coordinates `x`."""
        given, items = self.parameter, x[self.part]
        array = given.value.copy()
        with np.errstate(over="ignore"):
            if given.log:
                items = given.value[self.free] * np.exp(items)
                items = np.clip(items, self.lower[self.free], self.upper[self.free])
            array[self.free] = items
        return array

    def spread(self, vector: np.ndarray, fill: Any = 0.0) -> np.ndarray:
        """This block's part of `vector` in the value's shape, with `fill` at fixed items."""
        array = np.full(self.shape, fill)
        array[self.free] = vector[self.part]
        return array

    def plain(self, array: np.ndarray) -> Any:
        """`array` as the user gave the start: a number or an array."""
        if self.shape:
            return array
        return array[()] if array.dtype == np.float32 else array.item()

    def tensor(self, array: np.ndarray) -> ws.Tensor:
        return ws.asarray(array.item() if self.parameter.weak else array)


class Space:
    """The free items of all parameters as one float64 vector, with logarithms where asked."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        if not isinstance(parameters, Mapping) or not all(isinstance(k, str) for k in parameters):
            raise FitError(
                "Give the parameters as a dict from names to starts, such as {'speed': 1.5}, "
                f"not {parameters!r:.60}."
            )
        self.blocks: list[Block] = []
        self.size = 0
        for name, given in parameters.items():
            try:
                parameter = given if isinstance(given, Parameter) else Parameter(given)
            except FitError as error:
                raise FitError(f"For the parameter {name!r}: {error}") from None
            self.blocks.append(Block(name, parameter, self.size))
            self.size += self.blocks[-1].size
        if not self.size:
            raise FitError("There is nothing to fit. Give at least one value that is not fixed.")
        self.moving = [block for block in self.blocks if block.size]
        self.precision = precision_of(block.dtype for block in self.moving)
        self.lower = np.concatenate([b.coordinates(b.lower) for b in self.moving])
        self.upper = np.concatenate([b.coordinates(b.upper) for b in self.moving])
        self.start = self.clip(
            np.concatenate([b.coordinates(b.parameter.value) for b in self.moving])
        )

    def clip(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, self.lower, self.upper)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """The point within the bounds that the parameters can hold, nearest to `x`."""
        x = self.clip(x)
        for block in self.moving:
            if not block.parameter.log:
                with np.errstate(over="ignore"):
                    x[block.part] = x[block.part].astype(block.dtype)
        return x

    def values(self, x: np.ndarray) -> Values:
        """Every parameter at `x`, as Python floats and NumPy arrays."""
        return {block.name: block.plain(block.array(x)) for block in self.blocks}

    def tensors(self, x: np.ndarray) -> dict[str, ws.Tensor]:
        """The parameters that move, at `x`."""
        return {block.name: block.tensor(block.array(x)) for block in self.moving}

    def held(self) -> dict[str, ws.Tensor]:
        """The parameters that are fixed throughout."""
        return {b.name: b.tensor(b.parameter.value) for b in self.blocks if not b.size}

    def slopes(self, x: np.ndarray) -> np.ndarray:
        """The derivative of each free value by its coordinate."""
        slopes = np.ones(self.size)
        for block in self.moving:
            if block.parameter.log:
                slopes[block.part] = block.array(x)[block.free]
        return slopes

    def gather(self, gradients: Mapping[str, Any], x: np.ndarray) -> np.ndarray:
        """A gradient by the values as one by the coordinates."""
        parts = [np.asarray(gradients[block.name])[block.free] for block in self.moving]
        return np.concatenate(parts) * self.slopes(x)

    def magnitudes(self, x: np.ndarray) -> np.ndarray:
        """The change in each coordinate that doubles its value, to first order."""
        sizes = np.abs(x)
        for block in self.moving:
            if block.parameter.log:
                sizes[block.part] = 1.0
        return sizes

    def scales(self, x: np.ndarray, *, itemwise: bool) -> np.ndarray:
        """The size of a large change in each coordinate, or zero where nothing tells it.

        Unless `itemwise`, the items of an array share one, as the cells of a field should.
        """
        sizes, width = self.magnitudes(x), self.upper - self.lower
        for block in self.moving:
            part, given = sizes[block.part], block.parameter.scale
            if given is not None:
                part[:] = given[block.free]
                continue
            part[(part == 0) | (not itemwise)] = part.max()
            room = width[block.part] if itemwise else width[block.part].max()
            part[:] = np.minimum(
                np.where(part == 0, np.where(room < math.inf, room, 0), part), room
            )
        return sizes

    def labels(self) -> list[str]:
        """A name for each coordinate."""
        return [label(b.name, b.shape, int(i)) for b in self.moving for i in np.flatnonzero(b.free)]
