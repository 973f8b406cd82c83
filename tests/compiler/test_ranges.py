"""Indices whose range is known, and the division of integers."""

import numpy as np
import pytest
from support import assert_close

import wavesim as ws
from wavesim.compiler.ranges import narrowed
from wavesim.core.dispatch import replay
from wavesim.core.trace import trace_graph

INTEGERS = ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"]


def awkward(dtype, rng, count=40):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = [low, low + 1, high - 1, high, *range(max(low, -8), 9)]
    return np.append(np.array(ends, dtype), rng.integers(low, high, count, dtype, endpoint=True))


def test_clipped_and_wrapped_indices_need_no_check(rng):
    def sample(xp, table, i):
        low, turned = xp.clip(i, 0, 9), i % 11
        near = table[(turned + 1) % 11] - table[(turned - 1) % 11] + table[turned - 11]
        return table[low] * table[low + 1] + near + table[i % 8] * table[2 * low // 3]

    table, i = rng.standard_normal(11), awkward("int64", rng)
    compiled = ws.function(lambda table, i: sample(ws, table, i))
    assert compiled.explain(table, i).count("\n") == 1
    assert_close(compiled(table, i), sample(np, table, i))


@pytest.mark.parametrize(
    "index",
    [
        lambda i: ws.clip(i, 0, 10) + 1,
        lambda i: -1 - i % 12,
        lambda i: ws.minimum(ws.clip(i.astype("int8"), 0, 5) + 125, 10),
        lambda i: ws.maximum(i, 0),
    ],
    ids=["past the end", "before the start", "overflowed", "open at one end"],
)
def test_an_index_that_may_stray_is_still_checked(index):
    with pytest.raises(IndexError, match="out of bounds"):
        ws.function(lambda table, i: table[index(i)])(np.ones(11), np.arange(20))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_narrowing_changes_no_value(dtype, rng):
    """The narrowed graph runs in NumPy, so hundreds of programs need no compiling."""
    steps = [
        lambda x, y, k: x + y,
        lambda x, y, k: x - y,
        lambda x, y, k: x * y,
        lambda x, y, k: k - x,
        lambda x, y, k: x * k,
        lambda x, y, k: -x,
        lambda x, y, k: x & y,
        lambda x, y, k: x % k,
        lambda x, y, k: x % y,
        lambda x, y, k: x // y,
        lambda x, y, k: x // k,
        lambda x, y, k: ws.clip(x, k // 3, k),
        lambda x, y, k: ws.where((x < k) & ~(y >= k), x, y),
        lambda x, y, k: ws.where((x > y) | (x <= k), x, k),
        lambda x, y, k: x.astype("int8").astype(dtype),
        lambda x, y, k: (x > k).astype(dtype) + ((x > k) + (y > k)).astype(dtype),
        lambda x, y, k: x.astype(bool).astype(dtype) + y.max(),
    ]

    def program(seed, x, y):
        choices, made = np.random.default_rng(seed), [x % 7, ws.clip(y, 1, 100), x]
        for _ in range(12):
            step, first, second = choices.integers([len(steps), len(made), len(made)])
            k = int(choices.choice([0, 1, 2, 5, 7, 8, 64, 100, 127]))
            made.append(steps[step](made[first], made[second], k))
        return made

    given = [ws.asarray(rng.permutation(np.tile(awkward(dtype, rng), 8))) for _ in range(2)]
    for seed in range(40):
        graph = trace_graph(lambda x, y, s=seed: program(s, x, y), [x.type for x in given])
        with np.errstate(all="ignore"):
            assert_close(replay(narrowed(graph), given), replay(graph, given))


def test_integers_divide_as_in_numpy(rng):
    pairs = [np.meshgrid(awkward(dtype, rng), awkward(dtype, rng)) for dtype in INTEGERS]

    def divided(pairs):
        return [(x // y, x % y) for x, y in pairs]

    with np.errstate(all="ignore"):
        assert_close(ws.function(divided)(pairs), divided(pairs))
