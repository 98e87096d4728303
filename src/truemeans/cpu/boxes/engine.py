"""The engine for few columns: centres are ruled out box by box, and whole boxes are added at once.

The filter is that of Kanungo et al. (2002) and Pelleg and Moore (1999). Let b be the centre nearest
to a box's middle. For another centre c, f(x) = |x - c|^2 - |x - b|^2 is linear, so it is least at
the corner v that lies furthest towards c. Rule 1 errs by under 2^-48 of either distance, so

    f(v) > MARGIN (|v - c|^2 + the most |x - b|^2 in the box) + UNDERFLOW

means that, by rule 1, b is strictly nearer than c to every x in the box.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Dense, Span, Sweep
from truemeans.cpu import sorting
from truemeans.cpu.boxes.tree import TILE_BITS, BoxTree, build_tree, cut_tile
from truemeans.cpu.boxes.z_order import z_order
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.exact.distances import nearest_in_tile
from truemeans.cpu.jit import as_index, inline, kernel
from truemeans.cpu.shortlists import DistinctCenters
from truemeans.cpu.simd import (
    bits,
    cast,
    gather,
    lane_numbers,
    lane_sum,
    load,
    lowest_bit,
    mask_of,
    maximum,
    splat,
    store,
    where,
)
from truemeans.cpu.sums.limbs import DEPTH, NO_WEIGHTS, Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.views import TILE, aligned

MARGIN = 2.0**-44
UNDERFLOW = 1e-300
# What is kept for the node that is open at each height.
INDEX, COUNT, PENDING = range(3)
NO_LABELS = np.empty(0, np.int32)
NO_SUMS = Grid(np.empty(0), 1.0, NO_WEIGHTS, 1.0)


class WalkSpace(NamedTuple):
    """One thread's way down the tree."""

    nodes: Array  # (heights, 3)
    shortlists: Array  # (heights, k)
    claims: Array  # (heights, k): the bits of the children that each listed centre may win.
    points: Array  # (d, TILE)
    limbs: Array  # One tile's.


@inline
def _claim_children(
    boxes: Array, centers: Array, shortlist: Array, claims: Array, points: Array
) -> int:
    """Fill `claims`, and return the bits of the children that several centres claim."""
    d = centers.shape[1]
    for at in range(0, d * TILE, TILE):
        low, high = load(boxes, at, TILE), load(boxes, d * TILE + at, TILE)
        store(points, at, (cast(low, np.float64) + cast(high, np.float64)) * 0.5)
    best = nearest_in_tile(points, 0, centers, shortlist)
    furthest = splat(0.0, TILE)
    for column in range(d):
        place = gather(centers, best, d, column)
        store(points, column * TILE, place)
        low = cast(load(boxes, column * TILE, TILE), np.float64) - place
        high = cast(load(boxes, (d + column) * TILE, TILE), np.float64) - place
        furthest += maximum(low * low, high * high)
    once = several = 0
    for i, center in enumerate(shortlist):
        to_center = to_best = splat(0.0, TILE)
        for column in range(d):
            place, best_place = (
                centers[as_index(center), column],
                load(points, column * TILE, TILE),
            )
            low, high = load(boxes, column * TILE, TILE), load(boxes, (d + column) * TILE, TILE)
            corner = cast(where(best_place < place, high, low), np.float64)
            to_center += (corner - place) * (corner - place)
            to_best += (corner - best_place) * (corner - best_place)
        claims[i] = bits(to_center - to_best <= (to_center + furthest) * MARGIN + UNDERFLOW)
        several |= once & claims[i]
        once |= claims[i]
    return several


@inline
def _add_children(limbs: Array, chosen: int, sums: Array, cluster: int) -> None:
    mask = mask_of(chosen, TILE)
    for level in range(limbs.shape[0]):
        for column in range(limbs.shape[1]):
            limb = load(limbs, (level * limbs.shape[1] + column) * TILE, TILE)
            sums[level, as_index(cluster), column] += lane_sum(where(mask, limb, 0))


@inline
def _label_children(chosen: int, first_tile: int, size: int, labels: Array, cluster: int) -> None:
    while chosen:
        start = (first_tile + lowest_bit(chosen) * size) * TILE
        chosen &= chosen - 1
        for at in range(start, min(start + size * TILE, len(labels)), TILE):
            store(labels, at, splat(cluster, TILE))


