"""Datasets."""

import threading

import h5py
import numpy as np
import pytest

import wavesim as ws
from wavesim.data import DataError, Dataset, pad_sequences
from wavesim.errors import ShapeError, TracingError
from wavesim.storage import StorageError


def listed(dataset):
    return [ws.tree.map(lambda x: x.tolist(), element) for element in dataset]


def test_a_pipeline_keeps_rows_together_and_knows_its_length():
    rows = np.arange(5)
    data = Dataset.from_tensor_slices((rows, {"twice": 2 * rows}))
    rows[:] = 0
    data = data.map(lambda x, more: x + more["twice"]).repeat(2).skip(1).batch(4).prefetch()
    assert listed(data) == listed(data) == [[3, 6, 9, 12], [0, 3, 6, 9], [12]]
    assert len(data) == 3
    assert listed(Dataset.range(3).repeat().batch(2, drop_remainder=True).take(2)) == [
        [0, 1],
        [2, 0],
    ]
    assert listed(Dataset.range(0).repeat()) == []


def test_shuffles_are_seeded_fresh_each_pass_and_resumable(tmp_path):
    data, other = Dataset.range(50).shuffle(50, seed=1), Dataset.range(50).shuffle()
    first = listed(data)
    ws.save(tmp_path / "order.h5", data.state)
    other.state = ws.load(tmp_path / "order.h5")
    assert sorted(first) == list(range(50)) != first
    assert first == listed(Dataset.range(50).shuffle(50, seed=1)) != listed(data) == listed(other)
    fixed = Dataset.range(50).shuffle(50, reshuffle_each_iteration=False)
    assert listed(fixed) == listed(fixed)


def test_a_shuffle_is_even_and_keeps_to_its_buffer():
    data = Dataset.from_generator(lambda: range(3)).shuffle(3, seed=0)
    _, counts = np.unique([listed(data) for _ in range(300)], axis=0, return_counts=True)
    assert (len(counts), counts.min() > 30) == (6, True)
    moves = np.array(listed(Dataset.range(200).shuffle(10, seed=0))) - np.arange(200)
    assert 3 < abs(moves).max() < 10


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda data: data.shuffle(4, seed=0).batch(3).map(lambda x: 2 * x).prefetch(),
        lambda data: data.shuffle(seed=0).repeat().batch(3).skip(1).take(5),
    ],
)
def test_a_compiled_loop_sees_the_eager_elements_on_every_call(pipeline):
    def digest(data):
        total = 0
        for batch in data:
            total = 31 * total + ws.sum(batch * ws.arange(1, len(batch) + 1))
        return total

    compiled, (first, second) = ws.function(digest), (pipeline(Dataset.range(10)) for _ in "ab")
    digests = [compiled(first).item() for _ in range(2)]
    assert digests == [digest(second).item() for _ in range(2)]
    assert (len(set(digests)), compiled.trace_count) == (2, 1)
    with pytest.raises(TracingError, match="dataset that ends"):
        compiled(Dataset.range(3).repeat())
    with pytest.raises(TracingError, match="Loop over the dataset in Python"):
        compiled(Dataset.from_generator(list))


def test_an_error_in_the_prefetch_thread_arrives_in_its_turn():
    threads, seen = set(), []

    def failing(x):
        threads.add(threading.current_thread())
        return 1 // (2 - x.item())

    with pytest.raises(ZeroDivisionError):
        for element in Dataset.range(5).map(failing).prefetch(4):
            seen.append(element.item())
    assert seen == [0, 1]
    next(iter(Dataset.range(2).repeat().map(failing).prefetch(4)))
    for thread in threads:
        thread.join(5)
    assert [thread.is_alive() for thread in threads] == [False, False]


def test_gradients_pass_through_a_prefetched_map():
    def total(gain):
        return sum(Dataset.range(4).map(lambda x: gain * x).batch(2).prefetch()).sum()

    assert ws.grad(total)(1.0).item() == 6


def test_hdf5_rows_stream_as_arrays_would(tmp_path, rng):
    x, y = rng.normal(size=(11, 2)), np.arange(11)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("train/x", data=x.astype(">f8"), compression="gzip")
        file["y"] = y
    streamed = Dataset.from_hdf5(tmp_path / "rows.h5", ("train/x", "y"))
    held = Dataset.from_tensor_slices((x, y))
    assert listed(streamed) == listed(held)
    assert listed(streamed.repeat(2).shuffle(8, seed=0).batch(5)) == listed(
        held.repeat(2).shuffle(8, seed=0).batch(5)
    )
    with h5py.File(tmp_path / "rows.h5", "a") as file:  # The passes have let go of it.
        del file["y"]
    with pytest.raises(StorageError, match=r"no 'y'.*train"):
        listed(streamed)


@pytest.mark.parametrize("name", ["link", "group/x", "soft", "stored", "virtual", "huge", "text"])
def test_hdf5_arrays_that_reach_outside_or_overstate_are_refused(tmp_path, name):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["x"] = np.ones(4)
    with h5py.File(tmp_path / "bad.h5", "w") as file:
        file["link"], file["group"] = h5py.ExternalLink(other, "x"), h5py.ExternalLink(other, "/")
        file["soft"], file["text"] = h5py.SoftLink("/link"), ["a", "b"]
        file.create_dataset("stored", (4,), "u1", external=[(other, 0, 4)])
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(other, "x", (4,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("huge", (10**6, 10**6), "f8", chunks=True, compression="gzip")
    with pytest.raises(StorageError, match="is refused"):
        Dataset.from_hdf5(tmp_path / "bad.h5", name)


def test_sequences_are_padded_and_cut():
    reviews = np.array([[1, 2, 3], [4], []], dtype=object)
    with pytest.raises(TypeError, match="pad_sequences"):
        Dataset.from_tensor_slices(reviews)
    assert pad_sequences(reviews, 2).tolist() == [[2, 3], [0, 4], [0, 0]]
    assert pad_sequences(reviews, 2, padding="post", truncating="post")[:2].tolist() == [
        [1, 2],
        [4, 0],
    ]


def test_mistakes_are_named():
    with pytest.raises(DataError, match="batch_size"):
        Dataset.range(3).batch(0)
    with pytest.raises(DataError, match="buffer_size"):
        Dataset.range(3).repeat().shuffle()
    with pytest.raises(ShapeError, match="one shape"):
        listed(Dataset.range(3).batch(2).batch(2))
    with pytest.raises(TracingError, match="for batch in dataset"):
        ws.function(lambda: sum(Dataset.range(3)))()
