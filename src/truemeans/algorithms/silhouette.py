"""Rousseeuw's silhouette on a sample, and structureless rows to compare it with."""

import numpy as np

from truemeans.protocols import Array, Source

LEAST_SAMPLE, MOST_SAMPLE = 2000, 4000
ROWS_PER_CLUSTER = 20
ROWS_FOR_AXES = 500
MOST_AXES = 64


class Sample:
    weights: Array

    def __init__(self, source: Source, most_k: int, random: np.random.Generator) -> None:
        size = min(MOST_SAMPLE, max(LEAST_SAMPLE, ROWS_PER_CLUSTER * most_k))
        weights = source.weights
        if weights is not None and np.count_nonzero(weights) > size:
            drawn = random.choice(source.n, size, p=weights / weights.sum())
            self.ids, self.weights = np.unique(drawn, return_counts=True)
        elif weights is not None:
            self.ids = np.flatnonzero(weights)
            self.weights = weights[self.ids] / weights.max()
        else:
            self.ids = np.sort(random.choice(source.n, min(size, source.n), replace=False))
            self.weights = np.ones(len(self.ids))
        products = source.subset(self.ids).inner_products()
        norms = products.diagonal().copy()
        products *= -2
        products += norms
        products += norms[:, None]
        np.sqrt(np.maximum(products, 0, out=products), out=products)
        products /= products.max() or 1
        self.distances = products.astype(np.float32)

    def silhouette(self, labels: Array) -> float:
        """From -1 to 1; NaN for a single cluster. `labels` covers all rows of the source."""
        present, own = np.unique(labels[self.ids], return_inverse=True)
        if len(present) < 2:
            return float("nan")
        rows = np.arange(len(own))
        membership = np.zeros((len(own), len(present)), np.float32)
        membership[rows, own] = self.weights
        totals, sizes = self.distances @ membership, np.bincount(own, self.weights)
        fellows = sizes[own] - self.weights
        inside = totals[rows, own] / np.where(fellows > 0, fellows, 1)
        totals[rows, own] = np.inf
        outside = (totals / np.maximum(sizes, 1e-30)).min(axis=1)
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-30)
        return float(np.average(np.where(fellows > 0, widths, 0), weights=self.weights))

    def structureless(self, random: np.random.Generator) -> Array:
        """As many uniform rows, in a box with the spreads of the sample's principal axes."""
        some = random.permutation(len(self.ids))[:ROWS_FOR_AXES]
        squares = self.distances[np.ix_(some, some)].astype(np.float64) ** 2
        squares -= squares.mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        variances = np.linalg.eigvalsh(-squares)[::-1][:MOST_AXES]
        spreads = np.sqrt(variances[variances > 1e-5 * variances[0]])
        return random.uniform(0, spreads, (len(self.ids), len(spreads)))
