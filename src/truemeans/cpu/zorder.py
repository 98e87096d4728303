"""Sorts narrow rows along a Z curve, so that neighbours in the order are neighbours in space."""

import math

import numpy as np

from truemeans.cpu import ordering, threads
from truemeans.cpu.dense import DenseRows
from truemeans.cpu.jit import kernel
from truemeans.cpu.rows import GIVEN_ORDER, TILE, Rows, gather_tile, round_up
from truemeans.cpu.simd import cast, load, maximum, minimum, splat, store, where
from truemeans.protocols import Array

SAMPLED_ROWS = 2048
MOST_BITS = 18
CELLS_PER_COLUMN = 2**MOST_BITS


@kernel
def _write_keys(
    rows: Rows, span: tuple[int, int], ranges: Array, cuts: Array, space: Array, keys: Array
) -> None:
    """Each bit of a key, from the top, is the bit `cuts[i, 1]` of the column `cuts[i, 0]`."""
    for at in range(span[0], span[1], TILE):
        gather_tile(rows, keys[:0], at // TILE, space, 0)
        key = splat(np.int32(0), TILE)
        for column in range(rows.d):
            place = (load(space, column * TILE, TILE) - ranges[column, 0]) * ranges[column, 1]
            cell = cast(minimum(maximum(place, 0.0), CELLS_PER_COLUMN - 1), np.int32)
            for cut in range(cuts[column, 0, 0]):
                is_set = (cell & cuts[column, cut + 1, 0]) != 0
                key = where(is_set, key | cuts[column, cut + 1, 1], key)
        store(keys, at, key)


def z_order(dense: DenseRows, k: int) -> Array:
    n, d = dense.X.shape
    sample = np.sort(dense.X[:: n // SAMPLED_ROWS + 1].astype(np.float64), axis=0)
    # Rows beyond this range share the outermost cells, which costs time but is safe.
    trim = len(sample) // 1000
    lows, widths = sample[trim].tolist(), (sample[-1 - trim] - sample[trim]).tolist()
    ranges = np.array([lows, [CELLS_PER_COLUMN / max(width, 1e-200) for width in widths]]).T.copy()
    bits = max(1, min(MOST_BITS, n.bit_length() - 3, k.bit_length() + 4 + 3 * d))
    cuts = np.zeros((d, bits + 1, 2), np.int32)
    for bit in range(bits):
        column = widths.index(max(widths))  # Halving the widest side keeps cells close to cubes.
        widths[column] /= 2
        cuts[column, 0, 0] += 1
        cuts[column, cuts[column, 0, 0]] = (
            CELLS_PER_COLUMN >> cuts[column, 0, 0],
            1 << bits - 1 - bit,
        )
    keys = np.empty(round_up(n, TILE), np.int32)
    threads.run(
        lambda _, *span: _write_keys(dense.rows, span, ranges, cuts, np.empty(d * TILE), keys),
        n,
        n * d,
        dense.thread_count,
        TILE,
    )
    return ordering.sorted_order(keys[:n], 2**bits, dense.thread_count)
