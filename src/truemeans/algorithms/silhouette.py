"""Rousseeuw's silhouette on a sample, and structureless rows to compare it with."""

import numpy as np

from truemeans.protocols import Array, Source

LEAST_SAMPLE, MOST_SAMPLE = 2000, 4000
ROWS_PER_CLUSTER = 20
ROWS_FOR_AXES = 500
MOST_AXES = 64
FARTHEST = 1e30  # In typical distances, so that float32 sums stay finite.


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
            self.weights = weights[self.ids]
        else:
            self.ids = np.sort(random.choice(source.n, min(size, source.n), replace=False))
            self.weights = np.ones(len(self.ids))
        # Whole weights are repeats, so only one copy of a row is the row itself.
        are_repeats = (self.weights % 1 == 0).all()
        self.count = int(min(size, self.weights.sum())) if are_repeats else len(self.ids)
        self.selves = (1 if are_repeats else self.weights) / self.weights.max()
        self.weights = self.weights / self.weights.max()
        products = source.subset(self.ids).inner_products()
        norms = products.diagonal().copy()
        products *= -2
        products += norms
        products += norms[:, None]
        np.sqrt(np.maximum(products, 0, out=products), out=products)
        some = products[:: 1 + len(products) // 16]
        products /= np.median(some[some > 0]) if some.any() else 1
        self.distances = np.minimum(products, FARTHEST, out=products).astype(np.float32)

    def silhouette(self, labels: Array) -> tuple[float, float]:
        """From -1 to 1, or NaN for one cluster; and the largest cluster's share of the weight.

        `labels` covers all rows of the source.
        """
        present, own = np.unique(labels[self.ids], return_inverse=True)
        if len(present) < 2:
            return float("nan"), 1.0
        rows = np.arange(len(own))
        membership = np.zeros((len(own), len(present)), np.float32)
        membership[rows, own] = self.weights
        totals, sizes = self.distances @ membership, np.bincount(own, self.weights)
        fellows = sizes[own] - self.selves
        inside = totals[rows, own] / np.where(fellows > 0, fellows, 1)
        totals[rows, own] = np.inf
        outside = (totals / sizes).min(axis=1)
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
        mean = np.average(np.where(fellows > 0, widths, 0), weights=self.weights)
        return float(mean), float(sizes.max() / sizes.sum())

    def structureless(self, random: np.random.Generator) -> Array:
        """As many uniform rows, in a box with the spreads of the sample's principal axes."""
        some = random.permutation(len(self.ids))[:ROWS_FOR_AXES]
        distances = self.distances[np.ix_(some, some)].astype(np.float64)
        remoteness = np.median(distances, axis=0)
        bulk = remoteness <= np.quantile(remoteness, 0.99, method="higher")  # Not strays.
        squares = distances[np.ix_(bulk, bulk)] ** 2
        squares -= squares.mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        variances = np.linalg.eigvalsh(-squares)[::-1][:MOST_AXES]
        spreads = np.sqrt(variances[variances > 1e-5 * variances[0]]) if variances[0] > 0 else [1.0]
        return random.uniform(0, spreads, (self.count, len(spreads)))
