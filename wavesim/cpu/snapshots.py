"""What a loop leaves to spare its gradient one run of it: snapshots, or a history that fits whole.

A thread keeps only its latest loop's, so that many loops on one tape stay inside one budget.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from wavesim import settings
from wavesim.autodiff.flat import chosen
from wavesim.compiler import schedule
from wavesim.compiler.sweep import slot_count, storage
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
    kept: Sequence[int] = ()  # The names of what each step of a history holds.


def kept_names(sweep: Params) -> list[int]:
    return chosen(sweep["names"], sweep["kept"])


def saved_names(sweep: Params) -> list[int]:
    return sweep["names"][: len(sweep["names"]) - slot_count(sweep["advance"])]


def begin(sweep: Params, steps: int, share: float) -> tuple[int, int, bool]:
    """The ticket for `sweep`, the first step to save, and whether to keep a history instead."""
    plan = _schedule(sweep, steps, share)
    leading = itertools.takewhile(lambda row: not row[2], schedule.actions(plan).tolist())
    note = _Note(next(_tickets), plan, [stop for _, stop, _ in leading])
    if plan.steps < 2:
        return 0, NEVER, False
    local.workspace.drop_snapshots()
    local.workspace.note = note
    return note.ticket, note.due.pop(0) if note.due else NEVER, not note.due


def _hold(arrays: Iterable[Array]) -> None:
    local.workspace.held_classes = frozenset(array.size_class for array in arrays)


def leave(ticket: int, steps: int, kept: Mapping[int, Array], top: int, *, lasting: bool) -> None:
    """Take over the stack with this `top`, which has these arrays for each of the steps."""
    workspace = local.workspace
    workspace.drop_snapshots()
    workspace.history = int(top)
    workspace.note = _Note(ticket, schedule.Schedule(steps, steps, 0), [], list(kept))
    _hold(kept.values())
    if not lasting:
        workspace.drop_snapshots()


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
    _hold(carry.values())
    return note.due.pop(0) if note.due else NEVER


def actions(sweep: Params, steps: int, share: float, ticket: int) -> tuple[np.ndarray, int]:
    """The table for a sweep, and the top of its history or else zero.

    What was left with `ticket` is taken up if it suits.
    """
    workspace, plan = local.workspace, _schedule(sweep, steps, share)
    rows = schedule.actions(plan)
    table = np.zeros((len(rows), ACTION_WORDS), np.int64)
    table[:, :-1] = rows
    note, saved, top = workspace.note, workspace.snapshots, 0
    suits = note is not None and (note.ticket, note.schedule) == (ticket, plan)
    if suits and note.kept == kept_names(sweep):
        top, workspace.history = workspace.history, 0
    elif suits and saved and saved[0].keys() >= set(saved_names(sweep)):
        table[: len(saved), 0], table[: len(saved), 3] = table[: len(saved), 1], 1
    else:
        workspace.drop_snapshots()
    workspace.note = None
    return table, top


def restore(carry: Mapping[int, Array]) -> None:
    """Move the earliest snapshot into these slots."""
    workspace = local.workspace
    for name, block in workspace.snapshots.pop(0).items():
        if name in carry:
            workspace.fill_slot(carry[name].slot, block)
        else:
            workspace.count(block, -1)
