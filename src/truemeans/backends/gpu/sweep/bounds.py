"""Bounds, by which a tile of like rows skips most centres. The terms are those of `screen`.

Each row keeps a *reference*, and a tile keeps for each centre a

    gap(c) <= min over x of t(x, c) - reference(x).

Once c has travelled a further s, it wins no row of the tile while

    gap(c) - s > max over x of upper(x) - reference(x).

A root for each score would double the work. So with R(x) = reference(x) + slack(x), scoring leaves
a *margin* m <= (t(x, c) + slack(x))^2 - R(x)^2. If m > 0, then sqrt(R^2 + m) - R falls as R grows,
so the tile's largest R, its *radius*, turns the margin into a gap.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from truemeans.backends.gpu.launching import LISTED, RUNS, own_turn
from truemeans.backends.gpu.packing import NO_SCORE, SPARE, accumulation_error
from truemeans.backends.gpu.sweep.screen import (
    NO_KEY,
    next_key,
    offsets_of,
    relative_error,
    slack,
    two_least,
    upper_bound,
)


class Bounds(NamedTuple):
    references: Any
    # For each tile and centre: a gap plus the centre's travel so far; or, from the last sweep,
    # minus a margin. Zero says that nothing is known.
    gaps: Any
    lists: Any  # For each tile, the centres that may win a row,
    bases: Any  # their bases, as a load that waits for another would stall the scoring,
    lengths: Any  # and their number.
    radii: Any


@triton.jit
def _own_tile(tiles, BLOCK: tl.constexpr):
    """Its number, its rows, and which of those are real."""
    tile = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    is_real = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK) < tiles.n
    return tile, tile * BLOCK + tl.arange(0, BLOCK), is_real


@triton.jit()
def list_survivors(
    turns,
    tiles,
    centers,
    found,
    bounds,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
    STEP: tl.constexpr,
):
    """The centres that may win a row of one tile."""
    turn, origin = own_turn(turns), tl.program_id(1) * centers.padded
    tile, rows, is_real = _own_tile(tiles, BLOCK)
    own, count = tile.to(tl.int64) * centers.padded, 0
    if tl.load(turn + RUNS) > 0:
        drifts = tl.load(centers.drifts + origin + tl.load(found.labels + rows), is_real, other=0)
        upper = (tl.load(found.uppers + rows) + drifts) * (1 + SPARE)
        need = tl.max(tl.where(is_real, upper - tl.load(bounds.references + rows), -1e20))
        radius = tl.load(bounds.radii + tile)
        for first in range(0, centers.k, STEP):
            chosen = first + tl.arange(0, STEP)
            kept = tl.load(bounds.gaps + own + chosen)
            travels = tl.load(centers.travels + origin + chosen)
            earlier = travels * (1 - SPARE) - tl.load(centers.drifts + origin + chosen)
            margins = tl.maximum(-kept, 0)
            fresh = margins / (tl.sqrt(radius * radius + margins) + radius) * (1 - SPARE)
            gaps = tl.where(kept < 0, fresh + earlier, kept)
            # A survivor's entry is about to be written again.
            tl.store(bounds.gaps + own + chosen, gaps, kept < 0)
            reach = tl.maximum(travels * (1 + SPARE) + need, 0)
            survives = ((chosen < centers.k) & (gaps <= reach)).to(tl.int32)
            places = own + count + tl.cumsum(survives) - 1
            tl.store(bounds.lists + places, chosen, survives > 0)
            tl.store(bounds.bases + places, tl.load(centers.bases + origin + chosen), survives > 0)
            count += tl.sum(survives)
        # The first centre of the padding fills the last CENTERS.
        rest = count + tl.arange(0, CENTERS)
        is_scored = rest < tl.cdiv(count, CENTERS) * CENTERS
        tl.store(bounds.lists + own + rest, centers.k, is_scored)
        tl.store(bounds.bases + own + rest, NO_SCORE, is_scored)
        tl.atomic_add(turn + LISTED, tl.cast(count, tl.int64), sem="relaxed")
    tl.store(bounds.lengths + tile, count)


@triton.jit()
def screen_listed(
    turns,
    row_tiles,
    tiles,
    centers,
    found,
    bounds,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    """A tile against its survivors, whose margins it leaves."""
    tile, rows, is_real = _own_tile(tiles, BLOCK)
    origin, own = tl.program_id(1) * centers.padded, tile.to(tl.int64) * centers.padded
    count, relative = tl.load(bounds.lengths + tile), relative_error(own_turn(turns))
    offsets, stretch = offsets_of(tiles, rows), (1 - relative) * (1 - relative) * (1 - SPARE)
    radii = (tl.load(bounds.references + rows) + slack(tiles, rows, relative)) * (1 + SPARE)
    spread = 6 * accumulation_error(tiles.WIDTH) * tl.load(tiles.norms + rows)
    floors = tl.where(is_real, (radii * radii + spread) * (1 + SPARE), -1e20)
    tl.store(bounds.radii + tile, tl.max(radii), count > 0)
    if tiles.WIDTH == STEP:
        x = row_tiles.load([tile * BLOCK, 0])
    best = tl.full((BLOCK,), NO_KEY, tl.uint32)
    second, third = best, best
    best_start, second_start = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, count, CENTERS):
        places = own + start + tl.arange(0, CENTERS)
        chosen, bases = tl.load(bounds.lists + places), tl.load(bounds.bases + places)
        theirs = centers.halves + (origin + chosen)[None, :] * tiles.WIDTH
        theirs += tl.arange(0, STEP)[:, None]
        if tiles.WIDTH == STEP:
            dots = tl.dot(x, tl.load(theirs))
        else:
            dots = tl.zeros((BLOCK, CENTERS), tl.float32)
            for column in range(0, tiles.WIDTH, STEP):
                dots = tl.dot(
                    row_tiles.load([tile * BLOCK, column]), tl.load(theirs + column), dots
                )
        scores = dots + offsets[:, None] + bases[None, :]
        # As integers, positive numbers come first, and then the negative ones by their size.
        shortfalls = tl.fma(scores, -stretch, floors[:, None]).to(tl.uint32, bitcast=True)
        shortfalls = tl.min(shortfalls, 0).to(tl.float32, bitcast=True)
        tl.store(bounds.gaps + own + chosen, tl.minimum(shortfalls, 0))
        keys, least, runner_up = two_least(scores, CENTERS)
        third = tl.minimum(third, next_key(keys, runner_up))
        third = tl.minimum(third, tl.maximum(second, least))
        third = tl.minimum(third, tl.maximum(best, runner_up))
        second_start = tl.where(
            least < best,
            tl.where(runner_up < best, start, best_start),
            tl.where(least < second, start, second_start),
        )
        second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(best, least))
        best_start = tl.where(least < best, start, best_start)
        best = tl.minimum(best, least)
    tl.store(found.winners + rows, best_start + (best & (CENTERS - 1)).to(tl.int32))
    tl.store(found.runners_up + rows, second_start + (second & (CENTERS - 1)).to(tl.int32))
    tl.store(found.second + rows, second.to(tl.int32, bitcast=True))
    tl.store(found.third + rows, third.to(tl.int32, bitcast=True))
    if count > 0:
        tl.store(found.uppers + rows, upper_bound(tiles, rows, best, relative))
