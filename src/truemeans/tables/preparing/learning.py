"""Learns a recipe from a table. docs/benchmarks.md says how its defaults were chosen."""

import functools
import math
from dataclasses import replace

import numpy as np

from truemeans.backends.sampling import among_weighted, count_weighted, spread_out
from truemeans.core import paging
from truemeans.core.types import Array
from truemeans.cpu.blocks import picked
from truemeans.io import inputs
from truemeans.tables.preparing import judging
from truemeans.tables.preparing.columns import Column
from truemeans.tables.preparing.features import Features
from truemeans.tables.preparing.recipe import PLACE, Recipe, Treatment
from truemeans.tables.preparing.request import Overrides
from truemeans.tables.reading.numerals import Style
from truemeans.tables.reading.table import quoted

MOST_CELLS_SAMPLED, FEWEST_ROWS_SAMPLED = 2**20, 2000
SKEWED = 2
FEWEST_VALUES_OF_AN_AMOUNT = 11  # Fewer are more likely grades or flags.
EXTREME_SHARE = 0.01  # At each end of a column.
FARTHEST = 4  # In standard deviations of the other cells.
WIDEST_RATIO_OF_ONE_KIND = 5
# With so many columns, a quarter may hardly vary, as the corners of pictures do.
MANY_COLUMNS = 12
MOST_CATEGORIES_USED = 100
LANDMARKS, MOST_COLUMNS_WATCHED = np.linspace(0, 1, 21), 1000
_PLACE_WORDS = {
    **dict.fromkeys(("lat", "latitude"), "latitude"),
    **dict.fromkeys(("lon", "lng", "long", "longitude"), "longitude"),
}


