"""Runs chains of swaps on a small weighted table. Their number is fixed, whatever the threads."""

from typing import NamedTuple

import numpy as np

from truemeans.cpu import threads
from truemeans.cpu.hartigan import IN_USE, INERTIA, empty_partition, points_of
from truemeans.cpu.rows import TILE, aligned
from truemeans.cpu.swaps import Scratch, search
from truemeans.protocols import Array

WORK_AT_ONCE = 4 * 10**7
TUNE = np.array([12, 4, 0.5, 3, 2.0])


class Budget(NamedTuple):
    """For each chain. A unit of work is about one processor cycle."""

    chains: int
    work: float
    trials: int
    leniency: float = 0.0  # At the start, in mean clusters' inertia. It falls to zero.


class _Chain:
    def __init__(self, owner: "Swapper", most_k: int, seed: int) -> None:
        self.points = points = owner.points
        self.state, self.kept, self.best = (empty_partition(points, most_k) for _ in range(3))
        self.scratch = Scratch(
            np.zeros(len(points.rows) + TILE, np.int32),
            aligned((1, *points.tiles.shape[1:]), np.float64),
            np.empty(points.n),
            np.empty(most_k),
            np.array([seed]),
            TUNE,
        )

    def advance(self, k: int, work: float, trials: int, leniency: float) -> tuple[int, int]:
        blocks, limits = (self.kept.block, self.best.block), (int(min(work, WORK_AT_ONCE)), trials)
        return search(self.points, self.state, *blocks, self.scratch, k, limits, leniency)


class Swapper:
    """Finds centres for one k after another, each time building on the last."""

    def __init__(
        self, X: Array, weights: Array, most_k: int, random: np.random.Generator, thread_count: int
    ) -> None:
        self.points, self.most_k = points_of(X, weights), most_k
        self.random, self.thread_count = random, thread_count
        self.chains: list[_Chain] = []

    def centers(self, k: int, budget: Budget) -> list[Array]:
        """Each chain's centres, the best first. There are fewer than k if the rows run out."""
        while len(self.chains) < budget.chains:
            self.chains.append(_Chain(self, self.most_k, int(self.random.integers(2**63))))
        self._on_each(lambda chain: chain.advance(k, WORK_AT_ONCE, 0, 0.0)[0] >= WORK_AT_ONCE)
        spent = {chain: [0, 0] for chain in self.chains}

        def swap(chain: _Chain) -> bool:
            work, trials = spent[chain]
            progress = max(work / budget.work, trials / budget.trials)
            if progress >= 1:
                return False
            stages = 8 if budget.leniency else 1
            leniency = budget.leniency / k * max(0.0, 1 - progress * 1.25)
            slice_of_work = min(budget.work - work, budget.work / stages)
            done = chain.advance(k, slice_of_work, min(budget.trials - trials, -(-budget.trials // stages)), leniency)
            spent[chain] = [work + done[0], trials + done[1]]
            return done[1] > 0

        if budget.trials and k > 1:
            self._on_each(swap)
        d = self.points.tiles.shape[1]
        ranked = sorted((chain.best for chain in self.chains), key=lambda best: best.tally[INERTIA])
        return [best.centers[: max(1, int(best.tally[IN_USE])), :d].copy() for best in ranked]

    def _on_each(self, step) -> None:
        """Repeat `step(chain)` while it answers true, coming back here often enough for Ctrl-C."""
        active = self.chains
        while active:
            going = threads.run(
                lambda _, i, __: step(active[i]), len(active), 1e6 * len(active), self.thread_count, most=1
            )
            active = [chain for chain, goes in zip(active, going, strict=True) if goes]
