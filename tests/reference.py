"""The contract, as plainly as it can be written. Every path must equal this by `==`."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Answer(NamedTuple):
    centers: np.ndarray
    labels: np.ndarray
    inertia: float
    n_iter: int
    stopped_by: str


def distances(X, centers):
    """Rule 1."""
    total = np.zeros((len(X), len(centers)))
    for column in range(X.shape[1]):
        total += (X[:, column, None].astype(np.float64) - centers[:, column]) ** 2
    return total


def unit(X):
    """Cosine: rows over their lengths. A length within rounding of 1, or of 0, counts as 1."""
    X = np.array(X, np.float64)
    lengths = np.sqrt(distances(X, np.zeros((1, X.shape[1]))))
    return X / np.where((lengths == 0) | (abs(lengths - 1) <= (X.shape[1] + 8) / 2**52), 1, lengths)


def assign(X, centers):
    """Rule 2."""
    return distances(X, np.asarray(centers, np.float64)).argmin(axis=1)


def exactly(values):
    """Every float64 is a whole number of 2**-1074."""
    ratios = map(float.as_integer_ratio, values.ravel().tolist())
    return np.array([(top << 1074) // bottom for top, bottom in ratios], object).reshape(
        values.shape
    )


def lloyd(X, init, max_iter=300, tol=0, weights=None, empty="keep", metric="euclidean"):
    X, centers = np.array(X, np.float64), np.array(init, np.float64)
    weights = np.ones(len(X)) if weights is None else np.array(weights, np.float64)
    if metric == "cosine":
        X, centers, weights = unit(X), unit(centers), weights * X.any(axis=1)
    scale = max(Fraction(weight).denominator for weight in set(weights.tolist()))
    w = exactly(weights) * scale >> 1074
    terms = exactly(X) * w[:, None]
    n_iter, stopped_by = 0, "max_iter"
    while n_iter < max_iter and stopped_by == "max_iter":
        n_iter += 1
        before, centers = centers, centers.copy()
        labels = assign(X, before)
        spare = farthest_first(X[weights > 0], before) if empty == "relocate" else []
        for cluster in range(len(centers)):
            members = labels == cluster
            if weight := w[members].sum():  # Rule 3: Python rounds this quotient once.
                centers[cluster] = terms[members].sum(axis=0) / (weight << 1074)
                if metric == "cosine":
                    mean = unit(centers[[cluster]])[0]
                    centers[cluster] = mean if mean.any() else before[cluster]
            elif spare:  # Rule 4.
                centers[cluster] = spare.pop(0)
        if (centers == before).all():  # Rule 5.
            stopped_by = "unchanged"
        elif tol and shift(before, centers) <= Fraction(tol) * mean_variance(X, w):
            stopped_by = "tol"
    table = distances(X, centers)  # Rule 6.
    inertia = float(weights @ table.min(axis=1))
    labels = table.argmin(axis=1) * (X.any(axis=1) if metric == "cosine" else 1)
    return Answer(centers, labels, inertia, n_iter, stopped_by)


def farthest_first(X, centers):
    ranked = {(-d, *row) for d, row in zip(distances(X, centers).min(axis=1), X, strict=True) if d}
    return [entry[1:] for entry in sorted(ranked)]


def shift(before, after):
    return Fraction(((exactly(after) - exactly(before)) ** 2).sum(), 4**1074)


def mean_variance(X, w):
    cells, total = exactly(X), w.sum()
    spread = total * (w @ cells**2) - (w @ cells) ** 2
    return Fraction(spread.sum(), total**2 * X.shape[1] * 4**1074)
