"""`Layer`: a module that makes its weights when it first sees its input."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

import wavesim as ws
from wavesim.arrays.conversion import asarray
from wavesim.core.deferring import deferrable
from wavesim.core.signatures import signature_of
from wavesim.errors import TracingError
from wavesim.nn.initializers import initial_value
from wavesim.nn.module import Module
from wavesim.nn.options import count
from wavesim.optimizers import TrainingError
from wavesim.random import at_once
from wavesim.rewriting import with_loops


class _Context(threading.local):
    """What a layer hands to those inside it. Layers hold it, so compiled functions watch it."""

    def __init__(self) -> None:
        self.training = False
        self.seeds: np.random.SeedSequence | None = None  # While a layer is being built.

    def __reduce__(self) -> str:
        return "_context"


_context = _Context()
_called: ContextVar[list[Layer] | None] = ContextVar("wavesim.nn.called", default=None)


def new_seed() -> int:
    """A seed that follows from `ws.random.seed`, and that is the same eagerly and compiled."""
    if _context.seeds is not None:
        return int(_context.seeds.spawn(1)[0].generate_state(1)[0])
    if ws.is_tracing():
        raise TracingError(
            "A layer made inside compiled code would be made anew on each call, and never learn. "
            "Make it outside, or in the __init__ or build of another layer."
        )
    with at_once():
        return ws.random.integers(2**62).item()


@contextlib.contextmanager
def layers_called() -> Iterator[list[Layer]]:
    called: list[Layer] = []
    token = _called.set(called)
    try:
        yield called
    finally:
        _called.reset(token)


def call_in_mode(function: Any, inputs: Any, training: Any) -> Any:
    """`function(inputs)`, with `training` for the layers in it, and for itself if it takes that."""
    if type(function).__call__ is Layer.__call__:
        return function(inputs, training=training)
    outer, _context.training = _context.training, training
    try:
        options = {"training": training} if _takes_training(function) else {}
        return with_loops(function)(inputs, **options)
    finally:
        _context.training = outer


def _takes_training(function: Callable[..., Any]) -> bool:
    try:
        return "training" in signature_of(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


_call_takes_training = functools.lru_cache(maxsize=256)(_takes_training)


def _once(build: Callable[..., None]) -> Callable[..., None]:
    """`build`, which runs once, seeds the layers that it makes, and keeps a frozen layer so."""

    @functools.wraps(build)
    def build_once(self: Layer, *arguments: Any, **options: Any) -> None:
        if self.built:
            return
        outer = _context.seeds
        if outer is None or outer.entropy != self._seed:  # Else this is super().build().
            _context.seeds = np.random.SeedSequence(self._seed)
        try:
            with_loops(build)(self, *arguments, **options)
        finally:
            _context.seeds = outer
        self.built = True
        if not self.trainable:
            self.trainable = False

    return build_once


class Layer(Module):
    """A module that is called. Subclasses define `call`, and `build` if they need input shapes.

    `layer(x, training=True)` reaches every layer inside, and each `call` that takes `training`.

    Args:
        dtype: Of the weights, to which floats that come in are converted. By default the weights
            take the dtype of the first input, or float32 if that holds no floats.
        trainable: False freezes the layer.
        seed: Of its first weights. By default it is drawn from `ws.random`.
        input_shape: Of one example, for the first layer of a `Sequential` to be built at once.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
        seed: int | None = None,
        input_shape: Sequence[int] | None = None,
    ) -> None:
        super().__init__(name)
        self._fixed_dtype = dtype is not None
        self.dtype = np.dtype(ws.float32 if dtype is None else dtype)
        self.built = type(self).build is Layer.build
        self._seed = new_seed() if seed is None else count("seed", seed, 0)
        self._added: tuple[ws.Variable, ...] = ()
        self._trainable, self._context, self._input_shape = trainable, _context, input_shape

    def __init_subclass__(cls) -> None:
        if "build" in vars(cls):
            cls.build = _once(cls.build)  # type: ignore[method-assign]

    def add_weight(
        self,
        name: str | None = None,
        shape: Sequence[int] = (),
        *,
        initializer: Any = "glorot_uniform",
        dtype: Any = None,
        trainable: bool = True,
    ) -> ws.Variable:
        """A new variable. `initializer` is a name, an array, or a function `(shape, dtype)`."""
        seed = [self._seed, len(self._added)]
        value = initial_value(initializer, tuple(shape), dtype or self.dtype, seed)
        label = f"{self.name}/{name or len(self._added)}"
        variable = ws.Variable(value, name=label, trainable=trainable and self.trainable)
        self._added += (variable,)
        if trainable and not self.trainable:
            self._frozen = (*self._frozen, variable)
        return variable

    def build(self, input_shape: Any) -> None:
        """Make the weights for inputs of this shape, in which None stands for any size."""
        if type(self).build is Layer.build:
            self(ws.zeros([1 if size is None else size for size in input_shape], self.dtype))

    def call(self, *arguments: Any, **options: Any) -> Any:
        """What the layer computes."""
        raise NotImplementedError(f"{type(self).__name__} must define call(self, inputs).")

    @deferrable
    def __call__(
        self, inputs: Any, *arguments: Any, training: bool | None = None, **options: Any
    ) -> Any:
        if "_context" not in vars(self):
            raise TrainingError(f"{type(self).__name__}.__init__ must call super().__init__().")
        inputs = self._converted(inputs)
        if not self.built:
            self._build_for(inputs)
        if (called := _called.get()) is not None:
            called.append(self)
        outer = _context.training
        _context.training = outer if training is None else training
        try:
            if _call_takes_training(type(self).call):
                options["training"] = _context.training
            return with_loops(self.call)(inputs, *arguments, **options)
        finally:
            _context.training = outer

    def _converted(self, inputs: Any) -> Any:
        if type(inputs) is not ws.Tensor:
            if isinstance(inputs, list | tuple | dict) and not _only_numbers(inputs):
                return ws.tree.map(self._converted, inputs)
            inputs = asarray(inputs)
        if self._fixed_dtype and inputs.dtype.kind == "f":
            return ws.astype(inputs, self.dtype)
        return inputs

    def _build_for(self, inputs: Any) -> None:
        floats = [x.dtype for x in ws.tree.leaves(inputs) if x.dtype.kind == "f"]
        if floats and not self._fixed_dtype:
            self.dtype = np.result_type(*floats)
        self.build(ws.tree.map(ws.shape, inputs))


def _only_numbers(inputs: Any) -> bool:
    """Whether this is one array written as nested lists, rather than several inputs."""
    numbers = all(isinstance(leaf, int | float) for leaf in ws.tree.leaves(inputs))
    return numbers and not isinstance(inputs, dict)
