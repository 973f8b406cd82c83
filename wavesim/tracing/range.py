"""`ws.range`: a Python `for` loop as one compiled loop."""

import builtins
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from wavesim.arrays.conversion import with_weakness
from wavesim.core.tensor import Tensor
from wavesim.core.trace import is_tracing
from wavesim.errors import TracingError
from wavesim.tracing.bodies import trip_count
from wavesim.tracing.loop_statements import CompiledIterable, Stretch


class range(CompiledIterable):
    """Like the built-in `range`, but a `for` over it inside `ws.function` is one compiled loop.

    The names that the body assigns are carried from trip to trip, and must keep their shapes.
    The bounds may be integer tensors. Outside compiled code it is an ordinary range.
    """

    def __init__(self, start: Any, stop: Any = None, step: int = 1) -> None:
        self.start: Any = 0 if stop is None else start
        self.stop: Any = start if stop is None else stop
        self.step = operator.index(step)
        if self.step == 0:
            raise ValueError("The step of a range must not be zero.")
        for bound in (self.start, self.stop):
            trip_count(bound)

    def __len__(self) -> int:
        return len(builtins.range(self.start, self.stop, self.step))

    def __repr__(self) -> str:
        return f"ws.range({self.start}, {self.stop}, {self.step})"

    def __iter__(self) -> Iterator[int]:
        if is_tracing():
            raise TracingError(
                "ws.range compiles only as `for i in ws.range(n):`, in a function whose source "
                "Python can find: not in a comprehension, generator, enumerate or zip, nor in code "
                "from exec, standard input or a file edited since. Use ws.scan, or the built-in "
                "range, which unrolls."
            )
        return iter(builtins.range(self.start, self.stop, self.step))

    def stretches(self) -> Iterable[Stretch]:
        known = not any(hasattr(bound, "read") for bound in (self.start, self.stop))
        count = len(self) if known else -((trip_count(self.start) - self.stop) // self.step)

        def item(number: Any) -> Any:
            index = self.start + self.step * number
            return with_weakness(index, True) if isinstance(index, Tensor) else index

        return [(count, item)]
