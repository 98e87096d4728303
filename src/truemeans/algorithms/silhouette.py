"""Rousseeuw's silhouette on a sample, and structureless rows to compare it with."""

from typing import NamedTuple

import numpy as np

from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import by_priority
from truemeans.core.types import Array

LEAST_SAMPLE, MOST_SAMPLE = 2000, 4000
ROWS_PER_CLUSTER = 20
ROWS_FOR_AXES = 500
MOST_AXES = 64
NEARLY_ALL = 0.9
FARTHEST = 1e30  # In typical distances, so that float32 sums stay finite.


class Silhouette(NamedTuple):
    """From -1 to 1; or NaN, if there is one cluster."""

    mean: float
    # The same, but no higher than for the few rows outside a cluster of nearly all. Cutting off
    # a tail or some strays makes the bulk look well apart, but not those rows.
    separation: float


class Sample:
    """Rows that stand for all, with the distances between them."""

    def __init__(
        self, rows: LocalRows, labels: Array, random: np.random.Generator, blur: float = 0.0
    ) -> None:
        """Half is shared out among the clusters in `labels`, so that small ones are seen too.

        `blur` is added to every squared distance between two rows.
        """
        weights = np.ones(rows.n) if rows.weights is None else rows.weights
        mass = np.bincount(labels, weights)
        size = min(MOST_SAMPLE, max(LEAST_SAMPLE, ROWS_PER_CLUSTER * len(mass)))
        shares = np.divide(mass.mean(), mass, out=np.zeros(len(mass)), where=mass > 0)
        self.ids, chances = by_priority(weights, labels, 1 + shares, size, random)
        own = weights[self.ids]
        # Whole weights are repeats, so all copies of a row but one are its fellows.
        are_repeats = (own % 1 == 0).all()
        self.weights = own / chances
        self.count = int(min(size, self.weights.sum())) if are_repeats else len(own)
        self.selves = (self.weights - (own - 1 if are_repeats else 0)) / self.weights.max()
        self.weights /= self.weights.max()
        self.rows = rows.fetched(self.ids)
        products = self.rows.inner_products()
        norms = products.diagonal() + blur / 2
        products *= -2
        products += norms
        products += norms[:, None]
        np.fill_diagonal(products, 0)
        np.sqrt(np.maximum(products, 0, out=products), out=products)
        some = products[:: 1 + len(products) // 16]
        products /= np.median(some[some > 0]) if some.any() else 1
        self.distances = np.minimum(products, FARTHEST, out=products).astype(np.float32)

    def silhouette(self, centers: Array) -> Silhouette:
        dataset = self.rows.dataset(len(centers), 1)
        dataset.sweep(centers)
        present, own = np.unique(dataset.labels(), return_inverse=True)
        if len(present) < 2:
            return Silhouette(np.nan, np.nan)
        places = np.arange(len(own))
        membership = np.zeros((len(own), len(present)), np.float32)
        membership[places, own] = self.weights
        totals, sizes = self.distances @ membership, np.bincount(own, self.weights)
        fellows = sizes[own] - self.selves
        inside = totals[places, own] / np.where(fellows > 0, fellows, 1)
        totals[places, own] = np.inf
        outside = (totals / sizes).min(axis=1)
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
        widths, smaller = np.where(fellows > 0, widths, 0), own != sizes.argmax()
        mean = float(np.average(widths, weights=self.weights))
        if sizes.max() < NEARLY_ALL * sizes.sum():
            return Silhouette(mean, mean)
        return Silhouette(
            mean, min(mean, np.average(widths[smaller], weights=self.weights[smaller]))
        )

    def structureless(self, random: np.random.Generator) -> tuple[Array, float]:
        """As many uniform rows, in a box with the spreads of the sample's principal axes.

        Also gives the blur: what the axes beyond those add to a squared distance, on average.
        """
        some = by_priority(
            self.weights, np.zeros(len(self.weights), int), np.ones(1), ROWS_FOR_AXES, random
        )[0]
        distances = self.distances[np.ix_(some, some)].astype(np.float64)
        remoteness = np.median(distances, axis=0)
        bulk = remoteness <= np.quantile(remoteness, 0.99, method="higher")  # Not strays.
        squares = distances[np.ix_(bulk, bulk)] ** 2
        squares -= squares.mean(axis=0)
        squares -= squares.mean(axis=1, keepdims=True)
        variances = np.linalg.eigvalsh(-squares)[::-1]
        variances = variances[variances > 1e-5 * variances[0]] if variances[0] > 0 else np.ones(1)
        spreads = np.sqrt(variances[:MOST_AXES])
        # Two uniform values in a range of s differ by s^2 / 6 in the square.
        blur = float(variances[MOST_AXES:].sum() / 6)
        return random.uniform(0, spreads, (self.count, len(spreads))), blur
