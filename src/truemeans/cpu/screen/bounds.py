"""Bounds that carry over between sweeps, so that most distances are never estimated.

Rows are sorted by cluster, so a *band* of one or more tiles holds similar rows. Each row x has a
fixed reference r(x), its distance from its centre when the bounds began. For each centre c, a band
keeps one number, gap(c) <= min over x of |x - c| - r(x). When c then travels a path of length s,

    |x - c| >= r(x) + gap(c) - s

so c wins no row of the band while gap(c) - s > max over x of upper(x) - r(x), where upper(x) bounds
the distance to x's own centre. A gap is stored with the centre's travel so far added, and so is
written only when it is measured again. Each term is rounded in the safe direction by ROUNDING.
"""

from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_index, inline, task
from truemeans.cpu.jit.signatures import F32, F64, F32x2, F64x2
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
)

ROUNDING = 2.0**-20
ENDLESS = 2.0**100
GAPS_AT_ONCE = 8


class Bounds(NamedTuple):
    """Distances are float32, in the screen's frame."""

    gaps: F32x2  # (bands, k)
    reference: F32  # For each position.
    upper: F32  # For each position.
    drift: F32  # At least each centre's move since the last sweep.
    travel: F64  # The sum of those.
    least_travel: F32
    most_travel: F32  # -inf for centres that cannot win, and for the padding.
    band: int  # Tiles in a band, or 0 to do without bounds.
    fresh: bool  # Whether this sweep is to measure everything, and set the references.


def new_bounds(tiles: int, k: int, band: int, allocate: Any) -> Bounds:
    """Without a band, they only follow the centres' drift."""
    width, kept = round_up(k, TILE), tiles if band else 0
    drift, least_travel, most_travel = np.zeros((3, width), np.float32)
    most_travel[k:] = -np.inf
    return Bounds(
        allocate((-(-kept // max(1, band)), width), np.float32),
        allocate((kept * TILE,), np.float32),
        allocate((kept * TILE,), np.float32),
        drift,
        np.zeros(k),
        least_travel,
        most_travel,
        band=band,
        fresh=True,
    )


_NONE = np.empty(0, np.float32)
NO_BOUNDS = Bounds(_NONE.reshape(0, 0), _NONE, _NONE, _NONE, np.empty(0), _NONE, _NONE, 0, True)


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
    needs = splat(np.float32(-np.inf), TILE)
    for at in range(first * TILE, last * TILE, TILE):
        drift = gather(bounds.drift, load(labels, at, TILE), 1, 0)
        upper = (load(bounds.upper, at, TILE) + drift) * (1 + ROUNDING)
        store(bounds.upper, at, upper)
        needs = maximum(needs, upper - load(bounds.reference, at, TILE) * (1 - ROUNDING))
    need, count, width = lane_max(needs), 0, bounds.gaps.shape[1]
    start = first // bounds.band * width
    for center in range(0, width, TILE):
        prefetch(bounds.gaps, start + width + center)
        reach = load(bounds.most_travel, center, TILE) + need
        survivors = bits(load(bounds.gaps, start + center, TILE) <= reach)
        count = append_lanes(shortlist, count, survivors, center)
    return count


@inline
def keep_upper(bounds: Bounds, tile: int, upper: Vector) -> Vector:
    """Gives the tile's references."""
    store(bounds.upper, tile * TILE, upper)
    if bounds.fresh:
        store(bounds.reference, tile * TILE, minimum(upper, FAR))
    return load(bounds.reference, tile * TILE, TILE) * (1 + ROUNDING)


@inline
def measure_gaps(
    reference: Vector, margins: Margins, scores: Array, count: int, gaps: Array, opens_band: bool
) -> None:
    """Lower `gaps`, which has a place for each scored centre, to suit this tile too."""
    shifted = Margins(margins.squared_norm, margins.absolute + reference, margins.relative)
    for place in range(0, count, GAPS_AT_ONCE):
        found = load_bank(scores, place * TILE, TILE, TILE, GAPS_AT_ONCE)
        least = min_of_each(lower_bound(found, shifted))
        store(gaps, place, least if opens_band else minimum(least, load(gaps, place, GAPS_AT_ONCE)))


@inline
def keep_gaps(bounds: Bounds, first: int, shortlist: Array, count: int, gaps: Array) -> None:
    kept = bounds.gaps[first // bounds.band]
    if bounds.fresh:
        for center in range(len(kept)):
            kept[center] = -ENDLESS
    for place in range(count):
        center = as_index(shortlist[place])
        kept[center] = gaps[place] + bounds.least_travel[center]
