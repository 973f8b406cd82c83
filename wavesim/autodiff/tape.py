"""`GradientTape`: reverse mode for code written as statements."""

from typing import Any

from wavesim import tree
from wavesim.arrays.conversion import asarray, real_only
from wavesim.autodiff.gain import gain_for, without_gain
from wavesim.autodiff.reverse import Recorder
from wavesim.autodiff.transforms import completed, conjugated, differentiable, matching
from wavesim.core.dispatch import state
from wavesim.core.operand import Operand
from wavesim.core.tensor import Tensor
from wavesim.core.variable import Variable
from wavesim.errors import GradientError
from wavesim.ops.linear import broadcast, scalar


class _VariableRecorder(Recorder):
    """A recorder that also watches each variable's value as it first sees it."""

    def __init__(self, automatic: bool) -> None:
        super().__init__()
        self.automatic = automatic
        self.first_values: dict[Variable, Tensor] = {}

    def notice(self, variable: Variable, tensor: Tensor) -> None:
        if self.automatic and variable.trainable and variable.dtype.kind in "fc":
            self.watch_variable(variable, tensor)

    def watch_variable(self, variable: Variable, tensor: Tensor) -> None:
        if variable not in self.first_values:
            self.first_values[variable] = tensor
            self.watch(tensor)

    def clear(self) -> None:
        super().clear()
        self.first_values = {}


class GradientTape:
    """Records what happens inside its `with` block, to differentiate it afterwards.

    Args:
        persistent: Allow more than one call of `gradient`.
        watch_accessed_variables: Watch each trainable variable without being asked.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._recorder = _VariableRecorder(watch_accessed_variables)
        self._persistent, self._spent, self._recording = persistent, False, False
        self._trace = state.trace

    def __enter__(self) -> GradientTape:
        self._check()
        if self._recording:
            raise GradientError("This tape is already recording. Nest a second tape instead.")
        self._recorder.start()
        self._recording = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._recording:
            self._recorder.stop()
        self._recording = False

    def _check(self, in_a_block: bool = False) -> None:
        if state.graph is not None:
            raise GradientError("Inside a Graph, use graph.gradients(target, sources) for a tape.")
        if self._spent:
            raise GradientError(
                "This tape has given its gradient. Ask for all sources in one call, "
                "or use GradientTape(persistent=True)."
            )
        if self._trace is not state.trace and not in_a_block:
            raise GradientError(
                "A tape cannot cross the edge of a compiled function or loop. "
                "Create it and ask for its gradient on the same side."
            )

    def watch(self, sources: Any) -> None:
        """Follow a tensor or variable, or a tree of them, from here on."""
        self._check()
        for source, name in zip(_operands(sources)[0], _names(sources), strict=True):
            tensor = differentiable(source, name)
            if isinstance(source, Variable):
                self._recorder.watch_variable(source, tensor)
            else:
                self._recorder.watch(tensor)

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, *, unconnected: str = "error"
    ) -> Any:
        """The gradient of `target` with respect to each of `sources`, in their structure.

        A target with several items counts as their sum, weighted by `output_gradients`. For a
        variable, it is the gradient at the value that it held when the tape first saw it.
        A source that the target does not depend on is an error, unless `unconnected` is "zero".
        """
        # A branch after the tape, as behind `if ...: break`, may be traced twice or never run.
        in_a_block = state.trace is not None and state.trace.is_block_of(self._trace)
        self._check(in_a_block)
        spends = not (self._persistent or in_a_block)
        if unconnected not in ("error", "zero"):
            raise ValueError(f'unconnected must be "error" or "zero", not {unconnected!r}.')
        leaves, target_structure = tree.flatten(target)
        targets = [*map(asarray, leaves)]
        gain = None
        if output_gradients is None:
            seeds: Any = [
                broadcast(scalar(1, real_only(y, "A gradient").dtype), y.shape) for y in targets
            ]
            if len(targets) == 1 and not targets[0].shape and targets[0].dtype.kind == "f":
                gain = gain_for(targets[0])
                seeds = seeds if gain is None else [gain]
        else:
            given = matching(target_structure, output_gradients, targets, "output gradient")
            seeds = conjugated(given)
        leaves, structure = _operands(sources)
        first = self._recorder.first_values
        if first.keys() >= set(leaves):
            tensors = [*map(first.__getitem__, leaves)]
        else:
            named = zip(leaves, _names(sources), strict=True)
            tensors = [first[x] if x in first else self._recorded(x, name) for x, name in named]
        if spends:
            self.__exit__()
        gradients = conjugated(without_gain(self._recorder.backward(targets, seeds, tensors), gain))
        if unconnected == "error" and type(None) in map(type, gradients):
            missing = [
                name for name, g in zip(_names(sources), gradients, strict=True) if g is None
            ]
            raise GradientError(
                f"The target does not depend on {', '.join(missing)} through any differentiable "
                "step on this tape. Compute it inside the `with` block, without .numpy(), .item() "
                'or stop_gradient on the way, or pass unconnected="zero".'
            )
        if spends:
            self._spent = True
            self._recorder.clear()
        return tree.unflatten(structure, completed(gradients, tensors))

    def _recorded(self, source: Operand, name: str) -> Tensor:
        """The tensor that stands for a source that is no variable on the tape."""
        tensor = differentiable(source, name)
        unused = isinstance(source, Variable) and source.trainable and self._recorder.automatic
        if not unused and not self._recorder.follows(tensor):
            raise GradientError(
                f"The tape did not watch {name}. Call tape.watch on it before it is used."
            )
        return tensor


def _names(sources: Any) -> list[str]:
    leaves, structure = tree.flatten(sources)
    pairs = zip(leaves, tree.paths(structure, "source"), strict=True)
    return [
        leaf.label if isinstance(leaf, Variable) and leaf.name else path for leaf, path in pairs
    ]


def _operands(sources: Any) -> tuple[list[Any], tree.Structure]:
    leaves, structure = tree.flatten(sources)
    for place, leaf in enumerate(leaves):
        if not isinstance(leaf, Operand):
            raise GradientError(
                f"A tape follows tensors and variables, but {_names(sources)[place]} is a "
                f"{type(leaf).__name__}. Wrap it with ws.asarray or ws.Variable first, and compute "
                "with that."
            )
    return leaves, structure
