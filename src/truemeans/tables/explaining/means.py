"""The means of rows that a model was applied to, to be set beside its centres."""

from dataclasses import replace

import numpy as np

from truemeans.core import paging
from truemeans.core.types import Array
from truemeans.tables.model import TableModel
from truemeans.tables.preparing.recipe import TINY, Recipe


def own_means(model: TableModel, values: Array, labels: Array, weights: Array | None) -> Array:
    """From cells in the file's units, and in those; NaN for a cluster that has no such cell.

    They are taken as the centres were, but of the cells as they are: none is filled or clipped.
    """
    treatments = model.recipe.treatments
    recipe = Recipe(tuple(replace(each, fill=None, low=None, high=None) for each in treatments))
    sums, mass = np.zeros((2, model.centers.size))
    d, floors = model.centers.shape[1], -recipe.of_each("offset", np.inf)
    for rows in paging.blocks(len(values), values, labels, weights, width=4 * d):
        cells = values[rows].astype(np.float64)
        cells[cells <= floors] = np.nan  # They have no logarithm.
        cells = recipe.apply(cells, has_gaps=False)
        if model.metric == "cosine":
            cells /= np.maximum(np.sqrt(np.nansum(cells**2, axis=1, keepdims=True)), TINY)
        shares = ~np.isnan(cells) * (1.0 if weights is None else weights[rows, None])
        places = (labels[rows, None] * np.int64(d) + np.arange(d)).ravel()
        sums += np.bincount(places, (np.nan_to_num(cells) * shares).ravel(), len(sums))
        mass += np.bincount(places, shares.ravel(), len(mass))
    means = (sums / np.where(mass > 0, mass, np.nan)).reshape(-1, d)
    return np.where(np.isnan(means).all(axis=1, keepdims=True), np.nan, recipe.undo(means))
