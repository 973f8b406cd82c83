"""Circular functions of vectors, their inverses, and the hypotenuse."""

import math
from fractions import Fraction

from wavesim.cpu.lanes import Lanes, in_kernels, shortened, unless_tiny

_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048")
_TAN_EIGHTH = math.sqrt(2) - 1  # Of an eighth of a half turn.
# What follows the first term of each series, in powers of the argument's square.
_SINE, _COSINE = (
    tuple((-1) ** (k // 2) / math.factorial(k) for k in range(first, 24, 2)) for first in (3, 2)
)
_ARCTANGENT = tuple((-1) ** (k // 2) / k for k in range(3, 51, 2))


def _in_quadrant(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The nearest number of quarter turns, and the sine and cosine of what is left."""
    count, rest = x.reduced(_HALF_PI, 3)
    squared, reach, terms = rest * rest, (math.pi / 4) ** 2, 6 if x.is_double else 3
    sine = squared.polynomial([1, *shortened(_SINE, 0, reach, terms)])
    return count, rest * sine, squared.polynomial([1, *shortened(_COSINE, 0, reach, terms + 1)])


def _unless_far(result: Lanes, name: str, x: Lanes) -> Lanes:
    return result.patched(abs(x) > 2.0 ** (x.vector.bits // 2), name, x)


def _sine(x: Lanes, quarter_turns: int) -> Lanes:
    count, sine, cosine = _in_quadrant(x)
    count += quarter_turns
    value = sine.where((count & 1).equals(1), cosine)
    return x.from_bits(value.bits() ^ ((count & 2) << (x.vector.bits - 2)))


@in_kernels
def sin(x: Lanes) -> Lanes:
    return _unless_far(unless_tiny(_sine(x, 0), x), "sin", x)


@in_kernels
def cos(x: Lanes) -> Lanes:
    return _unless_far(_sine(x, 1), "cos", x)


@in_kernels
def tan(x: Lanes) -> Lanes:
    count, sine, cosine = _in_quadrant(x)
    odd = (count & 1).equals(1)
    ratio = sine.where(odd, -cosine) / cosine.where(odd, sine)
    return _unless_far(unless_tiny(ratio, x), "tan", x)


def _angle(y: Lanes, x: Lanes) -> Lanes:
    """The nearest multiple of 45 degrees, and a series for the rest."""
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = rise.where(steep, run) / run.where(steep, rise)
    ratio = ratio.where(rise.equals(run), x.like(1).where(run.equals(0), 0))
    far = ratio > _TAN_EIGHTH
    t, octants = ratio.where(far, (ratio - 1) / (ratio + 1)), x.like(0).where(far, 1)
    for mirrored, about in (steep, 2), (x.bits() < 0, 4):
        t, octants = t.where(mirrored, -t), octants.where(mirrored, about - octants)
    series = (t * t).polynomial(shortened(_ARCTANGENT, 0, _TAN_EIGHTH**2, 11 if x.is_double else 5))
    coarse, fine = x.pieces(_HALF_PI / 2)
    rest = t + (t * t * t).times_plus(series, octants * fine)
    return octants.times_plus(coarse, rest).call("copysign", y)


def _other_leg(x: Lanes) -> Lanes:
    return (-x).times_plus(x, 1).call("sqrt")


atan2 = in_kernels(_angle)
atan = in_kernels(lambda x: _angle(x, x.like(1)))
asin = in_kernels(lambda x: _angle(x, _other_leg(x)))
acos = in_kernels(lambda x: _angle(_other_leg(x), x))


@in_kernels
def hypot(x: Lanes, y: Lanes) -> Lanes:
    """Large and small legs are scaled, so that their squares are floats."""
    size, edge, jump = abs(x) + abs(y), 2.0 ** (x.info.maxexp // 4), 2.0 ** (x.info.maxexp * 5 // 8)
    scale = x.like(1).where(size > edge, 1 / jump).where(size < 1 / edge, jump)
    back = x.like(1).where(size > edge, jump).where(size < 1 / edge, 1 / jump)
    first, second = x * scale, y * scale
    length = first.times_plus(first, second * second).call("sqrt") * back
    return length.where(abs(x).equals(math.inf) | abs(y).equals(math.inf), math.inf)
