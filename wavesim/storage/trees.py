"""Saving and loading nested values.

The nesting and the plain Python values are one JSON text, and each array is a dataset that the
text names. Loading builds only the types listed here, so a file cannot run code.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import wavesim as ws
from wavesim import mpi
from wavesim.errors import DTypeError
from wavesim.storage.atomic import PathLike, atomic_path
from wavesim.storage.container import NUMERIC_KINDS, create_file, open_file
from wavesim.storage.errors import StorageError, reading_errors
from wavesim.storage.slabs import slabs, source_of
from wavesim.storage.templates import Location, describe, fill_template, record_fields

if TYPE_CHECKING:
    import h5py

_STRUCTURE = "wavesim_structure"
_MAX_DEPTH = 100
_DATASET_BYTES = 4096  # a header and a chunk index


def save(path: PathLike, tree: Any) -> None:
    """Save nested values to an HDF5 file, replacing any earlier file only once this one is whole.

    A tree is made of dicts with str or int keys, lists, tuples, namedtuples and dataclasses. Its
    leaves are None, strings, numbers, NumPy arrays of numbers, tensors and variables. The result
    of a fit is saved as the dict that its `as_tree` gives.
    """
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise DTypeError(f"save(path, tree) takes the path first, not a {type(path).__name__}.")
    arrays: dict[str, Any] = {}
    structure = json.dumps(_encode(tree, (), arrays))
    if all(isinstance(array, np.ndarray) for array in arrays.values()):
        _write(path, structure, arrays)
    else:
        mpi.on_first(lambda: _write(path, structure, arrays))


def _write(path: PathLike, structure: str, arrays: dict[str, Any]) -> None:
    size = len(structure) + sum(array.nbytes + _DATASET_BYTES for array in arrays.values())
    with (
        atomic_path(path, suffix=".tmp") as temporary,
        create_file(temporary, "tree", size) as file,
    ):
        file.create_dataset(_STRUCTURE, data=np.bytes_(structure))
        for name, array in arrays.items():
            # The checksum needs chunks, which scalars and empty arrays cannot have.
            checked = bool(array.shape and array.nbytes)
            dataset = file.create_dataset(name, array.shape, array.dtype, fletcher32=checked)
            for start, slab in slabs(array) if array.nbytes else ():
                dataset[slice(start, start + len(slab)) if checked else ()] = slab


def load(path: PathLike, *, like: Any = None, split: bool = False) -> Any:
    """Load what `save` wrote.

    Namedtuples and dataclasses load as dicts. Pass a tree of the same structure as `like` to get
    its classes back. The template is not changed, and its leaves are ignored. With `split`,
    each MPI rank reads only its own rows of a large tensor.
    """
    path = Path(path)
    with open_file(path, "tree") as file, reading_errors(path):
        try:
            tree = _decode(json.loads(file[_STRUCTURE][()]), dict(file), 0, split)
        except RecursionError:
            raise StorageError(
                f"{path} is nested more than {_MAX_DEPTH} deep. wavesim writes no such file."
            ) from None
    return tree if like is None else fill_template(like, tree)


def _encode(value: Any, where: Location, arrays: dict[str, Any]) -> Any:
    """The JSON form of `value`. Its arrays are added to `arrays`."""
    if len(where) > _MAX_DEPTH:
        raise StorageError(
            f"Cannot save {describe(where[:3])}...: it contains itself, or is nested more than "
            f"{_MAX_DEPTH} deep. Flatten it."
        )
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str):
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        return {"kind": kind, "data": _add_array(value, where, arrays)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, complex):
        return {"kind": "complex", "parts": [value.real, value.imag]}
    if hasattr(value, "as_tree"):
        return _encode(value.as_tree(), where, arrays)
    if (entries := value if isinstance(value, Mapping) else record_fields(value)) is not None:
        items = [[_key(k, where), _encode(v, (*where, k), arrays)] for k, v in entries.items()]
        return {"kind": "dict", "items": items}
    if isinstance(value, list | tuple):
        items = [_encode(item, (*where, i), arrays) for i, item in enumerate(value)]
        return {"kind": "list" if isinstance(value, list) else "tuple", "items": items}
    if isinstance(value, ws.Variable | ws.Tensor):
        node: dict[str, Any] = {"kind": "tensor", "data": _add_array(value, where, arrays)}
        if isinstance(value, ws.Variable):
            node = {**node, "kind": "variable", "name": value.name, "trainable": value.trainable}
        return {**node, "weak": value.weak}
    raise DTypeError(
        f"Cannot save {describe(where)}, a {type(value).__name__}. Convert it to dicts, lists, "
        "strings, numbers or arrays."
    )


def _key(key: object, where: Location) -> str | int:
    if isinstance(key, np.integer):
        return int(key)
    if not isinstance(key, str | int):
        raise DTypeError(f"Cannot save the key {key!r} of {describe(where)}. Use a str or an int.")
    return key


def _add_array(value: Any, where: Location, arrays: dict[str, Any]) -> str:
    """Give an array a dataset, named after its place in the tree for the sake of other tools."""
    if value.dtype.kind not in NUMERIC_KINDS or isinstance(value, np.ma.MaskedArray):
        raise DTypeError(
            f"Cannot save {describe(where)}, a {type(value).__name__} of {value.dtype}. Use a "
            "plain array of numbers, or convert it with .tolist()."
        )
    name = re.sub(r"[^\w.-]", "_", ".".join(map(str, where)), flags=re.ASCII).strip(".") or "value"
    if name in arrays or name == _STRUCTURE:
        name = f"{name}#{len(arrays)}"
    arrays[name] = source_of(value)
    return name


def _decode(node: Any, unread: dict[str, h5py.Dataset], depth: int, split: bool) -> Any:
    """The value of a JSON node. Each dataset is read once, so the file's size bounds the tree's."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    match node:
        case None | str() | int() | float():
            return node
        case {"kind": "complex", "parts": [real, imaginary]}:
            return complex(real, imaginary)
        case {"kind": "dict", "items": items}:
            return {key: _decode(item, unread, depth + 1, split) for key, item in items}
        case {"kind": "list" | "tuple" as kind, "items": items}:
            values = [_decode(item, unread, depth + 1, split) for item in items]
            return values if kind == "list" else tuple(values)
        case {"kind": "array", "data": name}:
            return unread.pop(name)[...]
        case {"kind": "scalar", "data": name}:
            return unread.pop(name)[()]
        case {"kind": "tensor", "data": name, "weak": False} if split and unread[name].shape:
            dataset = unread.pop(name)
            return mpi.from_rows(dataset.shape, dataset.dtype, dataset.__getitem__)
        case {"kind": "tensor" | "variable" as kind, "data": name, "weak": weak}:
            array = unread.pop(name)[...]
            value = array.item() if weak else array
            if kind == "tensor":
                return ws.asarray(value)
            return ws.Variable(value, name=node["name"], trainable=node["trainable"])
    raise ValueError(f"unknown entry {str(node)[:60]}")
