"""ws.save and ws.load."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

import h5py
import numpy as np
import pytest

import wavesim as ws
from wavesim.errors import DTypeError
from wavesim.storage import StorageError


class Point(NamedTuple):
    x: float
    y: object


@dataclass(frozen=True)
class Setup:
    points: list
    label: str = field(init=False, default="plain")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.h5"


@pytest.mark.parametrize(
    "tree",
    [
        None,
        {"z": 1, "a/b": 2, "": 3, ".": 4, 5: 5, "5": 6, "kind": "dict", "items": []},
        [(), [], {}, (None,), [[True, 1, 1.0]]],
        [2**100, -0.0, float("nan"), float("-inf"), 0.1, 1 - 2j],
        ["", "ü\0\n", "\udcff", "x" * 100_000],
        [np.float32(0.1), np.float64(2), np.bool_(True), np.array(3, np.int8)],
        {"a.b": np.arange(3), "a": {"b": np.ones(2, bool)}, "": np.array([1j])},
        {"wavesim_structure": np.zeros((0, 3)), "columns": np.arange(6.0).reshape(2, 3).T},
    ],
    ids=lambda tree: ascii(tree)[:30],
)
def test_values_types_and_order_survive(path, tree):
    ws.save(path, tree)
    assert repr(ws.load(path)) == repr(tree)


def test_tensors_and_variables_survive(path):
    values = np.float32([1, 2])
    frozen = ws.Variable(values, name="w", trainable=False)
    ws.save(path, [ws.asarray(values), frozen, ws.Variable(0.5), ws.asarray(np.float64(0.5))])
    tensor, variable, weak, strong = ws.load(path)
    assert type(tensor) is ws.Tensor
    assert (type(variable), variable.name, variable.trainable) == (ws.Variable, "w", False)
    np.testing.assert_array_equal(tensor.numpy(), values, strict=True)
    np.testing.assert_array_equal(variable.numpy(), values, strict=True)
    assert ((weak * tensor).dtype, (strong * tensor).dtype) == (np.float32, np.float64)


def test_records_load_as_dicts_or_into_a_template(path):
    setup = Setup([Point(1.0, {"k": 2})])
    object.__setattr__(setup, "label", "changed")
    ws.save(path, setup)
    assert ws.load(path) == {"points": [{"x": 1.0, "y": {"k": 2}}], "label": "changed"}
    template = Setup([Point(0.0, {"k": 0})])
    loaded = ws.load(path, like=template)
    assert loaded == setup
    assert type(loaded.points[0]) is Point
    assert template == Setup([Point(0.0, {"k": 0})])
    with pytest.raises(StorageError, match=r"tree\['points'\] the file has 1 items.* 2 items"):
        ws.load(path, like=Setup([0, 0]))


def test_other_tools_find_arrays_by_name(path):
    ws.save(path, {"layers": [{"w": np.eye(2)}]})
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["layers.0.w"], np.eye(2))


@pytest.mark.parametrize(
    "value", [print, {1, 2}, np.array([None]), np.ma.masked_all(2), {(1, 2): 3}], ids=type
)
def test_an_unsavable_value_is_named_and_the_earlier_file_stays(path, value):
    ws.save(path, "earlier")
    with pytest.raises(DTypeError, match=r"tree\['a'\]\[1\]"):
        ws.save(path, {"a": [np.ones(3), value]})
    assert ws.load(path) == "earlier"


def test_a_tree_that_contains_itself_is_refused(path):
    tree = []
    tree.append(tree)
    with pytest.raises(StorageError, match="contains itself"):
        ws.save(path, tree)


def test_a_failed_write_keeps_the_earlier_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    ws.save(path, "earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(StorageError, match=r"state\.h5: No space left"):
        ws.save(path, "later")
    assert ws.load(path) == "earlier"
    assert os.listdir(path.parent) == [path.name]


def test_saving_through_a_link_keeps_the_link_and_the_mode(path):
    ws.save(path, 1)
    path.chmod(0o600)
    link = path.with_name("latest.h5")
    link.symlink_to(path)
    ws.save(link, 2)
    assert (ws.load(path), link.is_symlink(), path.stat().st_mode & 0o777) == (2, True, 0o600)


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(StorageError, match="folder"):
        ws.save(tmp_path, 1)
