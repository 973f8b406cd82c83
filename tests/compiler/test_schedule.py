"""Checkpoint schedules, replayed on integers."""

import functools

import pytest

from wavesim.compiler.schedule import Schedule, Storage, actions, choose


def replay(schedule):
    """The steps in the order reversed, how many were only advanced, and the most snapshots."""
    stack, order, advanced, most = [0], [], 0, 0
    for start, stop, reverse in actions(schedule).tolist():
        assert stack[-1] == start
        most = max(most, len(stack) - 1 - reverse)
        if reverse:
            assert stop - stack.pop() <= schedule.segment
            order += reversed(range(start, stop))
        else:
            stack.append(stop)
            advanced += stop - start
    return order, advanced, most


@functools.cache
def fewest_advances(steps, spare):
    if steps == 1 or spare == 0:
        return steps * (steps - 1) // 2
    splits = range(1, steps)
    return min(
        k + fewest_advances(k, spare) + fewest_advances(steps - k, spare - 1) for k in splits
    )


@pytest.mark.parametrize("snapshots", [0, 1, 2, 5])
def test_schedules_are_complete_and_as_short_as_a_search_finds(snapshots):
    for steps in range(1, 60):
        schedule = Schedule(steps, 1, snapshots)
        order, advanced, most = replay(schedule)
        assert order == list(reversed(range(steps)))
        assert most <= snapshots
        assert advanced == fewest_advances(steps, snapshots)
        assert schedule.sweeps == pytest.approx(1 + advanced / steps)


@pytest.mark.parametrize("steps", [0, 1, 7, 1000, 20_000])
@pytest.mark.parametrize("budget", [60, 500, 10**4, 10**9])
def test_the_choice_stays_inside_the_budget(steps, budget):
    storage = Storage(snapshot=8, step=4, working=20)
    schedule = choose(steps, storage, budget, 1.0)
    order, _, most = replay(schedule)
    assert order == list(reversed(range(steps)))
    assert most * storage.snapshot + schedule.segment * storage.step <= budget - storage.working
