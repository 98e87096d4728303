"""Merges the clusters that are worth least, to give their centres to groups that cost more.

A search that sees batches, samples or condensed rows can miss a small group, or leave two centres
in one. So every search ends here, on all the rows. A merge's cost is known from Ward's formula. A
split's gain is estimated on rows that are drawn by their cost, among which any costly group shows.
"""

import numpy as np

from truemeans.algorithms.search.effort import ExchangeBudget
from truemeans.algorithms.search.splitting import TINY, best_splits
from truemeans.backends.base import Rows, Table
from truemeans.backends.dataset import Dataset
from truemeans.core.types import Array, Report
from truemeans.io.inputs import on_host

MOST_ROUNDS = 60
FEWEST_EXAMINED = 32
ROUNDING = 2.0**-50  # Of a running mean, relative to its length.


def exchange(
    rows: Rows,
    dataset: Dataset,
    centers: Array,
    budget: ExchangeBudget,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    """Centres from which no merge pays for a split. They are the same array if none did.

    Also gives the share of the inertia that the splits which came near to paying would gain.
    """
    k, best, least, near_gain = len(centers), centers, np.inf, 0.0
    for done in range(MOST_ROUNDS):
        dataset.sweep(centers)
        draw = dataset.draw_costly(max(budget.least_rows, budget.rows_per_center * k), random)
        if draw.inertia >= least:
            break
        best, least = centers, draw.inertia
        means, mass = dataset.means(), dataset.mass()
        if least <= ROUNDING**2 * mass @ np.einsum("ij,ij->i", means, means):
            return rows.projected(means), 0.0  # Each cluster's rows are equal, so it costs nothing.
        table = rows.table_of(means)
        partners, merge_costs = _cheapest_merges(rows, table, mass)
        costs = np.bincount(draw.labels, draw.costs, k)
        examined = np.argsort(-costs, kind="stable")
        examined = examined if done else examined[: FEWEST_EXAMINED + int(budget.first_look * k)]
        # No split gains more than its cluster costs.
        if not len(examined := examined[costs[examined] * budget.reach > merge_costs.min()]):
            return best, 0.0
        splits = best_splits(rows, draw, examined, table, mass, budget.seeds, random)
        near_gain = float(np.maximum(splits.gains, 0).sum()) / least
        merged, chosen = _pairs_that_pay(merge_costs, partners, mass, examined, splits.gains)
        gains = (splits.gains[chosen] - merge_costs[merged]) / least
        if gains.sum() < budget.least_gain and not (gains * k > budget.clear_gain).any():
            break
        partners, split = partners[merged], examined[chosen]
        together = mass + np.bincount(partners, mass[merged], k)
        shares = mass[merged] / np.maximum(together[partners], TINY)
        np.add.at(means, partners, (means[merged] - means[partners]) * shares[:, None])
        means[merged] = on_host(splits.centers[chosen])
        means[split] -= (means[merged] - means[split]) * splits.recoils[chosen, None]
        centers = rows.projected(means)
        report(done + 1, MOST_ROUNDS, centers)
    return best, near_gain


def _cheapest_merges(rows: Rows, means: Table, mass: Array) -> tuple[Array, Array]:
    """Each cluster's partner, and the cost of merging them. An empty one is its own, for free."""
    partners, filled = np.arange(len(mass), dtype=np.int32), np.flatnonzero(mass)
    if len(filled) < 2:
        return partners, np.where(mass > 0, np.inf, 0)
    some = means if len(filled) == len(mass) else rows.table_of(means.take(filled))
    partners[filled] = filled[some.rivals(mass[filled])]
    gaps = means.own_squares(means.take(slice(None)), partners)
    shares = mass / np.maximum(mass + mass[partners], TINY)
    return partners, gaps * shares * mass[partners]


def _pairs_that_pay(
    merge_costs: Array, partners: Array, mass: Array, examined: Array, gains: Array
) -> tuple[Array, Array]:
    """The cheapest merges with the best splits, while they pay.

    Gives the clusters that are merged away, and the places in `examined` of those that are split.
    """
    waiting, pairs = np.argsort(gains, kind="stable").tolist(), []
    changed, receiving = set[int](), set[int]()
    for cluster in np.argsort(merge_costs, kind="stable").tolist():
        partner, cost = partners[cluster], merge_costs[cluster]
        while waiting and (examined[waiting[-1]] in changed or examined[waiting[-1]] in receiving):
            waiting.pop()
        if not waiting or gains[waiting[-1]] <= cost:
            break
        if cluster in changed or cluster in receiving or partner in changed:
            continue
        if partner in receiving:  # It cannot move to meet each of them.
            cost *= 1 + mass[cluster] / mass[partner]
        for place in reversed(waiting):
            split = examined[place]
            if split not in changed and split not in receiving and split not in (cluster, partner):
                if gains[place] > cost:
                    changed |= {cluster, split}
                    receiving.add(partner)
                    pairs.append((cluster, place))
                break
    merged, chosen = np.array(pairs, np.intp).reshape(-1, 2).T
    return merged, chosen
