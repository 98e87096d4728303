"""A tree of bounding boxes over sorted rows, with the exact sums of each box.

A node has TILE children, one in each lane. Those of height 1 have tiles as children.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Span
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.simd import (
    cast,
    gather,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    prefetch,
    splat,
    store,
    where,
)
from truemeans.cpu.sums.limbs import Grid, exact_product, peel
from truemeans.cpu.views import LANES, TILE, DenseView, aligned, gather_tile, row_at

TILE_BITS = 4
PREFETCH_AHEAD = 3 * TILE


class BoxTree(NamedTuple):
    columns: Array  # (tiles, d, TILE): the rows, unrounded.
    weights: Array  # For each position, scaled for the grid; or empty.
    boxes: Array  # (nodes, 2, d, TILE): the lowest and highest corner of each child.
    sums: Array  # (nodes, levels, d + 1, TILE): each child's limbs.
    first_node: Array  # Of each height. The last entry is the number of nodes.
    n: int


@inline
def cut_tile(tree: BoxTree, tile: int, grid: Grid, limbs: Array) -> None:
    """Write a tile's rows to `limbs` as if they were the children of a node."""
    levels, d = len(grid.units), tree.columns.shape[1]
    for half in range(0, TILE, LANES):
        at = tile * TILE + half
        real = lane_numbers(np.int64, LANES) + at < tree.n
        for column in range(d + 1):
            values = splat(grid.one, LANES)
            if column < d:
                values = cast(
                    load(tree.columns, (tile * d + column) * TILE + half, LANES), np.float64
                )
            values = errors = where(real, values, 0.0)
            if tree.weights.size:
                values, errors = exact_product(values, load(tree.weights, at, LANES))
            for level in range(levels):
                limb, values = peel(values, grid.units[level])
                if tree.weights.size:
                    small_limb, errors = peel(errors, grid.units[level])
                    limb += small_limb
                store(limbs, (level * (d + 1) + column) * TILE + half, limb)


@inline
def _record_child(
    tree: BoxTree, node: int, child: int, corners: tuple[Array, Array], limbs: Array
) -> None:
    """Summarise TILE boxes and their limbs as one child of `node`."""
    for column in range(tree.columns.shape[1]):
        tree.boxes[node, 0, column, child] = lane_min(load(corners[0], column * TILE, TILE))
        tree.boxes[node, 1, column, child] = lane_max(load(corners[1], column * TILE, TILE))
    for level in range(limbs.shape[0]):
        for column in range(limbs.shape[1]):
            at = (level * limbs.shape[1] + column) * TILE
            tree.sums[node, level, column, child] = lane_sum(load(limbs, at, TILE))


@inline
def _fill_node(tree: BoxTree, node: int, children: int) -> None:
    """Spare lanes repeat the last box, with no weight."""
    for child in range(children, TILE):
        for column in range(tree.columns.shape[1]):
            for corner in range(2):
                tree.boxes[node, corner, column, child] = tree.boxes[
                    node, corner, column, child - 1
                ]


@kernel
def _build_leaves(
    rows: DenseView, order: Array, span: Span, grid: Grid, tree: BoxTree, limbs: Array
) -> None:
    for tile in range(span[0], span[1]):
        for position in range(tile * TILE + PREFETCH_AHEAD, (tile + 1) * TILE + PREFETCH_AHEAD):
            prefetch(rows.cells, rows.first + row_at(order, position, rows.n) * rows.row_step)
        gather_tile(rows, order, tile, tree.columns, tile * rows.d * TILE)
        if tree.weights.size:
            weights = gather(grid.weights, load(order, tile * TILE, TILE), 1, 0)
            store(tree.weights, tile * TILE, weights * grid.weight_scale)
        cut_tile(tree, tile, grid, limbs)
        _record_child(
            tree, tile // TILE, tile % TILE, (tree.columns[tile], tree.columns[tile]), limbs
        )


@kernel
def _build_branches(tree: BoxTree) -> None:
    first_node, children = tree.first_node, len(tree.columns)
    for height in range(1, len(first_node) - 1):
        _fill_node(tree, first_node[height + 1] - 1, (children - 1) % TILE + 1)
        children = first_node[height + 1] - first_node[height]
        for child in range(children if children > 1 else 0):
            node, parent = first_node[height] + child, first_node[height + 1] + child // TILE
            corners = (tree.boxes[node, 0], tree.boxes[node, 1])
            _record_child(tree, parent, child % TILE, corners, tree.sums[node])


def build_tree(dense: DenseReader, order: Array, grid: Grid) -> BoxTree:
    n, d = dense.X.shape
    tiles = len(order) // TILE
    first_node, count = [0, 0], tiles
    while count > 1 or len(first_node) == 2:
        count = -(-count // TILE)
        first_node.append(first_node[-1] + count)
    dtype = np.float32 if np.can_cast(dense.X.dtype, np.float32) else np.float64
    limb_shape = (len(grid.units), d + 1, TILE)
    tree = BoxTree(
        dense.allocate((tiles, d, TILE), dtype),
        dense.allocate((len(order) if grid.weights.size else 0,), np.float64),
        dense.allocate((first_node[-1], 2, d, TILE), dtype),
        dense.allocate((first_node[-1], *limb_shape), np.int64, zeroed=True),
        np.array(first_node),
        n,
    )

    def build(_: int, *span: int) -> None:
        _build_leaves(dense.rows, order, span, grid, tree, aligned(limb_shape, np.int64))

    threads.run(build, tiles, costs.BUILD_BOXES.of(n, d), dense.thread_count, TILE)
    _build_branches(tree)
    return tree
