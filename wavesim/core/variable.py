"""The variable: the one thing that changes."""

import contextlib
from collections.abc import Iterator
from typing import Any

from wavesim.core import dtypes
from wavesim.core.concrete import peek
from wavesim.core.deferring import Pending, deferrable
from wavesim.core.dispatch import state
from wavesim.core.operand import FUNCTIONS, Operand
from wavesim.core.tensor import Tensor
from wavesim.errors import DTypeError, ShapeError


class Variable(Operand):
    """A cell that holds a tensor of one shape and dtype, and stands for it in array code.

    A gradient tape watches every `trainable` variable by itself. Compiled functions read the
    current value on each call, and their assignments take effect in program order.
    """

    __slots__ = ("__weakref__", "_held", "dtype", "name", "shape", "trainable", "weak")

    def __init__(
        self, value: Any, *, dtype: Any = None, name: str | None = None, trainable: bool = True
    ) -> None:
        tensor = FUNCTIONS["asarray"](value, dtype)
        self.shape, self.dtype, self.weak = tensor.shape, tensor.dtype, tensor.weak
        self.name, self.trainable = name, trainable
        self._held: Tensor = FUNCTIONS["_alias"](tensor, self.weak)
        if (trace := state.trace) is not None:
            trace.created.add(self)
            trace.assigned[self] = self._held
            # It outlives the trace if it is state made on first use, such as an optimiser's.
            if (known := peek(tensor)) is not None:
                self._held = Tensor(known, self.weak)

    def read(self) -> Tensor:
        trace = state.trace
        if state.graph is not None:
            raise Pending(state.graph, f"Inside a Graph, {self.label}")
        tensor = self._held if trace is None else trace.current_value(self)
        for observer in state.observers:
            observer.notice(self, tensor)
        return tensor

    @property
    def device(self) -> str:
        """Where the value that it holds is."""
        return self._held.device

    def _has_device(self) -> bool:
        return state.trace is None

    @deferrable
    def assign(self, value: Any) -> Variable:
        """Hold `value` from now on. It must have this variable's shape and fit its dtype."""
        return self._assign(value)

    def _assign(self, value: Any) -> Variable:
        tensor = self._fitted(value)
        if state.observers or state.graph is not None:
            self.read()
        self._hold(tensor)
        return self

    @deferrable
    def assign_add(self, change: Any) -> Variable:
        """Add `change` to the value."""
        return self._assign(FUNCTIONS["add"](self.read(), change))

    @deferrable
    def assign_sub(self, change: Any) -> Variable:
        """Subtract `change` from the value."""
        return self._assign(FUNCTIONS["subtract"](self.read(), change))

    @contextlib.contextmanager
    def holding(self, tensor: Tensor) -> Iterator[None]:
        """Stand for `tensor` inside a `with` block. Only an assignment in there outlasts it."""
        trace = state.trace
        before = self._held if trace is None else trace.assigned.get(self)
        self._hold(tensor)
        try:
            yield
        finally:
            if tensor is (self._held if trace is None else trace.assigned[self]):
                if before is not None:
                    self._hold(before)
                elif trace is not None:
                    del trace.assigned[self]

    def _hold(self, tensor: Tensor) -> None:
        if state.trace is None:
            self._held = tensor
        else:
            state.trace.assigned[self] = tensor

    def _fitted(self, value: Any) -> Tensor:
        tensor = FUNCTIONS["asarray"](value)
        if tensor.shape != self.shape:
            raise ShapeError(
                f"Cannot assign shape {tensor.shape} to {self.label}, of shape {self.shape}. "
                "Reshape or broadcast the value, or make a new Variable."
            )
        if tensor.dtype != self.dtype:
            if not dtypes.can_hold(self.dtype, tensor):
                raise DTypeError(
                    f"Cannot assign {tensor.dtype} values to {self.label}, which holds "
                    f"{self.dtype}. Convert with ws.astype, or make the Variable from floats."
                )
            tensor = FUNCTIONS["astype"](tensor, self.dtype)
        # Its own tensor object, so that a tape can tell it from others with the same value.
        return FUNCTIONS["_alias"](tensor, self.weak)

    @property
    def label(self) -> str:
        """What messages call this variable."""
        return "the Variable" if self.name is None else f"Variable {self.name!r}"

    def __iadd__(self, change: Any) -> Tensor:
        raise TypeError(
            f"`+=` and the like would replace {self.label} by a plain tensor. "
            "Use assign, assign_add or assign_sub."
        )

    __isub__ = __imul__ = __itruediv__ = __iadd__

    def __repr__(self) -> str:
        name = "" if self.name is None else f", name={self.name!r}"
        return f"Variable({self._held}, dtype={self.dtype}{name})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self._held, self.name, self.trainable)


def _rebuild(tensor: Tensor, name: str | None, trainable: bool) -> Variable:
    return Variable(tensor, name=name, trainable=trainable)
