"""Lloyd's algorithm: label the rows, move the centres, and repeat."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from truemeans.backends.base import Rows
from truemeans.backends.dataset import Dataset, Rules, Stop
from truemeans.core.types import Array


class Step(NamedTuple):
    """What a callback is given after each update."""

    n_iter: int
    centers: Array


class Outcome(NamedTuple):
    centers: Array
    n_iter: int
    stopped_by: Stop


class Watcher(NamedTuple):
    """Whoever follows a run. With neither function, no centres are fetched until its end."""

    updated: Callable[[Step, int], object] | None = None  # A true answer stops the run.
    after_each_update: Callable[[Step], None] | None = (
        None  # For steps from which the run can be resumed.
    )
    sees_every_step: bool = False


UNWATCHED = Watcher()


def lloyd(
    dataset: Dataset, centers: Array, rules: Rules, watcher: Watcher = UNWATCHED, n_iter: int = 0
) -> Outcome:
    """Run from `centers`, after `n_iter` updates. The last sweep is of the centres returned."""
    stop: Stop | None = None
    dataset.sweep(centers)
    while stop is None and n_iter < rules.max_iter:
        most_updates = 1 if watcher.sees_every_step else rules.max_iter - n_iter
        updates, stop = dataset.advance(rules, most_updates)
        n_iter += updates
        if watcher.updated and watcher.updated(Step(n_iter, dataset.centers), rules.max_iter):
            stop = stop or "callback"
        if watcher.after_each_update and stop is None:
            watcher.after_each_update(Step(n_iter, dataset.centers))
    dataset.sweep(dataset.centers)
    return Outcome(dataset.centers, n_iter, stop or "max_iter")


def rounded_and_swept(dtype: Any, centers: Array, rows: Rows, dataset: Dataset) -> Array:
    """`centers` rounded to `dtype`, with the dataset's last sweep made to belong to them."""
    if dtype is np.float64:
        dataset.sweep(centers)
        return centers
    rounded = centers.astype(dtype).astype(np.float64)
    dataset.sweep(rows.projected(rounded))
    return rounded


def without_empty_clusters(
    dtype: Any, centers: Array, rows: Rows, dataset: Dataset, movable: Array | None = None
) -> Array:
    """As `rounded_and_swept`, with empty clusters moved onto the farthest rows until none is left.

    A centre that lies on a row keeps that row, so each round fills a cluster for good.
    """
    centers = rounded_and_swept(dtype, centers, rows, dataset)
    for _ in range(len(centers)):
        is_empty = dataset.mass() == 0
        empty = np.flatnonzero(is_empty if movable is None else is_empty & movable)
        if not len(empty) or not len(farthest := dataset.farthest_rows(len(empty))):
            break
        before, centers = centers, centers.copy()
        centers[empty[: len(farthest)]] = farthest
        centers = rounded_and_swept(dtype, centers, rows, dataset)
        if np.array_equal(centers, before):  # Rounding has made them equal to others.
            break
    return centers
