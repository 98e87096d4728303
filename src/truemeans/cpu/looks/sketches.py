"""A first look at short points: a few leading coordinates, and the length of the rest.

Let M be any matrix whose norm is at most 1, and B the root of I - M'M. Then v -> (Mv, Bv) keeps all
distances, and |Bv|^2 = |v|^2 - |Mv|^2. So the *sketch* (Mv, |Bv|) brings no two points further
apart, and distances between sketches are lower bounds. They are close if the rows of M are near
the leading principal axes, but how well those were found changes no result.

M is held in whole numbers, so the products with a packed point v are exact. In float32, with
u = 2^-24, Mv then errs by 3u |v|, and |Bv|^2 by under 256u |v|^2. M is shrunk until
|Bv|^2 >= 2^-9 |v|^2, so |Bv| errs by under 2^-11.5 |v|. SKETCH_ERROR covers both.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_int, inline, own, task
from truemeans.cpu.jit.signatures import F32, I32
from truemeans.cpu.layout import TILE, each_thread
from truemeans.cpu.screen.estimates import margins_of, score_tile
from truemeans.cpu.screen.packing import (
    ERROR,
    SQUARED_NORM,
    TERMS,
    Packed,
    PackedCenters,
    TileStore,
    center_store,
    extent_of,
    keep_as_centers,
    largest_error,
    one_tile,
    round_tile,
    slot_of,
)
from truemeans.cpu.screen.spaces import LookSpace, ScreenSpace, keep_margins
from truemeans.cpu.simd import load, maximum, multiply_add, splat, sqrt, store

LONGEST = 240  # Coordinates in a sketch.
SKETCH_ERROR = 2.0**-11
AXIS_UNIT = 2.0**-15
MOST_SQUARED_NORM = 1 - 2.0**-9  # Of M.
ROUNDS_OF_POWER = 2


class Axes(NamedTuple):
    """The rows of M, packed so that a point's score against each is its coordinate."""

    packed: PackedCenters
    shortlist: I32


class SketchSpace(NamedTuple):
    """One thread's."""

    columns: F32
    tile: Packed


def sketch_space(thread_count: int, length: int) -> SketchSpace:
    columns = each_thread(thread_count, ((length + TILE) * TILE,), np.float32)
    return SketchSpace(columns, one_tile(thread_count, length // 2))


def _orthonormal(rows: Array) -> Array:
    """Nearly. Rows that depend on the earlier ones shrink to nothing."""
    products = (rows @ rows.T).astype(np.float64)
    products += np.diag(products.diagonal() * 1e-4 + 1e-30)
    return np.linalg.inv(np.linalg.cholesky(products)).astype(np.float32) @ rows


def leading_axes(points: Array, count: int) -> Array:
    """Roughly, by subspace iteration from some of the points. Their lengths should be about 1."""
    axes = points[:count]
    for _ in range(ROUNDS_OF_POWER):
        axes = _orthonormal(axes @ points.T @ points)
    # Axes beyond the points' rank are rounding noise, which takes more rounds to set straight.
    return _orthonormal(_orthonormal(axes))


def packed_axes(axes: Array, words: int) -> Axes:
    """For a sketch with one more coordinate than there are axes."""
    (count, d), scaled = axes.shape, axes.astype(np.float64) / AXIS_UNIT
    while True:
        whole = np.rint(scaled)
        # No eigenvalue is above the largest sum of a row's magnitudes. These sums are exact.
        squared_norm = np.abs(whole @ whole.T).sum(axis=1).max() * AXIS_UNIT**2
        if squared_norm <= MOST_SQUARED_NORM:
            break
        scaled *= np.sqrt(MOST_SQUARED_NORM / squared_norm) * (1 - 2.0**-11)
    packed = center_store(count, words)
    packed.words.view(np.int16)[:, :d], packed.terms[:] = whole, (-AXIS_UNIT / 2, 0)
    return Axes(packed, np.minimum(np.arange(count + TILE, dtype=np.int32), count - 1))


@inline
def _sketch(tiles: Packed, slot: int, axes: Axes, space: SketchSpace) -> None:
    count, taken = len(axes.packed.terms), splat(np.float32(0), TILE)
    score_tile(tiles, slot, axes.packed, axes.shortlist, count, space.columns)
    for at in range(0, count * TILE, TILE):
        coordinates = load(space.columns, at, TILE)
        taken = multiply_add(coordinates, coordinates, taken)
    squared_norm = load(tiles.terms, slot * TERMS + SQUARED_NORM, TILE)
    store(space.columns, count * TILE, sqrt(maximum(squared_norm - taken, 0.0)))
    round_tile(space.columns, extent_of(space.columns, (count + 1) // 2), space.tile, as_int(0))
    error = load(tiles.terms, slot * TERMS + ERROR, TILE) + sqrt(squared_norm) * SKETCH_ERROR
    store(space.tile.terms, ERROR, load(space.tile.terms, ERROR, TILE) + error)


@task
def score_sketches(
    worker: int,
    tile: Span,
    tiles: Packed,
    axes: Axes,
    centers: PackedCenters,
    spaces: tuple[ScreenSpace, LookSpace, SketchSpace],
) -> None:
    (slot, count), (space, look, mine) = tile, own(spaces, worker)
    _sketch(tiles, slot, axes, mine)
    lowest = score_tile(mine.tile, as_int(0), centers, space.shortlist, count, look.scores)
    keep_margins(look, margins_of(mine.tile, as_int(0), largest_error(centers)), lowest)


@task
def sketch_centers(
    worker: int, span: Span, tiles: TileStore, axes: Axes, spaces: SketchSpace, kept: PackedCenters
) -> None:
    """Those that have just been packed."""
    space = own(spaces, worker)
    for first in range(span[0], span[1], TILE):
        _sketch(tiles.packed, slot_of(tiles, worker, span, first // TILE), axes, space)
        keep_as_centers(space.tile, as_int(0), first, kept)
