"""Rounds rows and centres to int16, and records how far that moved them.

A point is shifted by an origin and scaled by a power of two, which together make the *frame*.
Its packed form is `step * whole_numbers`, with a step of its own, so that an outlier costs no
other point any precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Dense, Span
from truemeans.cpu.blocks import every
from truemeans.cpu.jit import FEATURES, Task, inline, invoke, own, task
from truemeans.cpu.jit.signatures import F32, F64, U32, F32x2, I32x2, I32x3
from truemeans.cpu.layout import CACHE_LINE, TILE, aligned, each_thread, round_up
from truemeans.cpu.simd import (
    Vector,
    bits,
    cast,
    dot_pairs,
    lane_max,
    lane_numbers,
    load,
    load_bank,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    sqrt,
    store,
    store_apart,
    transpose,
)
from truemeans.cpu.simd.cells import SINGLE, read_singles
from truemeans.cpu.views import DenseView, gather_tile, prefetch_rows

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
SQUARE = 16 if "avx512bw" in FEATURES else 8  # The side of a block that is transposed in registers.


class Frame(NamedTuple):
    origin: F64  # Padded with zeros to whole tiles.
    scale: float
    largest_sampled: float  # A magnitude.


class Packed(NamedTuple):
    words: I32x3  # (tiles, pairs of columns, TILE)
    terms: F32x2  # (tiles, TERMS)


class TileStore(NamedTuple):
    """So many tiles stay packed. After them, each thread has room for so many in passing."""

    packed: Packed
    resident: int
    passing: int


class PackedCenters(NamedTuple):
    words: I32x2  # (k, at least the pairs of columns)
    terms: F32x2  # (k, 2): the step, and the squared norm.
    errors: F32  # For each TILE centres the largest, relative to the norm.


class PackingSpace(NamedTuple):
    """One thread's tile, as a vector for each column."""

    doubles: F64
    singles: F32


