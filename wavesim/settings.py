"""`ws.options`: how compiled code runs, and the limits of the machine that it defaults to."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path

from wavesim import devices, world

_UNITS = {"": 1, "b": 1}
for _power, _prefix in enumerate("kmgt", start=1):
    _UNITS |= {f"{_prefix}b": 1000**_power, f"{_prefix}ib": 1024**_power}


@dataclasses.dataclass(frozen=True)
class Options:
    memory: int | None = None
    threads: int | None = None
    eager: bool = False
    device: str | None = None
    mpi: bool = True
    sharers: int = 1  # How many threads are running items that share the memory budget.


current: ContextVar[Options] = ContextVar("wavesim.options", default=Options())  # noqa: B039


@contextlib.contextmanager
def options(
    *,
    memory: int | str | None = None,
    threads: int | None = None,
    eager: bool | None = None,
    device: str | None = None,
    mpi: bool | None = None,
) -> Iterator[None]:
    """Change how compiled code runs inside a `with` block, in this thread.

    Args:
        memory: The budget of a loop's gradient, in bytes or as text such as "256MiB".
        threads: How many threads the kernels use. The default is every core the process may use.
        eager: Run compiled functions and loops line by line, for debugging.
        device: "cuda" or "cpu": where tensors are made and all work runs, wherever its inputs are.
        mpi: False has each MPI rank work alone, and so lets them do different things.
    """
    chosen = current.get()
    if memory is not None:
        chosen = dataclasses.replace(chosen, memory=_parse_bytes(memory))
    if threads is not None:
        if not isinstance(threads, Integral) or threads < 1:
            raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}.")
        chosen = dataclasses.replace(chosen, threads=int(threads))
    if eager is not None:
        chosen = dataclasses.replace(chosen, eager=bool(eager))
    if device is not None:
        chosen = dataclasses.replace(chosen, device=devices.checked(device))
    if mpi is not None:
        chosen = dataclasses.replace(chosen, mpi=bool(mpi))
    with using(chosen):
        yield


@contextlib.contextmanager
def using(chosen: Options) -> Iterator[None]:
    token = current.set(chosen)
    try:
        yield
    finally:
        current.reset(token)


def _parse_bytes(size: int | str) -> int:
    amount = 0.0
    if isinstance(size, Real):
        amount = float(size)
    elif match := re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", str(size).lower()):
        amount = float(match[1]) * _UNITS.get(match[2], 0)
    if not 1 <= amount < 2**63:
        raise ValueError(
            f'memory must be a number of bytes or a size such as "256MiB" or "2GB", not {size!r}.'
        )
    return int(amount)


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024 or unit == "GiB":
            break
        count /= 1024
    return f"{count:.4g} {unit}"


def _control_group(*names: str) -> list[int]:
    """The numbers in the files of a Linux container's limits; empty where there is no limit."""
    try:
        words = [
            word for name in names for word in Path("/sys/fs/cgroup", name).read_text().split()
        ]
        return [number for number in (int(word) for word in words) if number > 0]
    except OSError, ValueError:
        return []


def usable_cores() -> int:
    """The cores that this process may use, by its affinity, its container and other ranks."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _control_group("cpu.max") or _control_group(
        "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    sharers, neighbours = (
        (world.current.sharers, world.current.neighbours) if world.current else (1, 1)
    )
    limits = [quota[0] // quota[1] // neighbours] if len(quota) == 2 else []
    return max(1, min([(cores or 1) // sharers, *limits]))


_cores_at_first = functools.cache(usable_cores)  # Asking the system takes longer than a small call.


def threads() -> int:
    """How many threads work may use here."""
    return current.get().threads or _cores_at_first()


def usable_memory() -> int:
    """The bytes that this process may use: the least of the machine's, container's and its own."""
    limits = _control_group("memory.max") + _control_group("memory/memory.limit_in_bytes")
    if os.name == "posix":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits = [limit // (world.current.neighbours if world.current else 1) for limit in limits]
        limits += [
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        ]
    return min((limit for limit in limits if limit > 0), default=4 << 30)