@kernel
def _walk(
    tree: BoxTree,
    span: Span,
    centers: Array,
    contenders: Array,
    grid: Grid,
    path: WalkSpace,
    sums: Array,
    labels: Array,
) -> int:
    """Add a span of tiles to `sums`, or label them if `labels` has room. Counts the pairs met."""
    nodes, shortlists, claims = path.nodes, path.shortlists, path.claims
    root = height = len(tree.first_node) - 2
    for i, center in enumerate(contenders):
        shortlists[root, i] = center
    index, count, measured = 0, len(contenders), 0
    while True:
        shortlist = shortlists[height, :count]
        if height == 0:
            nearest = nearest_in_tile(tree.columns[index], 0, centers, shortlist)
            measured += count
            if labels.size:
                store(labels, index * TILE, nearest)
            else:
                cut_tile(tree, index, grid, path.limbs)
                for center in shortlist:
                    if bits(nearest == center):
                        _add_children(path.limbs, bits(nearest == center), sums, center)
            height = 1
        else:
            node, size = tree.first_node[height] + index, 1 << TILE_BITS * (height - 1)
            starts = (lane_numbers(np.int64, TILE) + index * TILE) * size
            touched = bits((starts + size > span[0]) & (starts < span[1]))
            inside = bits(starts >= span[0]) & touched
            if span[1] < len(tree.columns):
                inside &= bits(starts + size <= span[1])
            whole = inside & ~_claim_children(
                tree.boxes[node], centers, shortlist, claims[height], path.points
            )
            for i, center in enumerate(shortlist):
                won = claims[height, i] & whole
                if labels.size:
                    _label_children(won, index * TILE * size, size, labels, center)
                elif won:
                    _add_children(tree.sums[node], won, sums, center)
            nodes[height, INDEX], nodes[height, COUNT] = index, count
            nodes[height, PENDING] = touched & ~whole
        while not nodes[height, PENDING]:
            if height == root:
                return measured
            height += 1
        child = lowest_bit(nodes[height, PENDING])
        nodes[height, PENDING] &= nodes[height, PENDING] - 1
        index, count = nodes[height, INDEX] * TILE + child, 0
        for i in range(nodes[height, COUNT]):
            shortlists[height - 1, count] = shortlists[height, i]
            count += claims[height, i] >> child & 1
        height -= 1


def bytes_for_boxes(X: Dense, grid: Grid) -> int:
    n, d = X.shape
    cell = 4 if np.can_cast(X.dtype, np.float32) else 8
    tree = (2 * d * cell + 8 * len(grid.units) * (d + 1)) // (TILE - 1) + 1
    order_key_and_label, weight = 3 * 4, 8 if grid.weights.size else 0
    return int(n * (d * cell + tree + order_key_and_label + weight))


class BoxEngine:
    """With the grid `NO_SUMS`, it only labels."""

    def __init__(self, dense: DenseReader, grid: Grid, k: int) -> None:
        n, d = dense.X.shape
        self.dense, self.grid, self.distances = dense, grid, dense.distances
        self.order = z_order(dense, k)
        self.tree = build_tree(dense, self.order, grid)
        self.distinct, self.cost = DistinctCenters(k), costs.FIRST_WALK.of(n, d, k)
        self.sums = Sums(grid, k, d, threads.worth(dense.thread_count, self.cost), private=True)
        self.sums.limbs.headers[..., DEPTH] = len(grid.units)
        heights = len(self.tree.first_node) - 1
        self.paths = [
            WalkSpace(
                np.empty((heights + 3, 3), np.int64),
                np.empty((heights, k + TILE), np.int32),
                np.empty((heights, k + TILE), np.int32),
                aligned((d, TILE), np.float64),
                aligned(self.tree.sums.shape[1:], np.int64),
            )
            for _ in range(self.sums.copies)
        ]

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        self.centers, self.shortlist = centers, self.distinct.of(centers)
        labels = self.labels()
        return Nearest(labels, self.distances(centers, labels, 0) if measure else np.empty(0))

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        self.centers, self.shortlist = centers, self.distinct.of(centers)
        self.sums.limbs.sums.fill(0)
        measured = self._walk(NO_LABELS)
        self.cost = costs.WALK.of(measured, centers.shape[1])
        return self.sums, Sweep("boxes", measured / (len(self.tree.columns) * len(centers)))

    def labels(self) -> Array:
        labels = self.dense.allocate(self.order.shape, np.int32)
        self._walk(labels)
        return sorting.in_row_order(labels, self.order, self.dense)

    def _walk(self, labels: Array) -> int:
        tree, sums = self.tree, self.sums.limbs.sums

        def walk(worker: int, *span: int) -> int:
            path = self.paths[worker]
            return _walk(
                tree, span, self.centers, self.shortlist, self.grid, path, sums[worker], labels
            )

        return sum(threads.run(walk, len(tree.columns), self.cost, len(self.paths), TILE))
