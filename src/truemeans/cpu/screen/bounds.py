"""Bounds that carry over between sweeps, so that most distances are never estimated.

Rows are sorted by cluster, so a *band* of one or more tiles holds similar rows. Each row x keeps
upper(x), a bound on the distance to its own centre. For each centre c, a band keeps one number,
gap(c) <= min over x of |x - c| - upper(x). Later, c has travelled a path of length s, and the band
has *spent* t: the sum, over the sweeps since, of the most by which any upper(x) rose. Then

    |x - c| >= upper(x) + gap(c) - s - t

so c wins no row of the band while that gap is above the drift of each row's own centre. A gap is
stored with the travel and the spending so far added, and so is written only when it is measured
again. Each term is rounded in the safe direction by ROUNDING.
"""

from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_index, as_int, inline, task
from truemeans.cpu.jit.signatures import F32, F64, U16, F32x2, F64x2
from truemeans.cpu.layout import LANES, TILE, round_up
from truemeans.cpu.screen.estimates import Margins, lower_bound
from truemeans.cpu.screen.packing import FAR
from truemeans.cpu.shortlists import Contenders, append_lanes
from truemeans.cpu.simd import (
    Vector,
    bits,
    gather,
    lane_max,
    lane_sum,
    load,
    load_bank,
    load_some,
    maximum,
    min_of_each,
    minimum,
    prefetch,
    splat,
    store,
    where,
)

ROUNDING = 2.0**-20
ENDLESS = 2.0**100
GAPS_AT_ONCE = 8


class Bounds(NamedTuple):
    """Distances are float32, in the screen's frame."""

    gaps: F32x2  # (bands, k)
    spent: F64  # For each band.
    upper: F32  # For each position. FAR stands for no bound.
    drift: F32  # At least each centre's move since the last sweep.
    travel: F64  # The sum of those.
    least_travel: F32
    most_travel: F32  # -inf for centres that cannot win, and for the padding.
    changed: U16  # Empty, unless there is no band and few centres have changed.
    band: int  # Tiles in a band, or 0 to do without bounds.
    fresh: bool  # Whether this sweep is to measure everything.


