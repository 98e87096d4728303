"""Sorts narrow rows along a Z curve, so that neighbours in the order are neighbours in space."""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array, Dense, Span
from truemeans.cpu import sorting, team
from truemeans.cpu.blocks import every
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import own, task
from truemeans.cpu.jit.signatures import F64, I32, U32, F64x2, I32x2
from truemeans.cpu.layout import TILE, each_thread, round_up
from truemeans.cpu.simd import cast, load, maximum, minimum, splat, store, where
from truemeans.cpu.views import GIVEN_ORDER, DenseView, gather_tile

MOST_SAMPLED_ROWS = 2048
MOST_BITS = 18
PLACES = 2**MOST_BITS
SEGMENTS = 8
ROWS_PER_CELL = 32
_QUANTILES = np.linspace(0.002, 0.998, SEGMENTS + 1)


class Cells(NamedTuple):
    knots: F64x2  # (d, SEGMENTS + 1): quantiles, so that outliers do not take all the cells.
    slopes: F64x2  # (d, SEGMENTS): these stretch each segment to a length of 1.
    # (d, MOST_BITS + 1): what each bit of the place, from the top, adds to the key.
    key_bits: I32x2


@task
def _write_keys(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    first: int,
    cells: Cells,
    spaces: F64,
    keys: I32,
) -> None:
    """For the rows from `first`."""
    space = own(spaces, worker)
    for at in range(span[0], span[1], TILE):
        gather_tile(rows, order, (first + at) // TILE, space)
        key = splat(np.int32(0), TILE)
        for column in range(rows.d):
            values, rank = load(space, column * TILE, TILE), splat(0.0, TILE)
            for i in range(SEGMENTS):
                along = (values - cells.knots[column, i]) * cells.slopes[column, i]
                rank += minimum(maximum(along, 0.0), 1.0)
            place, bit = cast(rank * ((PLACES - 1) / SEGMENTS), np.int32), PLACES
            for key_bit in cells.key_bits[column]:
                if not key_bit:
                    break
                bit >>= 1
                key = where((place & bit) != 0, key | key_bit, key)
        store(keys, at, key)


def _cells_for(X: Dense, bits: int) -> Cells:
    sample = every(max(16, len(X) // MOST_SAMPLED_ROWS), X).T.astype(np.float64, order="C")
    sample.sort()
    # Rows beyond the outer knots share the outermost cells, which costs time but is safe.
    knots = sample.take((_QUANTILES * sample.shape[1]).astype(np.intp), axis=1)
    lengths = knots[:, 1:] - knots[:, :-1]
    widths = [sorted(column)[SEGMENTS // 2] or max(column) for column in lengths.tolist()]
    key_bits, cuts = np.zeros((len(widths), MOST_BITS + 1), np.int32), [0] * len(widths)
    for bit in reversed(range(bits)):
        column = widths.index(max(widths))  # Halving the widest side keeps cells close to cubes.
        key_bits[column, cuts[column]] = 1 << bit
        widths[column] /= 2
        cuts[column] += 1
    return Cells(knots, 1 / (lengths + 1e-200), key_bits)


def z_order(dense: DenseReader, k: int) -> Array:
    n, d = dense.X.shape
    # Enough cells to part the clusters finely, but not so many that most would be empty.
    bits = max(1, min(MOST_BITS, n.bit_length() - 3, k.bit_length() + 4 + 3 * d))
    cells, order = _cells_for(dense.X, bits), dense.allocate((round_up(n, TILE),), np.uint32)

    def sort(start: int, stop: int, thread_count: int) -> None:
        keys = np.empty(round_up(stop - start, TILE), np.int32)
        space = each_thread(thread_count, (d * TILE,), float)
        cost = costs.Z_KEYS.of(stop - start, d)
        writing = _write_keys(dense.rows, GIVEN_ORDER, start, cells, space, keys)
        team.run(writing, stop - start, cost, thread_count, TILE)
        sorting.sort_rows(keys[: stop - start], 2**bits, start, order, thread_count)

    # A run that gives each cell a few tiles prunes as well as a full sort, and stays in the cache.
    run = ROWS_PER_CELL << bits
    if paging.needs_windows():
        run = min(run, round_up(paging.longest_run(dense.X.nbytes // n + 12), TILE))
        for first, last in paging.windows(n, dense.X, order, multiple=run):
            for start in range(first, last, run):
                sort(start, min(last, start + run), dense.thread_count)
    elif n < 2 * run * dense.thread_count:
        sort(0, n, dense.thread_count)
    else:
        team.map_spans(
            lambda _, start, stop: sort(start, stop, 1),
            n,
            costs.Z_SORT.of(n),
            dense.thread_count,
            run,
            run,
        )
    return order
