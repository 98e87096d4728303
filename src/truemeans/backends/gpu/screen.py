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

For bounds, rows are sorted by cluster. Each keeps a *reference*, and a tile keeps for each centre
gap(c) <= min over x of t(x, c) - reference(x). Once c has travelled a further s, it wins no row of
the tile while gap(c) - s > max over x of upper(x) - reference(x).
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from truemeans.backends.gpu.launching import DOUBTS, LISTED, MOVES, RELATIVE, RUNS, append, own_turn
from truemeans.backends.gpu.packing import EDGE, SHORTEST, SPARE, accumulation_error

NO_KEY = tl.constexpr(0x7F000000)
INDEX_BITS = tl.constexpr(255)  # These may give way to a centre's place in its tile.
TINY = tl.constexpr(2.0**-45)  # Above whatever underflow can hide.
IS_COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)


class Labelling(NamedTuple):
    """For each position. The last four hold lists, whose lengths are in the turn."""

    labels: Any
    uppers: Any  # Above the distance to the nearest centre.
    summed: Any  # The cluster whose sums hold the row.
    moved: Any
    doubtful: Any
    thresholds: Any  # For each doubtful row, the highest key that may win it,
    tallies: Any  # and the number of such keys.


class Bounds(NamedTuple):
    references: Any
    gaps: Any  # For each tile and centre, with the centre's travel so far added.
    lists: Any  # For each tile, the centres that may win a row,
    lengths: Any  # and their number.


@triton.jit
def offsets_of(tiles, rows):
    return tl.load(tiles.norms + rows) * (1 + 5 * accumulation_error(tiles.WIDTH)) + TINY * TINY


@triton.jit
def relative_error(turn):
    return tl.load(turn + RELATIVE).to(tl.int32).to(tl.float32, bitcast=True) + SPARE


@triton.jit
def _slack(tiles, rows, relative):
    """The part of error(x) + error(c) that does not grow with the distance."""
    length = tl.sqrt(tl.load(tiles.norms + rows))
    return (tl.load(tiles.errors + rows) + relative * (length + SHORTEST)) * (1 + SPARE)


@triton.jit
def upper_bound(tiles, rows, key, relative):
    score = (key | INDEX_BITS).to(tl.float32, bitcast=True)
    distance = tl.sqrt(score / (1 - 4 * accumulation_error(tiles.WIDTH)))
    # Otherwise either point may have been clamped, and be further away than it seems.
    is_within = tl.sqrt(tl.load(tiles.norms + rows)) + distance < EDGE * 0.99
    upper = distance * (1 + relative) + _slack(tiles, rows, relative)
    return tl.where(is_within, upper * (1 + SPARE), float("inf"))


@triton.jit
def highest_rival_key(tiles, rows, upper, relative):
    reach = (upper + _slack(tiles, rows, relative)) / tl.maximum(1 - relative, 0)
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
    origin = tl.program_id(1) * centers.padded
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


@triton.jit
def _decide(tiles, found, turn, rows, label, best, second):
    """Lists the rows whose runner-up could be as near as `label`, and the others that moved."""
    origin, relative = tl.program_id(1) * tiles.padded, relative_error(turn)
    upper = upper_bound(tiles, rows, best, relative)
    threshold = highest_rival_key(tiles, rows, upper, relative)
    is_real = rows - origin < tiles.n
    in_doubt = is_real & (second <= threshold)
    places = append(found.doubtful + origin, turn + DOUBTS, rows, in_doubt)
    tl.store(found.thresholds + origin + places, threshold.to(tl.int32, bitcast=True), in_doubt)
    tl.store(found.labels + rows, label)
    tl.store(found.uppers + rows, upper)
    has_moved = is_real & ~in_doubt & (label != tl.load(found.summed + rows))
    append(found.moved + origin, turn + MOVES, rows, has_moved)


