"""The processes that one launcher started, and how they talk without ever hanging on an error.

All run the same program. Before they work together they meet, and so find out whether one has
failed, has ended, or has come to do something else.
"""

import contextlib
import os
import pickle
import time
import traceback
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from wavesim.errors import RankError

Messages = Iterable[tuple[int, np.ndarray]]  # The other rank, and a dense array.

_EAGER_WAIT, _LONGEST_NAP = 1e-3, 5e-3  # s
_ALIKE = "Every rank must run the same steps on the same values"
_APART = "To give each rank work of its own, use ws.map, or ws.options(mpi=False)."


class World:
    """`neighbours` is the number of ranks on this machine, and `sharers` those on our cores."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._comm.rank, self._comm.size
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        others = self._comm.Split_type(mpi.COMM_TYPE_SHARED).allgather(cores)
        self.neighbours, self.sharers = len(others), sum(bool(cores & c) for c in others)
        self.ended = False  # Whether a rank has left, so that no meeting can follow.
        self.broken = False  # Whether a message is under way that will never be waited for.

    def wait(self, requests: Sequence[Any], patience: float = np.inf) -> None:
        """MPI's own wait would hold the core, and hear no signal."""
        began, self.broken = time.monotonic(), True
        while not self._mpi.Request.Testall(requests):
            if (waited := time.monotonic() - began) > patience:
                raise TimeoutError
            time.sleep(0 if waited < _EAGER_WAIT else min(waited / 50, _LONGEST_NAP))
        self.broken = False

    def meet(
        self,
        task: str,
        values: int = 0,
        *,
        error: BaseException | None = None,
        leaving: bool = False,
        patience: float = np.inf,
    ) -> None:
        """Wait for all the others. If any brings an `error`, all raise it.

        They must come for one `task`, and with one checksum of their `values`.
        """
        if self.ended or self.broken:
            raise RankError(f"Rank {self.rank} is {task}, but the others have stopped.")
        marks = np.array([zlib.crc32(task.encode()), values])
        failed = (self.size - self.rank) * (error is not None)
        most = np.array([failed, leaving, *marks, *-marks], np.int64)
        self.wait([self._comm.Iallreduce(self._mpi.IN_PLACE, most, self._mpi.MAX)], patience)
        self.ended = bool(most[1])
        if most[0]:
            self._raise(error, self.size - int(most[0]))
        if most[2] != -most[4]:
            tasks = self._comm.allgather(task)
            other = next(rank for rank, theirs in enumerate(tasks) if theirs != tasks[0])
            parted = f"Rank 0 is {tasks[0]}, while rank {other} is {tasks[other]}."
            raise _known_to_all(RankError(f"{parted} {_ALIKE}. {_APART}"))
        if most[3] != -most[5]:
            advice = f"{_ALIKE}, so seed any random numbers. {_APART}"
            raise _known_to_all(RankError(f"The ranks are {task} from different values. {advice}"))

    def _raise(self, own: BaseException | None, rank: int) -> NoReturn:
        error, trace = self._comm.bcast(_portable(own) if rank == self.rank else None, rank)
        if own is not None and rank == self.rank:
            raise _known_to_all(own)
        error.add_note(f"(On rank {rank}.)")
        raise _known_to_all(error) from RankError(f"Rank {rank} failed.\n{trace}")

    def together[T](self, task: str, work: Callable[[], T]) -> T:
        """Do this rank's own `work`, which sends nothing. If any rank's raises, all do."""
        failure = None
        try:
            result = work()
        except Exception as error:
            failure = error
        self.meet(task, error=failure)
        return result

    def first(self, value: Any) -> Any:
        """Rank 0's `value`. As with all that follow, the ranks must have just met."""
        return self._comm.bcast(value)

    def each[T](self, value: T) -> list[T]:
        return self._comm.allgather(value)

    def exchange(self, sent: Messages, received: Messages) -> None:
        """Two ranks must list their messages in one order."""
        requests = [self._comm.Irecv(_bytes(array), rank) for rank, array in received]
        self.wait(requests + [self._comm.Isend(_bytes(array), rank) for rank, array in sent])

    def combined(self, part: np.ndarray, combine: Callable[..., Any]) -> np.ndarray:
        """Every rank's `part`, combined in pairs. All get the same bits."""
        total, gap = np.array(part, order="C"), 1
        while gap < self.size and not self.rank % gap:
            if self.rank % (2 * gap):
                self.exchange([(self.rank - gap, total)], [])
            elif self.rank + gap < self.size:
                self.exchange([], [(self.rank + gap, other := np.empty_like(total))])
                with np.errstate(all="ignore"):
                    combine(total, other, out=total)
            gap *= 2
        self.wait([self._comm.Ibcast(_bytes(total))])
        return total

    def abort(self, status: int) -> None:
        self._comm.Abort(status)


def _bytes(array: np.ndarray) -> np.ndarray:
    return array.reshape(-1, copy=False).view(np.uint8)


def _portable(error: Any) -> tuple[BaseException, str]:
    trace = "".join(traceback.format_exception(error))
    with contextlib.suppress(Exception):
        return pickle.loads(pickle.dumps(error)), trace
    return RankError(f"{type(error).__name__}: {error}"), trace


def _known_to_all(error: BaseException) -> BaseException:
    vars(error)["known_to_all_ranks"] = True
    return error


def is_known_to_all(error: BaseException) -> bool:
    return "known_to_all_ranks" in vars(error)


current: World | None = None  # None in a process that runs alone.
refusal = ""  # Why the ranks that were launched cannot work together.


def joined() -> World | None:
    if refusal:
        raise RankError(refusal)
    return current
