"""Giving loaded dicts their classes back, from a tree of the same structure."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from wavesim.storage.errors import StorageError

Location = tuple[object, ...]


def describe(where: Location) -> str:
    """A place in a tree, as the user would index it."""
    return "tree" + "".join(f"[{key!r}]" for key in where)


def record_fields(value: Any) -> dict[str, Any] | None:
    """The fields of a namedtuple or a dataclass, and None for any other value."""
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def fill_template(like: Any, loaded: Any, where: Location = ()) -> Any:
    """The leaves of `loaded` in the containers of `like`."""
    entries = like if isinstance(like, Mapping) else record_fields(like)
    if entries is not None:
        if not isinstance(loaded, dict) or loaded.keys() != entries.keys():
            raise _mismatch(where, dict(entries), loaded)
        filled = {k: fill_template(item, loaded[k], (*where, k)) for k, item in entries.items()}
        return filled if isinstance(like, Mapping) else _with_fields(like, filled)
    if isinstance(like, list | tuple):
        if not isinstance(loaded, list | tuple) or len(loaded) != len(like):
            raise _mismatch(where, like, loaded)
        items = [fill_template(item, loaded[i], (*where, i)) for i, item in enumerate(like)]
        return items if isinstance(like, list) else tuple(items)
    return loaded


def _with_fields(record: Any, fields: dict[str, Any]) -> Any:
    if hasattr(record, "_replace"):
        return record._replace(**fields)
    # The constructor may not take every field, and __post_init__ has already run on these values.
    record = copy.copy(record)
    for name, value in fields.items():
        object.__setattr__(record, name, value)
    return record


def _mismatch(where: Location, like: Any, loaded: Any) -> StorageError:
    return StorageError(
        f"At {describe(where)} the file has {_outline(loaded)}, and `like` has {_outline(like)}. "
        "Pass a tree with the saved structure, or leave `like` out."
    )


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return f"the keys {list(value)}"
    return f"{len(value)} items" if isinstance(value, list | tuple) else "a single value"
