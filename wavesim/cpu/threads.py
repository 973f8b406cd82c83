"""Sharing a kernel's tasks among threads.

The workers live in native code, each watching a desk of its own. They spin for a moment after a
job and then sleep on a lock. The caller takes back any job that its worker has not begun, so a
sleeping or busy core never delays it. One caller has the crew at a time; others work alone.
"""

import atexit
import ctypes
import os
import threading
from typing import Any

import numpy as np

from wavesim.cpu.addressing import word
from wavesim.cpu.native import call_at, flush_denormals, native, put, relax, replace_if, shared_word

MOST_THREADS = 512
_DESK = 128  # Bytes; desks share no cache line. The crew's own words take the place of desk 0.
_TAKEN, _SIZE, _ACQUIRE, _RELEASE, _HELD = range(5)
_STATE, _FUNCTION, _A, _B, _C, _D, _ASLEEP, _LOCK, _RESTING = range(9)
_IDLE, _OPEN, _BEGUN, _CLOSED = range(4)
_SPINS = 1 << 14


@native
def hire(crew: int, threads: int) -> int:
    """Take the crew if it is free, and say how many threads this caller has."""
    threads = min(threads, word(crew, _SIZE))
    return threads if threads > 1 and replace_if(crew, _TAKEN, 0, 1) else 1


@native
def dismiss(crew: int) -> None:
    replace_if(crew, _TAKEN, 1, 0)


@native
def _take_job(desk: int) -> None:
    if shared_word(desk, _STATE) == _OPEN and replace_if(desk, _STATE, _OPEN, _BEGUN):
        call_at(
            word(desk, _FUNCTION), word(desk, _A), word(desk, _B), word(desk, _C), word(desk, _D)
        )
        replace_if(desk, _STATE, _BEGUN, _IDLE)


@native
def share_out(crew: int, parts: int, function: int, a: int, b: int, tasks: int) -> None:
    """Call `function(a, b, first, last)` on `parts` runs of the tasks, and wait for them all."""
    for part in range(1, parts):
        desk = crew + part * _DESK
        put(desk, _RESTING, 0)
        put(desk, _FUNCTION, function)
        put(desk, _A, a)
        put(desk, _B, b)
        put(desk, _C, tasks * part // parts)
        put(desk, _D, tasks * (part + 1) // parts)
        replace_if(desk, _STATE, _IDLE, _OPEN)
        if shared_word(desk, _ASLEEP) and replace_if(desk, _ASLEEP, 1, 0):
            call_at(word(crew, _RELEASE), word(desk, _LOCK), 0, 0, 0)
    call_at(function, a, b, 0, tasks // parts)
    for part in range(1, parts):
        _take_job(crew + part * _DESK)
    for part in range(1, parts):
        spins = 0
        while shared_word(crew + part * _DESK, _STATE) == _BEGUN:
            relax()
            spins += 1
            if spins > _SPINS:  # The worker may be waiting for this very core.
                call_at(word(crew, _ACQUIRE), word(crew, _HELD), 20, 0, 0)


@native
def work(crew: int, part: int) -> int:
    flush_denormals()
    desk, spins = crew + part * _DESK, 0
    while True:
        state = shared_word(desk, _STATE)
        if state == _CLOSED:
            return 0
        relax()
        spins += 1
        if state != _IDLE:
            _take_job(desk)
            spins = 0
        elif spins > _SPINS or shared_word(desk, _RESTING):
            replace_if(desk, _ASLEEP, 0, 1)
            # Whoever clears the flag decides: if the caller did, it also releases the lock.
            if shared_word(desk, _STATE) == _IDLE or not replace_if(desk, _ASLEEP, 1, 0):
                call_at(word(crew, _ACQUIRE), word(desk, _LOCK), -1, 0, 0)
            spins = 0


def _python_function(name: str, *arguments: type) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))


# Python's own locks are portable, and native code may use them without holding the interpreter.
_new_lock = _python_function("PyThread_allocate_lock")
_acquire = _python_function(
    "PyThread_acquire_lock_timed", ctypes.c_void_p, ctypes.c_longlong, ctypes.c_int
)
_release = _python_function("PyThread_release_lock", ctypes.c_void_p)


def _held_lock() -> int:
    lock = _new_lock()
    _acquire(lock, 0, 0)
    return lock


class Crew:
    """The worker threads of this process, started as they are first needed."""

    def __init__(self) -> None:
        memory = np.zeros((MOST_THREADS + 1) * _DESK // 8, np.int64)
        aligned = memory[-memory.ctypes.data % _DESK // 8 :][: MOST_THREADS * _DESK // 8]
        self._desks = aligned.reshape(MOST_THREADS, -1)
        self.address = self._desks.ctypes.data
        self._start_afresh()
        atexit.register(self._close)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._threads: list[threading.Thread] = []
        self._growing = threading.Lock()
        self.size = 1
        self._desks[:] = 0
        functions: list[Any] = [ctypes.cast(f, ctypes.c_void_p).value for f in (_acquire, _release)]
        self._desks[0, [_SIZE, _ACQUIRE, _RELEASE, _HELD]] = 1, *functions, _held_lock()

    def grow(self, size: int, worker: Any) -> None:
        """Have `size` threads, counting the caller. Each new one calls `worker(crew, part)`."""
        with self._growing:
            for part in range(self.size, min(size, MOST_THREADS)):
                self._desks[part, _LOCK] = _held_lock()
                thread = threading.Thread(
                    target=worker, args=(self.address, part, 0, 0), name="wavesim", daemon=True
                )
                thread.start()
                self._threads.append(thread)
                self._desks[0, _SIZE] = self.size = part + 1

    def rest(self) -> None:
        """Have the workers sleep at once, and leave their cores to a library's own threads."""
        self._desks[1 : self.size, _RESTING] = 1

    def _close(self) -> None:
        """Stop the workers before the interpreter frees the code that they run."""
        self._desks[0, _SIZE] = 1
        for desk, thread in zip(self._desks[1:], self._threads, strict=False):
            desk[_STATE] = _CLOSED
            _release(int(desk[_LOCK]))
            thread.join(timeout=1)
