"""How much work each level of effort buys."""

from typing import NamedTuple

import numpy as np

from truemeans.backends.base import ResidentRows, Rows
from truemeans.cpu.engine import SwapBudget

UNLIMITED = 2**62


class Schedule(NamedTuple):
    passes: float
    least_steps: int
    ample_steps: int  # Small jobs take so many, and batches shrink to give others half as many.
    spare_work: float  # The multiply-adds that make a job small.
    large_cluster: int  # Beyond this many rows, a cluster needs fewer passes.
    rows_per_center: int  # In a batch.
    revival_interval: int  # In steps.
    cooling: float  # The higher, the sooner the memory lengthens.
    # Where rows are scored only against nearby centres: the fewest passes, and those of Hartigan's
    # method that follow.
    nearby_passes: float
    single_move_passes: int


class ExchangeBudget(NamedTuple):
    """How closely the clusters are examined, and what is worth another sweep."""

    least_rows: int
    rows_per_center: int
    first_look: float  # The share of the clusters, the costliest, that the first round examines.
    seeds: int  # The rows in each cluster from which a split is tried.
    least_gain: float  # A round is made if it gains this share of the inertia,
    clear_gain: float  # or if one exchange gains this many times the mean cluster's cost.
    reach: float  # A split is near to paying if its cluster costs a merge's cost over this.


class RoundsBudget(NamedTuple):
    """For few centres on a small table. Few centres allow few swaps that truly differ."""

    starts: int
    swaps: int  # In a round.
    rounds: float  # The most, for each pair of centres.
    patience: float  # The rounds without a gain that end the search, for each pair.
    work: float  # In products of a cell and a centre's cell, for one step of every swap.


class Effort(NamedTuple):
    """Amounts of work. The defaults are those of "balanced"."""

    schedule: Schedule = Schedule(
        passes=13,
        least_steps=90,
        ample_steps=300,
        spare_work=2**32,
        large_cluster=120,
        rows_per_center=6,
        revival_interval=4,
        cooling=1.3,
        nearby_passes=0,
        single_move_passes=2,
    )
    # After annealing, Lloyd may stop once centres move by this share of a row's distance.
    settled: float = 1e-3
    settled_after_moves: float = 1e-2  # The same, where annealing has ended in single moves.
    lloyd_work: int = UNLIMITED  # As `strategy.SWEEP` counts it.
    most_rows: int = UNLIMITED  # That are condensed,
    most_cells: int = 2**23  # and the cells in those.
    least_points: int = 1024  # In the condensed table.
    points_per_center: int = 24
    tables: int = 1  # Condensed afresh, each giving its own candidates.
    swaps: SwapBudget = SwapBudget(chains=2, work=1.2e7, trials=36)  # For a tiny problem.
    rounds: RoundsBudget = RoundsBudget(starts=4, swaps=12, rounds=0.15, patience=0.036, work=1.2e7)
    trials_per_pair: int = 2  # Of centres. Few centres allow few swaps that truly differ.
    refining_share: float = 0.5  # Of that budget, for swaps after annealing.
    solves_one_column: bool = True
    exchanges: ExchangeBudget = ExchangeBudget(
        least_rows=2048,
        rows_per_center=8,
        first_look=1,
        seeds=3,
        least_gain=5e-4,
        clear_gain=0.25,
        reach=10,
    )
    single_move_passes: int = 6
    limited_rows: int = 400  # For each centre, in the sample that is searched under size limits.
    limited_sweeps: int = 500
    least_sample: int = 2**18  # That stands in for very many rows.
    sampled_rows: int = 256  # For each centre, in that sample.
    passes_after_sample: int = 8


EFFORTS = {
    "fast": Effort(
        Schedule(
            passes=0.5,
            least_steps=10,
            ample_steps=1,
            spare_work=0,
            large_cluster=250,
            rows_per_center=6,
            revival_interval=3,
            cooling=2,
            nearby_passes=2,
            single_move_passes=0,
        ),
        settled=1e-2,
        lloyd_work=2**24,
        most_rows=2**14,
        least_points=256,
        points_per_center=6,
        swaps=SwapBudget(chains=1, work=6e5, trials=2),
        rounds=RoundsBudget(starts=4, swaps=8, rounds=0.04, patience=0.015, work=3e6),
        refining_share=0,
        solves_one_column=False,
        exchanges=ExchangeBudget(
            least_rows=512,
            rows_per_center=6,
            first_look=1 / 8,
            seeds=2,
            least_gain=1e-2,
            clear_gain=2,
            reach=1,
        ),
        single_move_passes=0,
        limited_rows=50,
        limited_sweeps=30,
        least_sample=2**16,
        sampled_rows=64,
    ),
    "balanced": Effort(),
    "best": Effort(
        Schedule(
            passes=80,
            least_steps=560,
            ample_steps=1800,
            spare_work=2**36,
            large_cluster=120,
            rows_per_center=6,
            revival_interval=4,
            cooling=1.3,
            nearby_passes=0,
            single_move_passes=6,
        ),
        settled=0,
        settled_after_moves=0,
        most_cells=2**26,
        least_points=4096,
        points_per_center=64,
        tables=3,
        swaps=SwapBudget(chains=2, work=3.5e7, trials=120, leniency=0.1),
        rounds=RoundsBudget(starts=16, swaps=16, rounds=1, patience=0.3, work=7e7),
        trials_per_pair=20,
        limited_rows=800,
        limited_sweeps=2500,
        least_sample=2**19,
        sampled_rows=512,
        passes_after_sample=30,
    ),
}

MOST_CELLS_SEARCHED = 2**28


def rows_to_search(rows: Rows, k: int, effort: Effort, random: np.random.Generator) -> ResidentRows:
    """All, or a sample if they are far away or very many."""
    count = max(effort.least_sample, effort.sampled_rows * k)
    is_vast = rows.size > MOST_CELLS_SEARCHED and rows.n > 4 * count
    return rows if isinstance(rows, ResidentRows) and not is_vast else rows.sample(count, random)
