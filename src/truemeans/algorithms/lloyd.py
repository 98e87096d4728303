"""Lloyd's algorithm: label the rows, move the centres, and repeat."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from truemeans.protocols import Array, Dataset, Population, Totals

Stop: TypeAlias = Literal["unchanged", "tol", "max_iter", "callback"]

# Far above the error of a float64 sum of squares.
SHIFT_ERROR = 1e-9
UNDERFLOW = 1e-300


class Step(NamedTuple):
    """What a callback is given after each update."""

    n_iter: int
    centers: Array


class Rules(NamedTuple):
    max_iter: int
    tol: float = 0.0
    relocate: bool = False
    small_shift: float = 0.0  # A tolerance in the data's own units.


class Outcome(NamedTuple):
    centers: Array
    n_iter: int
    stopped_by: Stop


def lloyd(
    dataset: Dataset,
    centers: Array,
    rules: Rules,
    watch: Callable[[Step, int], object] | None = None,
    keep: Callable[[Step], None] | None = None,
    n_iter: int = 0,
) -> Outcome:
    """Run from `centers`. The dataset's last sweep is then that of the centres returned.

    `keep` is told of each step from which the run goes on, and `n_iter` resumes from such a step.
    """
    stop: Stop | None = None
    totals = dataset.sweep(centers)
    while stop is None and n_iter < rules.max_iter:
        before = centers
        centers, moved = _update(dataset, totals, before, rules.relocate)
        n_iter += 1
        if watch is not None and watch(Step(n_iter, centers), rules.max_iter):
            stop = "callback"
        if not moved:
            return Outcome(centers, n_iter, "unchanged")
        if (rules.tol or rules.small_shift) and _shift_is_within(dataset, before, centers, rules):
            stop = "tol"
        if keep is not None and stop is None:
            keep(Step(n_iter, centers))
        totals = dataset.sweep(centers)
    return Outcome(centers, n_iter, stop or "max_iter")


def swept_as(dtype: Any, centers: Array, source: Population, dataset: Dataset) -> Array:
    """`centers` rounded to `dtype`, with the dataset's last sweep made to belong to them."""
    if dtype is np.float64:
        dataset.sweep(centers)
        return centers
    rounded = centers.astype(dtype).astype(np.float64)
    dataset.sweep(source.admissible(rounded))
    return rounded


def without_empty_clusters(
    dtype: Any, centers: Array, source: Population, dataset: Dataset, movable: Array | None = None
) -> Array:
    """As `swept_as`, with empty clusters moved onto the farthest rows until none is left.

    A centre that lies on a row keeps that row, so each round fills a cluster for good.
    """
    centers = swept_as(dtype, centers, source, dataset)
    for _ in range(len(centers)):
        is_empty = dataset.totals.weights() == 0
        empty = np.flatnonzero(is_empty if movable is None else is_empty & movable)
        if not len(empty) or not len(rows := dataset.farthest_rows(len(empty))):
            break
        before, centers = centers, centers.copy()
        centers[empty[: len(rows)]] = rows
        centers = swept_as(dtype, centers, source, dataset)
        if np.array_equal(centers, before):  # Rounding has made them equal to others.
            break
    return centers


def _update(dataset: Dataset, totals: Totals, before: Array, relocate: bool) -> tuple[Array, bool]:
    centers, moved = totals.means(before)
    if relocate and len(empty := totals.empty_clusters()):
        rows = dataset.farthest_rows(len(empty))
        centers[empty[: len(rows)]] = rows
        moved = moved or len(rows) > 0
    return centers, moved


def _shift_is_within(dataset: Dataset, before: Array, after: Array, rules: Rules) -> bool:
    """Rule 5 in real numbers, so that no order of addition can tip it."""
    moves = (after - before).ravel()
    shift = float(np.einsum("i,i", moves, moves))
    if not (tol := rules.tol):
        return shift <= rules.small_shift
    least, most = dataset.variance_range()
    if shift * (1 + SHIFT_ERROR) + UNDERFLOW < tol * least:
        return True
    if shift * (1 - SHIFT_ERROR) - UNDERFLOW > tol * most:
        return False
    changed = before != after
    pairs = zip(before[changed].tolist(), after[changed].tolist(), strict=True)
    exact_shift = sum((Fraction(new) - Fraction(old)) ** 2 for old, new in pairs)
    return exact_shift <= Fraction(tol) * dataset.exact_variance()
