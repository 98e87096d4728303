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

from truemeans.core.types import Array
from truemeans.cpu.jit import as_index, inline
from truemeans.cpu.screen.estimates import Margins, lower_bound
from truemeans.cpu.screen.packing import FAR
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import (
    Vector,
    bits,
    gather,
    lane_max,
    load,
    load_bank,
    maximum,
    min_of_each,
    minimum,
    prefetch,
    splat,
    store,
)
from truemeans.cpu.views import TILE, round_up

ROUNDING = 2.0**-20
ENDLESS = 2.0**100
GAPS_AT_ONCE = 8


class Bounds(NamedTuple):
    """Distances are float32, in the screen's frame."""

    gaps: Array  # (bands, k)
    reference: Array  # For each position.
    upper: Array  # For each position.
    drift: Array  # At least each centre's move since the last sweep.
    least_travel: Array
    most_travel: Array  # -inf for centres that cannot win, and for the padding.
    band: int  # Tiles in a band, or 0 to do without bounds.
    fresh: bool  # Whether this sweep is to measure everything, and set the references.


_NONE = np.empty(0, np.float32)
NO_BOUNDS = Bounds(_NONE.reshape(0, 0), _NONE, _NONE, _NONE, _NONE, _NONE, 0, fresh=True)


class BoundKeeper:
    def __init__(self, tiles: int, k: int, band: int, allocate: Any) -> None:
        width = round_up(k, TILE)
        self.travel = np.zeros(k)
        drift, least_travel, most_travel = np.zeros((3, width), np.float32)
        self.bounds = Bounds(
            allocate((-(-tiles // band), width), np.float32),
            allocate((tiles * TILE,), np.float32),
            allocate((tiles * TILE,), np.float32),
            drift,
            least_travel,
            most_travel,
            band=band,
            fresh=True,
        )

    def advance(self, moves: Array, contenders: Array) -> None:
        """Account for each centre's having moved this far."""
        k, bounds = len(moves), self.bounds
        drift = moves * (1 + ROUNDING) + 2.0**-60
        self.travel += drift
        with np.errstate(over="ignore"):
            bounds.drift[:k] = drift
            bounds.least_travel[:k] = np.minimum(self.travel * (1 - ROUNDING), ENDLESS)
            bounds.most_travel[:] = -np.inf
            bounds.most_travel[contenders] = self.travel[contenders] * (1 + ROUNDING)
        self.bounds = bounds._replace(fresh=False)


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
        count = append_set_bits(shortlist, count, survivors & 255, center)
        count = append_set_bits(shortlist, count, survivors >> 8, center + 8)
    return count


@inline
def measure_gaps(
    bounds: Bounds,
    tile: int,
    upper: Vector,
    margins: Margins,
    scores: Array,
    count: int,
    gaps: Array,
) -> None:
    """Lower `gaps`, which has a place for each shortlisted centre, to suit this tile too."""
    store(bounds.upper, tile * TILE, upper)
    if bounds.fresh:
        store(bounds.reference, tile * TILE, minimum(upper, FAR))
    reference = load(bounds.reference, tile * TILE, TILE) * (1 + ROUNDING)
    shifted = Margins(margins.squared_norm, margins.absolute + reference, margins.relative)
    opens_band = tile % bounds.band == 0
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
