"""Two olympiad tasks on Lloyd's algorithm. This file runs alone, on Python 3.9 and NumPy.

NOAI 2025 (Singapore): hand it in for `k_means_clustering` and `euclidean_distance`.
Yandex contest 69765, problem D: `python olympiad.py < input`.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = Iterable[Iterable[float]]
Array = NDArray[Any]

NOAI_TOLERANCE = 1e-12
MOST_ITERATIONS = 100_000
DISTANCES_AT_ONCE = 2**16


def euclidean_distance(a: Iterable[float], b: Iterable[float]) -> float:
    """The distance between two points of the same shape."""
    first, second = (np.asarray(_listed(point), dtype=np.float64) for point in (a, b))
    if first.shape != second.shape:
        raise ValueError(f"the points have different shapes: {first.shape} and {second.shape}")
    return float(np.sqrt(np.sum((first - second) ** 2)))


def k_means_clustering(
    points: Points, k: int, initial_centroids: Points, max_iterations: int
) -> list[tuple[float, ...]]:
    """The centroids after Lloyd's algorithm, rounded to four decimals."""
    return solve_noai(points, k, initial_centroids, max_iterations, nearest_centroids)


def solve_noai(
    points: Points,
    k: int,
    initial_centroids: Points,
    max_iterations: int,
    nearest: Callable[[Array, Array], Array],
) -> list[tuple[float, ...]]:
    """Graders compare digits, so the means are NumPy's, with its rounding errors."""
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if max_iterations < 0:
        raise ValueError(f"max_iterations must not be negative, but is {max_iterations}")
    rows, centroids = _table(points, "points"), _table(initial_centroids, "initial_centroids")
    if len(centroids) != k:
        raise ValueError(f"k is {k}, but there are {len(centroids)} initial centroids")
    if centroids.shape[1] != rows.shape[1]:
        raise ValueError(
            f"points have {rows.shape[1]} coordinates, but centroids have {centroids.shape[1]}"
        )
    for _ in range(max_iterations):
        before = centroids
        centroids = _update(rows, nearest(rows, before), before, lambda own: own.mean(axis=0))
        if np.abs(centroids - before).max() <= NOAI_TOLERANCE:
            break
    return [tuple(centroid) for centroid in np.round(centroids, 4).tolist()]


def nearest_centroids(rows: Array, centroids: Array) -> Array:
    """The index of each row's nearest centroid. A tie goes to the first."""
    labels = np.empty(len(rows), np.intp)
    step = max(1, DISTANCES_AT_ONCE // len(centroids))
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        distances = np.zeros((len(block), len(centroids)))
        for column in range(rows.shape[1]):
            distances += (block[:, column, None] - centroids[:, column]) ** 2
        labels[start : start + step] = distances.argmin(axis=1)
    return labels


def solve_problem_d(text: str) -> str:
    """Read n, n points, k and k centres. Give the converged centres, with exact means."""
    lines = [line.split() for line in text.splitlines() if line.strip()]
    if not lines:
        raise ValueError("the input is empty: it needs n, n points, k and k centres, one to a line")
    n = int(float(lines[0][0]))
    if len(lines) < n + 3:
        raise ValueError(f"the input ends early: it needs {n} points, then k, and then k centres")
    rows, centers = _table(lines[1 : n + 1], "points"), _table(lines[n + 2 :], "centres")
    if len(centers) != float(lines[n + 1][0]) or centers.shape[1] != rows.shape[1]:
        raise ValueError("the centres do not match their count, or the points' dimension")
    for _ in range(MOST_ITERATIONS):
        before = centers
        centers = _update(rows, nearest_centroids(rows, before), before, _exact_mean)
        if np.array_equal(centers, before):
            break
    return "\n".join(" ".join(map(repr, center)) for center in centers.tolist())


def _exact_mean(members: Array) -> list[float]:
    return [statistics.mean(column) for column in members.T.tolist()]


def _update(rows: Array, labels: Array, centroids: Array, mean: Callable[[Array], Any]) -> Array:
    order = np.argsort(labels.astype(np.min_scalar_type(len(centroids))), kind="stable")
    ends = np.cumsum(np.bincount(labels, minlength=len(centroids)))
    updated = centroids.copy()
    for cluster, members in enumerate(np.split(order, ends[:-1])):
        if len(members):
            updated[cluster] = mean(rows.take(members, axis=0))
    return updated


def _listed(values: Any) -> Any:
    is_ready = hasattr(values, "__array__") or not isinstance(values, Iterable)
    return values if is_ready or isinstance(values, (list, tuple, str)) else list(values)


def _table(points: Iterable[Any], name: str) -> Array:
    listed = points if hasattr(points, "__array__") else [_listed(point) for point in points]
    try:
        table = np.array(listed, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be sequences of numbers, all of one length") from error
    if table.size == 0:
        raise ValueError(f"{name} is empty")
    if table.ndim != 2:
        raise ValueError(f"{name} must be sequences of numbers, such as [(1, 2), (3, 4)]")
    if not np.isfinite(table).all():
        raise ValueError(
            f"{name} has NaN or infinity in row {np.argwhere(~np.isfinite(table))[0, 0]}"
        )
    return table


if __name__ == "__main__":
    try:
        print(solve_problem_d(sys.stdin.buffer.read().decode("utf-8-sig")))
    except ValueError as error:
        sys.exit(f"error: {error}")
