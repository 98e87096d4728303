"""A tree of bounding boxes over sorted rows, with the exact sums of each box.

A node has TILE children, one in each lane. Those of height 1 have tiles as children.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import inline, own, task
from truemeans.cpu.jit.signatures import F64, I64, U32, F32x3, F64x2, F64x3, F64x4, I64x3, I64x4
from truemeans.cpu.layout import LANES, TILE, each_thread
from truemeans.cpu.simd import (
    cast,
    gather,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    lowest_bit,
    prefetch,
    splat,
    store,
    where,
)
from truemeans.cpu.sums.limbs import Grid, exact_product, peel
from truemeans.cpu.views import DenseView, gather_tile, prefetch_rows, rows_at

TILE_BITS = 4
PREFETCH_AHEAD = 3 * TILE


class BoxTree(NamedTuple):
    singles: F32x3  # (tiles, d, TILE): the rows, if float32 holds them. Otherwise it has no tiles,
    doubles: F64x3  # and this has them.
    weights: F64  # For each position, scaled for the grid; or empty.
    boxes: F64x4  # (nodes, 2, d, TILE): the lowest and highest corner of each child.
    sums: I64x4  # (nodes, levels, d + 1, TILE): each child's limbs.
    first_node: I64  # Of each height. The last entry is the number of nodes.
    n: int


class TileSpace(NamedTuple):
    """One thread's working space."""

    columns: F64x2  # (d, TILE)
    limbs: I64x3


def tile_space(thread_count: int, tree: BoxTree) -> TileSpace:
    columns = each_thread(thread_count, tree.boxes.shape[2:], np.float64)
    return TileSpace(columns, each_thread(thread_count, tree.sums.shape[1:], np.int64))


@inline
def fetch_tile(tree: BoxTree, tile: int, columns: F64x2) -> None:
    for at in range(0, columns.size, TILE):
        if tree.singles.size:
            store(columns, at, cast(load(tree.singles, tile * columns.size + at, TILE), np.float64))
        else:
            store(columns, at, load(tree.doubles, tile * columns.size + at, TILE))


@inline
def _prefetch_item(array: Array, index: int, size: int, cells_in_a_line: int) -> None:
    for at in range(index * size, (index + 1) * size, cells_in_a_line):
        prefetch(array, at)


@inline
def prefetch_children(tree: BoxTree, height: int, index: int, chosen: int) -> None:
    """Start fetching those of a node's children whose bits are set."""
    cells, limbs = tree.boxes.shape[2] * TILE, tree.sums.shape[1] * tree.sums.shape[2] * TILE
    while chosen:
        child, chosen = index * TILE + lowest_bit(chosen), chosen & (chosen - 1)
        if height > 1:
            _prefetch_item(tree.boxes, tree.first_node[height - 1] + child, 2 * cells, LANES)
            _prefetch_item(tree.sums, tree.first_node[height - 1] + child, limbs, LANES)
        elif tree.singles.size:
            _prefetch_item(tree.singles, child, cells, 2 * LANES)
        else:
            _prefetch_item(tree.doubles, child, cells, LANES)


@inline
def cut_tile(tree: BoxTree, tile: int, grid: Grid, space: TileSpace) -> None:
    """Write the rows in `space` to its limbs as if they were the children of a node."""
    levels, d = len(grid.units), len(space.columns)
    for half in range(0, TILE, LANES):
        at = tile * TILE + half
        real = lane_numbers(np.int64, LANES) + at < tree.n
        for column in range(d + 1):
            values = splat(grid.one, LANES)
            if column < d:
                values = load(space.columns, column * TILE + half, LANES)
            values = errors = where(real, values, 0.0)
            if tree.weights.size:
                values, errors = exact_product(values, load(tree.weights, at, LANES))
            for level in range(levels):
                limb, values = peel(values, grid.units[level])
                if tree.weights.size:
                    small_limb, errors = peel(errors, grid.units[level])
                    limb += small_limb
                store(space.limbs, (level * (d + 1) + column) * TILE + half, limb)


@inline
def _record_child(
    tree: BoxTree, node: int, child: int, corners: tuple[Array, Array], limbs: Array
) -> None:
    """Summarise TILE boxes and their limbs as one child of `node`."""
    for column in range(tree.boxes.shape[2]):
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
        for column in range(tree.boxes.shape[2]):
            for corner in range(2):
                tree.boxes[node, corner, column, child] = tree.boxes[
                    node, corner, column, child - 1
                ]


@task
def _build_leaves(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    grid: Grid,
    tree: BoxTree,
    spaces: TileSpace,
) -> None:
    space = own(spaces, worker)
    columns = space.columns
    for tile in range(span[0], span[1]):
        for position in range(tile * TILE, (tile + 1) * TILE, LANES):
            prefetch_rows(rows, rows_at(order, position + PREFETCH_AHEAD, rows.n), 0)
        gather_tile(rows, order, tile, columns)
        for at in range(0, columns.size, TILE):
            if tree.singles.size:
                store(tree.singles, tile * columns.size + at, load(columns, at, TILE))
            else:
                store(tree.doubles, tile * columns.size + at, load(columns, at, TILE))
        if tree.weights.size:
            weights = gather(grid.weights, load(order, tile * TILE, TILE), 1, 0)
            store(tree.weights, tile * TILE, weights * grid.weight_scale)
        cut_tile(tree, tile, grid, space)
        _record_child(tree, tile // TILE, tile % TILE, (columns, columns), space.limbs)


@task
def _build_branches(_: int, span: Span, tree: BoxTree, height: int) -> None:
    """Summarise a span of the nodes of one height in their parents."""
    below, first, above = (
        tree.first_node[height - 1],
        tree.first_node[height],
        tree.first_node[height + 1],
    )
    if first + span[1] == above:
        children = first - below if height > 1 else (tree.n + TILE - 1) // TILE
        _fill_node(tree, above - 1, (children - 1) % TILE + 1)
    for child in range(span[0], span[1] if above - first > 1 else 0):
        corners = (tree.boxes[first + child, 0], tree.boxes[first + child, 1])
        _record_child(tree, above + child // TILE, child % TILE, corners, tree.sums[first + child])


def build_tree(dense: DenseReader, order: Array, grid: Grid) -> BoxTree:
    n, d = dense.X.shape
    tiles = len(order) // TILE
    first_node, count = [0, 0], tiles
    while count > 1 or len(first_node) == 2:
        count = -(-count // TILE)
        first_node.append(first_node[-1] + count)
    singles, nodes = tiles * np.can_cast(dense.X.dtype, np.float32), first_node[-1]
    tree = BoxTree(
        dense.allocate((singles, d, TILE), np.float32),
        dense.allocate((tiles - singles, d, TILE), np.float64),
        dense.allocate((len(order) if grid.weights.size else 0,), np.float64),
        dense.allocate((nodes, 2, d, TILE), np.float64),
        dense.allocate((nodes, len(grid.units), d + 1, TILE), np.int64, zeroed=True),
        np.array(first_node),
        n,
    )
    leaves = _build_leaves(dense.rows, order, grid, tree, tile_space(dense.thread_count, tree))
    building = team.Step([leaves], tiles, costs.BUILD_BOXES.of(n, d), TILE)
    branches = [
        team.Step(
            [_build_branches(tree, height)], count, costs.BUILD_BOXES.of(count * TILE, d), TILE
        )
        for height, count in enumerate(np.diff(first_node).tolist())
    ]
    team.perform([building, *branches[1:]], dense.thread_count)
    return tree
