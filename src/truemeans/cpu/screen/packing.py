"""Rounds rows and centres to int16, and records how far that moved them.

A point is shifted by an origin and scaled by a power of two, which together make the *frame*.
Its packed form is `step * whole_numbers`, with a step of its own, so that an outlier costs no
other point any precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Array, Dense, Span
from truemeans.cpu.jit import frequent, inline, kernel
from truemeans.cpu.simd import (
    Vector,
    cast,
    dot_pairs,
    lane_max,
    load,
    load_bank,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    reinterpret,
    splat,
    sqrt,
    store,
    transpose,
)
from truemeans.cpu.views import (
    LANES,
    TILE,
    DenseView,
    aligned,
    matrix_view,
    round_up,
    row_at,
    row_cells,
)

# Coordinates fit int16, and products of two norms fit int32, with room for rounding.
LARGEST_COORDINATE = 32_000
LARGEST_NORM = 44_000
# In the frame, float32 neither overflows below FAR nor underflows above SMALLEST_STEP. Clamping to
# a cube brings no two points further apart, so lower bounds hold beyond it too.
FAR = 2.0**45
SMALLEST_STEP = 2.0**-55
TINY_NORM = SMALLEST_STEP * LARGEST_NORM
ROUNDER = 1.5 * 2**23
SAMPLED_ROWS = 31
# What is kept of each packed point, beside its whole numbers.
STEP, SQUARED_NORM, ERROR = (field * TILE for field in range(3))
TERMS = 3 * TILE


class Frame(NamedTuple):
    origin: Array  # Padded with zeros to whole tiles.
    scale: float


class Packed(NamedTuple):
    words: Array  # (tiles, pairs of columns, TILE) int32
    terms: Array  # (tiles, TERMS) float32


class PackedCenters(NamedTuple):
    words: Array  # (k, pairs of columns) int32
    terms: Array  # (k, 2) float32: the step, and the squared norm.


def frame_for(X: Dense) -> Frame:
    """A frame around the bulk of the rows. Any frame is safe; a poor one is only slow."""
    sample = X[:: len(X) // SAMPLED_ROWS + 1].astype(np.float64)
    sample.sort(axis=0)
    origin = np.zeros(round_up(X.shape[1], TILE))
    origin[: X.shape[1]] = sample[len(sample) // 2]
    quarter = len(sample) // 4
    with np.errstate(all="ignore"):  # The rows may not have been checked yet.
        width = (sample[-1 - quarter] - sample[quarter]).max() or (sample[-1] - sample[0]).max()
    return Frame(origin, 2.0 ** min(400, -math.frexp(width)[1]))


def allocate_tiles(tiles: int, d: int, allocate: Any = aligned) -> Packed:
    words = allocate((tiles, (d + 1) // 2, TILE), np.int32)
    return Packed(words, allocate((tiles, TERMS), np.float32))


def packing_space(d: int) -> Array:
    return aligned((2, TILE, round_up(d, TILE)), np.float32, np.zeros)


@inline
def _frame_tile(rows: DenseView, order: Array, tile: int, frame: Frame, space: Array) -> None:
    """Put the tile's rows, in the frame, in the first half of `space`."""
    width = space.shape[2]
    for i in range(TILE):
        row = row_at(order, tile * TILE + i, rows.n)
        ahead = rows.first + row_at(order, tile * TILE + i + TILE, rows.n) * rows.row_step
        for column in range(0, rows.d, LANES):
            prefetch(rows.cells, ahead + column)
            shifted = row_cells(rows, row, column) - load(frame.origin, column, LANES)
            store(space, i * width + column, shifted * frame.scale)
        prefetch(rows.cells, ahead + rows.d - 1)