@triton.jit()
def screen(
    row_tiles,
    center_tiles,
    tiles,
    centers,
    found,
    turns,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    turn = own_turn(turns)
    # A problem that sits out scores no centres. A branch round the loop would lengthen it.
    count = centers.k * tl.load(turn + RUNS).to(tl.int32)
    start = tl.program_id(1) * tiles.padded + tl.program_id(0) * BLOCK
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
        _decide(tiles, found, turn, rows, label, best, second)


@triton.jit()
def list_survivors(tiles, centers, found, bounds, turns, BLOCK: tl.constexpr, STEP: tl.constexpr):
    """The centres that may win a row of one tile."""
    turn, origin = own_turn(turns), tl.program_id(1) * centers.padded
    if tl.load(turn + RUNS) > 0:
        tile = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64)
        rows = tile * BLOCK + tl.arange(0, BLOCK)
        is_real = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) < tiles.n
        drifts = tl.load(centers.drifts + origin + tl.load(found.labels + rows), is_real, other=0)
        upper = (tl.load(found.uppers + rows) + drifts) * (1 + SPARE)
        need = tl.max(tl.where(is_real, upper - tl.load(bounds.references + rows), -1e20))
        count = 0
        for first in range(0, centers.k, STEP):
            chosen = first + tl.arange(0, STEP)
            exists = chosen < centers.k
            reach = tl.load(centers.travels + origin + chosen, exists, other=0) * (1 + SPARE) + need
            gaps = tl.load(bounds.gaps + tile * centers.padded + chosen, exists, other=0)
            survives = (exists & (gaps <= reach)).to(tl.int32)
            places = count + tl.cumsum(survives) - 1
            tl.store(bounds.lists + tile * centers.padded + places, chosen, survives > 0)
            count += tl.sum(survives)
        tl.store(bounds.lengths + tile, count)
        tl.atomic_add(turn + LISTED, tl.cast(count, tl.int64), sem="relaxed")


@triton.jit
def _rough_roots(squares):
    if IS_COMPILED:
        return tl.inline_asm_elementwise(
            "sqrt.approx.ftz.f32 $0, $1;", "=f,f", [squares], tl.float32, True, 1
        )
    else:  # noqa: RET505 (Triton would compile a statement after the first return.)
        return tl.sqrt(squares)


@triton.jit()
def screen_listed(
    tiles,
    centers,
    found,
    bounds,
    turns,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    """A tile against its survivors, whose gaps are renewed."""
    turn, origin = own_turn(turns), tl.program_id(1) * centers.padded
    if tl.load(turn + RUNS) > 0:
        tile = (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64)
        rows = tile.to(tl.int32) * BLOCK + tl.arange(0, BLOCK)
        own, x = first_halves(tiles, rows, STEP)
        relative, count, offsets = (
            relative_error(turn),
            tl.load(bounds.lengths + tile),
            offsets_of(tiles, rows),
        )
        spread = 6 * accumulation_error(tiles.WIDTH) * tl.load(tiles.norms + rows)
        shift = (tl.load(bounds.references + rows) + _slack(tiles, rows, relative)) * (1 + SPARE)
        shift = tl.where(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) < tiles.n, shift, -1e20)
        listed = bounds.lists + tile * centers.padded
        best = tl.full((BLOCK,), NO_KEY, tl.uint32)
        second, best_tile = best, tl.zeros((BLOCK,), tl.int32)
        for first in range(0, count, CENTERS):
            places = first + tl.arange(0, CENTERS)
            chosen = tl.load(listed + places, places < count, other=centers.k)  # That is padding.
            scores = scores_of(own, x, offsets, centers, origin + chosen, tiles.WIDTH, STEP)
            roots = _rough_roots(tl.maximum(scores - spread[:, None], 0))
            gaps = tl.min(roots * (1 - relative) - shift[:, None], 0)
            travels = tl.load(centers.travels + origin + chosen) * (1 - SPARE)
            tl.store(bounds.gaps + tile * centers.padded + chosen, gaps + travels)
            _, least, runner_up = two_least(scores, CENTERS)
            second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(best, least))
            best_tile = tl.where(least < best, first, best_tile)
            best = tl.minimum(best, least)
        place = best_tile + (best & (CENTERS - 1)).to(tl.int32)
        _decide(
            tiles, found, turn, rows, tl.load(listed + place, place < count, other=0), best, second
        )
