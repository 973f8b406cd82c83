"""Exponentials, logarithms, powers and hyperbolic functions of vectors."""

import math
from fractions import Fraction

from wavesim.cpu.lanes import Lanes, exact_sum, in_kernels, shortened, unless_tiny

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412")
_LN10 = Fraction("2.30258509299404568401799145468436420760110148862877297603")
_POWER_LIMIT = 17  # A larger power would bring the logarithm's rounding into the result.
_EXPONENTIAL = tuple(1 / math.factorial(k) for k in range(2, 18))  # After 1 + x.
_TWICE_ATANH = tuple(2 / k for k in range(3, 31, 2))  # After 2 * x, in powers of its square.


def _exponential(x: Lanes) -> tuple[Lanes, Lanes]:
    """`n` and `p` such that `exp(x)` is `2**n * (1 + p)`."""
    count, rest = x.reduced(_LN2, 2)
    series = shortened(_EXPONENTIAL, -math.log(2) / 2, math.log(2) / 2, 10 if x.is_double else 5)
    return count, (rest * rest).call("fmuladd", rest.polynomial(series), rest)


def _in_range(x: Lanes) -> Lanes:
    limit = x.info.maxexp  # Well past both overflow and underflow.
    return x.at_most(limit).at_least(-limit)


def _scaled(x: Lanes, exponent: Lanes) -> Lanes:
    half = exponent >> 1  # The whole power may be no float.
    return x * x.two_to(half) * x.two_to(exponent - half)


@in_kernels
def exp(x: Lanes) -> Lanes:
    count, p = _exponential(_in_range(x))
    return _scaled(1 + p, count)


def _shrunk_expm1(x: Lanes, shift: int) -> Lanes:
    """`expm1(x) / 2**shift`, held at the last power of two that is finite."""
    count, p = _exponential(x.at_most((x.info.maxexp + shift - 0.75) * math.log(2)))
    scale = x.two_to(count - shift)
    return p.call("fmuladd", scale, scale - 2.0**-shift)


@in_kernels
def expm1(x: Lanes) -> Lanes:
    return unless_tiny(4 * _shrunk_expm1(x.at_least(-40), 2), x)


@in_kernels
def sinh(x: Lanes) -> Lanes:
    quarter = _shrunk_expm1(abs(x), 2)
    return unless_tiny((2 * quarter + 0.5 * quarter / (quarter + 0.25)).call("copysign", x), x)


@in_kernels
def cosh(x: Lanes) -> Lanes:
    quarter = _shrunk_expm1(abs(x), 2) + 0.25
    return 2 * quarter + 0.125 / quarter


@in_kernels
def tanh(x: Lanes) -> Lanes:
    less_one = _shrunk_expm1(2 * abs(x), 0)
    return (less_one / (less_one + 2)).call("copysign", x)


def _octaves(x: Lanes) -> tuple[Lanes, Lanes]:
    """`n` and `m` such that `x` is `2**n * m`, with `m` as near 1 as can be."""
    count = (x.bits() - x.like(math.sqrt(0.5)).bits()) >> x.info.nmant
    return x.from_integer(count), x.from_bits(x.bits() - (count << x.info.nmant))


def _logarithm(x: Lanes) -> tuple[Lanes, Lanes]:
    """`n` and `r` such that `x` is `2**n * exp(r)`. `r` is `2 * atanh((m - 1) / (m + 1))`."""
    count, m = _octaves(x)
    step, s = m - 1, (m - 1) / (m + 1)
    reach = (3 - math.sqrt(8)) ** 2  # Of s * s.
    series = (s * s).polynomial(shortened(_TWICE_ATANH, 0, reach, 7 if x.is_double else 3))
    # The first term, 2 * s, is step - s * step. So the rounding of s hardly counts.
    return count, s.call("fmuladd", (s * s).call("fmuladd", series, -step), step)


def _long_logarithm(x: Lanes) -> tuple[Lanes, Lanes]:
    """Two floats whose sum is `log(x)`, with some six bits to spare."""
    count, m = _octaves(x)
    step, inverse = m - 1, 1 / (m + 1)
    s = step * inverse
    lost, squared = (-s).times_plus(step, step - 2 * s) * inverse, s * s
    series = squared.polynomial([2 / k for k in range(3, 24 if x.is_double else 14, 2)])
    tail = (s * squared).times_plus(series, lost * squared.times_plus(2, 2))
    coarse, fine = _cut_ln2(x)
    high, low = exact_sum(count * coarse, 2 * s)
    return exact_sum(high, count.times_plus(fine, low) + tail)


