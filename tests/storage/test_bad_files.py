"""A file that is damaged, foreign or unsafe gives a clear error from either reader."""

import json

import h5py
import numpy as np
import pytest

from wavesim.storage import FrameWriter, StorageError, load, open_frames, save

VALUES = np.arange(1000.0)


@pytest.fixture
def tree(tmp_path):
    save(tmp_path / "tree.h5", {"u": VALUES})
    return tmp_path / "tree.h5"


@pytest.fixture
def frames(tmp_path):
    fields = {"u": (VALUES.shape, float)}
    with FrameWriter(tmp_path / "frames.h5", fields=fields, axes={}, times=[0]) as writer:
        writer.write({"u": VALUES})
    return writer.path


@pytest.fixture(params=[("tree", load), ("frames", open_frames)], ids=["tree", "frames"])
def file_and_reader(request):
    name, read = request.param
    return request.getfixturevalue(name), read


def external_link(file):
    file["u"] = h5py.ExternalLink("other.h5", "u")


def external_storage(file):
    file.create_dataset("u", (4,), "u1", external=[("other.bin", 0, 4)])


def virtual_dataset(file):
    layout = h5py.VirtualLayout((4,), float)
    layout[:] = h5py.VirtualSource("other.h5", "u", (4,))
    file.create_virtual_dataset("u", layout)


def absurd_size(file):
    file.create_dataset("u", (10**6, 10**6), float, chunks=(10, 10))


def endless_group(file):
    file["u"] = file["/"]


def missing_dataset(file):
    file.attrs["note"] = "u is gone"


def newer_version(file):
    file.attrs["wavesim_format_version"] = 99


def no_stamp(file):
    del file.attrs["wavesim_kind"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (external_link, "link to another file"),
        (external_storage, "data in another file"),
        (virtual_dataset, "data in another file"),
        (absurd_size, "declares 8,000,000,000,000 bytes"),
        (endless_group, "not an array"),
        (missing_dataset, "damaged"),
        (newer_version, "version 99.*Upgrade"),
        (no_stamp, "did not write"),
    ],
)
def test_edited_file(file_and_reader, edit, message):
    path, read = file_and_reader
    with h5py.File(path, "r+") as file:
        del file["u"]
        edit(file)
    with pytest.raises(StorageError, match=message):
        read(path)


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_cut_off_file(file_and_reader, kept):
    path, read = file_and_reader
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content))])
    with pytest.raises(StorageError, match=r"cut off|not an HDF5 file"):
        read(path)


@pytest.mark.parametrize("read", [load, open_frames])
def test_missing_file(tmp_path, read):
    with pytest.raises(FileNotFoundError, match="no file at"):
        read(tmp_path / "absent.h5")


def test_the_other_kind_of_file_names_its_reader(tree, frames):
    with pytest.raises(StorageError, match=r"wavesim\.load"):
        open_frames(tree)
    with pytest.raises(StorageError, match="open_frames"):
        load(frames)


def test_a_flipped_bit_in_an_array_is_noticed(tree):
    content = bytearray(tree.read_bytes())
    content[content.index(VALUES.tobytes()) + 100] ^= 1
    tree.write_bytes(content)
    with pytest.raises(StorageError, match="damaged"):
        load(tree)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ("[" * 100_000, "nested"),
        ('{"kind": "list", "items": [' * 200 + "]}" * 200, "nested"),
        ('{"kind": "pickle"}', "damaged"),
        (json.dumps({"kind": "list", "items": [{"kind": "array", "data": "u"}] * 2}), "damaged"),
    ],
    ids=["deep text", "deep tree", "unknown kind", "one array twice"],
)
def test_bad_structure(tree, structure, message):
    with h5py.File(tree, "r+") as file:
        del file["wavesim_structure"]
        file["wavesim_structure"] = np.bytes_(structure)
    with pytest.raises(StorageError, match=message):
        load(tree)
