"""Lloyd's turns on a card, for one problem or many. Launching them never waits for the card."""

import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

from truemeans.backends.gpu import launching, packing
from truemeans.backends.gpu.launching import (
    DOUBTS,
    IS_LAST,
    LISTED,
    MOVED,
    RUNS,
    TURN_WIDTH,
    Glance,
    Launch,
    fetch,
    launch,
)
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.backends.gpu.packing import COLUMNS_IN_A_STEP, PADDING, SPARE, WIDEST_AT_ONCE
from truemeans.backends.gpu.sweep import bounds, referee, screen, sums
from truemeans.core.types import Array, Sweep
from truemeans.cpu.sums.limbs import NO_CLUSTER, Grid

TURNS_BETWEEN_GLANCES, TURNS_IN_A_BLOCK = 4, 64
# Programs for each of the card's processors, in the kernels that go through a list.
SHORTLISTING, REFEREEING, MOVING = 8, 32, 16
ROWS_DECIDED, ROWS_REFEREED, ROWS_MOVED = 1024, 4, 8  # At once, by a program.
CELLS_OF_CENTERS_AT_ONCE = 256
AMPLE_SHARED_BYTES = 160 * 1024

# Sorting costs a few sweeps. A listed centre takes about twice as long to score.
SWEEPS_BEFORE_SORTING, FEWEST_SWEEPS_FOR_BOUNDS, FEWEST_CENTERS_FOR_BOUNDS = 3, 10, 512
SWEEPS_OF_GRACE, BREAK_EVEN = 6, 0.5
MOST_CENTERS_FOR_A_COLUMN = (
    64  # So that the bounds take at most three times the packed rows' memory.
)
FARTHEST_REFERENCE = 2.0**30
MOST_PAIRS_MARKED = 2**24


class Tiling(NamedTuple):
    """Of a kernel that scores. These won on an H100."""

    BLOCK: int
    CENTERS: int
    STEP: int
    num_warps: int
    num_stages: int


class Tilings(NamedTuple):
    dense: Tiling
    listed: Tiling
    doubtful: Tiling


def tilings_for(width: int, card: launching.Card) -> Tilings:
    if width <= WIDEST_AT_ONCE:
        return Tilings(
            Tiling(128, 64, width, 4, 2), Tiling(128, 64, width, 4, 3), Tiling(64, 128, width, 4, 2)
        )
    step, is_ample = COLUMNS_IN_A_STEP, card.shared_bytes >= AMPLE_SHARED_BYTES
    dense = Tiling(128, 256 if is_ample else 128, step, 8, 3)
    return Tilings(dense, Tiling(128, 128, step, 4, 3), Tiling(128, 128, step, 8, 3))


def described(halves: torch.Tensor, count: int, tiling: Tiling) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(halves, [count, tiling.STEP])