def new_bounds(tiles: int, k: int, band: int, allocate: Any) -> Bounds:
    """Without a band, they only follow the centres' drift."""
    width, kept = round_up(k, TILE), tiles if band else 0
    bands = -(-kept // max(1, band))
    drift, least_travel, most_travel = np.zeros((3, width), np.float32)
    most_travel[k:] = -np.inf
    return Bounds(
        allocate((bands, width), np.float32),
        allocate((bands,), np.float64),
        allocate((kept * TILE,), np.float32),
        drift,
        np.zeros(k),
        least_travel,
        most_travel,
        changed=np.empty(0, np.uint16),
        band=band,
        fresh=True,
    )


NO_BOUNDS = new_bounds(0, 0, 0, np.empty)


@task
def follow_centers(
    _: int,
    span: Span,
    before: F64x2,
    after: F64x2,
    scale: float,
    contenders: Contenders,
    bounds: Bounds,
) -> None:
    d = after.shape[1]
    for center in range(span[0], span[1]):
        squares = splat(0.0, LANES)
        for at in range(center * d, (center + 1) * d, LANES):
            left = (center + 1) * d - at
            move = load_some(after, at, left, LANES) - load_some(before, at, left, LANES)
            squares += move * move
        drift = np.sqrt(lane_sum(squares)) * scale * (1 + ROUNDING) + 2.0**-60
        travel = bounds.travel[center] = bounds.travel[center] + drift
        bounds.drift[center] = drift
        bounds.least_travel[center] = min(travel * (1 - ROUNDING), ENDLESS)
        bounds.most_travel[center] = (
            travel * (1 + ROUNDING) if contenders.is_listed[center] else -np.inf
        )


@inline
def list_survivors(bounds: Bounds, labels: Array, first: int, last: int, shortlist: Array) -> int:
    """List the centres that may win a row of the band of tiles from `first` up to `last`."""
    drifts = splat(np.float32(0), TILE)
    for at in range(first * TILE, last * TILE, TILE):
        upper = load(bounds.upper, at, TILE)
        drift = gather(bounds.drift, load(labels, at, TILE), 1, 0) + upper * ROUNDING
        drifts = maximum(drifts, where(upper < FAR, drift, np.inf))
    spent, count, width = bounds.spent[first // bounds.band], 0, bounds.gaps.shape[1]
    need = spent + abs(spent) * ROUNDING + lane_max(drifts) * (1 + ROUNDING)
    start = first // bounds.band * width
    for center in range(0, width, TILE):
        prefetch(bounds.gaps, start + width + center)
        reach = load(bounds.most_travel, center, TILE) + need
        survivors = bits(load(bounds.gaps, start + center, TILE) <= reach)
        count = append_lanes(shortlist, count, survivors, center)
    return count


@inline
def drifted_upper(bounds: Bounds, labels: Array, tile: int) -> Vector:
    """For a tile that is not scored."""
    drift = gather(bounds.drift, load(labels, tile * TILE, TILE), 1, 0)
    return (load(bounds.upper, tile * TILE, TILE) + drift) * (1 + ROUNDING)


@inline
def keep_upper(bounds: Bounds, tile: int, upper: Vector) -> float:
    """Gives the most by which a bound has risen."""
    rises = minimum(upper, FAR) - load(bounds.upper, tile * TILE, TILE)
    store(bounds.upper, tile * TILE, minimum(upper, FAR))
    return lane_max(rises + abs(rises) * ROUNDING)  # type: ignore[no-any-return]


@inline
def measure_gaps(
    upper: Vector, margins: Margins, scores: Array, count: int, gaps: Array, opens_band: bool
) -> None:
    """Lower `gaps`, which has a place for each scored centre, to suit this tile too."""
    absolute = margins.absolute + minimum(upper, FAR) * (1 + ROUNDING)
    shifted = Margins(margins.squared_norm, absolute, margins.relative)
    for place in range(0, count, GAPS_AT_ONCE):
        found = load_bank(scores, place * TILE, TILE, TILE, GAPS_AT_ONCE)
        least = min_of_each(lower_bound(found, shifted))
        store(gaps, place, least if opens_band else minimum(least, load(gaps, place, GAPS_AT_ONCE)))


@inline
def keep_gaps(
    bounds: Bounds, first: int, rise: float, shortlist: Array, count: int, gaps: Array, is_all: bool
) -> None:
    """If all contenders were measured, the band starts afresh."""
    band = first // bounds.band
    kept, spent = bounds.gaps[band], 0.0 if is_all else bounds.spent[band] + rise
    # A copy of another centre is not scored now, but may part from it later.
    for at in range(0, len(kept) if is_all else 0, TILE):
        store(kept, at, splat(np.float32(-ENDLESS), TILE))
    bounds.spent[band], least_spent = spent, np.float32(spent - abs(spent) * ROUNDING)
    for place in range(count):
        center = as_index(shortlist[np.uint64(place)])
        kept[center] = gaps[np.uint64(place)] + bounds.least_travel[center] + least_spent


@inline
def list_changed(changed: U16, labels: Array, tile: int, marks: U16, shortlist: Array) -> int:
    """Without bounds: list the centres that have changed, and the tile's own. Or give 0.

    A row whose centre has stayed put can be won only by one that has not. `changed` has a bit for
    each centre.
    """
    for at in range(0, len(changed), TILE):
        store(marks, at, load(changed, at, TILE))
    for label in labels[tile * TILE : (tile + 1) * TILE]:
        if changed[label // TILE] >> label % TILE & 1:
            return 0
        marks[label // TILE] |= 1 << label % TILE
    count = 0
    for word in range(len(changed)):
        if marks[word]:
            count = append_lanes(shortlist, count, as_int(marks[word]), word * TILE)
    return count
