"""What an op must say about itself: its result, its type and its derivatives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from wavesim import devices
from wavesim.core.graph import Params, Type, Value
from wavesim.core.placement import runs_on_gpu

if TYPE_CHECKING:
    from wavesim.core.tensor import Tensor

# None stands for a derivative that is zero because nothing connects to it.
Derivatives = Sequence["Tensor | None"]


class Op:
    """A primitive. Its inputs have been checked and promoted by the array function that uses it."""

    registry: ClassVar[dict[str, Op]] = {}
    differentiable = True
    looks_up = False  # Whether it reads its first input at places known only at run time.
    reads_memory = False  # Whether all its inputs must be stored whole, as for a library.
    stacks = False  # Whether its inputs may all gain the same leading axes, as a batch does.
    columnwise = False  # Whether it takes a matrix and then columns, each of which it treats apart.
    folds = False  # Whether tracing evaluates it on constant scalars.

    def __init__(self, name: str) -> None:
        self.name = name
        Op.registry[name] = self

    def __repr__(self) -> str:
        return self.name

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        """The results, which may be views of `arrays`."""
        raise NotImplementedError

    def evaluate_into(
        self, targets: Sequence[np.ndarray], arrays: Sequence[np.ndarray], params: Params
    ) -> None:
        """Write the results to `targets`."""
        for target, result in zip(targets, self.evaluate(arrays, params), strict=True):
            target[...] = result

    def placed(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[np.ndarray]:
        """The results in a process with a GPU or other ranks, from wherever they belong."""
        if devices.ranks and (made := devices.ranks.evaluate(self, arrays, params)) is not None:
            return made
        numbers = self.folds and all(type(x) is np.ndarray and not x.shape for x in arrays)
        if not numbers and runs_on_gpu(arrays):
            return devices.gpu.evaluate(self, arrays, params)
        return [*map(np.asarray, self.evaluate([*map(np.asarray, arrays)], params))]

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        """The types of the results."""
        raise NotImplementedError

    def jvp(
        self, inputs: Sequence[Tensor], tangents: Derivatives, params: Params
    ) -> tuple[Sequence[Tensor], Derivatives]:
        """The results and their tangents."""
        raise NotImplementedError

    def vjp(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        cotangents: Derivatives,
        wanted: Sequence[bool],
        params: Params,
    ) -> Derivatives:
        """The cotangent of each input that is `wanted`."""
        raise NotImplementedError

    def flow(self, masks: Sequence[int], count: int, params: Params) -> Sequence[int]:
        """For each of `count` results, the union of the masks of the inputs that influence it."""
        union = 0
        for mask in masks:
            union |= mask
        return [union * self.differentiable] * count

    def recorded(self, params: Params, followed: Sequence[bool]) -> Params:
        """The parameters to run with when a reverse pass through these inputs may follow."""
        return params

    def simplify(self, inputs: Sequence[Value], params: Params) -> Value | None:
        """A value already in the graph that equals the result, NaN and all."""
        return None


class _Constant(Op):
    """A scalar, held as bytes so that NaN equals itself and the two zeros differ."""

    def evaluate(self, arrays: Sequence[np.ndarray], params: Params) -> Sequence[Any]:
        return (np.frombuffer(params["data"], params["dtype"]).reshape(()),)

    def infer(self, types: Sequence[Type], params: Params) -> Sequence[Type]:
        return (Type((), params["dtype"]),)


CONSTANT = _Constant("constant")


def constant_params(scalar: np.ndarray | np.generic) -> Params:
    return {"data": scalar.tobytes(), "dtype": scalar.dtype}


def constant_of(value: Value) -> np.ndarray | None:
    """The scalar that `value` is, if it is a constant."""
    node = value.made_by(CONSTANT)
    return None if node is None else CONSTANT.evaluate((), node.params)[0]
