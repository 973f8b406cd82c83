"""The file from which a stopped fit goes on."""

import time
from pathlib import Path
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.fitting.errors import FitError
from wavesim.fitting.space import Space
from wavesim.storage import StorageError, digest

_KIND, _VERSION = "fit checkpoint", 1
_PAUSE_PER_SAVE = 10  # times as long as a save takes


def describe(space: Space, options: dict[str, Any]) -> dict[str, str]:
    """All that decides a search, as a text for each thing that a user could change."""

    def text(value: Any) -> str:
        if isinstance(value, np.ndarray) and not value.ndim:
            return repr(value.item())
        return repr(value) if isinstance(value, str | int | float | None) else f"#{digest(value)}"

    setup = {"the list of parameters": repr([block.name for block in space.blocks])}
    for block in space.blocks:
        given = block.parameter
        facets = {
            "type": f"{block.dtype}{list(block.shape)}",
            "start": given.value,
            "lower bound": given.lower,
            "upper bound": given.upper,
            "fixed option": given.fixed != 0,
            "log option": given.log,
            "scale": given.scale,
        }
        setup |= {f"the {key} of {block.name!r}": text(value) for key, value in facets.items()}
    return setup | {key: text(value) for key, value in options.items()}


class Checkpoint:
    """Reads and writes the state of one search."""

    def __init__(self, path: Path, setup: dict[str, str]) -> None:
        self.path, self._setup = path, setup
        self._next = 0.0

    def read(self) -> dict[str, Any] | None:
        """The saved state, or None if there is no file yet."""
        if not self.path.exists():
            return None
        tree = ws.load(self.path)
        if not isinstance(tree, dict) or str(tree.get("kind")) != _KIND:
            raise StorageError(f"{self.path} is not the checkpoint of a fit. Name another file.")
        if isinstance(version := tree.get("version"), int) and version > _VERSION:
            raise StorageError(
                f"{self.path} is a checkpoint of version {version}, and this wavesim reads up to "
                f"version {_VERSION}. Upgrade wavesim."
            )
        saved, state = tree.get("setup"), tree.get("state")
        if not isinstance(saved, dict) or tree.get("digest") != digest(state):
            raise StorageError(f"{self.path} is not a whole checkpoint. Delete it to start over.")
        changes = []
        for key, now in self._setup.items():
            before = str(saved.get(key, now))
            if before != now:
                shown = not any(
                    text.startswith("#") or not text.isprintable() for text in (before, now)
                )
                changes.append(f"{key} was {before} and is {now}" if shown else f"{key} differs")
        if changes:
            raise self.refusal("; ".join(changes))
        return state

    def refusal(self, change: str) -> FitError:
        return FitError(
            f"Cannot resume from {self.path}, because the problem has changed: {change}. Change it "
            "back, or start over by deleting that file or naming another."
        )

    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def write(self, state: dict[str, Any]) -> None:
        began = time.monotonic()
        header = {"kind": _KIND, "version": _VERSION, "setup": self._setup}
        ws.save(self.path, header | {"state": state, "digest": digest(state)})
        self._next = time.monotonic() + _PAUSE_PER_SAVE * (time.monotonic() - began)
