"""Each dense row's m nearest centres, through the screen.

If m different centres have scores up to s, then the m-th nearest lies within the upper bound for s.
So only centres that may be as near as that are candidates. The least scores of 2m groups of centres
give such an s cheaply.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Dense, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.exact.distances import pair_distances
from truemeans.cpu.exact.ranking import Candidates, candidates_for, list_doubts, sort_doubts
from truemeans.cpu.jit import inline, own, task
from truemeans.cpu.jit.signatures import F32, F64, I32, U16, U32, F32x2, F64x2, I32x2
from truemeans.cpu.layout import LANES, LARGEST, TILE, aligned, each_thread, round_up
from truemeans.cpu.screen.estimates import (
    Margins,
    highest_rival_score,
    lower_bound,
    margins_of,
    upper_bound,
)
from truemeans.cpu.screen.labeller import Scorer
from truemeans.cpu.screen.packing import largest_error, slot_of
from truemeans.cpu.screen.spaces import list_in_reach, mth_score, places_for, shortlist_all
from truemeans.cpu.screen.tile_loop import Screen, score_shortlist
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    bits,
    cast,
    gather,
    lane,
    lane_sum,
    load,
    minimum,
    multiply_add,
    scatter,
    splat,
    store,
)
from truemeans.cpu.views import DenseView, row_at, row_cells

ABOVE_ANY_SCORE = 1e38  # But below the infinity of a pair that a first look has dropped.
# Rule 1 adds its squares one by one, so wide rows are first measured in a hurry.
NARROWEST_HURRIED, MOST_HURRIED, AT_ONCE, UNDERFLOW = 48, 32, 2 * TILE, 1e-18


class Lists(NamedTuple):
    """One thread's working space for a tile."""

    least: F32x2  # (m, TILE)
    places: I32  # Those in reach of any row,
    lanes: U16  # and the bits of their rows.
    candidates: I32  # One row's, among those.
    row: F32


class Rounded(NamedTuple):
    """The centres in float32, of which twice as many stay in the cache."""

    cells: F32x2  # Padded with zeros.
    errors: F64  # How far each was moved.


def _rounded(centers: Array) -> Rounded:
    k, d = centers.shape
    cells = aligned((k, round_up(d, AT_ONCE)), np.float32, np.zeros)
    with np.errstate(all="ignore"):  # One that overflows has an infinite error.
        cells[:, :d] = centers
        lost = centers - cells[:, :d]
        return Rounded(cells, np.sqrt(np.einsum("ij,ij->i", lost, lost)) * 1.001)


