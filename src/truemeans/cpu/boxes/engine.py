"""The engine for few columns: centres are ruled out box by box, and whole boxes are added at once.

The filter is that of Kanungo et al. (2002) and Pelleg and Moore (1999). Let b be the centre nearest
to a box's middle. For another centre c, f(x) = |x - c|^2 - |x - b|^2 is linear, so it is least at
the corner v that lies furthest towards c. Rule 1 errs by under 2^-48 of either distance, so

    f(v) > MARGIN (|v - c|^2 + the most |x - b|^2 in the box) + UNDERFLOW

means that, by rule 1, b is strictly nearer than c to every x in the box.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Dense, Span, Sweep
from truemeans.cpu import sorting, team
from truemeans.cpu.boxes.tree import (
    TILE_BITS,
    BoxTree,
    TileSpace,
    build_tree,
    cut_tile,
    fetch_tile,
    prefetch_children,
    tile_space,
)
from truemeans.cpu.boxes.z_order import z_order
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.exact.distances import nearest_in_tile
from truemeans.cpu.jit import as_index, inline, own, task
from truemeans.cpu.jit.signatures import I32, F64x2, I32x2, I64x2, I64x4
from truemeans.cpu.layout import LANES, SCORED, TILE, each_thread, new_tally
from truemeans.cpu.shortlists import Contenders, contenders_among, list_contenders
from truemeans.cpu.simd import (
    bits,
    gather,
    lane_numbers,
    load,
    load_each,
    lowest_bit,
    mask_of,
    maximum,
    minimum,
    splat,
    store,
    sum_of_each,
    where,
)
from truemeans.cpu.sums.limbs import NO_WEIGHTS, Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.sweeps import DenseEngine
from truemeans.cpu.team import Step

MARGIN = 2.0**-44
UNDERFLOW = 1e-300
# What is kept for the node that is open at each height.
INDEX, COUNT, PENDING = range(3)
NO_LABELS = np.empty(0, np.int32)
NO_SUMS = Grid(np.empty(0), 1.0, NO_WEIGHTS, 1.0)


class WalkSpace(NamedTuple):
    """One thread's way down the tree."""

    nodes: I64x2  # (heights, 3)
    shortlists: I32x2  # (heights, k)
    claims: I32x2  # (heights, k): the bits of the children that each listed centre may win.
    tile: TileSpace


@inline
def _claim_children(
    boxes: Array, centers: Array, shortlist: Array, claims: Array, points: Array
) -> int:
    """Fill `claims`, and return the bits of the children that several centres claim."""
    d = centers.shape[1]
    for at in range(0, d * TILE, TILE):
        low, high = load(boxes, at, TILE), load(boxes, d * TILE + at, TILE)
        store(points, at, (low + high) * 0.5)
    best = nearest_in_tile(points, centers, shortlist)
    furthest = splat(0.0, TILE)
    for column in range(d):
        place = gather(centers, best, d, column)
        store(points, column * TILE, place)
        low = load(boxes, column * TILE, TILE) - place
        high = load(boxes, (d + column) * TILE, TILE) - place
        furthest += maximum(low * low, high * high)
    once = several = 0
    for i, center in enumerate(shortlist):
        to_center = to_best = splat(0.0, TILE)
        for column in range(d):
            place = centers[as_index(center), column]
            best_place = load(points, column * TILE, TILE)
            low, high = load(boxes, column * TILE, TILE), load(boxes, (d + column) * TILE, TILE)
            corner = where(best_place < place, high, low)
            to_center += (corner - place) * (corner - place)
            to_best += (corner - best_place) * (corner - best_place)
        claims[i] = bits(to_center - to_best <= (to_center + furthest) * MARGIN + UNDERFLOW)
        several |= once & claims[i]
        once |= claims[i]
    return several


@inline
def _add_children(limbs: Array, chosen: int, sums: Array, cluster: int) -> None:
    """One vector holds all the sums of a cluster's level, as the rows are narrower than LANES."""
    mask, (levels, columns, _) = mask_of(chosen, TILE), limbs.shape
    wanted = minimum(lane_numbers(np.int64, LANES), columns - 1)
    for level in range(levels):
        found = where(mask, load_each(limbs, wanted, TILE, level * columns * TILE, TILE), 0)
        at = (level * sums.shape[1] + cluster) * LANES
        totals = where(lane_numbers(np.int64, LANES) < columns, sum_of_each(found), 0)
        store(sums, at, load(sums, at, LANES) + totals)


@inline
def _label_children(chosen: int, first_tile: int, size: int, labels: Array, cluster: int) -> None:
    while chosen:
        start = (first_tile + lowest_bit(chosen) * size) * TILE
        chosen &= chosen - 1
        for at in range(start, min(start + size * TILE, len(labels)), TILE):
            store(labels, at, splat(cluster, TILE))


@task
def _clear(_: int, span: Span, sums: I64x4) -> None:
    for at in range(span[0] * sums[0].size, span[1] * sums[0].size, LANES):
        store(sums, at, splat(0, LANES))