@inline
def _round_tile(space: Array, packed: Packed, slot: int) -> None:
    pairs, width = packed.words.shape[1], space.shape[2]
    columns = TILE * width
    for column in range(0, width, TILE):
        block = transpose(load_bank(space, column, width, TILE, TILE))
        store(space, columns + column * TILE, maximum(minimum(block, FAR), -FAR))
    norm = largest = zero = splat(np.float32(0), TILE)
    for at in range(columns, columns + 2 * pairs * TILE, 2 * TILE):
        even, odd = load(space, at, TILE), load(space, at + TILE, TILE)
        norm += multiply_add(even, even, odd * odd)
        largest = maximum(largest, maximum(abs(even), abs(odd)))
    step = maximum(sqrt(norm) * (1 / LARGEST_NORM), largest * (1 / LARGEST_COORDINATE))
    step = maximum(step, SMALLEST_STEP)
    inverse, lost, whole_norm = 1.0 / step, zero, splat(np.int32(0), TILE)
    for pair in range(pairs):
        even = load(space, columns + 2 * pair * TILE, TILE) * inverse
        odd = load(space, columns + (2 * pair + 1) * TILE, TILE) * inverse
        # Adding ROUNDER leaves the nearest whole number in the low bits.
        low, high = even + ROUNDER, odd + ROUNDER
        even, odd = even - (low - ROUNDER), odd - (high - ROUNDER)
        lost += multiply_add(even, even, odd * odd)
        word = (reinterpret(low, np.int32) & 0xFFFF) | (reinterpret(high, np.int32) << 16)
        whole_norm = dot_pairs(word, word, whole_norm)
        store(packed.words, (slot * pairs + pair) * TILE, word)
    store_terms(packed, slot, step, whole_norm, rounding_error(step, lost))


@inline
def rounding_error(step: Vector, lost: Vector) -> Vector:
    """How far points were moved, where `lost` sums the squares of what was rounded off."""
    # |point - packed| <= step * (|lost| + 4 * 2**-24 * 46,000): four roundings came before the one
    # to whole numbers. Summing 2**20 squares in float32 understates |lost| by under 4%.
    return step * (sqrt(lost) * 1.04 + 0.02)


@inline
def store_terms(packed: Packed, slot: int, step: Vector, whole_norm: Vector, error: Vector) -> None:
    wide_step = cast(step, np.float64)
    store(packed.terms, slot * TERMS + STEP, step)
    squared_norm = cast(whole_norm, np.float64) * wide_step * wide_step
    store(packed.terms, slot * TERMS + SQUARED_NORM, squared_norm)
    store(packed.terms, slot * TERMS + ERROR, error)


@kernel
def pack(
    rows: DenseView,
    order: Array,
    span: Span,
    frame: Frame,
    space: Array,
    packed: Packed,
    first_tile: int,
) -> None:
    """Pack a span of positions. `packed` starts at the tile `first_tile`."""
    for tile in range(span[0] // TILE, (span[1] + TILE - 1) // TILE):
        _frame_tile(rows, order, tile, frame, space)
        _round_tile(space, packed, tile - first_tile)


@inline
def keep_centers(tile: Packed, span: Span, packed: PackedCenters) -> float:
    """Copy a tile's points to a span of centres. Gives the largest error, relative to the norm."""
    for i in range(span[1] - span[0]):
        packed.terms[span[0] + i, 0] = tile.terms[0, STEP + i]
        packed.terms[span[0] + i, 1] = tile.terms[0, SQUARED_NORM + i]
        for word in range(tile.words.shape[1]):
            packed.words[span[0] + i, word] = tile.words[0, word, i]
    norm = sqrt(load(tile.terms, SQUARED_NORM, TILE))
    return lane_max(load(tile.terms, ERROR, TILE) / (norm + TINY_NORM))  # type: ignore[no-any-return]


@inline
def pack_center_tile(
    centers: Array, span: Span, frame: Frame, space: Array, tile: Packed, packed: PackedCenters
) -> float:
    _frame_tile(matrix_view(centers), packed.words[0, :0], span[0] // TILE, frame, space)
    _round_tile(space, tile, 0)
    return keep_centers(tile, span, packed)


@frequent
def pack_centers(
    centers: Array, span: Span, frame: Frame, space: Array, tile: Packed, packed: PackedCenters
) -> float:
    """Pack a span of centres by way of one tile. Gives the largest error, relative to the norm."""
    error = 0.0
    for first in range(span[0], span[1], TILE):
        own = (first, min(first + TILE, span[1]))
        error = max(error, pack_center_tile(centers, own, frame, space, tile, packed))
    return error