class GpuLabeller:
    def __init__(self, rows: DeviceMatrix, k: int) -> None:
        self.rows, self.k, self.card = rows, k, launching.card_of(rows.device)
        self.frames = packing.frames_for(rows)
        self.tiles, self.centers = packing.packed(rows, self.frames), packing.center_store(rows, k)
        self.width = width = self.tiles.halves.shape[1]
        self.tilings, self.step = tilings_for(width, self.card), min(width & -width, WIDEST_AT_ONCE)
        count = len(self.tiles.order)
        labels, uppers, summed, *keys = rows.zeros(7, count, dtype=torch.int32)
        self.found = screen.Labelling(
            labels, uppers.view(torch.float32), summed.fill_(NO_CLUSTER), *keys
        )
        moved, doubtful, thresholds, tallies, unlisted = rows.empty(5, count, dtype=torch.int32)
        candidates = rows.empty(count, referee.SLOTS.value, dtype=torch.int32)
        self.lists = referee.Lists(moved, doubtful, thresholds, tallies, candidates, unlisted)
        self.bounds: bounds.Bounds | None = None
        self.launches: list[Launch] = []  # Of a sweep. They are made again when the bounds change.
        given = (self.frames, self.centers, rows.shape[1], width)
        self.adopt = self._for_centers(packing.adopt, k, *given)
        self.spare_turns: list[torch.Tensor] = []
        self.start, self.no_shifts = self.new_turn(), rows.zeros(rows.problems, 2)
        self.start[:, RUNS.value] = 1

    def new_turn(self) -> torch.Tensor:
        if not self.spare_turns:
            shape = (TURNS_IN_A_BLOCK, self.rows.problems, TURN_WIDTH.value)
            self.spare_turns = list(self.rows.zeros(*shape, dtype=torch.int64))
        return self.spare_turns.pop()

    def _programs(self, per_processor: int) -> tuple[int, int]:
        problems = self.rows.problems
        return triton.cdiv(per_processor * self.card.processors, problems), problems

    def _for_centers(self, kernel: Any, k: int, *arguments: Any) -> Launch:
        block = CELLS_OF_CENTERS_AT_ONCE // self.step
        grid = (triton.cdiv(k, block), self.rows.problems)
        return Launch(kernel, grid, *arguments, self.step, block)

    def label(self, centers: torch.Tensor) -> torch.Tensor:
        """Gives the turn."""
        turn = self.new_turn()
        turn[:, MOVED.value] = 1
        self.adopt(turn, self.start, centers, self.no_shifts, 0)
        self._sweep(turn)
        return turn

    def _sweep(self, turn: torch.Tensor) -> None:
        self.launches = self.launches or list(self._launches())
        for each in self.launches:
            each(turn)

    def _launches(self) -> Iterator[Launch]:
        tiles, centers, (dense, listed, doubtful) = self.tiles, self.centers, self.tilings
        state, problems = (tiles, centers, self.found), self.rows.problems
        tiling = dense if self.bounds is None else listed
        grid, row_tiles = (
            (tiles.padded // tiling.BLOCK, problems),
            described(tiles.halves, tiling.BLOCK, tiling),
        )
        if self.bounds is None:
            center_tiles = described(centers.halves, dense.CENTERS, dense)
            yield Launch(screen.screen, grid, row_tiles, center_tiles, *state, **dense._asdict())
        else:
            bounded = (*state, self.bounds)
            yield Launch(
                bounds.list_survivors,
                grid,
                *bounded,
                listed.BLOCK,
                listed.CENTERS,
                PADDING,
                num_warps=1,
            )
            yield Launch(bounds.screen_listed, grid, row_tiles, *bounded, **listed._asdict())
        survivors = None if self.bounds is None else self.bounds.lists
        grid = (triton.cdiv(tiles.n, ROWS_DECIDED), problems)
        yield Launch(
            referee.decide,
            grid,
            *state,
            self.lists,
            survivors,
            listed.BLOCK,
            ROWS_DECIDED,
            num_warps=8,
        )
        grid = self._programs(SHORTLISTING)
        yield Launch(referee.shortlist, grid, tiles, centers, self.lists, **doubtful._asdict())
        given = (self.rows.view, *state, self.lists, self.step, ROWS_REFEREED)
        yield Launch(referee.referee, self._programs(REFEREEING), *given, num_warps=1)

    def labels(self) -> torch.Tensor:
        """(problems, n), in the order of the rows."""
        shape, n = (self.rows.problems, -1), len(self.rows)
        labels, order = (each.view(shape)[:, :n] for each in (self.found.labels, self.tiles.order))
        return self.rows.empty(*labels.shape, dtype=torch.int32).scatter_(1, order.long(), labels)

    def sizes(self, labels: torch.Tensor) -> torch.Tensor:
        sizes = self.rows.zeros(self.rows.problems, self.k, dtype=torch.int64)
        return sizes.scatter_add_(1, labels.long(), sizes.new_ones(()).expand(labels.shape))

    def several_nearest(
        self, turn: torch.Tensor, fellows: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """After that turn, for one problem: (n, m) labels and squared distances.

        `fellows` has each centre's m nearest. Those of a row's own bound its m-th distance.
        """
        (k, top), rows, means, tiling = (
            fellows.shape,
            self.rows,
            self.centers.means,
            self.tilings.doubtful,
        )
        labels, squares, step = [], [], max(1, MOST_PAIRS_MARKED // k)
        for start in range(0, len(rows), step):
            ids = torch.arange(start, min(start + step, len(rows)), device=rows.device)
            near = fellows[self.found.labels[ids].long()].ravel()
            known = rows.squares(means, near, ids.repeat_interleave(top)).view(-1, top)
            uppers = (known.amax(dim=1).sqrt() * (self.frames[0, 0] * (1 + SPARE.value))).float()
            marks = rows.empty(len(ids), k, dtype=torch.int8)
            given = (self.tiles, self.centers, turn, start, len(ids), uppers, marks)
            launch(
                referee.mark_in_reach,
                (triton.cdiv(len(ids), tiling.BLOCK), 1),
                *given,
                **tiling._asdict(),
            )
            places, rivals = marks.nonzero().T.contiguous()
            found = rows.squares(means, rivals, ids[places])
            order = found.argsort(stable=True)
            order = order[places[order].argsort(stable=True)]
            firsts = torch.searchsorted(places, ids - start)[:, None]
            chosen = order[firsts + torch.arange(top, device=ids.device)]
            labels.append(rivals[chosen].int())
            squares.append(found[chosen])
        return torch.cat(labels), torch.cat(squares)


class GpuSweeper(GpuLabeller):
    """It also sums the clusters and moves the centres, and keeps bounds while they pay."""

    def __init__(
        self, rows: DeviceMatrix, grid: Grid, k: int, sweeps: int, is_cosine: bool
    ) -> None:
        """The grid has the weights of all the problems, one after another."""
        super().__init__(rows, k)
        self.grid, self.is_cosine, self.limbs = grid, is_cosine, sums.limbs_for(rows, grid, k)
        self.weights = rows.upload(grid.weights * grid.weight_scale) if grid.weights.size else None
        self.proposed, self.sweeps_made = torch.empty_like(self.centers.means), 0
        self.divide = self._division(self.limbs, self.centers.means, self.proposed, is_cosine)
        has_room = k <= MOST_CENTERS_FOR_A_COLUMN * self.width
        self.awaits_bounds = (
            has_room and k >= FEWEST_CENTERS_FOR_BOUNDS and sweeps >= FEWEST_SWEEPS_FOR_BOUNDS
        )

    def _sweep(self, turn: torch.Tensor) -> None:
        if self.awaits_bounds and self.sweeps_made >= SWEEPS_BEFORE_SORTING:
            self._start_bounds()
        super()._sweep(turn)
        self.sweeps_made += 1

    def _launches(self) -> Iterator[Launch]:
        yield from super()._launches()
        given = (self.rows.view, self.weights, self.tiles, self.found, self.lists.moved, self.limbs)
        yield Launch(sums.move_rows, self._programs(MOVING), *given, self.step, ROWS_MOVED)

    def _start_bounds(self) -> None:
        """Sort by cluster and then by distance, so that a tile holds like rows."""
        rows, tiles, found, self.awaits_bounds = self.rows, self.tiles, self.found, False
        keys = (found.labels.long() << 32 | found.uppers.view(torch.int32)).view(rows.problems, -1)
        keys[:, tiles.n :] = 2**62
        origins = tiles.padded * torch.arange(rows.problems, device=rows.device)[:, None]
        places = (keys.argsort(dim=1) + origins).view(-1)
        self.launches = []
        moved = [each.index_select(0, places) for each in (*tiles[:4], *found[:3])]
        self.tiles = packing.Tiles._make([*moved[:4], *tiles[4:]])
        self.found = screen.Labelling._make([*moved[4:], *found[3:]])
        shape = (len(places) // self.tilings.listed.BLOCK, self.centers.padded)
        self.bounds = bounds.Bounds(
            self.found.uppers.clamp(max=FARTHEST_REFERENCE),
            rows.zeros(*shape, dtype=torch.float32),
            rows.empty(*shape, dtype=torch.int32),
            rows.empty(*shape, dtype=torch.float32),
            rows.empty(shape[0], dtype=torch.int32),
            rows.empty(shape[0], dtype=torch.float32).fill_(1),
        )

    def _division(
        self, limbs: sums.Limbs, means: torch.Tensor, proposed: torch.Tensor, is_cosine: bool
    ) -> Launch:
        given = (limbs, means, proposed, self.rows.shape[1], is_cosine)
        return self._for_centers(sums.divide, limbs.k, *given)

    def propose_plain_means(self) -> torch.Tensor:
        """Gives the turn."""
        divide = self.divide
        if self.is_cosine:
            divide = self._division(self.limbs, self.centers.means, self.proposed, False)
        divide(turn := self.new_turn(), self.start)
        return turn

    def overall_means(self) -> torch.Tensor:
        """(problems, 1, d), with NaN for what cannot be rounded for sure."""
        limbs = self.limbs._replace(sums=self.limbs.sums.sum(dim=2, keepdim=True), k=1)
        nowhere, means = self.rows.zeros(2, self.rows.problems, 1, self.rows.shape[1])
        self._division(limbs, nowhere, means, False)(self.new_turn(), self.start)
        return means

    def _turns(self, shifts: torch.Tensor, minds_empty: bool) -> Iterator[torch.Tensor]:
        before = self.start
        while True:
            self.divide(turn := self.new_turn(), before)
            self.adopt(turn, before, self.proposed, shifts, int(minds_empty))
            self._sweep(before := turn)
            yield turn

    def run(self, most: int, shifts: torch.Tensor, minds_empty: bool, seconds: float) -> Array:
        """Up to `most` turns, as (turns, problems, TURN_WIDTH). `adopt` tells what `shifts` are.

        A problem that halts sits out the later turns. The host learns of it a few turns late, from
        a glance that it took before it launched those, so the card always has work.
        """
        due, turns = time.monotonic() + seconds, []
        earlier: Glance | None = None
        for turn in itertools.islice(self._turns(shifts, minds_empty), most):
            turns.append(turn)
            if len(turns) % TURNS_BETWEEN_GLANCES == 0:
                glance, earlier = earlier, Glance(turn)
                if glance is not None:
                    self.review_bounds(seen := glance.wait())
                    if (
                        not (seen[:, RUNS.value] > seen[:, IS_LAST.value]).any()
                        or time.monotonic() > due
                    ):
                        break
        self.review_bounds((fetched := fetch(torch.stack(turns)))[-1])
        return fetched

    def review_bounds(self, turn: Array) -> None:
        is_settled = (
            self.sweeps_made > SWEEPS_BEFORE_SORTING + SWEEPS_OF_GRACE + TURNS_BETWEEN_GLANCES
        )
        if self.bounds is not None and is_settled:
            shares = self._shares_computed(turn[turn[:, LISTED.value] > 0])
            if len(shares) and shares.mean() > BREAK_EVEN:
                self.bounds, self.launches = None, []

    def _shares_computed(self, turns: Array) -> Array:
        pairs = self.tiles.padded // self.tilings.listed.BLOCK * self.k
        return np.where(listed := turns[..., LISTED.value], listed / pairs, 1.0)

    def histories(self, turns: Array) -> list[list[Sweep]]:
        """For each problem, of those of the turns that it ran."""
        shares = self._shares_computed(turns), turns[..., DOUBTS.value] / len(self.rows)
        return [
            [
                Sweep("gpu", computed, refereed)
                for ran, computed, refereed in zip(*own, strict=True)
                if ran
            ]
            for own in zip(
                *(each.T.tolist() for each in (turns[..., RUNS.value], *shares)), strict=True
            )
        ]
