"""For the search under size limits: Hartigan's method, with prices in the place of a flow.

A cluster's *price* is its multiplier, plus a stiffness times its load beyond its limits.
Rows move one at a time, each if that lowers the sum of cost and price, and after a pass the prices
become the multipliers (an augmented Lagrangian: Hestenes, 1969). The limits are met only roughly.
But a pass is several times as quick as a flow, and is enough to rank the trials.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Dense, SizeLimits, Span
from truemeans.cpu import team
from truemeans.cpu.exact.distances import CENTERS_AT_ONCE, tile_distances
from truemeans.cpu.jit import as_index, inline, own, task
from truemeans.cpu.jit.signatures import F64, F64x2, F64x3
from truemeans.cpu.layout import TILE, each_thread, round_up
from truemeans.cpu.simd import (
    Vector,
    bits,
    first_least,
    gather,
    lane,
    lane_numbers,
    load,
    lowest_bit,
    minimum,
    splat,
    splat_each,
    where,
)
from truemeans.cpu.views import GIVEN_ORDER, DenseView, gather_tile, view_of

# What is kept of each cluster. JOIN and LEAVE are Hartigan's factors for a row of the mean weight.
NUMBER, MASS, LOAD, MULTIPLIER, PRICE, JOIN, LEAVE, LEAST, MOST, FIELDS = range(10)
# And of each trial. Its value estimates the inertia that it would have within the limits.
INERTIA, FIRMNESS, STIFFNESS, VALUE, PASSES, HAS_ENDED = range(6)
# Firmness is a stiffness in units of a row's cost over a cluster's size. Soft prices swing to and
# fro where rows come in clumps, and firm ones jam, so it follows what is left to settle.
LEAST_FIRMNESS, FIRMNESS_AFTER_A_LEAP, TIGHTENING, EASING = 4.0, 2.0, 1.2, 0.7
SHARE_OF_PRICES = 0.3  # Where prices dwarf the rows' costs, so much of them is the unit.
SETTLED, MOST_PASSES = 1e-4, 80
PASSES_OF_HOPE = 5  # A trial ends once so many passes like its last would still not make it pay.
NO_MASS = 1e-9
PASSES_FOR_A_SWEEP, FEWEST_SWEEPS_FOR_A_TRIAL = 3, 8  # As the budget counts them.
MOST_CELLS_COPIED, PRODUCTS_AT_ONCE, USUAL_PASSES = 2**18, 2**26, 12


class Table(NamedTuple):
    rows: DenseView
    weights: F64  # With a mean of 1, and padded to whole tiles,
    amounts: F64  # as is what each row counts for.
    tolerance: float  # For a load beyond its limits.


class Trials(NamedTuple):
    """The first axis is that of the trials."""

    centers: F64x3
    clusters: F64x3
    labels: F64x2
    state: F64x2


class Trial(NamedTuple):
    centers: F64x2
    clusters: F64x2
    labels: F64
    state: F64
    has_means: bool  # In its first pass the centres stand still, and only then become means.


@inline
def _price(trial: Trial, cluster: int, change: float) -> float:
    """After this change to its load."""
    clusters, stiffness = trial.clusters, trial.state[STIFFNESS]
    load, multiplier = clusters[cluster, LOAD] + change, clusters[cluster, MULTIPLIER]
    above = multiplier + stiffness * (load - clusters[cluster, MOST])
    below = multiplier + stiffness * (load - clusters[cluster, LEAST])
    return max(above, 0.0) + min(below, 0.0)


@inline
def _reprice(trial: Trial, cluster: int) -> None:
    clusters, mass = trial.clusters, trial.clusters[cluster, MASS]
    clusters[cluster, PRICE] = _price(trial, cluster, 0.0)
    clusters[cluster, JOIN] = mass / (mass + 1) if trial.has_means else 1.0
    clusters[cluster, LEAVE] = mass / max(mass - 1, 1.0) if trial.has_means else 1.0


@inline
def _best_offers(table: Table, trial: Trial, columns: Array, at: int) -> tuple[Vector, int]:
    """Where each row of a tile would like to be, and the bits of those that are elsewhere."""
    (k, d), clusters, before = trial.centers.shape, trial.clusters, load(trial.labels, at, TILE)
    weights, amounts = load(table.weights, at, TILE), load(table.amounts, at, TILE)
    best = (splat(np.inf, TILE), before)
    for place in range(0, k, CENTERS_AT_ONCE):
        chosen = minimum(lane_numbers(np.int64, CENTERS_AT_ONCE) + place, k - 1)
        squares = tile_distances(columns, 0, d, trial.centers, chosen) * weights
        factors = where(
            splat_each(clusters, chosen, FIELDS, NUMBER, TILE) == before,
            splat_each(clusters, chosen, FIELDS, LEAVE, TILE),
            splat_each(clusters, chosen, FIELDS, JOIN, TILE),
        )
        offers = squares * factors + splat_each(clusters, chosen, FIELDS, PRICE, TILE) * amounts
        best = first_least(best, offers, gather(clusters, chosen, FIELDS, NUMBER))
    return best[1], bits(best[1] != before) & (1 << min(TILE, table.rows.n - at)) - 1


@inline
def _move_if_it_pays(table: Table, trial: Trial, columns: Array, row: int, target: int) -> None:
    """Earlier moves in its tile may have changed the centres and the prices."""
    centers, clusters, source = trial.centers, trial.clusters, as_index(trial.labels[row])
    weight, amount, staying, joining = table.weights[row], table.amounts[row], 0.0, 0.0
    for column in range(centers.shape[1]):
        cell = columns[as_index(column * TILE + row % TILE)]
        staying += (cell - centers[source, column]) ** 2
        joining += (cell - centers[target, column]) ** 2
    left, joined = clusters[source, MASS] - weight, clusters[target, MASS] + weight
    back = weight / left if trial.has_means and left > NO_MASS else 0.0
    forth = weight / joined if trial.has_means and joined > NO_MASS else 0.0
    rise = weight * (joining * (1 - forth) - staying * (1 + back))
    toll = _price(trial, target, amount / 2) - _price(trial, source, -amount / 2)
    if not rise + amount * toll < 0:
        return
    trial.labels[row] = target
    clusters[source, LOAD] -= amount
    clusters[target, LOAD] += amount
    if trial.has_means:
        trial.state[INERTIA] += rise
        clusters[source, MASS], clusters[target, MASS] = max(left, 0.0), joined
        for column in range(centers.shape[1]):
            cell = columns[as_index(column * TILE + row % TILE)]
            centers[source, column] -= (cell - centers[source, column]) * back
            centers[target, column] += (cell - centers[target, column]) * forth
    _reprice(trial, source)
    _reprice(trial, target)


@inline
def _sum_offsets(table: Table, trial: Trial, columns: Array, at: int, pulls: Array) -> None:
    for row in range(at, min(at + TILE, table.rows.n)):
        cluster, weight, square = as_index(trial.labels[row]), table.weights[row], 0.0
        for column in range(pulls.shape[1]):
            offset = columns[as_index(column * TILE + row - at)] - trial.centers[cluster, column]
            pulls[cluster, column] += weight * offset
            square += offset * offset
        trial.clusters[cluster, MASS] += weight
        trial.state[INERTIA] += weight * square


@inline
def _make_a_pass(table: Table, trial: Trial, columns: Array, pulls: Array) -> None:
    k, d = pulls.shape
    for cluster in range(k):
        _reprice(trial, cluster)
    for at in range(0, table.rows.n, TILE):
        gather_tile(table.rows, GIVEN_ORDER, at // TILE, columns)
        targets, moving = _best_offers(table, trial, columns, at)
        while moving:
            i, moving = lowest_bit(moving), moving & (moving - 1)
            _move_if_it_pays(table, trial, columns, at + i, as_index(lane(targets, i)))
        if not trial.has_means:
            _sum_offsets(table, trial, columns, at, pulls)
    for cluster in range(0 if trial.has_means else k):
        mass = trial.clusters[cluster, MASS]
        for column in range(d):
            shift = pulls[cluster, column] / mass if mass > NO_MASS else 0.0
            trial.centers[cluster, column] += shift
            trial.state[INERTIA] -= shift * pulls[cluster, column]
            pulls[cluster, column] = 0


@inline
def _review(table: Table, trial: Trial, bar: float) -> None:
    """After a pass: new multipliers, a new stiffness, and perhaps an end."""
    clusters, state, k, n = trial.clusters, trial.state, len(trial.clusters), table.rows.n
    value, doubt, at_stake, usual_price = max(state[INERTIA], 0.0), 0.0, 0.0, 0.0
    for cluster in range(k):
        price, multiplier = clusters[cluster, PRICE], clusters[cluster, MULTIPLIER]
        excess = (price - multiplier) / state[STIFFNESS] if state[STIFFNESS] else 0.0
        value += excess * (price + multiplier) / 2
        unsettled = max(abs(excess) - table.tolerance, 0.0)
        doubt += state[STIFFNESS] * unsettled**2
        at_stake += abs(price) * unsettled
        clusters[cluster, MULTIPLIER] = price
        usual_price += abs(price) / k
    change, state[VALUE], state[PASSES] = abs(state[VALUE] - value), value, state[PASSES] + 1
    firmness = state[FIRMNESS] * (TIGHTENING if doubt > change else EASING)
    state[FIRMNESS] = max(firmness, LEAST_FIRMNESS) if trial.has_means else LEAST_FIRMNESS
    unit = max(state[INERTIA] / n, SHARE_OF_PRICES * usual_price)
    state[STIFFNESS] = state[FIRMNESS] * unit * k / n
    goes_on = change + doubt / 3 > SETTLED * value and value - PASSES_OF_HOPE * change <= bar
    if trial.has_means and (not goes_on or state[PASSES] >= MOST_PASSES):
        # One whose prices still swing must not be flattered by the swing.
        unsure = doubt + (at_stake + change if goes_on else 0)
        state[HAS_ENDED], state[VALUE] = 1, max(value, state[INERTIA]) + unsure


@task
def _settle(
    worker: int,
    span: Span,
    table: Table,
    trials: Trials,
    bar: float,
    most_passes: int,
    spaces: tuple[F64, F64x2],
) -> None:
    (columns, pulls), (centers, clusters, labels, state) = own(spaces, worker), trials
    for i in range(span[0], span[1]):
        for _ in range(most_passes):
            if not state[i, HAS_ENDED]:
                trial = Trial(centers[i], clusters[i], labels[i], state[i], state[i, PASSES] > 0)
                _make_a_pass(table, trial, columns, pulls)
                _review(table, trial, bar)


class PricedSettler:
    """A `Settler`. Each trial begins with the labels and prices of the one that was kept."""

    at_once, sweeps_made = 4, 0

    def __init__(
        self, X: Dense, weights: Array | None, k: int, sizes: SizeLimits, thread_count: int
    ) -> None:
        (n, d), self.thread_count = X.shape, thread_count
        if X.size <= MOST_CELLS_COPIED:  # Tiles are gathered quickest from columns.
            X = np.asfortranarray(X[:], np.float64)
        padded, usual = np.ones((2, round_up(n, TILE))), 1.0 if weights is None else weights.mean()
        if weights is not None:
            padded[: 1 + sizes.by_weight, :n] = weights / usual
        tolerance, unit = (padded[1].max(), usual) if sizes.by_weight else (0.0, 1.0)
        self.table = Table(view_of(X), padded[0], padded[1], tolerance)
        clusters = np.zeros((1, k, FIELDS))
        clusters[0, :, NUMBER], clusters[0, 0, LOAD] = np.arange(k), padded[1, :n].sum()
        clusters[0, :, LEAST], clusters[0, :, MOST] = sizes.least / unit, sizes.most / unit
        # At first all rows are in one cluster, and nothing has a price.
        labels, state = np.zeros((1, padded.shape[1])), np.zeros((1, HAS_ENDED + 1))
        self.kept = self.trials = Trials(np.empty((1, k, d)), clusters, labels, state)
        self.spaces = (
            each_thread(thread_count, (d * TILE,), np.float64),
            each_thread(thread_count, (k, d), np.float64, np.zeros),
        )

    def values_of(self, starts: Array, bar: float) -> Array:
        (count, k, d), n = starts.shape, self.table.rows.n
        self.trials = Trials._make([starts, *(each.repeat(count, 0) for each in self.kept[1:])])
        state, passes = self.trials.state, min(MOST_PASSES, PRODUCTS_AT_ONCE // (n * k * d) + 1)
        self.trials.clusters[..., MASS] = state[:, INERTIA] = state[:, PASSES:] = 0
        state[:, STIFFNESS] *= FIRMNESS_AFTER_A_LEAP / max(state[0, FIRMNESS], LEAST_FIRMNESS)
        cost = count * min(passes, USUAL_PASSES) * costs.DESCEND.of(n, d, k)
        settling = _settle(self.table, self.trials, bar, passes, self.spaces)
        while not state[:, HAS_ENDED].all():
            team.run(settling, count, cost, self.thread_count)
        sweeps = int(state[:, PASSES].sum()) // PASSES_FOR_A_SWEEP
        self.sweeps_made += max(sweeps, count * FEWEST_SWEEPS_FOR_A_TRIAL)
        return state[:, VALUE]

    def keep(self, trial: int) -> tuple[Array, Array, Array]:
        self.kept = centers, clusters, labels, _ = Trials._make(
            each[trial, None] for each in self.trials
        )
        return centers[0], labels[0, : self.table.rows.n].astype(np.int32), clusters[0, :, PRICE]
