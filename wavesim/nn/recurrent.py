"""Recurrent cells, and the layer that runs one along a sequence as one compiled loop.

The weights are laid out as in Keras.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.errors import ShapeError
from wavesim.nn import activations
from wavesim.nn.activations import sigmoid
from wavesim.nn.layer import Layer
from wavesim.nn.layers import features, projected
from wavesim.nn.options import count

States = Sequence[ws.Tensor]


class _Cell(Layer):
    _gates, _states = 1, 1

    def __init__(self, units: int, activation: Any = "tanh", **options: Any) -> None:
        super().__init__(**options)
        self.units, self.activation = count("units", units), activations.get(activation)
        self.state_size = [self.units] * self._states

    def build(self, input_shape: Any) -> None:
        width, bias = self._gates * self.units, self._first_bias()
        self.kernel = self.add_weight("kernel", (features(self, input_shape), width))
        self.recurrent_kernel = self.add_weight(
            "recurrent_kernel", (self.units, width), initializer="orthogonal"
        )
        self.bias = self.add_weight("bias", bias.shape, initializer=bias)

    def _first_bias(self) -> np.ndarray:
        return np.zeros(self.units)

    def _mixed(self, inputs: ws.Tensor, hidden: ws.Tensor) -> ws.Tensor:
        return projected(self, inputs, self.kernel) + hidden @ self.recurrent_kernel + self.bias

    def _split(self, x: ws.Tensor) -> list[ws.Tensor]:
        return [x[..., k * self.units : (k + 1) * self.units] for k in range(self._gates)]


class SimpleRNNCell(_Cell):
    """`activation(x @ kernel + state @ recurrent_kernel + bias)`, as output and as next state."""

    def call(self, inputs: ws.Tensor, states: States) -> tuple[ws.Tensor, States]:
        hidden = self.activation(self._mixed(inputs, states[0]))
        return hidden, [hidden]


class GRUCell(_Cell):
    """The gated recurrent unit (Cho and others, 2014), with its reset gate after the product."""

    _gates = 3

    def _first_bias(self) -> np.ndarray:
        return np.zeros((2, 3 * self.units))

    def call(self, inputs: ws.Tensor, states: States) -> tuple[ws.Tensor, States]:
        new = self._split(projected(self, inputs, self.kernel) + self.bias[0])
        old = self._split(states[0] @ self.recurrent_kernel + self.bias[1])
        keep, reset = sigmoid(new[0] + old[0]), sigmoid(new[1] + old[1])
        hidden = keep * states[0] + (1 - keep) * self.activation(new[2] + reset * old[2])
        return hidden, [hidden]


class LSTMCell(_Cell):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with states [hidden, memory]."""

    _gates, _states = 4, 2

    def _first_bias(self) -> np.ndarray:
        return np.repeat([0.0, 1.0, 0.0, 0.0], self.units)  # It starts out remembering.

    def call(self, inputs: ws.Tensor, states: States) -> tuple[ws.Tensor, States]:
        admit, keep, candidate, show = self._split(self._mixed(inputs, states[0]))
        memory = sigmoid(keep) * states[1] + sigmoid(admit) * self.activation(candidate)
        hidden = sigmoid(show) * self.activation(memory)
        return hidden, [hidden, memory]


class RNN(Layer):
    """Runs `output, states = cell(x, states)` along inputs shaped (batch, time, features).

    The cell's `state_size` is the width of its state, or a list of them. A call takes
    `initial_state`, which is zeros by default, and `mask`, shaped (batch, time): where that is
    false, the state and the output stay as they were.

    Args:
        return_sequences: Give every step's output, rather than the last.
        return_state: Give `[output, *states]`.
        go_backwards: Reverse the sequence first.
    """

    def __init__(
        self,
        cell: Any,
        *,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.cell, self.go_backwards = cell, go_backwards
        self.return_sequences, self.return_state = return_sequences, return_state
        if not self.trainable:
            self.trainable = False

    def call(self, inputs: ws.Tensor, initial_state: Any = None, mask: Any = None) -> Any:
        if inputs.ndim != 3 or not inputs.shape[1]:
            raise ShapeError(
                f"{self.name!r} takes (batch, time, features) with a step or more, not the shape "
                f"{inputs.shape}. Add a missing axis with x[None] or x[..., None]."
            )
        if mask is not None and ws.shape(mask) != inputs.shape[:2]:
            raise ShapeError(f"The mask has shape {ws.shape(mask)}, not {inputs.shape[:2]}.")
        start = self._start(inputs, initial_state)
        rows = ws.tree.map(lambda x: ws.moveaxis(x, 1, 0), (inputs, _with_axis(mask)))
        rows = ws.tree.map(lambda x: x[::-1], rows) if self.go_backwards else rows

        def step(carry: Any, row: Any) -> Any:
            output, states = self.cell(row[0], carry[1])
            new = output, _as_list(states)
            if mask is not None:
                new = ws.tree.map(lambda now, then: ws.where(row[1], now, then), new, carry)
            return new, (new[0] if self.return_sequences else None)

        width = getattr(self.cell, "output_size", start[0].shape[-1])
        blank = ws.zeros((len(inputs), width), start[0].dtype)
        (last, states), outputs = ws.scan(step, (blank, start), rows)
        output = ws.moveaxis(outputs, 0, 1) if self.return_sequences else last
        return [output, *states] if self.return_state else output

    def _start(self, inputs: ws.Tensor, initial_state: Any) -> list[ws.Tensor]:
        shapes = [(len(inputs), size) for size in _as_list(self.cell.state_size)]
        if initial_state is None:
            dtype = inputs.dtype if inputs.dtype.kind == "f" else self.dtype
            return [ws.zeros(shape, dtype) for shape in shapes]
        states = [ws.asarray(state) for state in _as_list(initial_state)]
        if (given := [state.shape for state in states]) != shapes:
            raise ShapeError(f"initial_state has the shapes {given}, but {shapes} are needed.")
        return states


def _as_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, list | tuple) else [items]


def _with_axis(mask: Any) -> ws.Tensor | None:
    return None if mask is None else ws.asarray(mask, ws.bool)[..., None]


class SimpleRNN(RNN):
    """An `RNN` of a `SimpleRNNCell`."""

    _cell: type[_Cell] = SimpleRNNCell

    def __init__(self, units: int, activation: Any = "tanh", **options: Any) -> None:
        shared = {key: options.get(key) for key in ("dtype", "seed")}
        super().__init__(self._cell(units, activation, **shared), **options)


class GRU(SimpleRNN):
    """An `RNN` of a `GRUCell`."""

    _cell = GRUCell


class LSTM(SimpleRNN):
    """An `RNN` of an `LSTMCell`."""

    _cell = LSTMCell
