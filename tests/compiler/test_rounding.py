"""A value that meets a jump rounds as in NumPy, and so alike in every nest."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws

SIZE = 5000


@pytest.fixture
def near_jumps(rng):
    """`start + rate * time` is a whole number, if the product is rounded first."""
    rate, time = rng.uniform(1, 100, SIZE), rng.uniform(0.5, 1, SIZE)
    return rng.integers(1, 4, SIZE) - rate * time, rate, time


def test_an_index_and_its_weight_agree_on_the_cell(near_jumps):
    def interpolated(table, start, rate, time):
        x = start + rate * time
        cell, weight = ws.floor(x).astype(int), x - ws.floor(x)
        return (1 - weight) * table[cell] + weight * table[cell + 1] - rate * time

    assert_close(ws.function(interpolated)(np.arange(9.0), *near_jumps), near_jumps[0])


def test_a_mask_and_its_opposite_cover_each_cell_once(near_jumps):
    def counts(start, rate, time):
        x = start + rate * time
        above = ws.sum(x >= 2)
        return above + ws.sum(ws.where(x < 2, 1 + (rate * time < -above), 0))

    assert ws.function(counts)(*near_jumps).item() == SIZE


def test_neighbours_agree_on_the_flux_between_them(near_jumps):
    def balance(start, rate, time):
        flux = ws.floor(start + rate * time)
        return flux[1:] - flux[:-1] + (rate * time)[1:], flux[0] - flux[-1]

    change, through_ends = ws.function(balance)(*near_jumps)
    sources = (near_jumps[1] * near_jumps[2])[1:]
    assert np.rint(change.numpy() - sources).sum() == -through_ends.item()


def test_the_largest_item_is_found_again(near_jumps):
    def largest(start, rate, time):
        x = (start + rate * time).reshape(-1, 50)
        return ws.where(x == x.max(1, keepdims=True), (rate * time).reshape(-1, 50), 0)

    assert ws.function(largest)(*near_jumps).numpy().any(axis=1).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_that_cancel_leave_zero(dtype, rng):
    def edges(x, y):
        height = ws.sqrt((x * x - y * y) / 2)
        return height, ws.sign(x * 3 - y * 3), ws.acos(1 + (y * 7 - x * 7) * 1e6)

    x = rng.uniform(1, 2, SIZE).astype(dtype)
    assert not np.any(ws.function(edges)(x, x.copy()))


def test_zero_less_zero_keeps_its_side_of_a_branch_cut():
    angle = ws.function(lambda y: ws.atan2(ws.zeros_like(y) - y, -1.0))(np.zeros(SIZE))
    assert_close(angle, np.full(SIZE, np.pi))
