"""Draws rows: evenly, or in proportion to their cost.

The second is priority sampling (Duffield et al., 2007). A row's priority is its cost over a uniform
random number, and the highest priorities are drawn. The next one then tells what chance each drawn
row had, so that it can stand for others like it.
"""

import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from truemeans.core import paging, scratch
from truemeans.core.types import Array
from truemeans.cpu.blocks import MOST_ROWS_IN_A_BLOCK

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
FEW_NUMBERS, MANY_NUMBERS = 2**15 - 19, 2**18 - 5  # Primes, so that no pattern of rows keeps step.


class Draw(NamedTuple):
    """Rows that were drawn by their cost, in ascending order."""

    ids: Array
    labels: Array
    chances: Array  # That each had of being drawn.
    costs: Array  # Of the rows that each stands for, itself included.
    inertia: float  # Of all rows.


class Candidates(NamedTuple):
    """Rows that may be drawn."""

    ids: Array
    labels: Array
    costs: Array
    priorities: Array
    inertia: float  # Of all the rows that they come from.


def spread_out(n: int, count: int, random: "np.random.Generator") -> Array:
    """Up to `count` ascending numbers below n: one from each of as many stretches."""
    count = min(count, n)
    ids = scratch.empty(count, np.int64)
    for block in paging.blocks(count, ids):
        edges = np.arange(block.start, block.stop + 1) * n // count
        ids[block] = edges[:-1] + (random.random(len(edges) - 1) * np.diff(edges)).astype(np.int64)
    return ids


def count_weighted(weights: Array) -> int:
    return sum(
        int(np.count_nonzero(weights[block])) for block in paging.blocks(len(weights), weights)
    )


def all_weighted(weights: Array) -> Array:
    ids, end = scratch.empty(count_weighted(weights), np.int64), 0
    for block in paging.blocks(len(weights), weights, ids):
        some = block.start + np.flatnonzero(weights[block])
        ids[end : end + len(some)], end = some, end + len(some)
    return ids


def among_weighted(weights: Array, places: Array) -> Array:
    """The rows that stand at ascending `places` among those with weight."""
    ids, seen = scratch.empty(len(places), np.int64), 0
    for block in paging.blocks(len(weights), weights, places, ids):
        weighted = block.start + np.flatnonzero(weights[block])
        span = slice(*places.searchsorted([seen, seen + len(weighted)]))
        ids[span], seen = weighted[places[span] - seen], seen + len(weighted)
    return ids


def _lowest_of_highest(priorities: Array, count: int) -> float:
    return float(np.partition(priorities, -count)[-count]) if len(priorities) >= count else 0.0


def by_priority(
    weights: Array | None, labels: Array, boosts: Array, count: int, random: "np.random.Generator"
) -> tuple[Array, Array]:
    """Up to `count` ascending rows, and the chance of each: its weight times its label's boost."""
    kept = np.empty((3, 0))
    for block in paging.blocks(len(labels), labels, weights):
        odds = boosts[labels[block]] * (1 if weights is None else weights[block])
        new = [np.arange(block.start, block.stop), odds, odds / (1 - random.random(len(odds)))]
        kept = np.append(kept, np.array(new), axis=1)
        kept = kept[:, kept[2] >= _lowest_of_highest(kept[2], count + 1)]
        kept = kept[:, kept[2] > 0]
    ids, odds, _ = kept[:, kept[2] > (bar := _lowest_of_highest(kept[2], count + 1))]
    return ids.astype(np.intp), odds / np.maximum(odds, bar)


@functools.cache
def _inverse_uniforms(count: int) -> Array:
    """Multiples of the golden ratio spread evenly, so a random stretch of them serves as chance.

    They repeat after `count`, so that a row's own does not depend on where its block starts.
    """
    return 1 / ((np.arange(count + MOST_ROWS_IN_A_BLOCK) % count + 1) * GOLDEN_RATIO % 1)


class PrioritySampler:
    """Keeps the `count` rows of the highest priority, in whatever order threads enter blocks."""

    def __init__(self, count: int, n: int, seed: int) -> None:
        self.count, self.seed, self.bar, self.lock = count, seed, 0.0, threading.Lock()
        self.period = FEW_NUMBERS if n <= FEW_NUMBERS else MANY_NUMBERS
        self.entries: list[tuple[Array, ...]] = []
        self.entered = 0

    def enter(self, costs: Array, start: int) -> None:
        for at in range(0, len(costs), MOST_ROWS_IN_A_BLOCK):
            self._enter_block(costs[at : at + MOST_ROWS_IN_A_BLOCK], start + at)

    def _enter_block(self, costs: Array, start: int) -> None:
        first = (self.seed + start) % self.period
        priorities = costs * _inverse_uniforms(self.period)[first : first + len(costs)]
        bar = self.bar or _lowest_of_highest(priorities, self.count)
        places = np.flatnonzero(priorities >= bar)
        with self.lock:
            self.entries.append((places + start, costs[places], priorities[places]))
            self.entered += len(places)
            if self.entered > (4 if self.bar else 1) * self.count:
                self.entries = [self.winners()]

    def winners(self) -> tuple[Array, ...]:
        """Their numbers, costs and priorities. Rows that cost nothing never win."""
        ids, costs, priorities = map(np.concatenate, zip(*self.entries, strict=True))
        self.bar = _lowest_of_highest(priorities, self.count)
        kept = np.flatnonzero((priorities >= self.bar) & (priorities > 0))
        self.entered = len(kept)
        return ids[kept], costs[kept], priorities[kept]


def pooled(parts: list[Candidates]) -> Candidates:
    *columns, inertias = zip(*parts, strict=True)
    ids, labels, costs, priorities = map(np.concatenate, columns)
    return Candidates(ids, labels, costs, priorities, math.fsum(inertias))


def drawn(found: Candidates, count: int) -> Draw:
    """From candidates that include the `count + 1` of the highest priority."""
    bar = _lowest_of_highest(found.priorities, count + 1)
    places = np.flatnonzero(found.priorities > bar)
    places = places[np.argsort(found.ids[places])]
    shares = np.maximum(found.costs[places], bar)
    chances = found.costs[places] / shares
    return Draw(found.ids[places], found.labels[places], chances, shares, found.inertia)
