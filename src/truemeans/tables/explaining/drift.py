"""Notices when a table's values are no longer like those that a model was fitted to."""

import math

import numpy as np

from truemeans.api.result import Result
from truemeans.core.types import Array
from truemeans.tables.model import TableModel
from truemeans.tables.preparing.features import Features
from truemeans.tables.preparing.learning import sample_of
from truemeans.tables.preparing.recipe import Treatment
from truemeans.tables.reading.table import listed, quoted

# The largest gap between two shares of the rows (Kolmogorov and Smirnov) that ordinary change may
# bring; and, over the root of the rows, the gap that chance exceeds once in 10,000 times.
ORDINARY_GAP, GAP_BY_CHANCE = 0.2, 2.2
# Of cells far beyond all that the model saw: the share that is ordinary, and the most that chance
# brings into a table as long as the model's.
FAR_SHARE, FAR_BY_CHANCE = 0.01, 5
FEWEST_ROWS_FOR_DISTANCES, FARTHER = 30, 2


def of_columns(model: TableModel, features: Features) -> list[str]:
    """Before the recipe is applied. Dates are expected to move on."""
    watched = [(each, span) for each, span in model.recipe.spans() if each.shares]
    if not watched or features.X.shape[1] != sum(each.width for each in model.recipe.treatments):
        return []
    sample, found = sample_of(features.X, features.weights)[0], []
    fitted = math.inf if model.sizes is None else model.sizes.sum()
    for each, span in watched:
        cells = np.sort(sample[:, span.start][~np.isnan(sample[:, span.start])])
        if not len(cells):
            continue
        allowed = ORDINARY_GAP + GAP_BY_CHANCE * math.sqrt(1 / len(cells) + 1 / fitted)
        if each.kind == "category":
            change = _in_categories(each, cells, allowed)
        else:
            change = _in_numbers(each, cells, allowed, fitted)
        if change:
            found.append(f"column {quoted(each.name)} is unlike the model's: {change}")
    return found


def _in_numbers(each: Treatment, cells: Array, allowed: float, fitted: float) -> str | None:
    gap = np.abs(np.searchsorted(cells, each.landmarks, "right") / len(cells) - each.shares).max()
    least, most, median = each.landmarks[0], each.landmarks[-1], float(np.median(cells))
    # Even one row shows a change of units, if it lies far beyond all that the model has seen.
    far = np.count_nonzero(np.maximum(least - cells, cells - most) > (most - least or np.inf))
    then = each.landmarks[int(np.searchsorted(each.shares, 0.5))]
    if gap > allowed or 2 * far > len(cells):
        is_alike = then / 3 < median < then * 3
        hint = "" if is_alike and 2 * far <= len(cells) else "; check its units"
        return f"its median is {median:.4g}, where it was {then:.4g}{hint}"
    if far > FAR_SHARE * len(cells) + FAR_BY_CHANCE * (1 + len(cells) / fitted):
        share = far / len(cells)
        return f"{share:.0%} of it lies far outside {least:.4g} to {most:.4g}; check its units"
    return None


def _in_categories(each: Treatment, codes: Array, allowed: float) -> str | None:
    count = len(each.shares)
    shares = np.bincount(np.minimum(codes, count).astype(np.intp), minlength=count + 1) / len(codes)
    gaps = shares - [*each.shares, 1 - sum(each.shares)]
    if np.abs(gaps).max() <= allowed:
        return None
    most = int(gaps.argmax())
    name = quoted(each.categories[most]) if most < count else "a new category"
    return f"{shares[most]:.0%} is {name}, where {shares[most] - gaps[most]:.0%} was"


def of_distances(model: TableModel, found: Result, features: Features) -> str | None:
    """For columns that are too many to watch one by one, such as vectors."""
    is_watched = all(each.shares for each in model.recipe.treatments if each.kind != "date")
    if (
        is_watched
        or not model.inertia
        or model.sizes is None
        or len(features.X) < FEWEST_ROWS_FOR_DISTANCES
    ):
        return None
    ratio = math.sqrt(found.inertia / len(features.X) / (model.inertia / model.sizes.sum()))
    if ratio <= FARTHER:
        return None
    return (
        f"the rows of {listed(features.names, 3)} lie {ratio:.3g} times as far from"
        " the centres as the model's did"
    )
