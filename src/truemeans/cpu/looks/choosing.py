"""Picks a first look from how it does on a few rows. The choice steers speed only."""

import contextlib
from typing import NamedTuple

import numpy as np

from truemeans.core.cores import blas_on_one_thread
from truemeans.core.types import Array, Dense
from truemeans.cpu.blocks import every
from truemeans.cpu.jit import FEATURES, HAS_VNNI, Task
from truemeans.cpu.layout import TILE
from truemeans.cpu.looks import coarse, sketches
from truemeans.cpu.looks.sifting import Sieve
from truemeans.cpu.screen.packing import Frame, Packed, TileStore, center_store
from truemeans.cpu.screen.spaces import LookSpace, ScreenSpace

BYTES_ARE_QUICKER = "avx2" in FEATURES
NARROWEST, FEWEST_CENTERS, FEWEST_ROWS = 24, 48, 256
LEAST_SAVING = 0.1
# Work is counted in products of a cell and a centre's cell, in int16.
FOR_A_SCORE, FOR_A_ROUGH_SCORE = (24, 32) if HAS_VNNI else (12, 17)
FOR_TIGHTENING = 3 * FOR_A_ROUGH_SCORE
PAIR_FACTOR, FOR_A_PAIR = (4.0, 700) if HAS_VNNI else (2.4, 350)
BYTE_FACTOR = 0.5 if HAS_VNNI else 0.58
CENTERS_TO_COARSEN, CENTERS_TO_SIFT = 32, 4  # What a tile's preparation is worth.
RIVALS_IN_BYTES = 2.5  # That are usual for each centre that is wanted.
# A sketch's upper bound leaves so many times the pairs that the true distance would.
# Among very many centres it leaves more, and each must be fetched from memory.
LOOSENESS, CENTERS_IN_CACHE = 1.3, 2048
SKETCH_LENGTHS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192)
ROWS_TRIED, CENTERS_FOR_AXES = 48, 1024
# Finding axes takes about as long as scoring so many rows for each, and may take this share.
ROWS_FOR_AN_AXIS, WORK_FOR_ANY_AXES, SHARE_FOR_AXES = 30, 6e7, 0.05


