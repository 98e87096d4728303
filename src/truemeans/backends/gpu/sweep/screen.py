"""The screen: tensor-core estimates of distances, with proven bounds on the true ones.

Let x and c be a packed row and centre of d columns, and t the distance between the points that
they stand for, so that |t - |x - c|| <= error(x) + error(c) within the cube.

Products of float16 are exact in float32. Tensor cores add them in blocks, in an order of their own,
and may truncate at the last bit of the largest term (Fasi et al., 2021). That is at most
2 (|x|^2 + |c|^2), so with g = (d + 4) 2^-21 a sum errs by under g (|x|^2 + |c|^2). The score

    s = (1 + 5 g) |x|^2 + (1 - g) |c|^2 - 2 x.c,  with  |c|^2 <= 2 |x|^2 + 2 |x - c|^2,

then gives  s - 6 g |x|^2 <= |x - c|^2 <= s / (1 - 4 g).  So it is not negative, and its bits order
as an integer, its *key*. With r the centres' largest relative error,

    error(c) <= r (|x| + |x - c| + SHORTEST).
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from truemeans.backends.gpu.launching import RELATIVE, RUNS, own_turn
from truemeans.backends.gpu.packing import EDGE, SHORTEST, SPARE, accumulation_error

NO_KEY = tl.constexpr(0x7F000000)
INDEX_BITS = tl.constexpr(255)  # These may give way to a centre's place in its tile.
TINY = tl.constexpr(2.0**-45)  # Above whatever underflow can hide.


class Labelling(NamedTuple):
    """For each position."""

    labels: Any
    uppers: Any  # Above the distance to the nearest centre.
    summed: Any  # The cluster whose sums hold the row.
    # The screen leaves the next two keys, and the centres that have the least two. Without bounds
    # it knows neither `third` nor `runners_up`. With them, centres are places in a tile's list.
    second: Any
    third: Any
    winners: Any
    runners_up: Any


@triton.jit
def offsets_of(tiles, rows):
    return tl.load(tiles.norms + rows) * (1 + 5 * accumulation_error(tiles.WIDTH)) + TINY * TINY


@triton.jit
def relative_error(turn):
    return tl.load(turn + RELATIVE).to(tl.int32).to(tl.float32, bitcast=True) + SPARE


@triton.jit
def slack(tiles, rows, relative):
    """The part of error(x) + error(c) that does not grow with the distance."""
    length = tl.sqrt(tl.load(tiles.norms + rows))
    return (tl.load(tiles.errors + rows) + relative * (length + SHORTEST)) * (1 + SPARE)


@triton.jit
def upper_bound(tiles, rows, key, relative):
    score = (key | INDEX_BITS).to(tl.float32, bitcast=True)
    distance = tl.sqrt(score / (1 - 4 * accumulation_error(tiles.WIDTH)))
    # Otherwise either point may have been clamped, and be further away than it seems.
    is_within = tl.sqrt(tl.load(tiles.norms + rows)) + distance < EDGE * 0.99
    upper = distance * (1 + relative) + slack(tiles, rows, relative)
    return tl.where(is_within, upper * (1 + SPARE), float("inf"))


@triton.jit
def highest_rival_key(tiles, rows, upper, relative):
    reach = (upper + slack(tiles, rows, relative)) / tl.maximum(1 - relative, 0)
    highest = reach * reach + 6 * accumulation_error(tiles.WIDTH) * tl.load(tiles.norms + rows)
    return (
        tl.minimum(highest * (1 + SPARE) + 2 * TINY * TINY, 1e36).to(tl.uint32, bitcast=True)
        | INDEX_BITS
    )


@triton.jit
def next_key(keys, last):
    """Subtracting wraps every key up to `last` round to the top."""
    return tl.min(keys + (last ^ 0xFFFFFFFF)[:, None], 1) + last + 1


@triton.jit
def two_least(scores, CENTERS: tl.constexpr):
    """Also gives all the keys, whose last bits give way to the column."""
    columns = tl.arange(0, CENTERS).to(tl.uint32)[None, :]
    keys = (scores.to(tl.uint32, bitcast=True) & (2**32 - CENTERS)) | columns
    least = tl.min(keys, 1)
    return keys, least, next_key(keys, least)


@triton.jit
def best_two(
    row_tiles,
    center_tiles,
    centers,
    count,
    start,
    offsets,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
    BY_SLOT: tl.constexpr,
):
    """A tile of rows against so many centres: a label, the least key, and the next.

    BY_SLOT is quicker, for rows of one step. Its label means nothing if the two keys nearly tie.
    """
    origin = tl.multiple_of(tl.program_id(1) * centers.padded, CENTERS)
    if BY_SLOT:
        x = row_tiles.load([start, 0])
        slots = tl.full((BLOCK, CENTERS), NO_KEY, tl.uint32)
    best = tl.full((BLOCK,), NO_KEY, tl.uint32)
    second, best_tile = best, tl.zeros((BLOCK,), tl.int32)
    for first in tl.range(origin, origin + count, CENTERS, flatten=WIDTH != STEP):
        if BY_SLOT:
            # Any other centre differs from the best in its tile or in its slot, so the least of
            # each tile and of each slot give the runner-up: two minima a score, and no index.
            terms = (
                offsets[:, None] + tl.load(centers.bases + first + tl.arange(0, CENTERS))[None, :]
            )
            keys = tl.dot(x, center_tiles.load([first, 0]).T, terms).to(tl.uint32, bitcast=True)
            slots = tl.minimum(slots, keys)
            least = tl.min(keys, 1)
        else:
            dots = tl.zeros((BLOCK, CENTERS), tl.float32)
            for column in range(0, WIDTH, STEP):
                dots = tl.dot(
                    row_tiles.load([start, column]), center_tiles.load([first, column]).T, dots
                )
            scores = (
                dots
                + offsets[:, None]
                + tl.load(centers.bases + first + tl.arange(0, CENTERS))[None, :]
            )
            keys, least, runner_up = two_least(scores, CENTERS)
            second = tl.minimum(second, runner_up)
        second = tl.minimum(second, tl.maximum(best, least))
        best_tile = tl.where(least < best, first, best_tile)
        best = tl.minimum(best, least)
    if BY_SLOT:
        keys, best, runner_up = two_least(slots.to(tl.float32, bitcast=True), CENTERS)
        second = tl.minimum(second, runner_up)
    return best_tile - origin + (best & (CENTERS - 1)).to(tl.int32), best, second


@triton.jit
def first_halves(tiles, rows, STEP: tl.constexpr):
    """Where the rows' first columns are, and those columns."""
    own = tiles.halves + rows.to(tl.int64)[:, None] * tiles.WIDTH + tl.arange(0, STEP)[None, :]
    return own, tl.load(own)


