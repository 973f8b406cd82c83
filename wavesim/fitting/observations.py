"""From what a function returns to weighted residuals: data, weights and gaps."""

import math
from typing import Any, NamedTuple

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.fitting.errors import FitError
from wavesim.fitting.parameters import broadcast, numbers


def check_shapes(model: tuple[int, ...], data: tuple[int, ...], name: str = "observed") -> None:
    if model != data and model != ():
        raise ShapeError(
            f"The model gives the shape {model}, but {name} has the shape "
            f"{data}. Broadcasting them would compare the wrong items. Reshape or ravel one."
        )


def difference(predicted: Any, observed: Any) -> ws.Tensor:
    """`predicted - observed`, for a loss of your own. It is zero where `observed` is NaN.

    The shapes must be equal, unless `predicted` is one number: `(n, 1)` against `(n,)` would
    silently compare every item with every other.
    """
    predicted, observed = ws.asarray(predicted), ws.asarray(observed)
    check_shapes(predicted.shape, observed.shape)
    return ws.where(ws.isnan(observed), 0, predicted - observed)


class Penalised(NamedTuple):
    """A function's `outputs`, and residuals of our own that users do not see among them."""

    outputs: Any
    penalty: Any


class Part:
    """One array of residuals. `used` marks those that count, and is None if all do.

    Complex residuals get one more axis at the end, for their real and imaginary parts.
    """

    def __init__(self, name: str, output: Any, observed: Any, weights: Any) -> None:
        self.name, self.shape = name, output.shape
        self.observed: ws.Tensor | None = None
        self.weights: ws.Tensor | None = None
        self.complex = output.dtype.kind == "c"
        gaps = np.zeros((), bool)
        if observed is not None:
            data = numbers(observed, f"observed{name}", "biufc" if self.complex else "biuf")
            check_shapes(self.shape, data.shape, f"observed{name}")
            self.shape, self.observed, gaps = data.shape, ws.asarray(data), np.isnan(data)
        if weights is not None:
            factors = numbers(weights, f"weights{name}")
            full = broadcast(factors, self.shape, f"weights{name}", "the residuals")
            self._refuse(~(gaps | (np.isfinite(full) & (full >= 0))), full, "weights")
            self.weights, gaps = ws.asarray(factors, ws.float64), gaps | (full == 0)
        if observed is not None:
            self._refuse(np.isinf(data) & ~gaps, data, "observed")
        self.axes = len(self.shape)
        if self.complex:
            self.shape, gaps = (*self.shape, 2), np.stack([gaps, gaps], axis=-1)
        self.used = ~gaps if gaps.any() else None
        self.size = math.prod(self.shape)
        self.count = self.size - int(np.count_nonzero(gaps))

    def series(self, array: np.ndarray, axis: int) -> np.ndarray:
        """`array`, which starts with this shape, with those axes made (time, series).

        A part with no such axis is one series.
        """
        rest = array.shape[len(self.shape) :]
        if not -self.axes <= axis < self.axes:
            return array.reshape(self.size, 1, *rest)
        steps = self.shape[axis % self.axes]
        moved = np.moveaxis(array, axis % self.axes, 0)
        return moved.reshape(steps, self.size // max(steps, 1), *rest)

    def real(self, values: Any) -> ws.Tensor:
        return ws.stack([ws.real(values), ws.imag(values)], axis=-1) if self.complex else values

    def _refuse(self, wrong: np.ndarray, values: np.ndarray, what: str) -> None:
        if wrong.any():
            place = int(np.argmax(wrong))
            raise FitError(
                f"{what}{self.place(place)} is {values.flat[place]}. Weights are 1 / sigma, finite "
                "and not negative. Mark a missing value with NaN in observed=, or with weight 0."
            )

    def place(self, index: int) -> str:
        where = [int(i) for i in np.unravel_index(index, self.shape)]
        return f"{self.name}{where or ''}"

    def residuals(self, output: ws.Tensor) -> ws.Tensor:
        output = ws.astype(output, ws.complex128 if self.complex else ws.float64)
        if self.observed is not None:
            output = output - self.observed
        if self.weights is not None:
            output = output * self.weights
        output = self.real(output)
        # A selection, unlike a product with zero, also drops the NaN of a gap's derivatives.
        return output if self.used is None else ws.where(self.used, output, 0.0)


def _apart(outputs: Any) -> tuple[Any, list[Any]]:
    return (outputs.outputs, [outputs.penalty]) if isinstance(outputs, Penalised) else (outputs, [])


class Observations:
    """All the arrays of residuals, which lie end to end in one vector with zeros in the gaps."""

    def __init__(self, outputs: Any, observed: Any = None, weights: Any = None) -> None:
        outputs, penalties = _apart(outputs)
        leaves, self.structure = ws.tree.flatten(outputs)
        names = ws.tree.paths(self.structure)
        rows = zip(
            names,
            leaves,
            self.for_each(observed, "observed"),
            self.for_each(weights, "weights"),
            strict=True,
        )
        self.shown = [Part(*row) for row in rows]
        self.parts = self.shown + [Part(" of the prior", x, None, None) for x in penalties]
        self.size = sum(part.size for part in self.parts)
        self.count = sum(part.count for part in self.parts)

    def for_each(self, given: Any, what: str) -> list[Any]:
        """`given` for each array. A value that stands for a container serves all its arrays."""

        def visit(structure: ws.tree.Structure, node: Any) -> list[Any]:
            if structure.kind is None:
                return [node]
            children = structure.children
            if isinstance(node, dict) and set(node) == set(structure.keys):
                nodes = [node[key] for key in structure.keys]
            elif (isinstance(node, list | tuple) and len(node) == len(children)) or (
                isinstance(node, np.ndarray | ws.Tensor)
                and node.shape == (len(children),)
                and not structure.keys
            ):
                nodes = list(node)
            elif node is None or ws.tree.flatten(node)[1].kind is None:
                nodes = [node] * len(children)
            else:
                return ws.tree.flatten_like(structure, node, what)
            return [leaf for pair in zip(children, nodes, strict=True) for leaf in visit(*pair)]

        return visit(self.structure, given)

    def residuals(self, outputs: Any) -> list[ws.Tensor]:
        outputs, penalties = _apart(outputs)
        leaves = ws.tree.flatten_like(self.structure, outputs, "The function's result") + penalties
        return [part.residuals(leaf) for part, leaf in zip(self.parts, leaves, strict=True)]

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """The arrays that make up the last axis of `vector`."""
        pieces = np.split(
            vector, np.cumsum([part.size for part in self.parts[:-1]], dtype=int), axis=-1
        )
        pairs = zip(pieces, self.parts, strict=True)
        return [piece.reshape(vector.shape[:-1] + part.shape) for piece, part in pairs]

    def tree(self, vector: np.ndarray) -> Any:
        """`vector` in the containers and shapes of the residuals."""
        arrays = [array.copy() if array.ndim else array.item() for array in self.split(vector)]
        return ws.tree.unflatten(self.structure, arrays[: len(self.shown)])

    def used(self) -> np.ndarray:
        """Which items of the vector count."""
        masks = [np.ones(p.size, bool) if p.used is None else p.used.ravel() for p in self.parts]
        return np.concatenate(masks)

    def measured(self) -> np.ndarray:
        """Which items of the vector count, and are the user's own."""
        return self.used() & (np.arange(self.size) < sum(part.size for part in self.shown))

    def place(self, index: int) -> str:
        """Where an item of the vector is, such as `['a'][3, 0]`."""
        for part in self.parts:
            if index < part.size:
                break
            index -= part.size
        return part.place(index)
