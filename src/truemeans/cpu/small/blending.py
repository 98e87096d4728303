"""The mini-batch update for small tables. It needs no kernel, so a first fit waits for none."""

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.engine import Batch


def blend_small(rows: Array, weights: Array, labels: Array, means: Array, mass: Array) -> Batch:
    """As `search.blending.blend`, but each cluster takes in all its rows at once."""
    (k, d), offsets = means.shape, rows - means[labels]
    weighted, arrived = offsets * weights[:, None], np.bincount(labels, weights, k)
    costs = np.bincount(labels, (weighted * offsets).sum(axis=1), k)
    pulls = np.bincount((labels[:, None] * d + np.arange(d)).ravel(), weighted.ravel(), k * d)
    mass += arrived
    means += pulls.reshape(k, d) / np.where(mass > 0, mass, 1)[:, None]
    return Batch(labels, arrived, costs)