@task
def _walk(
    worker: int,
    span: Span,
    tree: BoxTree,
    centers: F64x2,
    contenders: Contenders,
    grid: Grid,
    paths: WalkSpace,
    copies: I64x4,
    labels: I32,
    tally: F64x2,
) -> None:
    """Add a span of tiles to the sums, or label them if `labels` has room."""
    path, sums = own(paths, worker), copies[worker]
    nodes, shortlists, claims = path.nodes, path.shortlists, path.claims
    root = height = len(tree.first_node) - 2
    index, count, measured = 0, contenders.length[0], 0
    for i in range(0, count, TILE):
        store(shortlists[root], i, load(contenders.listed, i, TILE))
    while True:
        shortlist = shortlists[height, :count]
        if height == 0:
            fetch_tile(tree, index, path.tile.columns)
            nearest = nearest_in_tile(path.tile.columns, centers, shortlist)
            measured += count
            if labels.size:
                store(labels, index * TILE, nearest)
            else:
                cut_tile(tree, index, grid, path.tile)
                for center in shortlist:
                    if bits(nearest == center):
                        _add_children(path.tile.limbs, bits(nearest == center), sums, center)
            height = 1
        else:
            node, size = tree.first_node[height] + index, 1 << TILE_BITS * (height - 1)
            starts = (lane_numbers(np.int64, TILE) + index * TILE) * size
            touched = bits((starts + size > span[0]) & (starts < span[1]))
            inside = bits(starts >= span[0]) & touched
            if span[1] * TILE < tree.n:
                inside &= bits(starts + size <= span[1])
            whole = inside & ~_claim_children(
                tree.boxes[node], centers, shortlist, claims[height], path.tile.columns
            )
            for i, center in enumerate(shortlist):
                won = claims[height, i] & whole
                if labels.size:
                    _label_children(won, index * TILE * size, size, labels, center)
                elif won:
                    _add_children(tree.sums[node], won, sums, center)
            nodes[height, INDEX], nodes[height, COUNT] = index, count
            nodes[height, PENDING] = touched & ~whole
            prefetch_children(tree, height, index, touched & ~whole)
        while not nodes[height, PENDING]:
            if height == root:
                tally[worker, SCORED] += measured
                return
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
    tree = (2 * d * 8 + 8 * len(grid.units) * (d + 1)) // (TILE - 1) + 1
    order_key_and_label, weight = 3 * 4, 8 if grid.weights.size else 0
    return int(n * (d * cell + tree + order_key_and_label + weight))


class BoxEngine(DenseEngine):
    """With the grid `NO_SUMS`, it only labels."""

    def __init__(self, dense: DenseReader, grid: Grid, k: int) -> None:
        (n, d), thread_count = dense.X.shape, dense.thread_count
        self.dense, self.grid, self.distances = dense, grid, dense.distances
        self.order = z_order(dense, k)
        self.tree, self.tiles = build_tree(dense, self.order, grid), len(self.order) // TILE
        self.contenders, self.cost = contenders_among(k), costs.FIRST_WALK.of(n, d, k)
        self.sums = Sums(grid, k, d, thread_count, private=True)
        self.tally = new_tally(thread_count)
        self.sums.limbs.depths[:] = len(grid.units)
        heights = len(self.tree.first_node) - 1
        self.paths = WalkSpace(
            each_thread(thread_count, (heights, 3), np.int64),
            each_thread(thread_count, (heights, k + TILE), np.int32),
            each_thread(thread_count, (heights, k + TILE), np.int32),
            tile_space(thread_count, self.tree),
        )

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        self.centers = centers
        list_contenders(centers, self.contenders).run(0, (0, 1))
        labels = self.labels()
        return Nearest(labels, self.distances(centers, labels, 0) if measure else np.empty(0))

    def steps(self, centers: Array, before: Array) -> list[Step]:
        sums = self.sums.limbs.sums
        return [
            Step([list_contenders(centers, self.contenders)]),
            Step([_clear(sums)], len(sums), costs.COPY.of(1, sums.size)),
            self._walking(centers, NO_LABELS),
        ]

    def record(self, scored: float, refereed: float) -> Sweep:
        self.cost = costs.WALK.of(scored, self.dense.rows.d)
        return Sweep("boxes", scored / (self.tiles * len(self.contenders.is_listed)))

    def labels(self) -> Array:
        assert self.centers is not None
        labels = self.dense.allocate(self.order.shape, np.int32)
        team.perform([self._walking(self.centers, labels)], self.dense.thread_count)
        return sorting.in_row_order(labels, self.order, self.dense)

    def _walking(self, centers: Array, labels: Array) -> Step:
        given = (self.tree, centers, self.contenders, self.grid, self.paths)
        walk = _walk(*given, self.sums.limbs.sums, labels, self.tally)
        return Step([walk], self.tiles, self.cost + costs.COPY.of(len(labels), 1), TILE)
