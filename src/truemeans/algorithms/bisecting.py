"""Bisecting k-means (Steinbach et al., 2000): split one cluster in two until there are k."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truemeans.algorithms.lloyd import lloyd, without_empty_clusters
from truemeans.algorithms.seeding import random_rows
from truemeans.backends.base import ResidentRows
from truemeans.backends.columns import ALL_COLUMNS
from truemeans.backends.dataset import Rules
from truemeans.core.types import Array


class Halves(NamedTuple):
    centers: Array
    labels: Array
    costs: Array


class Tree(NamedTuple):
    """Node 0 is the root, and split i makes the nodes 2i + 1 and 2i + 2."""

    centers: Array  # For each node.
    split_nodes: list[int]

    def leaves(self) -> list[int]:
        """From left to right, which is the order of the clusters."""
        first_child = {node: 2 * i + 1 for i, node in enumerate(self.split_nodes)}
        leaves, waiting = [], [0]
        while waiting:
            node = waiting.pop()
            if node in first_child:
                waiting += [first_child[node] + 1, first_child[node]]
            else:
                leaves.append(node)
        return leaves

    def labels(self, n: int, nearer: Callable[[Array, Array], Array]) -> Array:
        """Send n rows down the tree. `nearer(ids, pair)` gives the side that each one takes."""
        members = {0: np.arange(n)}
        for i, node in enumerate(self.split_nodes):
            ids = members.pop(node)
            sides = nearer(ids, self.centers[2 * i + 1 : 2 * i + 3]) if len(ids) else ids
            members[2 * i + 1], members[2 * i + 2] = _parted(ids, sides)
        return self.labels_of(members, n)

    def labels_of(self, members: dict[int, Array], n: int) -> Array:
        labels = np.empty(n, np.int32)
        for label, leaf in enumerate(self.leaves()):
            labels[members[leaf]] = label
        return labels


def _parted(ids: Array, sides: Array) -> tuple[Array, Array]:
    # Several times as fast as indexing by a mask.
    return ids.compress(sides == 0), ids.compress(sides != 0)


class Splitter(NamedTuple):
    start: Callable[[ResidentRows], Array]  # Gives two centres.
    random: np.random.Generator
    attempts: int
    max_iter: int
    tol: float  # Of a row's mean cost before the split.
    dtype: type  # The centres are rounded to this.
    narrows: bool  # Whether to drop unused columns, of which a small sparse cluster has many.

    def split(self, part: ResidentRows, count: int, row_cost: float) -> Halves:
        """One or two clusters, from rows that cost so much each as one."""
        rules = Rules(self.max_iter, relocate=True, small_shift=self.tol * row_cost)
        narrow, columns = part.narrowed(count) if self.narrows else (part, ALL_COLUMNS)
        found = (self._attempt(narrow, count, rules) for _ in range(self.attempts))
        best = min(found, key=lambda halves: halves.costs.sum())
        return best._replace(centers=columns.widened(best.centers))

    def _attempt(self, part: ResidentRows, count: int, rules: Rules) -> Halves:
        dataset = part.dataset(count, self.max_iter + 1)
        start = self.start(part) if count == 2 else random_rows(part, 1, self.random)
        centers = lloyd(dataset, start, rules).centers
        centers = without_empty_clusters(self.dtype, centers, part, dataset)
        return Halves(centers, dataset.labels(), dataset.cluster_costs())


def bisect(
    rows: ResidentRows, k: int, splitter: Splitter, by_size: bool, watch: Callable[[Halves], None]
) -> tuple[Tree, Array, float]:
    """The tree, the labels and the inertia."""
    whole = splitter.split(rows, 1, 0.0)
    centers, split_nodes = [whole.centers[0]], []
    members, costs = {0: np.arange(rows.n)}, {0: whole.costs[0]}
    # Clusters that cannot be split, as when their rows are all equal, come last.
    queue: list[tuple[bool, float, int]] = [(costs[0] == 0, 0, 0)]
    while len(members) < k:
        is_whole, rank, node = heapq.heappop(queue)
        ids, cost = members[node], costs[node]
        if is_whole:
            halves = Halves(np.array([centers[node]] * 2), np.zeros_like(ids), np.array([cost, 0]))
        else:
            part = (rows.subset(ids) if node else rows).at_hand()
            weight = part.n if part.weights is None else part.weights.sum()
            watch(halves := splitter.split(part, 2, cost / weight))
            if not np.bincount(halves.labels, part.weights, 2).all():
                heapq.heappush(queue, (True, rank, node))
                continue
        del members[node], costs[node]
        split_nodes.append(node)
        for center, own, cost in zip(
            halves.centers, _parted(ids, halves.labels), halves.costs, strict=True
        ):
            child = len(centers)
            centers.append(center)
            members[child], costs[child] = own, cost
            heapq.heappush(queue, (is_whole or cost == 0, -len(own) if by_size else -cost, child))
    tree = Tree(np.array(centers), split_nodes)
    return tree, tree.labels_of(members, rows.n), float(sum(costs.values()))
