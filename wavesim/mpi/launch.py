"""Joining the other ranks when a launcher started this process, and leaving them in order."""

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from wavesim import devices, world

_SWITCH = "WAVESIM_MPI"
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_PATIENCE = 5.0  # s; a failed rank waits this long for the others before it ends them.


def join() -> None:
    """Join at once, so that a rank that fails or ends early cannot leave the others waiting."""
    told = next((os.environ[name] for name in _SIZES if name in os.environ), "1")
    launched, switch = int(told) if told.isdecimal() else 1, os.environ.get(_SWITCH)
    if switch == "0" or (launched < 2 and switch != "1"):
        return
    alone = f"or set {_SWITCH}=0 for each process to work alone"
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        world.refusal = (
            f"This is one of {launched} ranks, but mpi4py cannot be loaded "
            f"({str(error).splitlines()[0]}). Install wavesim's `mpi` extra and load an MPI "
            f"library, {alone}."
        )
        return
    if MPI.COMM_WORLD.size == 1 < launched:
        library = " ".join(MPI.Get_library_version().splitlines()[0].split()[:4])
        world.refusal = (
            f"The launcher started {launched} ranks, but the MPI library ({library}) sees only "
            f"one, so the two do not match. Use that library's own mpiexec, {alone}."
        )
    elif MPI.COMM_WORLD.size > 1:
        world.current = world.World(MPI)
        from wavesim.mpi.backend import Ranks  # Only now, since it counts this rank's cores.

        devices.ranks = Ranks()
        os.environ[_SWITCH] = "0"  # A child inherits the launcher's variables, but is no rank.
        os.register_at_fork(after_in_child=_forget)
        atexit.register(_leave)
        shown = sys.excepthook
        sys.excepthook = lambda _, error, __: fail(error, lambda e: _show(shown, e))


def _forget() -> None:
    world.current = devices.ranks = None


def _show(hook: Callable[..., Any], error: BaseException) -> None:
    hook(type(error), error, error.__traceback__)


def fail(error: BaseException, report: Callable[[BaseException], None], status: int = 1) -> None:
    """End the job for an error that nothing caught, and `report` it once."""
    ranks, origin = world.current, error.__traceback__
    if ranks is not None and not world.is_known_to_all(error) and not ranks.ended:
        try:
            ranks.meet("failing", error=error, leaving=True, patience=_PATIENCE)
        except BaseException as first:
            if not world.is_known_to_all(first):
                error.add_note(f"(On rank {ranks.rank}.)")
                _abort(ranks, lambda: report(error), status)
            error = first.with_traceback(origin if first is error else None)
    if ranks is None or ranks.rank == 0 or not world.is_known_to_all(error):
        report(error)


def _abort(ranks: world.World, report: Callable[[], None], status: int) -> None:
    time.sleep(min(ranks.rank, 1))  # If rank 0 has failed too, it alone reports.
    with contextlib.redirect_stderr(sys.__stderr__):
        report()
    for stream in (sys.stdout, sys.__stderr__):
        if stream is not None:
            stream.flush()
    time.sleep(0.2)  # The launcher drops output that it has not yet passed on.
    ranks.abort(status)


def _leave() -> None:
    ranks = world.current
    if ranks is None or ranks.ended:
        return
    if ranks.broken:
        _abort(ranks, lambda: None, 1)
    try:
        ranks.meet("at the end of the program", leaving=True)
    except BaseException as error:
        if not world.is_known_to_all(error):
            ranks.abort(1)
        if ranks.rank == 0:
            _show(sys.__excepthook__, error.with_traceback(None))