@inline
def _told_apart(
    rows: DenseView, row: int, centers: Rounded, found: Candidates, doubts: int, cells: F32
) -> bool:
    """Measure the doubtful in float32, and say whether rule 1 would surely rank them so.

    A square meets a rounding in each step of its lane's sum, and two in its difference.
    Its root errs by half as much, so `relative` has room for rule 1's own error.
    """
    width, lost, error = centers.cells.shape[1], splat(0.0, LANES), 0.0
    for column in range(0, rows.d, LANES):
        exact = row_cells(rows, row, column)
        store(cells, column, exact)
        rest = exact - cast(cast(exact, np.float32), np.float64)
        lost = multiply_add(rest, rest, lost)
    own_error, relative = np.sqrt(lane_sum(lost)) * 1.001, (width // AT_ONCE + 3) * 2.0**-24
    for i in range(doubts):
        center, totals = found.ranked[found.asked[i]], splat(np.float32(0), AT_ONCE)
        for column in range(0, width, AT_ONCE):
            theirs = load(centers.cells, center * width + column, AT_ONCE)
            offsets = load(cells, column, AT_ONCE) - theirs
            totals = multiply_add(offsets, offsets, totals)
        found.reach[found.asked[i]] = distance = np.sqrt(lane_sum(cast(totals, np.float64)))
        error = max(error, centers.errors[center] + own_error + distance * relative)
        for earlier in found.asked[:i]:
            if not abs(distance - found.reach[earlier]) > 2 * error + UNDERFLOW:
                return False
    return True


@task
def _rank(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    screen: Screen,
    centers: F64x2,
    rounded: Rounded,
    spaces: tuple[Lists, Candidates],
    labels: I32x2,
    squares: F64x2,
) -> None:
    if screen.tally[worker, LARGEST] > screen.largest_allowed:
        return
    (space, look), (lists, found) = own(screen.spaces, worker), own(spaces, worker)
    k, top, center_error = len(centers), labels.shape[1], largest_error(screen.centers)
    shortlist_all(space.shortlist, k)
    for start in range(span[0], span[1], TILE):
        slot = slot_of(screen.tiles, worker, span, start // TILE)
        has_looked, kept, _ = score_shortlist(screen, worker, slot, k, space, look)
        finalists = look.finalists if has_looked else space.shortlist
        margins = margins_of(screen.tiles.packed, slot, center_error)
        upper = upper_bound(mth_score(space.scores, kept, lists.least, False), margins)
        threshold = minimum(highest_rival_score(upper, margins), ABOVE_ANY_SCORE)
        listed = list_in_reach(space.scores, kept, threshold, lists.lanes, lists.places)
        for i in range(min(TILE, span[1] - start)):
            count = 0
            for first in range(0, listed, TILE):
                in_reach = bits((load(lists.lanes, first, TILE) & np.uint16(1 << i)) != 0)
                count = append_lanes(lists.candidates, count, in_reach, first)
            store(lists.candidates, count, splat(np.int32(0), TILE))
            norm, absolute = lane(margins.squared_norm, i), lane(margins.absolute, i)
            its = Margins(splat(norm, TILE), splat(absolute, TILE), margins.relative)
            for at in range(0, count, TILE):
                chosen = gather(lists.places, load(lists.candidates, at, TILE), 1, 0)
                scores = gather(space.scores, chosen, TILE, i)
                store(found.centers, at, gather(finalists, chosen, 1, 0))
                store(found.lows, at, lower_bound(scores, its))
                store(found.highs, at, upper_bound(scores, its))
            doubts = list_doubts(found, count, top, squares.size > 0)
            row = row_at(order, start + i, rows.n)
            may_hurry = 0 < doubts <= MOST_HURRIED and rounded.cells.size
            if not (may_hurry and _told_apart(rows, row, rounded, found, doubts, lists.row)):
                store(found.asked, doubts, splat(found.asked[0], LANES))
                for at in range(0, doubts, LANES):
                    places, ids = load(found.asked, at, LANES), splat(row, LANES)
                    rivals = gather(found.ranked, places, 1, 0)
                    scatter(found.reach, places, pair_distances(rows, ids, centers, rivals, ids))
            sort_doubts(found, doubts, top)
            for place in range(top):
                labels[start + i, place] = found.ranked[place]
            for place in range(top if squares.size else 0):
                squares[start + i, place] = found.reach[place]


class Ranker(Scorer):
    def __init__(self, dense: DenseReader, k: int, top: int) -> None:
        super().__init__(dense, k, resident=0)
        threads, self.top = dense.thread_count, top
        lists = Lists(
            each_thread(threads, (top, TILE), np.float32),
            each_thread(threads, (places_for(k),), np.int32),
            each_thread(threads, (places_for(k),), np.uint16),
            each_thread(threads, (places_for(k),), np.int32),
            each_thread(threads, (round_up(dense.rows.d, AT_ONCE),), np.float32, np.zeros),
        )
        self.spaces = (lists, candidates_for(threads, k))

    def rank(self, centers: Array, labels: Array, squares: Array) -> None:
        """Fill the (positions, m) `labels`, and `squares` unless it is empty."""
        n, rows = len(labels), self.dense.rows
        # Rounding a centre costs about what hurrying saves on one answer.
        hurries = rows.d >= NARROWEST_HURRIED and labels.size >= self.k and not squares.size
        rounded = _rounded(centers if hurries else centers[:0])
        ranking = _rank(
            rows, self.order, self.screen(), centers, rounded, self.spaces, labels, squares
        )
        step = self.scoring([ranking], n, checks=True)
        step = step._replace(cost=step.cost + costs.RANK.of(n, rows.d, self.top))
        team.perform([self.preparing(centers), step], self.dense.thread_count)


def rank_dense(X: Dense, centers: Array, labels: Array, squares: Array, thread_count: int) -> float:
    """Gives the largest magnitude."""
    ranker = Ranker(DenseReader(X, thread_count), len(centers), labels.shape[1])
    ranker.choose_look(centers, len(labels))
    ranker.rank(centers, labels, squares)
    return ranker.largest()