@triton.jit
def scores_of(own, x, offsets, centers, chosen, WIDTH: tl.constexpr, STEP: tl.constexpr):
    """Any rows against any centres."""
    theirs = centers.halves + chosen[None, :] * WIDTH + tl.arange(0, STEP)[:, None]
    if WIDTH == STEP:
        dots = tl.dot(x, tl.load(theirs))
    else:
        dots = tl.zeros((own.shape[0], chosen.shape[0]), tl.float32)
        for column in range(0, WIDTH, STEP):
            dots = tl.dot(tl.load(own + column), tl.load(theirs + column), dots)
    return dots + offsets[:, None] + tl.load(centers.bases + chosen)[None, :]


@triton.jit()
def screen(
    turns,
    row_tiles,
    center_tiles,
    tiles,
    centers,
    found,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    turn = own_turn(turns)
    # A problem that sits out scores no centres. A branch round the loop would lengthen it.
    count = centers.k * tl.load(turn + RUNS).to(tl.int32)
    start = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * BLOCK
    rows = start + tl.arange(0, BLOCK)
    label, best, second = best_two(
        row_tiles,
        center_tiles,
        centers,
        count,
        start,
        offsets_of(tiles, rows),
        tiles.WIDTH,
        STEP,
        BLOCK,
        CENTERS,
        tiles.WIDTH == STEP,
    )
    if count > 0:
        tl.store(found.uppers + rows, upper_bound(tiles, rows, best, relative_error(turn)))
        tl.store(found.winners + rows, label)
        tl.store(found.second + rows, second.to(tl.int32, bitcast=True))
