"""Distances from rows at hand to known centres, under either metric."""

import numpy as np

from truemeans import directions, inputs, limits, passes
from truemeans.protocols import Array, Matrix
from truemeans.resources import Resources


def nearest(
    X: Matrix, centers: Array, metric: str, resources: Resources, measure: bool
) -> tuple[Array, Array]:
    """Labels, and if `measure`, squared distances. `centers` need not have been checked."""
    if metric == "euclidean" and passes.are_few(X, centers):
        labels, squares, largest = passes.label_few(X, centers)
    else:
        centers = inputs.widened(centers, "centers")
        if X.shape[0] == 0:
            return np.empty(0, np.int32), np.empty(0)
        if metric == "cosine":
            X, zeros = directions.unit_rows(X, resources)
            centers = directions.given_centers(centers, "centers", resources)
        labels, squares, largest = passes.label(X, centers, resources, measure)
    if metric == "cosine":
        labels[zeros] = 0
        squares[zeros if measure else []] = 0
    elif largest < limits.SMALLEST_SCALE:
        limits.check_scale(max(largest, limits.largest_magnitude(centers)))
    return labels, squares


def own_distances(X: Array, centers: Array, labels: Array, metric: str) -> Array:
    """From each row to the centre that it is labelled with, which under size limits may be far."""
    resources = Resources()
    X, zeros = directions.unit_rows(X, resources) if metric == "cosine" else (X, np.empty(0, int))
    squares = passes.own_squares(X, centers, labels, resources)
    squares[zeros] = 0
    return np.sqrt(squares, out=squares)


def distance_table(
    X: Matrix, centers: Array, metric: str, dtype: type, resources: Resources
) -> Array:
    if metric == "euclidean":
        return passes.distance_table(X, centers, dtype, resources)
    X, zeros = directions.unit_rows(X, resources)
    table = passes.distance_table(
        X, directions.given_centers(centers, "centers", resources), dtype, resources
    )
    table[zeros] = 1
    return table