def sample_of(X: Array, weights: Array | None) -> tuple[Array, Array]:
    """Some rows that have weight, with a column's cells side by side; and their weights."""
    count, random = (
        max(FEWEST_ROWS_SAMPLED, MOST_CELLS_SAMPLED // X.shape[1]),
        np.random.default_rng(0),
    )
    if weights is None:
        ids = spread_out(len(X), count, random)
        return np.asfortranarray(picked(X, ids), np.float64), np.ones(len(ids))
    ids = among_weighted(weights, spread_out(count_weighted(weights), count, random))
    return np.asfortranarray(picked(X, ids), np.float64), picked(weights, ids)


def learn(
    features: Features, overrides: Overrides, standardize: bool | None, may_change: bool
) -> Recipe:
    """Unless `may_change`, or where `standardize` is False, only the overrides change any unit."""
    if features.weights is not None:
        inputs.check_largest_weight(features.weights.max())
    by_default = may_change and standardize is not False
    recipe = Recipe(tuple(_plain(column) for column in features.used))
    if features.table.array is not None and not (
        standardize or overrides.words or len(features.filled)
    ):
        return recipe  # An array may be vast, and has nothing to learn.
    sample, weights = sample_of(features.X, features.weights)
    cells = {each.name: sample[:, span] for each, span in recipe.spans()}
    places = _places(features.used, overrides, by_default)
    numbers = [
        each.name
        for each in recipe.treatments
        if each.kind in ("number", "date") and each.name not in places
    ]
    is_mixed = (
        len(numbers) + len(places) < len(cells) > 1 or bool(numbers and places) or len(places) > 2
    )
    is_mixed = is_mixed or (
        len(cells) > 1 and any(each.kind == "date" for each in recipe.treatments)
    )
    scales = by_default and (
        is_mixed or not _are_of_one_kind([cells[name][:, 0] for name in numbers])
    )
    treatments = []
    for each, column in zip(recipe.treatments, features.used, strict=True):
        wants = functools.partial(overrides.wants, each.name)
        is_scaled = wants("scale", scales or bool(standardize))
        if each.kind == "vector":
            spread = math.sqrt(cells[each.name].var(axis=0).sum() / max(1, len(cells) - 1))
            treatments.append(replace(each, scale=spread if is_scaled and spread else 1.0))
        elif each.kind == "category":
            treatments.append(_category(each, column, features, wants("fill", True)))
        elif each.name in places:
            treatments.append(_place(each, places, cells, is_scaled, wants("fill", True)))
        else:
            is_present = ~np.isnan(own := cells[each.name][:, 0])
            if not is_present.any():
                own, is_present = np.full(len(own), np.nan_to_num(column.low)), ~is_present
            present, own_weights = own[is_present], weights[is_present]
            is_watched = each.kind == "number" and len(cells) <= MOST_COLUMNS_WATCHED
            each = _described(each, np.sort(present), wants("fill", True), is_watched)  # noqa: PLW2901
            may_log = each.kind == "number" and scales
            steps = (
                wants("log", may_log and _is_skewed(present, column.low)),
                wants("clip", by_default),
                is_scaled,
            )
            treatments.append(_number(each, column, present, own_weights, *steps))
    return Recipe(tuple(treatments))


def _plain(column: Column) -> Treatment:
    width = 1 if column.vectors is None else column.vectors.shape[1]
    unit = (column.style or Style()).unit if column.kind == "number" else None
    return Treatment(column.name, column.kind, width, column.date_format, column.code, unit=unit)


def _described(each: Treatment, ordered: Array, fills: bool, is_watched: bool) -> Treatment:
    """With its fill value, and the landmarks that show whether a later table has drifted."""
    median = float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
    each = replace(each, fill=median if fills else None)
    if not is_watched:
        return each
    landmarks = np.unique(ordered[(LANDMARKS * (len(ordered) - 1)).astype(int)])
    shares = np.searchsorted(ordered, landmarks, "right") / len(ordered)
    return replace(each, landmarks=tuple(landmarks.tolist()), shares=tuple(shares.tolist()))


def _without_extremes(cells: Array) -> Array:
    """With the few most extreme cells at each end moved in to the next."""
    count = min(math.ceil(EXTREME_SHARE * len(cells)), (len(cells) - 1) // 10)
    ordered = np.partition(cells, [count, len(cells) - 1 - count])
    return np.clip(cells, ordered[count], ordered[-1 - count])


def _are_of_one_kind(columns: list[Array]) -> bool:
    """Pixels, ratings or lengths have similar spreads, or at least similar ranges."""
    bulks = [
        _without_extremes(present) for each in columns if len(present := each[~np.isnan(each)])
    ]
    for spreads in (
        np.array([each.std() for each in bulks]),
        np.array([np.ptp(each) for each in bulks]),
    ):
        varying = np.sort(spreads if len(spreads) < MANY_COLUMNS else spreads[spreads > 0])
        narrow = varying[len(varying) // 4 if len(varying) >= MANY_COLUMNS else 0 :][:1]
        if not len(narrow) or varying[-1] <= WIDEST_RATIO_OF_ONE_KIND * narrow[0]:
            return True
    return False


def _is_skewed(cells: Array, least: float) -> bool:
    if not least >= 0 or len(np.unique(cells[:10_000])) < FEWEST_VALUES_OF_AN_AMOUNT:
        return False
    offsets = (cells - cells.mean()) / cells.std()
    return bool(np.mean(offsets * offsets * offsets) > SKEWED)


def _number(
    each: Treatment,
    column: Column,
    cells: Array,
    weights: Array,
    logs: bool,
    clips: bool,
    scales: bool,
) -> Treatment:
    ends = np.array([np.fmin(column.low, cells.min()), np.fmax(column.high, cells.max())])
    if logs:
        if ends[0] < 0:
            raise ValueError(f"column {quoted(each.name)} has negative values, and so no logarithm")
        # Zeros then lie just below the small amounts, whatever the unit.
        offset = (
            0.0
            if ends[0] > 0
            else float(np.quantile(cells[cells > 0], 0.1))
            if cells.any()
            else 1.0
        )
        each, cells, ends = (
            replace(each, offset=offset),
            np.log(cells + offset),
            np.log(ends + offset),
        )
    if clips and (reach := FARTHEST * (bulk := _without_extremes(cells)).std()):
        low, high = min(bulk.min(), bulk.mean() - reach), max(bulk.max(), bulk.mean() + reach)
        each = replace(
            each,
            low=float(low),
            high=float(high),
            is_clipping=bool(ends[0] < low or ends[1] > high),
        )
        cells, ends = cells.clip(low, high), ends.clip(low, high)
    if not scales:
        return each
    mean = cells[0] + np.average(cells - cells[0], weights=weights)  # Exact, if all are equal.
    spread = math.sqrt(np.average((cells - mean) ** 2, weights=weights))
    # A rare flag has a tiny deviation, and scaled by that it would take a cluster.
    least = np.abs(ends - mean).max() / (FARTHEST + 1) if clips else 0
    return replace(each, shift=float(mean), scale=float(max(spread, least)) or 1.0)


def _category(each: Treatment, column: Column, features: Features, fills: bool) -> Treatment:
    """Two categories lie as far apart as two cells of a standardised column do on average."""
    place = sum(_plain(other).width for other in features.used[: features.used.index(column)])
    counts = np.zeros(len(column.categories), np.int64)
    for block in paging.blocks(len(features.X), features.X):
        cells = features.X[block, place]
        counts += np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=len(counts))
    order, names = np.argsort(-counts, kind="stable"), list(column.categories)
    codes = np.argsort(order)  # The commonest first.
    for block in paging.blocks(len(features.X), features.X):
        is_present = ~np.isnan(cells := features.X[block, place])
        cells[is_present] = codes[cells[is_present].astype(np.intp)]
    kept = order[: min(MOST_CATEGORIES_USED, np.count_nonzero(counts))]
    shares = tuple((counts[kept] / counts.sum()).tolist())
    return replace(
        each, fill=-1.0 if fills else None, categories=tuple(names[i] for i in kept), shares=shares
    )


def place_of(name: str) -> tuple[str | None, tuple[str, ...]]:
    """Whether a column's name says "latitude" or "longitude"; and its other words."""
    words = judging.words_of(name)
    kind = next((_PLACE_WORDS[word] for word in words if word in _PLACE_WORDS), None)
    return kind, tuple(word for word in words if word not in _PLACE_WORDS)


def _places(
    used: list[Column], overrides: Overrides, by_default: bool
) -> dict[str, tuple[str, str]]:
    """For the columns of each pair such as start_lat and start_lon, the names of both."""
    pairs: dict[tuple[str, ...], dict[str, str]] = {}
    for column in used:
        kind, rest = place_of(column.name)
        limit = 90 if kind == "latitude" else 360
        is_in_range = column.kind == "number" and max(-column.low, column.high) <= limit
        if kind and is_in_range and overrides.wants(column.name, "sphere", by_default):
            pairs.setdefault(rest, {})[kind] = column.name
    whole = [(pair["latitude"], pair["longitude"]) for pair in pairs.values() if len(pair) == 2]
    # A recipe pairs the first latitude with the first longitude, and so on.
    order = [column.name for column in used]
    whole.sort(key=lambda pair: order.index(pair[0]))
    is_in_step = sorted(whole, key=lambda pair: order.index(pair[1])) == whole
    return {name: pair for pair in (whole if is_in_step else whole[:1]) for name in pair}


def _place(
    each: Treatment,
    places: dict[str, tuple[str, str]],
    cells: dict[str, Array],
    scales: bool,
    fills: bool,
) -> Treatment:
    pair = Recipe(
        tuple(Treatment(name, kind) for name, kind in zip(places[each.name], PLACE, strict=True))
    )
    degrees = np.hstack([cells[name] for name in pair.names])
    if not len(degrees := degrees[~np.isnan(degrees).any(axis=1)]):
        raise ValueError(f"no row has both {' and '.join(map(quoted, pair.names))}")
    points, side = pair.apply(degrees), pair.names.index(each.name)
    middle = pair.undo(points.mean(axis=0, keepdims=True))[0, side]
    spread = math.sqrt(points.var(axis=0).sum() / 2)  # As much as two standardised columns.
    return replace(
        each,
        kind=PLACE[side],
        fill=float(middle) if fills else None,
        scale=spread if scales and spread else 1.0,
    )
