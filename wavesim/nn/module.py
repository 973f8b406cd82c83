"""`Module`: an object that finds the variables among its attributes."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.core import dispatch
from wavesim.errors import DTypeError, ShapeError
from wavesim.metrics import snake_case
from wavesim.optimizers import TrainingError
from wavesim.rewriting import with_loops

_PLAIN = frozenset({int, float, bool, str, type(None), ws.Tensor, np.ndarray, np.dtype})
_lending = threading.RLock()


def _children(item: Any) -> Any:
    """The keys and values in a container."""
    if isinstance(item, Module):  # A weight is named after its attribute, if it has one.
        return sorted(vars(item).items(), key=lambda entry: entry[0].startswith("_"))
    if isinstance(item, list | tuple):
        return enumerate(item)
    if isinstance(item, Mapping):
        return item.items()
    if isinstance(item, set | frozenset) and any(isinstance(x, ws.Variable | Module) for x in item):
        raise DTypeError("A module cannot keep variables in a set, which has no order. Use a list.")
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        return [(field.name, getattr(item, field.name)) for field in dataclasses.fields(item)]
    return ()


class Module:
    """Holds variables and other modules as attributes, also inside lists, dicts and dataclasses.

    Subclass it, and define whatever methods you like, such as `__call__`.
    """

    _trainable = True
    _frozen: Sequence[ws.Variable] = ()  # Those to make trainable again.

    def __init__(self, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)

    def _parts(self) -> Iterator[tuple[tuple[Any, ...], Any, Module]]:
        """Each module, variable and generator once, with its path and the module that holds it."""
        pending: list[tuple[tuple[Any, ...], Any, Module]] = [((), self, self)]
        seen = set()
        while pending:
            path, item, owner = pending.pop()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, ws.Variable | ws.random.Generator):
                yield path, item, owner
                continue
            if isinstance(item, Module):
                owner = item
                yield path, item, owner
            inside = [((*path, k), v, owner) for k, v in _children(item) if type(v) not in _PLAIN]
            pending += reversed(inside)

    def _by_path(self, kind: type) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for path, item, _ in self._parts():
            if isinstance(item, kind):
                name = "/".join(map(str, path))
                found[f"{name}#{len(found)}" if name in found else name] = item
        return found

    @property
    def submodules(self) -> list[Module]:
        """The modules inside this one, at any depth."""
        return [item for path, item, _ in self._parts() if path and isinstance(item, Module)]

    @property
    def variables(self) -> list[ws.Variable]:
        """Every variable once, in the order of the attributes."""
        return [item for _, item, _ in self._parts() if isinstance(item, ws.Variable)]

    @property
    def trainable_variables(self) -> list[ws.Variable]:
        """The variables that hold floats and are not frozen."""
        return [
            item
            for _, item, owner in self._parts()
            if isinstance(item, ws.Variable)
            and item.trainable
            and owner._trainable
            and item.dtype.kind in "fc"
        ]

    @property
    def non_trainable_variables(self) -> list[ws.Variable]:
        """The other variables."""
        trainable = set(self.trainable_variables)
        return [variable for variable in self.variables if variable not in trainable]

    weights, trainable_weights = variables, trainable_variables

    @property
    def trainable(self) -> bool:
        """Set this to False to freeze everything inside. Compiled functions notice at once."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for _, item, owner in list(self._parts()):
            if isinstance(item, Module):
                item._trainable = bool(trainable)
                if trainable:
                    for variable in vars(item).pop("_frozen", ()):
                        variable.trainable = True
            elif isinstance(item, ws.Variable) and item.trainable and not trainable:
                item.trainable, owner._frozen = False, (*owner._frozen, item)

    def with_weights(
        self, values: Sequence[Any], function: Callable[..., Any] | None = None
    ) -> Callable[..., Any]:
        """This module, or `function`, as it would run with `values` in `trainable_variables`.

        That makes the weights arguments, as `ws.grad` needs. The variables keep their own values.
        """
        variables = self.trainable_variables
        tensors = [ws.asarray(value) for value in _matching(variables, values)]

        def run(*arguments: Any, **options: Any) -> Any:
            with _restored(variables):
                for variable, tensor in zip(variables, tensors, strict=True):
                    variable.assign(tensor)
                return with_loops(self if function is None else function)(*arguments, **options)

        return run

    def get_weights(self) -> list[np.ndarray]:
        """A copy of the values of `variables`."""
        return [variable.numpy() for variable in self.variables]

    def set_weights(self, values: Sequence[Any]) -> None:
        """Assign one value to each of `variables`."""
        variables = self.variables
        for variable, value in zip(variables, _matching(variables, values), strict=True):
            variable.assign(value)

    @property
    def state(self) -> dict[str, Any]:
        """The variables and random streams by path, for `ws.save`. Assign it to restore them."""
        return {
            "variables": {k: v.read() for k, v in self._by_path(ws.Variable).items()},
            "random": {k: v.state for k, v in self._by_path(ws.random.Generator).items()},
        }

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self._check_state(state)
        self._restore(state)

    def _check_state(self, state: Mapping[str, Any]) -> None:
        variables = self._by_path(ws.Variable)
        for part, own in (("variables", variables), ("random", self._by_path(ws.random.Generator))):
            if not isinstance(state, Mapping) or not isinstance(state.get(part), Mapping):
                raise TrainingError("This is not a module's state. Save `module.state` to get one.")
            if odd := sorted(own.keys() ^ state[part].keys()):
                raise TrainingError(
                    f"Only one of the state and the module has {odd[:4]}. Make the module as it "
                    "was when saved, and call it once or build it, so that it has its variables."
                )
        for path, variable in variables.items():
            if (saved := ws.asarray(state["variables"][path])).type != variable.type:
                raise ShapeError(
                    f"The state has {saved.type} for {path!r}, but the module has {variable.type}. "
                    "Build the module with the sizes and dtype that it had when saved."
                )

    def _restore(self, state: Mapping[str, Any]) -> None:
        for path, variable in self._by_path(ws.Variable).items():
            variable.assign(state["variables"][path])
        for path, generator in self._by_path(ws.random.Generator).items():
            generator.state = state["random"][path]

    def save_weights(self, path: Any) -> None:
        """Save `state` with `ws.save`."""
        ws.save(path, self.state)

    def load_weights(self, path: Any) -> None:
        """Restore the `state` that `save_weights` saved."""
        self.state = ws.load(path)


@contextlib.contextmanager
def _restored(variables: Sequence[ws.Variable]) -> Iterator[None]:
    """Undo assignments so that no trace has them, since `vmap` and the like would refuse those."""
    if (trace := dispatch.state.trace) is None:
        with _lending:
            held = [variable._held for variable in variables]
            try:
                yield
            finally:
                for variable, tensor in zip(variables, held, strict=True):
                    variable._held = tensor
        return
    earlier = {v: trace.assigned[v] for v in variables if v in trace.assigned}
    try:
        yield
    finally:
        for variable in variables:
            trace.assigned.pop(variable, None)
        trace.assigned.update(earlier)


def _matching(variables: Sequence[ws.Variable], values: Sequence[Any]) -> Sequence[Any]:
    needed, given = [v.shape for v in variables], [ws.shape(value) for value in values]
    if needed != given:
        raise ShapeError(
            f"The module needs values of the shapes {needed}, not {given}. "
            "If it is not built yet, call it once first."
        )
    return values
