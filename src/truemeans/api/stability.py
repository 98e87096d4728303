"""How well each cluster comes back when the rows are drawn again (Hennig, 2007)."""

import warnings
from typing import Any

import numpy as np

from truemeans.api.kmeans import kmeans
from truemeans.backends.sampling import by_priority
from truemeans.core.types import Array, SizeLimits, Sliceable
from truemeans.cpu.blocks import label_counts, picked

REFITS = 5
LEAST_SAMPLE, ROWS_PER_CLUSTER = 3000, 50
# Cells times centres in the sample. Up to this, the refits take about a second.
MOST_WORK_BY_DEFAULT = 2**26


def _sample_size(n: int, k: int) -> int:
    return min(n, max(LEAST_SAMPLE, ROWS_PER_CLUSTER * k))


def is_cheap(X: Sliceable, k: int) -> bool:
    return _sample_size(X.shape[0], k) * X.shape[1] * k <= MOST_WORK_BY_DEFAULT


def stability_of(
    X: Sliceable,
    weights: Array | None,
    labels: Array,
    k: int,
    sizes: SizeLimits | None = None,
    **options: Any,
) -> Array:
    """For each cluster, its mean Jaccard similarity to its best match in each refit: 0 to 1.

    `options` go to `kmeans`. Small clusters have their share of the sample, and count for less.
    """
    random, n, mass = np.random.default_rng(0), len(labels), label_counts(labels, k, weights)
    boosts = 1 + np.divide(mass.mean(), mass, out=np.zeros(k), where=mass > 0)
    if sizes is None:
        ids, chances = by_priority(weights, labels, boosts, _sample_size(n, k), random)
    else:  # Limits need an even sample.
        ids, chances = by_priority(None, labels, np.ones(k), _sample_size(n, k), random)
    rows, labels = picked(X, ids), picked(labels, ids)
    own = (1 if weights is None else picked(weights, ids)) / chances
    similarity, mass = np.zeros(k), np.bincount(labels, own, k)
    for seed in range(REFITS):
        # A smooth form of drawing with replacement, which loses no row and so keeps k possible.
        drawn = own * random.standard_exponential(len(ids))
        if sizes is not None:
            least, most, *_ = sizes.scaled(len(ids), drawn)
            kind, dtype = ("weight", float) if sizes.by_weight else ("size", int)
            options |= {f"min_{kind}": least.astype(dtype), f"max_{kind}": most.astype(dtype)}
        with warnings.catch_warnings(action="ignore"):  # The fit itself has said if rows are few.
            refit = kmeans(
                rows,
                min(k, len(ids)) if isinstance(options.get("init", ""), str) else k,
                weights=drawn,
                seed=seed,
                progress=False,
                **options,
            )
        pairs, places = np.unique(labels * np.int64(k) + refit.labels, return_inverse=True)
        (ours, theirs), shared = np.divmod(pairs, k), np.bincount(places, own)
        best = np.zeros(k)
        either = mass[ours] + np.bincount(refit.labels, own, k)[theirs] - shared
        np.maximum.at(best, ours, shared / np.where(either > 0, either, 1))
        similarity += best / REFITS
    return np.minimum(similarity, 1)
