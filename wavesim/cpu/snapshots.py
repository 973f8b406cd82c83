"""Snapshots that a loop leaves for its gradient, which then need not run it a third time.

A thread keeps only its latest loop's, so that many loops on one tape stay inside one budget.
"""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from wavesim import settings
from wavesim.compiler import schedule
from wavesim.compiler.sweep import storage
from wavesim.core.graph import Params
from wavesim.cpu.program import Array
from wavesim.cpu.workspace import block_bytes, local

NEVER = np.iinfo(np.int64).max
ACTION_WORDS = 4  # Those of the schedule's rows, and whether to restore a snapshot instead.
_tickets = itertools.count(1)


def _schedule(sweep: Params, steps: int, share: float) -> schedule.Schedule:
    options, sizes = settings.current.get(), storage(sweep, block_bytes)
    return schedule.choose(max(int(steps), 0), sizes, options.memory, share / options.sharers)


@dataclasses.dataclass
class _Note:
    ticket: int
    schedule: schedule.Schedule
    due: list[int]  # The steps still to be saved.


def begin(sweep: Params, steps: int, share: float) -> tuple[int, int]:
    """Prepare to save for `sweep`. Gives the ticket, and the first step to save."""
    chosen = _schedule(sweep, steps, share)
    leading = itertools.takewhile(lambda row: not row[2], schedule.actions(chosen).tolist())
    note = _Note(next(_tickets), chosen, [stop for _, stop, _ in leading])
    if not note.due:
        return 0, NEVER
    local.workspace.drop_snapshots()
    local.workspace.note = note
    return note.ticket, note.due.pop(0)


def save(ticket: int, carry: Mapping[int, Array]) -> int:
    """Keep these arrays, by their names. Gives the next step to save."""
    workspace = local.workspace
    note, blocks = workspace.note, {k: int(workspace.frame[a.slot + 1]) for k, a in carry.items()}
    if note is None or note.ticket != ticket:  # A loop inside this one has taken over.
        return NEVER
    if not all(blocks.values()):  # Python's own array may not outlive the call.
        workspace.drop_snapshots()
        return NEVER
    for block in blocks.values():
        workspace.count(block, 1)
    workspace.snapshots.append(blocks)
    return note.due.pop(0) if note.due else NEVER


def actions(sweep: Params, steps: int, share: float, ticket: int) -> np.ndarray:
    """The table for a sweep, which restores the snapshots that go with `ticket` if they suit."""
    workspace, chosen = local.workspace, _schedule(sweep, steps, share)
    table = np.pad(schedule.actions(chosen), ((0, 0), (0, 1)))
    note, saved = workspace.note, workspace.snapshots
    suits = note is not None and (note.ticket, note.schedule) == (ticket, chosen)
    if suits and saved and saved[0].keys() >= set(sweep["names"]):
        table[: len(saved), 0], table[: len(saved), 3] = table[: len(saved), 1], 1
    else:
        workspace.drop_snapshots()
    workspace.note = None
    return table


def restore(carry: Mapping[int, Array]) -> None:
    """Move the earliest snapshot into these slots."""
    workspace = local.workspace
    for name, block in workspace.snapshots.pop(0).items():
        if name in carry:
            workspace.fill_slot(carry[name].slot, block)
        else:
            workspace.count(block, -1)
