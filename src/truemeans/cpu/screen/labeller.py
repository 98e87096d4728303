"""Labels dense rows of any width: perhaps a first look, then the screen, and then the referee."""

from typing import TYPE_CHECKING

import numpy as np

from truemeans.core import costs, limits, scratch
from truemeans.core.types import Array
from truemeans.cpu import team
from truemeans.cpu.dense import NOTHING, DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.jit import Task
from truemeans.cpu.layout import TILE, each_thread, largest_in, new_tally, round_up
from truemeans.cpu.looks.choosing import choose_look, may_pay
from truemeans.cpu.looks.pairs import pair_space
from truemeans.cpu.looks.sifting import sift
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.screen.bounds import NO_BOUNDS, Bounds
from truemeans.cpu.screen.packing import (
    FAR,
    center_store,
    frame_for,
    keep_centers,
    pack,
    packing_space,
    tile_store,
)
from truemeans.cpu.screen.referee import doubts_for, referee_space, settle
from truemeans.cpu.screen.spaces import NO_LOOK_SPACE, look_space, screen_space
from truemeans.cpu.screen.tile_loop import Screen, label_tiles
from truemeans.cpu.shortlists import contenders_among, list_contenders
from truemeans.cpu.team import Step
from truemeans.cpu.views import GIVEN_ORDER, view_of

if TYPE_CHECKING:
    from truemeans.cpu.looks.choosing import Look

NO_TASK = Task(0)
CENTERS_IN_A_SPAN = 4 * TILE


def bytes_per_packed_row(d: int) -> int:
    """Its int16 cells, and three float32 terms."""
    return 2 * round_up(d, 2) + 3 * 4