class Bytes:
    def __init__(self, thread_count: int, k: int, d: int) -> None:
        self.centers, self.space = center_store(k, -(-d // 4)), coarse.coarse_space(thread_count, d)

    def preparing(self, centers: TileStore) -> Task:
        return coarse.coarsen_centers(centers, self.space, self.centers)

    def scoring(self, tiles: Packed, space: ScreenSpace, look: LookSpace) -> Task:
        return coarse.score_coarsely(tiles, self.centers, (space, look, self.space))


class Sketches:
    def __init__(self, thread_count: int, k: int, axes: Array) -> None:
        length, self.axes = len(axes) + 1, sketches.packed_axes(axes, (axes.shape[1] + 1) // 2)
        self.centers = center_store(k, length // 2)
        self.space = sketches.sketch_space(thread_count, length)

    def preparing(self, centers: TileStore) -> Task:
        return sketches.sketch_centers(centers, self.axes, self.space, self.centers)

    def scoring(self, tiles: Packed, space: ScreenSpace, look: LookSpace) -> Task:
        return sketches.score_sketches(tiles, self.axes, self.centers, (space, look, self.space))


class Choice(NamedTuple):
    """The work for a row: before any score, for each score, and for the pairs that are left."""

    preparing: float
    scoring: float
    pairs: float
    axes: Array | None = None

    def work(self, k: int) -> float:
        return self.preparing + k * self.scoring + self.pairs


class Look(NamedTuple):
    method: Bytes | Sketches
    choice: Choice
    share: float  # Of the work that the int16 screen would do alone.

    def sieve(
        self, scoring: Task, d: int, allowance: float | None, referees_far_rows: bool
    ) -> Sieve:
        costs = (
            self.choice.preparing,
            self.choice.scoring,
            _pair_work(d) / TILE,
            FOR_TIGHTENING,
        )
        tile, score, pair, tightening = (cost / (d + FOR_A_SCORE) for cost in costs)
        bounds_above, serves_bounds = self.choice.axes is None, allowance is not None
        return Sieve(
            scoring,
            bounds_above,
            tile,
            score,
            pair,
            tightening,
            allowance or 0.0,
            serves_bounds,
            referees_far_rows,
        )


def _pair_work(d: int) -> float:
    return PAIR_FACTOR * d + FOR_A_PAIR


def may_pay(n: int, d: int, k: int) -> bool:
    return n >= FEWEST_ROWS and k >= FEWEST_CENTERS and d >= NARROWEST


def choose_look(
    X: Dense, n: int, centers: Array, frame: Frame, top: int, thread_count: int
) -> Look | None:
    """For finding the `top` nearest centres of n rows like those of X."""
    k, d = centers.shape
    choices, plain = [], k * (d + FOR_A_SCORE)
    if BYTES_ARE_QUICKER and d <= coarse.WIDEST:
        pairs = (top + RIVALS_IN_BYTES * top**0.5) * _pair_work(d)
        choices.append(Choice(CENTERS_TO_COARSEN * d, BYTE_FACTOR * d + FOR_A_ROUGH_SCORE, pairs))
    affordable = (SHARE_FOR_AXES * n * plain - WORK_FOR_ANY_AXES) / min(k, CENTERS_FOR_AXES) / d
    longest = min(d // 3, k // 6, affordable / ROWS_FOR_AN_AXIS)
    if lengths := [length for length in SKETCH_LENGTHS if length <= longest]:
        with blas_on_one_thread(), np.errstate(all="ignore"):
            choices += _sketches_tried(X, centers, frame, top, lengths)
    best = min(choices, key=lambda choice: choice.work(k), default=None)
    if best is None or best.work(k) > (1 - LEAST_SAVING) * plain:
        return None
    with contextlib.nullcontext() if best.axes is None else blas_on_one_thread():
        method = (
            Bytes(thread_count, k, d) if best.axes is None else Sketches(thread_count, k, best.axes)
        )
    return Look(method, best, best.work(k) / plain)


def _framed(points: Array, frame: Frame) -> tuple[Array, Array]:
    """In float32, with far ones brought in; and their squared norms."""
    framed = np.subtract(
        points, frame.origin[: points.shape[1]], np.empty(points.shape, np.float32)
    )
    framed = np.nan_to_num(np.clip(framed * np.float32(frame.scale), -1e6, 1e6), copy=False)
    return framed, np.einsum("ij,ij->i", framed, framed)


def _sketches_tried(
    X: Dense, centers: Array, frame: Frame, top: int, lengths: list[int]
) -> list[Choice]:
    (k, d), choices = centers.shape, []
    rows, row_norms = _framed(every(-(-len(X) // ROWS_TRIED), X), frame)
    points, norms = _framed(centers, frame)
    some = slice(None, None, -(-k // CENTERS_FOR_AXES))
    # Far centres must not take all the axes.
    directions = points[some] / np.sqrt(np.maximum(norms[some], np.median(norms)) + 1e-30)[:, None]
    axes = sketches.leading_axes(directions, lengths[-1] - 1)
    reach = np.partition(norms - 2 * rows @ points.T, top - 1)[:, top - 1, None]
    short_rows, short_points = rows @ axes.T, points @ axes.T
    for length in lengths:
        ours, theirs = (
            np.column_stack([each, np.sqrt(np.maximum(full - np.square(each).sum(axis=1), 0))])
            for each, full in (
                (short_rows[:, : length - 1], row_norms),
                (short_points[:, : length - 1], norms),
            )
        )
        left = np.count_nonzero(norms - 2 * ours @ theirs.T <= reach) / len(rows)
        pairs = (1.5 * top + LOOSENESS * max(1, k / CENTERS_IN_CACHE) ** 0.7 * left) * _pair_work(d)
        preparing = (length + CENTERS_TO_SIFT) * d + CENTERS_TO_COARSEN * length
        choices.append(Choice(preparing, length + FOR_A_ROUGH_SCORE, pairs, axes[: length - 1]))
    return choices
