"""Forward mode: each tensor carries its tangent along."""

from collections.abc import Sequence

from wavesim.core.dispatch import Observer
from wavesim.core.graph import Params
from wavesim.core.op import Op
from wavesim.core.tensor import Tensor


class Tangents(Observer):
    """One forward derivative. Tangents live on their tensors, so they are freed with them."""

    def attach(self, tensor: Tensor, tangent: Tensor) -> None:
        tensor._tangents = (tensor._tangents or {}) | {self: tangent}

    def of(self, tensor: Tensor) -> Tensor | None:
        return tensor._tangents.get(self) if tensor._tangents else None

    def follows(self, tensor: Tensor) -> bool:
        return tensor._tangents is not None and self in tensor._tangents

    def handle(
        self, op: Op, inputs: Sequence[Tensor], params: Params, followed: list[bool]
    ) -> Sequence[Tensor]:
        outputs, tangents = op.jvp(inputs, [self.of(tensor) for tensor in inputs], params)
        for output, tangent in zip(outputs, tangents, strict=True):
            if tangent is not None:
                self.attach(output, tangent)
        return outputs
