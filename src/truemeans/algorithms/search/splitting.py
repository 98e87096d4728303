"""Estimates what splitting each cluster in two would gain, from rows that were drawn by cost."""

from typing import Any, NamedTuple

import numpy as np

from truemeans.backends.base import Rows, Table
from truemeans.backends.sampling import Draw
from truemeans.core.types import Array

# A row follows a seed if it lies this far along the way to it. The second suits loose groups.
SHARES_OF_THE_WAY = (0.5, 0.1)
# Picking the best of many splits overstates its gain by up to this many times the usual error.
CAUTION = 3
TINY = 1e-300


class Splits(NamedTuple):
    """For each cluster that was examined, the best split that was found."""

    gains: Array
    centers: Any  # Of the part that leaves, as a table's points.
    recoils: Array  # The share of the way to that centre by which the rest moves away from it.


class _Drawn(NamedTuple):
    rows: Table
    labels: Array
    costs: Array  # Squared distances to the means.
    own_weights: Array
    weights: Array  # With those of the rows that were not drawn, for which each stands.


def best_splits(
    all_rows: Rows,
    draw: Draw,
    clusters: Array,
    all_means: Table,
    mass: Array,
    seeds: int,
    random: np.random.Generator,
) -> Splits:
    """Cut each of `clusters` across the line from its mean to one of its rows, and refine that."""
    count, places = len(clusters), np.full(len(mass), -1, np.int32)
    places[clusters] = in_order = np.arange(count, dtype=np.int32)
    wanted, means, mass = places[draw.labels] >= 0, all_means.take(clusters), mass[clusters]
    rows, labels = all_rows.table(draw.ids[wanted]), places[draw.labels[wanted]]
    own_weights = np.ones(rows.n) if rows.weights is None else rows.weights
    costs, weights = rows.own_squares(means, labels), own_weights / draw.chances[wanted]
    leaves = _best_cuts(_Drawn(rows, labels, costs, own_weights, weights), count, seeds, random)
    centers, weight = rows.means_of(labels, np.where(leaves, weights, 0), count)
    leaves = (rows.own_squares(centers, labels) < costs) & (weight > 0)[labels]
    centers, weight = rows.means_of(labels, np.where(leaves, weights, 0), count)
    # By chance alone, the mean of drawn rows lies further out than that of all they stand for.
    errors = np.where(leaves, weights, 0) / np.maximum(weight, TINY)[labels]
    errors *= weights - own_weights
    errors *= costs + CAUTION * rows.own_squares(centers, labels)
    gains = np.minimum(weight, mass) * all_rows.table_of(centers).own_squares(means, in_order)
    gains -= np.bincount(labels, errors, count)
    recoils = weight / np.maximum(np.maximum(mass - weight, weight), TINY)
    return Splits(gains * (1 + recoils), centers, recoils)


def _best_cuts(drawn: _Drawn, count: int, seeds: int, random: np.random.Generator) -> Array:
    """Which rows leave their cluster, by the best of the cuts towards a few seeds."""
    rows, labels, costs, own_weights, weights = drawn
    best_gains, leaves = np.zeros(count), np.zeros(rows.n, bool)
    for attempt in range(seeds):
        # The farthest row comes first, and then rows that are drawn by their cost.
        odds = weights * costs / random.standard_exponential(rows.n) if attempt else costs
        chosen = highest_in_each(odds, labels, count)
        lengths = np.maximum(costs[chosen], TINY)
        along = 0.5 + (costs - rows.own_squares(rows.take(chosen), labels)) / lengths[labels] / 2
        # The rows that a seed stands for need not lie in its direction.
        trusted = weights.copy()
        trusted[chosen] = own_weights[chosen]
        for share in SHARES_OF_THE_WAY:
            follows = along > share
            followers = np.where(follows, trusted, 0)
            pull = np.bincount(labels, followers * along, count)
            gains = pull / np.maximum(np.bincount(labels, followers, count), TINY) * pull * lengths
            leaves = np.where((gains > best_gains)[labels], follows, leaves)
            best_gains = np.maximum(gains, best_gains)
    return leaves


def highest_in_each(values: Array, labels: Array, count: int) -> Array:
    """For each label, the place of its highest value."""
    highest, places = np.full(count, -np.inf), np.zeros(count, np.intp)
    np.maximum.at(highest, labels, values)
    found = np.flatnonzero(values == highest[labels])
    np.maximum.at(places, labels[found], found)
    return places
