"""Starting centres: random rows, and greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from truemeans.backends.base import ResidentRows
from truemeans.core import paging
from truemeans.core.types import Array, Report


def no_report(*_: object) -> None:
    pass


def random_ids(rows: ResidentRows, count: int, random: np.random.Generator) -> Array:
    """Up to `count` different rows, each drawn in proportion to its weight."""
    if rows.weights is None:
        return random.choice(rows.n, min(count, rows.n), replace=False)
    # The first arrivals of a race with exponential times (Efraimidis and Spirakis, 2006).
    ids, speeds = np.empty(0, np.intp), np.empty(0)
    for block in paging.blocks(rows.n, rows.weights):
        new = rows.weights[block] / random.standard_exponential(block.stop - block.start)
        places = np.flatnonzero(new > (speeds.min() if len(ids) == count else 0))
        ids, speeds = np.append(ids, places + block.start), np.append(speeds, new[places])
        if len(ids) > count:
            kept = np.argpartition(speeds, -count)[-count:]
            ids, speeds = ids[kept], speeds[kept]
    return np.sort(ids)


def filled_to(centers: Array, k: int) -> Array:
    """Pad with copies of the first centre, which win no row."""
    copies = np.repeat(centers[:1], k - len(centers), axis=0)
    return np.concatenate([centers, copies]) if len(copies) else centers


def random_rows(rows: ResidentRows, k: int, random: np.random.Generator) -> Array:
    return filled_to(rows.take(random_ids(rows, k, random)), k)


def drawn_by(running: Array, count: int, random: np.random.Generator) -> Array:
    """Positions, from the running total of their odds."""
    return running[:-1].searchsorted(random.random(count) * running[-1], side="right")  # type: ignore[no-any-return]


def _pick(shares: Array, count: int, random: np.random.Generator) -> Array:
    """Positions drawn in proportion to `shares`."""
    running = np.cumsum(shares)
    return np.searchsorted(running / running[-1], random.random(count), side="right")


def greedy_plus_plus(
    rows: ResidentRows,
    k: int,
    random: np.random.Generator,
    report: Report,
    trials: int | None = None,
) -> Array:
    """k row numbers: each the best of a few, drawn in proportion to their weighted cost."""
    trials = trials or 2 + int(math.log(k))
    tracker = rows.cost_tracker(trials)
    centers, ids = np.empty((k, rows.d)), random_ids(rows, 1, random).tolist()
    chosen = np.empty(k, np.intp)
    for count in range(1, k + 1):
        candidates = rows.take(np.array(ids))
        best = int(tracker.gains(candidates).argmax())
        centers[count - 1], chosen[count - 1] = candidates[best], ids[best]
        block_costs = tracker.commit(best)
        report(count, k, centers[:count])
        if count == k or not block_costs.any():
            break
        ids = []
        for start in (_pick(block_costs, trials, random) * tracker.block).tolist():
            span = slice(start, min(start + tracker.block, rows.n))
            costs = tracker.costs[span] * (1 if rows.weights is None else rows.weights[span])
            ids.append(start + int(_pick(costs, 1, random)[0]))
    return filled_to(chosen[:count], k)


def starting_rows(
    rows: ResidentRows, k: int, method: str, random: np.random.Generator, report: Report
) -> Array:
    if method == "random":
        return random_rows(rows, k, random)
    return rows.take(greedy_plus_plus(rows, k, random, report))
