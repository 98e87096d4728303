"""Rule 3's arithmetic: exact sums as pairs of floats, and their quotient, rounded once.

A sum is `high, low, doubt`: it lies within `doubt` of `high + low`. The GPU compiles these same
functions, but for `remainder`, so they may use only what `backends/gpu/sweep/sums.py` names.
"""

import math

from truemeans.cpu.jit import inline
from truemeans.cpu.simd import Vector, fused_multiply_add, where

type Pair = tuple[Vector, Vector]
type Sum = tuple[Vector, Vector, Vector]

CLEAR_OF_UNDERFLOW = 2.0**-800  # Above this, the remainders are exact.
LOW_BITS = 2**31 - 1  # A limb is cut here, so that float64 holds both pieces.


@inline
def remainder(total: Vector, quotient: Vector, divisor: Vector) -> Vector:
    return fused_multiply_add(-quotient, divisor, total)


@inline
def two_sum(left: Vector, right: Vector) -> Pair:
    """The rounded sum and its exact error (Knuth)."""
    total = left + right
    part = total - left
    return total, (left - (total - part)) + (right - part)


@inline
def with_piece(high: Vector, low: Vector, doubt: Vector, piece: Vector) -> Sum:
    high, error = two_sum(high, piece)
    low, error = two_sum(low, error)
    return high, low, doubt + abs(error)


@inline
def rounded_quotient(total: Sum, weight: Sum) -> Vector:
    """NaN where this arithmetic cannot tell."""
    high, low, total_doubt = total
    weight_high, weight_low, weight_doubt = weight
    first = high / weight_high
    rest, lost = two_sum(remainder(high, first, weight_high), low)
    rest, also_lost = two_sum(rest, -first * weight_low)
    second = rest / weight_high
    # The quotient is first + second + (the terms that `doubt` bounds) / weight. Rounding is
    # monotonic, so if both ends of that range round alike, so does the quotient.
    doubt = total_doubt + (abs(remainder(rest, second, weight_high)) + abs(lost) + abs(also_lost))
    doubt += abs(first) * (weight_doubt + 2.0**-49 * abs(weight_low))
    exact = (doubt == 0.0) & (weight_doubt + abs(weight_low) == 0.0)
    reach = where(exact, 0.0, 4.0 * doubt / weight_high + 2.0**-51 * abs(second) + 2.0**-1000)
    mean = first + (second + reach)
    in_range = (abs(high) > CLEAR_OF_UNDERFLOW) & (abs(first) > CLEAR_OF_UNDERFLOW)
    mean = where(in_range & (mean == first + (second - reach)), mean, math.nan)
    return where((high == 0.0) & (total_doubt == 0.0), 0.0, mean)
