"""`TensorArray`: rows written one at a time, in compiled loops too."""

import operator
import weakref
from typing import Any

from wavesim.arrays.conversion import ArrayLike, asarray
from wavesim.arrays.creation import zeros
from wavesim.arrays.shaping import stack
from wavesim.core.dispatch import state
from wavesim.core.tensor import Tensor
from wavesim.core.trace import back_in
from wavesim.core.variable import Variable
from wavesim.errors import ShapeError, TracingError


class TensorArray:
    """`size` rows of one shape. Those that are never written are zeros.

    Unlike TensorFlow's, it changes in place, so a write is never lost for want of rebinding.
    With `dynamic_size` it grows as it is written, which compiled code cannot do.
    """

    def __init__(
        self,
        dtype: Any = None,
        size: int = 0,
        *,
        dynamic_size: bool = False,
        element_shape: Any = None,
    ) -> None:
        self._dtype, self._size, self._grows = dtype, operator.index(size), dynamic_size
        self._shape = None if element_shape is None else tuple(element_shape)
        # Eager code keeps its rows apart, since each write to one tensor would copy them all.
        self._rows: dict[int, Tensor] = {}
        self._stored: list[Variable] = []
        self._home = weakref.ref(state.trace) if state.trace else lambda: None

    def size(self) -> int:
        """The number of rows."""
        return self._size

    def write(self, index: ArrayLike, value: ArrayLike) -> TensorArray:
        """Set a row, and return this array."""
        row = asarray(value, self._dtype)
        if self._shape not in (None, row.shape):
            raise ShapeError(f"This TensorArray has rows of shape {self._shape}, not {row.shape}.")
        self._shape, self._dtype = row.shape, row.dtype
        if state.trace is None and not self._stored:
            self._size = max(self._size, operator.index(index) + 1) if self._grows else self._size
            self._rows[range(self._size)[index]] = row
            return self
        if self._grows:
            raise TracingError(
                "A TensorArray cannot grow in compiled code. Give it the largest size that it "
                "may need in place of dynamic_size, and count the rows that you write."
            )
        stored = self._variable()
        stored.assign(stored.at[index].set(row))
        return self

    def read(self, index: ArrayLike) -> Tensor:
        """One row."""
        if state.trace is None and not self._stored:
            return self._rows.get(range(self._size)[index], zeros(self._row_shape(), self._dtype))
        return self._variable()[index]

    def stack(self) -> Tensor:
        """All the rows as one tensor."""
        if self._stored:
            return self._stored[0].read()
        blank = zeros(self._row_shape(), self._dtype)
        rows = [self._rows.get(index, blank) for index in range(self._size)]
        return stack(rows) if rows else zeros((0, *blank.shape), blank.dtype)

    def _row_shape(self) -> tuple[int, ...]:
        if self._shape is None:
            raise ShapeError("A TensorArray that is read before any write needs an element_shape.")
        return self._shape

    def _variable(self) -> Variable:
        if not self._stored:
            # It belongs where the array was made, however deep in loops its first use is.
            with back_in(self._home()):
                shape = (self._size, *self._row_shape())
                start = self.stack() if self._rows else zeros(shape, self._dtype)
                self._stored.append(Variable(start, trainable=False))
            if state.trace is not None:
                state.trace.made_variables = True
        return self._stored[0]
