"""What a pipeline does to its elements."""

import contextvars
import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import wavesim as ws
from wavesim.core.dispatch import state
from wavesim.data.stage import DataError, Stage, as_element
from wavesim.errors import TracingError
from wavesim.rewriting import with_loops

_DRAWS_A_PASS, _DRAWS_AT_ONCE = 2**40, 4096
_MOST_AHEAD = 1024
_END = object()


class Shuffled(Stage):
    """Sorts by `place + window * uniform`, which a buffer of `window` keys can do as they come."""

    def __init__(self, source: Stage, window: Any, seed: int | None, anew: bool) -> None:
        self.source, self.length, self.anew = source, source.length, anew
        if window == self.length == math.inf:
            raise DataError("A dataset that repeats for ever needs a buffer_size to be shuffled.")
        self.window = min(window, 2**53)
        self.generator = ws.random.Generator(0 if seed is None else seed)
        if seed is None:
            self.generator.state = {"key": ws.random.integers(2**63 - 1), "drawn": 0}

    def _random(self) -> ws.random.Generator:
        """A stream for one pass, so that later ones do not depend on how far this one goes."""
        random = ws.random.Generator(0)
        random.state = start = self.generator.state
        if self.anew:
            self.generator.state = start | {"drawn": start["drawn"] + _DRAWS_A_PASS}
        return random

    def _ranks(self, random: ws.random.Generator, start: int, count: int) -> ws.Tensor:
        places = ws.arange(start, start + count)
        # The first window shares one place, so that data which fits in it comes in any order.
        return ws.where(places < self.window, 0, places) + self.window * random.uniform(size=count)

    def walk(self) -> Iterator[Any]:
        if self.length and self.length <= self.window:  # One sort then does what the buffer would.
            order = ws.argsort(self._ranks(self._random(), 0, self.length)).tolist()
            yield from map(list(self.source.walk()).__getitem__, order)
            return
        random, size = self._random(), min(self.length or math.inf, _DRAWS_AT_ONCE)
        blocks = (self._ranks(random, start, size).tolist() for start in itertools.count(0, size))  # type: ignore[arg-type]
        ranks = itertools.chain.from_iterable(blocks)
        waiting: list[tuple[float, int, Any]] = []
        for place, (key, rank) in enumerate(zip(self.source.walk(), ranks, strict=False)):
            heapq.heappush(waiting, (rank, place, key))
            if len(waiting) >= self.window:
                yield heapq.heappop(waiting)[2]
        yield from (key for _, _, key in sorted(waiting))

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        random, rows = self._random(), self.source.even_rows(wanted + self.window - 1, "shuffle")
        return [rows[ws.argsort(self._ranks(random, 0, len(rows)))]]


class Batched(Stage):
    def __init__(self, source: Stage, size: int, drop_remainder: bool) -> None:
        self.source, self.size, self.least = source, size, size if drop_remainder else 1
        finite = source.length not in (None, math.inf)
        self.length = (source.length + size - self.least) // size if finite else source.length

    def walk(self) -> Iterator[Any]:
        keys = self.source.walk()
        while len(batch := list(itertools.islice(keys, self.size))) >= self.least:
            yield batch

    def read(self, key: Any) -> Any:
        return self.source.read_batch(key)

    read_batch = Stage.read_each

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        rows = self.source.even_rows(wanted * self.size, "batch")
        count, left = divmod(len(rows), self.size)
        full = rows[: count * self.size].reshape((count, self.size, *rows.shape[1:]))
        short = [rows[None, -left:]] if left >= self.least and wanted > count else []
        return [full, *short] if count or not short else short


class Mapped(Stage):
    def __init__(self, source: Stage, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise DataError(f"map takes a function, not a {type(function).__name__}.")
        self.source, self.length, self.function = source, source.length, function

    def read(self, key: Any) -> Any:
        element = self.source.read(key)
        result = with_loops(self.function)(*(element if type(element) is tuple else (element,)))
        return as_element(tuple(result) if isinstance(result, list) else result)

    read_batch = Stage.read_each


class Repeated(Stage):
    def __init__(self, source: Stage, count: Any) -> None:
        self.source, self.count = source, count
        empty = 0 in (count, source.length)
        self.length = 0 if empty else count * source.length if source.length else None
        if count == math.inf and not empty:
            self.length = math.inf

    def walk(self) -> Iterator[Any]:
        for _ in itertools.count() if self.count == math.inf else range(self.count):
            key = _END
            for key in self.source.walk():
                yield key
            if key is _END:
                return

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        if self.length == 0:
            return [ws.arange(0)]
        if self.source.length in (None, math.inf):
            return self.source.rows(wanted)
        if (needed := min(wanted, self.length)) == math.inf:
            raise TracingError("A compiled loop needs a dataset that ends. Add .take(count).")
        count = -(-needed // self.source.length)
        _, rows = ws.scan(
            lambda *_: (None, self.source.even_rows(math.inf, "repeat")), None, length=count
        )
        return [rows.reshape((count * rows.shape[1], *rows.shape[2:]))]


class Sliced(Stage):
    def __init__(self, source: Stage, start: int, stop: Any) -> None:
        self.source, self.start, self.stop = source, start, stop
        self.length = None if source.length is None else max(min(source.length, stop) - start, 0)

    def walk(self) -> Iterator[Any]:
        stop = None if self.stop == math.inf else self.stop
        return itertools.islice(self.source.walk(), self.start, stop)

    def rows(self, wanted: Any) -> list[ws.Tensor]:
        start, stop, parts = self.start, min(self.stop, self.start + wanted), []
        for rows in self.source.rows(stop):
            parts.append(rows[max(start, 0) : max(min(stop, len(rows)), 0)])
            start, stop = start - len(rows), stop - len(rows)
        return [part for part in parts if len(part)] or parts[:1]


class Prefetched(Stage):
    """Its keys are finished elements, except in compiled code, which has nothing to wait for."""

    def __init__(self, source: Stage, ahead: int) -> None:
        self.source, self.length, self.ahead = source, source.length, ahead

    def walk(self) -> Iterator[Any]:
        elements = self.source.elements()
        if state.observers:  # A derivative would not see what another thread computes.
            yield from elements
            return
        context, pool = contextvars.copy_context(), ThreadPoolExecutor(1, "wavesim-prefetch")

        def ask() -> Any:
            return pool.submit(context.run, lambda: next(elements, _END))

        try:
            pending = deque(ask() for _ in range(min(self.ahead, _MOST_AHEAD)))
            while (element := pending.popleft().result()) is not _END:
                pending.append(ask())
                yield element
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def read(self, key: Any) -> Any:
        return self.source.read(key) if ws.is_tracing() else key

    def read_batch(self, keys: Sequence[Any] | ws.Tensor) -> Any:
        return self.source.read_batch(keys) if ws.is_tracing() else self.read_each(keys)
