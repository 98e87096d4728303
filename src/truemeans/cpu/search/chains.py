"""Runs chains of swaps on a small weighted table. Their number is fixed, whatever the threads."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truemeans.core.types import Array
from truemeans.cpu import team
from truemeans.cpu.engine import SwapBudget
from truemeans.cpu.search.hartigan import IN_USE, INERTIA, Points, empty_partition, points_of
from truemeans.cpu.search.swaps import scratch_for, search

WORK_AT_ONCE = 5 * 10**7  # Between these, the caller's thread sees Ctrl-C.
STAGES = 8
COOLING_END = 0.8


class _Chain:
    def __init__(self, points: Points, k: int, seed: int, labels: Array | None) -> None:
        self.k, self.points, self.scratch = k, points, scratch_for(points, k, seed)
        self.state, self.kept, self.best = (empty_partition(points, k) for _ in range(3))
        self.kept.tally[IN_USE] = 1 if labels is None else k
        self.kept.labels[: points.n] = 0 if labels is None else labels

    def _search(self, work: float, trials: int, leniency: float) -> tuple[int, int]:
        blocks, limits = (self.kept.block, self.best.block), (int(work) + 1, trials)
        return search(self.points, self.state, *blocks, self.scratch, self.k, limits, leniency)

    def steps(self, budget: SwapBudget) -> Iterator[bool]:
        """Grow to k clusters and then spend the budget, pausing now and then."""
        while self._search(WORK_AT_ONCE, 0, 0.0)[0] > WORK_AT_ONCE:
            yield True
        stages = STAGES if budget.leniency else 1
        work = trials = 0
        while (spent := max(work / budget.work, trials / budget.trials)) < 1:
            more_work, more_trials = self._search(
                min(budget.work - work, budget.work / stages, WORK_AT_ONCE),
                min(budget.trials - trials, budget.trials // stages + 1),
                budget.leniency / self.k * max(0.0, 1 - spent / COOLING_END),
            )
            if not more_trials:
                return
            work, trials = work + more_work, trials + more_trials
            yield True


class Problem(NamedTuple):
    points: Array
    weights: Array
    k: int
    budget: SwapBudget
    seeds: Array  # One for each chain.
    labels: Array | None = None  # To start from, using all k clusters. Else they grow from one.


def best_by_swaps(problems: Sequence[Problem], thread_count: int) -> list[list[Array]]:
    """For each problem each chain's centres, the best first: fewer than k if the rows run out."""
    chains, going = list[list[_Chain]](), list[Iterator[bool]]()
    for X, weights, k, budget, seeds, labels in problems:
        points = points_of(X, weights)
        chains.append([_Chain(points, k, seed, labels) for seed in seeds.tolist()])
        going += [chain.steps(budget) for chain in chains[-1]]
    work, d = sum(each.budget.work for each in problems), problems[0].points.shape[1]

    def advance(_: int, chain: int, __: int) -> bool:
        return next(going[chain], False)

    while going:
        goes_on = team.map_spans(advance, len(going), work, thread_count, most=1)
        going[:] = [steps for steps, goes in zip(going, goes_on, strict=True) if goes]
    ranked = (
        sorted((chain.best for chain in own), key=lambda best: best.tally[INERTIA])
        for own in chains
    )
    return [[best.centers[: int(best.tally[IN_USE]), :d].copy() for best in own] for own in ranked]
