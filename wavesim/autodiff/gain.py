"""Amplifying the adjoint of a tiny loss, which would otherwise underflow in float32.

A loss in SI units can be 1e-25. Each gain is a power of two, so it changes no other bit.
"""

import numpy as np

from wavesim.core.graph import ancestors
from wavesim.core.op import Derivatives
from wavesim.core.tensor import Tensor
from wavesim.ops.elementwise import convert, where
from wavesim.ops.linear import scalar

# Below each loss, about the inverse of its root, which makes the adjoint of a square near one.
_GAINS = ((2.0**-40, 2.0**25), (2.0**-70, 2.0**45), (2.0**-100, 2.0**60))


def gain_for(loss: Tensor) -> Tensor | None:
    """The seed for the gradient of a scalar, if that may have to be other than one."""
    if loss._data is not None:
        size = abs(np.asarray(loss._data).item())
        if not 0 < size < _GAINS[0][0]:
            return None
        return scalar(max(gain for limit, gain in _GAINS if size < limit), loss.dtype)
    assert loss._value is not None
    # A small step should not pay for this, and only a loop spreads its adjoint thin.
    loops = [node for node in ancestors([loss._value]) if node.graphs]
    if not any(value.dtype == np.float32 for node in loops for value in node.inputs):
        return None
    seed = scalar(1, loss.dtype)
    for limit, gain in _GAINS:
        seed = where((loss != 0) & (abs(loss) < limit), gain, seed)
    return seed


def without_gain(gradients: Derivatives, gain: Tensor | None) -> Derivatives:
    if gain is None:
        return gradients
    return [None if g is None else g * convert(1 / gain, g.dtype) for g in gradients]
