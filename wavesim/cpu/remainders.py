"""C's remainder, of vectors."""

import math

from wavesim.cpu.lanes import Lanes, in_kernels
from wavesim.cpu.simd import division


@in_kernels
def fmod(x: Lanes, y: Lanes) -> Lanes:
    """It is exact, and has the sign of `x`."""
    if x.vector.kind != "f":
        return x.holding(division("rem")(x.builder, x.vector, x.value, y.value))
    size, period = abs(x), abs(y)
    count = (size / period).call("floor")
    count = count.where(count.times_plus(-period, size) < 0, count - 1)  # It was rounded up.
    rest = count.times_plus(-period, size).call("copysign", x)
    far = (count > 1 / x.info.eps) & (period > 0)
    return rest.patched(far | period.equals(math.inf), "fmod", x, y)