def frame_for(X: Dense) -> Frame:
    """A frame around the bulk of the rows. Any frame is safe; a poor one is only slow."""
    sample = every(len(X) // SAMPLED_ROWS + 1, X).astype(np.float64)
    sample.sort(axis=0)
    origin = np.zeros(round_up(X.shape[1], TILE))
    origin[: X.shape[1]] = sample[len(sample) // 2]
    quarter = len(sample) // 4
    with np.errstate(all="ignore"):  # The rows may not have been checked yet.
        width = (sample[-1 - quarter] - sample[quarter]).max() or (sample[-1] - sample[0]).max()
    largest = max(float(sample[-1].max()), -float(sample[0].min()))
    return Frame(origin, 2.0 ** min(400, -math.frexp(width)[1]), largest)


def tile_store(
    resident: int, passing: int, thread_count: int, d: int, allocate: Any = aligned
) -> TileStore:
    tiles = resident + passing * thread_count
    words = allocate((tiles, (d + 1) // 2, TILE), np.int32)
    return TileStore(Packed(words, allocate((tiles, TERMS), np.float32)), resident, passing)


def one_tile(thread_count: int, words: int, spare_tiles: int = 0) -> Packed:
    """For each thread."""
    terms = each_thread(thread_count, (1, TERMS), np.float32)
    return Packed(each_thread(thread_count, (1 + spare_tiles, words, TILE), np.int32), terms)


def center_store(k: int, words: int) -> PackedCenters:
    terms, errors = np.empty((k, 2), np.float32), np.empty(-(-k // TILE), np.float32)
    return PackedCenters(aligned((k, words), np.int32, np.zeros), terms, errors)


def packing_space(thread_count: int, d: int) -> PackingSpace:
    doubles = each_thread(thread_count, (d * TILE,), np.float64)
    return PackingSpace(doubles, each_thread(thread_count, ((d + 1) * TILE,), np.float32))


@inline
def slot_of(tiles: TileStore, worker: int, span: Span, tile: int) -> int:
    """Where a tile of a worker's span is packed."""
    if tile < tiles.resident:
        return tile
    return tiles.resident + worker * tiles.passing + tile - span[0] // TILE


@inline
def _frame_singles(rows: DenseView, order: U32, tile: int, frame: Frame, columns: F32) -> None:
    """As `_frame_tile`, for rows and a frame that float32 holds. It rounds no more than that."""
    for part in range(0, TILE, SQUARE):
        places = lane_numbers(np.int64, SQUARE) + (tile * TILE + part)
        ids, upcoming = minimum(places, rows.n - 1), places + TILE
        if order.size:
            ids = cast(load(order, tile * TILE + part, SQUARE), np.int64)
            ahead = min((tile + 1) * TILE + part, order.size - SQUARE)
            upcoming = cast(load(order, ahead, SQUARE), np.int64)
        for column in range(0, rows.d, SQUARE):
            if column * rows.cell_bytes % CACHE_LINE == 0:
                prefetch_rows(rows, upcoming, column)
            first = min(column, rows.d - SQUARE)
            block = read_singles(rows.cells, ids, rows.row_step, rows.first + first)
            block = (block - cast(load(frame.origin, first, SQUARE), np.float32)) * frame.scale
            store_apart(columns, first * TILE + part, TILE, transpose(block))
        prefetch_rows(rows, upcoming, rows.d - 1)


@inline
def _frame_tile(rows: DenseView, order: U32, tile: int, frame: Frame, space: PackingSpace) -> None:
    gather_tile(rows, order, tile, space.doubles)
    for column in range(rows.d):
        shifted = load(space.doubles, column * TILE, TILE) - frame.origin[column]
        store(space.singles, column * TILE, shifted * frame.scale)


@inline
def extent_of(columns: F32, pairs: int) -> tuple[Vector, Vector]:
    """The points' squared norms, and their largest coordinates."""
    norm = largest = splat(np.float32(0), TILE)
    for at in range(0, 2 * pairs * TILE, 2 * TILE):
        even, odd = load(columns, at, TILE), load(columns, at + TILE, TILE)
        norm += multiply_add(even, even, odd * odd)
        largest = maximum(largest, maximum(abs(even), abs(odd)))
    return norm, largest


@inline
def round_tile(columns: F32, extent: tuple[Vector, Vector], packed: Packed, slot: int) -> None:
    pairs, (norm, largest) = packed.words.shape[1], extent
    step = maximum(sqrt(norm) * (1 / LARGEST_NORM), largest * (1 / LARGEST_COORDINATE))
    step = maximum(step, SMALLEST_STEP)
    inverse, lost, whole_norm = 1.0 / step, splat(np.float32(0), TILE), splat(np.int32(0), TILE)
    for pair in range(pairs):
        even = load(columns, 2 * pair * TILE, TILE) * inverse
        odd = load(columns, (2 * pair + 1) * TILE, TILE) * inverse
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


@task
def pack(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    frame: Frame,
    spaces: PackingSpace,
    tiles: TileStore,
    first_tile: int,
    checking: Task,
) -> None:
    """Pack a span of positions, from `first_tile` on.

    Any `checking` task is run on the tiles that leave the cube, as those with NaN do.
    """
    space, pairs = own(spaces, worker), tiles.packed.words.shape[1]
    columns, is_plain = space.singles, rows.column_step == 1 and not rows.lengths.size
    in_singles = is_plain and rows.kind == SINGLE and rows.d >= SQUARE
    # At such a scale, a difference that overflows float32 is outside the cube anyway.
    in_singles &= 1e-20 < frame.scale < 1e30
    store(columns, rows.d * TILE, splat(np.float32(0), TILE))
    for tile in range(max(first_tile, span[0] // TILE), (span[1] + TILE - 1) // TILE):
        if in_singles:
            _frame_singles(rows, order, tile, frame, columns)
        else:
            _frame_tile(rows, order, tile, frame, space)
        extent = extent_of(columns, pairs)
        if bits(extent[0] < FAR * FAR) != 2**TILE - 1:
            for at in range(0, rows.d * TILE, TILE):
                store(columns, at, maximum(minimum(load(columns, at, TILE), FAR), -FAR))
            extent = extent_of(columns, pairs)
            if checking:
                invoke(checking, worker, (tile * TILE, min(rows.n, (tile + 1) * TILE)))
        round_tile(columns, extent, tiles.packed, slot_of(tiles, worker, span, tile))


@inline
def rows_of_tile(tile: Packed, slot: int, count: int, rows: I32x2, first: int) -> None:
    """Write the words of the tile's first points as rows of their own."""
    words, width = tile.words.shape[1], rows.shape[1]
    blocks = words // SQUARE * SQUARE if count == TILE else 0
    for part in range(0, TILE, SQUARE):
        for word in range(0, blocks, SQUARE):
            block = load_bank(tile.words, (slot * words + word) * TILE + part, TILE, SQUARE, SQUARE)
            store_apart(rows, (first + part) * width + word, width, transpose(block))
    for i in range(count if blocks < words else 0):
        for word in range(blocks, words):
            rows[first + i, word] = tile.words[slot, word, i]


@inline
def keep_as_centers(tile: Packed, slot: int, first: int, kept: PackedCenters) -> None:
    count = min(TILE, len(kept.terms) - first)
    rows_of_tile(tile, slot, count, kept.words, first)
    for i in range(count):
        kept.terms[first + i, 0] = tile.terms[slot, STEP + i]
        kept.terms[first + i, 1] = tile.terms[slot, SQUARED_NORM + i]
    norm = sqrt(load(tile.terms, slot * TERMS + SQUARED_NORM, TILE))
    errors = load(tile.terms, slot * TERMS + ERROR, TILE) / (norm + TINY_NORM)
    kept.errors[first // TILE] = lane_max(errors)


@task
def keep_centers(worker: int, span: Span, tiles: TileStore, kept: PackedCenters) -> None:
    """Those that `pack` has just packed."""
    for first in range(span[0], span[1], TILE):
        keep_as_centers(tiles.packed, slot_of(tiles, worker, span, first // TILE), first, kept)


@inline
def largest_error(centers: PackedCenters) -> float:
    largest = np.float32(0)
    for error in centers.errors:
        largest = max(largest, error)
    return np.float64(largest)