def _cut_ln2(x: Lanes) -> tuple[Fraction, Fraction]:
    """`log(2)` in two parts, the first so short that its product with an exponent is exact."""
    coarse = Fraction(round(_LN2 * (unit := 2 ** (x.info.nmant - x.info.nexp))), unit)
    return coarse, _LN2 - coarse


def _at_the_ends(logarithm: Lanes, x: Lanes) -> Lanes:
    otherwise = x.like(math.nan).where(x.equals(0), -math.inf)
    return otherwise.where(x > 0, logarithm).where(x.equals(math.inf), x)


@in_kernels
def log(x: Lanes) -> Lanes:
    count, rest = _logarithm(x)
    return _at_the_ends(count.call("fmuladd", _LN2, rest), x)


@in_kernels
def log2(x: Lanes) -> Lanes:
    count, rest = _logarithm(x)
    return _at_the_ends(rest.call("fmuladd", 1 / _LN2, count), x)


@in_kernels
def log10(x: Lanes) -> Lanes:
    """It is exact on powers of ten, where programs take its floor."""
    (high, low), (coarse, fine) = _long_logarithm(x), x.pieces(1 / _LN10)
    return _at_the_ends(high.times_plus(coarse, high.times_plus(fine, low * coarse)), x)


def _log1p(x: Lanes) -> Lanes:
    whole = 1 + x
    count, rest = _logarithm(whole)
    return _at_the_ends(count.call("fmuladd", _LN2, rest + (x - (whole - 1)) / whole), whole)


@in_kernels
def log1p(x: Lanes) -> Lanes:
    return unless_tiny(_log1p(x), x)


def _log_near_twice(x: Lanes, less_one: Lanes) -> Lanes:
    """`log1p(less_one)`, which for a large `x` is `log(2 * x)` and would overflow."""
    large = x > 1 / x.info.eps
    return _log1p(less_one.where(large, x - 1)) + x.like(0).where(large, _LN2)


@in_kernels
def asinh(x: Lanes) -> Lanes:
    size, squared = abs(x), x * x
    less_one = size + squared / (1 + (1 + squared).call("sqrt"))
    return _log_near_twice(size, less_one).call("copysign", x)


@in_kernels
def acosh(x: Lanes) -> Lanes:
    step = x - 1
    return _log_near_twice(x, step + (step * (x + 1)).call("sqrt")).where(x < 1, math.nan)


@in_kernels
def atanh(x: Lanes) -> Lanes:
    return (0.5 * _log1p(2 * abs(x) / (1 - abs(x)))).call("copysign", x)


@in_kernels
def pow(x: Lanes, y: Lanes) -> Lanes:
    """It is exact where the result is a float, as `10.0**3.0` is."""
    if x.vector.kind != "f":
        return _integer_power(x, y)
    high, low = _long_logarithm(abs(x))
    product = y * high
    power = _long_exponential(_in_range(product), y.times_plus(low, y.times_plus(high, -product)))
    of_zero = y.like(1).where(y > 0, 0).where(y < 0, math.inf)
    whole, power = y.call("rint").equals(y), power.where(x.equals(0), of_zero)
    flips = whole & (x.bits() < 0) & (y.as_integer() & 1).equals(1)
    power = power.where(flips, -power).where((x < 0) & ~whole, math.nan)
    usual = (abs(x) < math.inf) & (abs(y) < _POWER_LIMIT)
    return power.patched(~usual, "pow", x, y)


def _long_exponential(high: Lanes, low: Lanes) -> Lanes:
    """`exp(high + low)`, with hardly more error than one rounding."""
    count, (coarse, fine) = (high * (1 / _LN2)).call("rint"), _cut_ln2(high)
    rest, lost = exact_sum(count.times_plus(-coarse, high), count.times_plus(-fine, low))
    series = [1 / math.factorial(k) for k in range(2, 15 if high.is_double else 9)]
    line, tail = exact_sum(rest.like(1), rest)
    tail = (rest * rest).times_plus(rest.polynomial(series), lost.times_plus(line, tail))
    return _scaled(line + tail, count.as_integer())


def _integer_power(x: Lanes, y: Lanes) -> Lanes:
    result = x.like(1)
    for bit in range(x.vector.bits):
        result, x = result.where((y >> bit & 1).equals(1), result * x), x * x
    return result
