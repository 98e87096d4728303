"""The screen: tensor-core estimates of distances, with proven bounds on the true ones.

Let x and c be a packed row and centre of d columns, and t the distance between the points that
they stand for, so that |t - |x - c|| <= error(x) + error(c).

Products of float16 are exact in float32. Tensor cores add them in blocks, in an order of their own,
and may truncate at the last bit of the largest term (Fasi et al., 2021). That loses at most 2^-23
of |x||c| for each product, and twice that for each block. We allow 2^-21 for each product. With
g = (d + 4) 2^-21 to cover the float32 steps after it, and 2 |x||c| <= |x|^2 + |c|^2, the score
s = (1 - g) |c|^2 - 2 x.c gives

    s + (1 - g) |x|^2  <=  |x - c|^2  <=  s + (1 + g) |x|^2 + 2 g |c|^2.

With r the largest relative error of any centre, error(c) <= r (|x| + |x - c| + TINY), so

    t >= sqrt(s + (1 - g) |x|^2) (1 - r) - error(x) - r (|x| + TINY),

which rises with s. SPARE covers rule 1's own rounding, and TINY any underflow.
"""

import triton
import triton.language as tl

from truemeans.backends.gpu.matrix import block_places
from truemeans.backends.gpu.packing import FAR

SPARE = tl.constexpr(2.0**-18)
TINY = tl.constexpr(2.0**-45)
UNDERFLOW = tl.constexpr(2.0**-120)
# The places of g and r in `margins`.
ACCUMULATION, RELATIVE = tl.constexpr(0), tl.constexpr(1)


def accumulation_error(d: int) -> float:
    return (d + 4) * 2.0**-21


@triton.jit
def _scores(
    row_halves,
    first_halves,
    row_steps,
    halves,
    steps,
    bases,
    chosen,
    k,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
):
    """A block of rows against the `chosen` centres. Those from k on score infinity."""
    centers = tl.minimum(chosen, k - 1).to(tl.int64)
    center_halves = halves + centers[None, :] * WIDTH + tl.arange(0, STEP)[:, None]
    if WIDTH == STEP:
        dots = tl.dot(first_halves, tl.load(center_halves))
    else:
        dots = tl.zeros((row_halves.shape[0], chosen.shape[0]), tl.float32)
        for column in range(0, WIDTH, STEP):
            dots = tl.dot(tl.load(row_halves + column), tl.load(center_halves + column), dots)
    base = tl.load(bases + centers, chosen < k, other=float("inf"))
    # The steps are powers of two, so only the sum rounds, whether or not it is fused.
    return tl.fma(dots * tl.load(steps + centers)[None, :], -2 * row_steps[:, None], base[None, :])


@triton.jit
def _lower_bound(scores, squared_norm, error, margins):
    relative = tl.load(margins + RELATIVE) + SPARE
    squared = scores.to(tl.float64) + squared_norm * (1 - tl.load(margins + ACCUMULATION))
    distance = tl.sqrt(tl.maximum(squared - UNDERFLOW, 0))
    return distance * (1 - relative) - error - relative * (tl.sqrt(squared_norm) + TINY)


@triton.jit(do_not_specialize=["count", "k"])
def screen(
    ids,
    count,
    row_halves,
    row_steps,
    row_norms,
    row_errors,
    halves,
    steps,
    norms,
    errors,
    bases,
    k,
    margins,
    labels,
    upper,
    lower,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    CENTERS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """For the listed rows: a centre, a bound above its distance, and one below all the others'."""
    places, is_real = block_places(count, BLOCK)
    rows = tl.load(ids + places)
    own_halves = row_halves + rows[:, None] * WIDTH + tl.arange(0, STEP)[None, :]
    first_halves, own_steps = tl.load(own_halves), tl.load(row_steps + rows)
    best = tl.full((BLOCK,), float("inf"), tl.float32)
    second = best
    label = tl.zeros((BLOCK,), tl.int32)
    for first in range(0, k, CENTERS):
        chosen = first + tl.arange(0, CENTERS)
        scores = _scores(
            own_halves, first_halves, own_steps, halves, steps, bases, chosen, k, WIDTH, STEP
        )
        least, place = tl.min(scores, 1, return_indices=True)
        others = tl.where(tl.arange(0, CENTERS)[None, :] == place[:, None], float("inf"), scores)
        second = tl.minimum(tl.minimum(second, tl.min(others, 1)), tl.maximum(best, least))
        label = tl.where(least < best, first + place, label)
        best = tl.minimum(best, least)
    norm, error, spread = (
        tl.load(row_norms + rows),
        tl.load(row_errors + rows),
        tl.load(margins + ACCUMULATION),
    )
    squared = best.to(tl.float64) + norm * (1 + spread) + 2 * spread * tl.load(norms + label)
    above = tl.sqrt(tl.maximum(squared, 0) + UNDERFLOW) + error + tl.load(errors + label)
    # Either point may have been clamped, and then it is further away than it seems.
    is_near = (above < FAR / 4) & (norm < FAR * FAR / 16)
    tl.store(labels + rows, label, is_real)
    tl.store(upper + rows, tl.where(is_near, above * (1 + SPARE), float("inf")), is_real)
    tl.store(lower + rows, _lower_bound(second, norm, error, margins), is_real)


@triton.jit(do_not_specialize=["count", "k"])
def shortlist(
    ids,
    count,
    row_halves,
    row_steps,
    row_norms,
    row_errors,
    halves,
    steps,
    bases,
    k,
    margins,
    upper,
    in_reach,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    CENTERS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """For rows that `screen` left undecided: which centres may be as near as `upper`."""
    places, is_real = block_places(count, BLOCK)
    rows = tl.load(ids + places)
    own_halves = row_halves + rows[:, None] * WIDTH + tl.arange(0, STEP)[None, :]
    first_halves, own_steps = tl.load(own_halves), tl.load(row_steps + rows)
    # `_lower_bound`, solved for the score, and rounded up to float32.
    norm, relative = tl.load(row_norms + rows), tl.load(margins + RELATIVE) + SPARE
    slack = tl.load(row_errors + rows) + relative * (tl.sqrt(norm) + TINY)
    reach = (tl.load(upper + rows) + slack) / (1 - relative)
    highest = reach * reach + 2 * UNDERFLOW - norm * (1 - tl.load(margins + ACCUMULATION))
    threshold = (highest + tl.abs(highest) * 2.0**-22).to(tl.float32)
    for first in range(0, k, CENTERS):
        chosen = first + tl.arange(0, CENTERS)
        scores = _scores(
            own_halves, first_halves, own_steps, halves, steps, bases, chosen, k, WIDTH, STEP
        )
        marks = in_reach + places[:, None] * k + chosen[None, :]
        tl.store(
            marks,
            (scores <= threshold[:, None]).to(tl.int8),
            is_real[:, None] & (chosen < k)[None, :],
        )