class Scorer:
    """Scores tiles of rows. The first `resident` rows stay packed; others are packed each time."""

    top = 1  # The nearest centres that are wanted for each row.
    referees_far_rows = False  # See `Sieve`.

    def __init__(self, dense: DenseReader, k: int, resident: int, multiple: int = TILE) -> None:
        """Spans will start at multiples of `multiple`."""
        (n, d), threads = dense.X.shape, dense.thread_count
        self.dense, self.k, self.frame, self.order = dense, k, frame_for(dense.X), GIVEN_ORDER
        self.most_at_once = min(max(multiple, dense.rows_in_cache), round_up(n, TILE))
        kept, passing = (
            (-(-n // TILE), 0) if resident == n else (resident // TILE, self.most_at_once // TILE)
        )
        self.tiles = tile_store(kept, passing, threads, d, dense.allocate)
        self.tiles_are_packed, self.may_look = False, may_pay(n, d, k)
        self.center_tiles = tile_store(
            0, min(CENTERS_IN_A_SPAN, round_up(k, TILE)) // TILE, threads, d
        )
        # Single pairs are scored in whole vectors of words.
        self.packed_centers = center_store(k, round_up((d + 1) // 2, TILE if self.may_look else 1))
        self.packing_space, self.space = packing_space(threads, d), screen_space(threads, k)
        self.look: Look | None = None
        self.look_space, self.tally = NO_LOOK_SPACE, new_tally(threads)

    def choose_look(self, centers: Array, n: int) -> None:
        """For scoring n rows against these centres, or others like them."""
        if self.may_look:
            threads, words = self.dense.thread_count, self.packed_centers.words.shape[1]
            self.look = choose_look(self.dense.X, n, centers, self.frame, self.top, threads)
            if self.look and self.look_space is NO_LOOK_SPACE:
                self.look_space = look_space(threads, self.k)
                self.pair_space = pair_space(threads, self.k, words)
                self.least = each_thread(threads, (self.top, TILE), np.float32)

    def take(self, ids: Array) -> None:
        """From now on, the positions stand for these rows, which are read where they lie."""
        self.order = np.empty(round_up(len(ids), TILE), np.uint32)
        self.order[: len(ids)], self.order[len(ids) :] = ids, ids[-1]

    def preparing(self, centers: Array, *more: Task) -> Step:
        """The step that packs the centres."""
        tiles, (k, d) = self.center_tiles, centers.shape
        packing = pack(
            view_of(centers), GIVEN_ORDER, self.frame, self.packing_space, tiles, 0, NO_TASK
        )
        tasks = [packing, keep_centers(tiles, self.packed_centers), *more]
        cost = costs.PACK.of(k, d)
        if self.look:
            tasks.append(self.look.method.preparing(tiles))
            cost += costs.SCREEN.of(k, self.look.choice.preparing, 1)
        return Step(tasks, k, cost, TILE, CENTERS_IN_A_SPAN)

    def screen(self, allowance: float | None = None) -> Screen:
        """An allowance is for a pass with bounds: see `Sieve`."""
        sifting, spaces, packed = NO_TASK, (self.space, self.look_space), self.tiles.packed
        if self.look:
            sieve = self.look.sieve(
                self.look.method.scoring(packed, *spaces),
                self.dense.rows.d,
                allowance,
                self.referees_far_rows,
            )
            sifting = sift(
                packed, self.packed_centers, sieve, (*spaces, self.pair_space, self.least)
            )
        return Screen(
            self.tiles, self.packed_centers, sifting, spaces, self.tally, limits.LARGEST_VALUE
        )

    def scoring(
        self,
        tasks: list[Task],
        n: int,
        share: float = 1,
        multiple: int = TILE,
        checks: bool = False,
    ) -> Step:
        """The step that packs n positions as far as need be, and runs these tasks on them.

        They score this share of the centres. With `checks`, the tally gets the largest magnitude,
        or at least one that is within the limits if all are.
        """
        rows, tiles = self.dense.rows, self.tiles
        cost = costs.SCREEN.of(n, rows.d, share * self.k * (self.look.share if self.look else 1))
        if self.tiles_are_packed and not tiles.passing:
            return Step(tasks, n, cost, multiple)
        checking, first = scan(rows, self.tally) if checks else NO_TASK, []
        if checks and not self._cube_is_within_limits():
            checking, first = NO_TASK, [checking]
        first_tile = tiles.resident if self.tiles_are_packed else 0
        first.append(
            pack(rows, self.order, self.frame, self.packing_space, tiles, first_tile, checking)
        )
        return Step(first + tasks, n, cost + costs.PACK.of(n, rows.d), multiple, self.most_at_once)

    def _cube_is_within_limits(self) -> bool:
        most = limits.LARGEST_VALUE / 2 - FAR / self.frame.scale
        return limits.SMALLEST_SCALE < self.frame.largest_sampled < most

    def largest(self) -> float:
        """After a step that checks."""
        return max(largest_in(self.tally), self.frame.largest_sampled)


class ScreenLabeller(Scorer):
    referees_far_rows = True

    def __init__(self, dense: DenseReader, k: int, resident: int, multiple: int = TILE) -> None:
        super().__init__(dense, k, resident, multiple)
        self.distances, self.contenders = dense.distances, contenders_among(k)
        self.found = dense.allocate((round_up(dense.rows.n, TILE),), np.int32)
        self.doubts = doubts_for(dense.thread_count, k)
        self.referee_space = referee_space(dense.thread_count, k, self.packing_space.doubles)

    def center_steps(self, centers: Array, *more: Task) -> list[Step]:
        return [Step([list_contenders(centers, self.contenders)]), self.preparing(centers, *more)]

    def labelling(self, centers: Array, bounds: Bounds = NO_BOUNDS, allowance: float = 0) -> Task:
        given = (self.dense.rows, self.order, centers, self.contenders)
        settling = settle(*given, (self.doubts, self.referee_space), self.found, self.tally)
        screen = self.screen(allowance if bounds.band else None)
        return label_tiles(screen, self.contenders, bounds, self.doubts, settling, self.found)

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        dense, n = self.dense, self.dense.rows.n
        self.choose_look(centers, n)
        if measure:  # Rows beyond the limits are left unlabelled, but are measured too.
            self.found = dense.allocate(self.found.shape, np.int32, zeroed=True)
        step, squares = self.scoring([self.labelling(centers)], n, checks=True), NOTHING
        if measure:
            squares = scratch.empty(n, np.float64)
            step = step._replace(tasks=[*step.tasks, dense.measuring(centers, self.found, squares)])
        team.perform([*self.center_steps(centers), step], dense.thread_count)
        return Nearest(self.found[:n], squares, self.largest())

    def nearest_to(self, ids: Array, centers: Array) -> Array:
        """The labels of some rows."""
        if not self.order.size:
            self.choose_look(centers, 0)
        self.take(ids)
        step = self.scoring([self.labelling(centers)], len(ids))
        team.perform([*self.center_steps(centers), step], self.dense.thread_count)
        return self.found[: len(ids)]
