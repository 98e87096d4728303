"""Finds the rows that sum up other rows, and so are no data."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from truemeans.core import paging, scratch
from truemeans.core.types import Array

if TYPE_CHECKING:
    from truemeans.tables.preparing.columns import Column

STATISTICS: dict[str, Any] = {
    **dict.fromkeys(("total", "totals", "subtotal", "sum", "summe", "gesamt"), np.nansum),
    **dict.fromkeys(("mean", "average", "avg"), np.nanmean),
    **dict.fromkeys(("min", "minimum"), np.nanmin),
    **dict.fromkeys(("max", "maximum"), np.nanmax),
    **dict.fromkeys(("std", "sd", "stdev"), lambda cells, axis: np.nanstd(cells, axis, ddof=1)),
    "median": np.nanmedian,
    "count": lambda cells, axis: (~np.isnan(cells)).sum(axis),
}
_LABEL = rf"(?i)^\W*(?:\S+\s+){{0,3}}?({'|'.join(STATISTICS)})(?:\W+\S*){{0,3}}$"
LONGEST_LABEL, TEXT_COLUMNS_SEARCHED, MOST_LABELLED = 60, 3, 20_000
ROUNDED, EXACT = 0.01, 1e-6  # How closely a labelled row must match, and any other.
FEWEST_ROWS_SUMMED, MOST_ROWS_IN_A_FOOT = 3, 12
FEWEST_ROWS_FOR_A_BARE_TOTAL = 20
LEAST_PRODUCT_OF_A_BARE_TOTAL = 100  # Smaller whole numbers add up by chance.
_NOTHING_BUT_TOTAL = re.compile(r"(?i)\W*(grand\s+)?(totals?|sum|summe|gesamt)\W*")


def labelled_rows(
    cells: pl.DataFrame, first_row: int, numeric: Sequence["Column"]
) -> dict[int, str]:
    """By their rows' places, the short texts that have the name of a statistic."""
    taken = {str(column.position) for column in numeric}
    keys = [key for key, dtype in cells.schema.items() if dtype == pl.String]
    # The label may also stand in a first column of numbers, such as ids.
    keys = [key for key in keys if key == "0" or key not in taken][:TEXT_COLUMNS_SEARCHED]
    found: dict[int, str] = {}
    for texts in map(cells.get_column, keys):
        may_be = texts.str.contains_any(list(STATISTICS), ascii_case_insensitive=True)
        places = (may_be & (texts.str.len_bytes() <= LONGEST_LABEL)).arg_true()[:MOST_LABELLED]
        labels = texts.gather(places)
        each = zip(places, labels, labels.str.contains(_LABEL), strict=True)
        found |= {first_row + row: label for row, label, is_label in each if is_label}
    return found


def summary_rows(values: Array, labelled: dict[int, str]) -> list[int]:
    """A label is not enough, since a customer can be called Max: the numbers must agree."""
    if not values.size:
        return []
    with warnings.catch_warnings(action="ignore"):  # Of columns with no numbers.
        found = _with_labels(values, labelled) if len(labelled) < MOST_LABELLED else []
        return sorted({*found, *_without_labels(values, found)})


def _with_labels(values: Array, labelled: dict[int, str]) -> list[int]:
    if not labelled or len(others := np.delete(values, list(labelled), axis=0)) < 2:
        return []
    words = pl.Series(list(labelled.values())).str.extract(_LABEL).str.to_lowercase()
    statistics = {row: STATISTICS.get(word) for row, word in zip(labelled, words, strict=True)}
    overall = {each: each(others, 0) for each in set(statistics.values()) if each}
    edges, found, repeats = [-1, *sorted(labelled), len(values)], [], Counter(labelled.values())
    for before, row, after in zip(edges, edges[1:], edges[2:], strict=False):
        cells, statistic = values[row], statistics[row]
        present = np.nan_to_num(cells) != 0
        if statistic is np.nansum:
            runs = (values[before + 1 : row], values[row + 1 : after])
            sums = [overall[statistic], *(np.nansum(run, 0) for run in runs)]
            agreeing = max(np.isclose(cells, each, ROUNDED, 0)[present].sum() for each in sums)
            found += [row] if agreeing >= max(1, present.sum() / 2) else []
        elif statistic and repeats[labelled[row]] == 1:
            # Any row has a fair chance of being near the mean, so the match must be closer.
            agreeing = _is_rounding_of(cells, overall[statistic])[present].sum()
            found += [row] if agreeing >= max(min(2, len(cells)), 0.7 * present.sum()) else []
    # A text whose rows mostly disagree is a category, such as "Total Care".
    matches = Counter(labelled[row] for row in found)
    found = [row for row in found if 2 * matches[labelled[row]] > repeats[labelled[row]]]
    foot = []
    for row in range(len(values) - 1, max(2, len(values) - MOST_ROWS_IN_A_FOOT), -1):
        if row in labelled and (repeats[labelled[row]] == 1 or row in found):
            foot.append(row)
        elif not np.isnan(values[row]).all():
            break

    def is_plainly_a_total(row: int) -> bool:
        is_beyond = np.abs(values[row]) > np.nanmax(np.abs(others), axis=0)
        is_large = 2 * is_beyond.sum() >= np.count_nonzero(~np.isnan(values[row]))
        is_bare = _NOTHING_BUT_TOTAL.fullmatch(labelled[row]) is not None
        return is_bare or (statistics[row] is np.nansum and bool(is_large))

    # Beside a total at the foot, figures need not agree: they may be stale, or of filtered rows.
    has_total = any(row in found or is_plainly_a_total(row) for row in foot)
    return sorted({*found, *foot}) if has_total else found


def _is_rounding_of(cells: Array, figures: Array) -> Array:
    """To within 1%, and to within the last decimal that each cell shows."""
    decimals = sum((cells != cells.round(places)).astype(int) for places in range(6))
    reach = np.minimum(10.0**-decimals, ROUNDED * abs(figures))
    return np.asarray(abs(cells - figures) <= reach)


def _sums_of(values: Array, left_out: list[int]) -> Array:
    sums = np.zeros(values.shape[1])
    for block in paging.blocks(len(values), values, width=values.shape[1]):
        own = [row - block.start for row in left_out if block.start <= row < block.stop]
        sums += np.nansum(np.delete(values[block], own, axis=0), axis=0)
    return sums


def _without_labels(values: Array, known: list[int]) -> list[int]:
    """In any language: rows that equal the sum of the run above them, or of all the others."""
    top = np.nan_to_num(values[:1000])
    # The column that tells most is the one whose values differ most often.
    key = max(range(min(values.shape[1], 50)), key=lambda i: len(np.unique(np.diff(top[:, i]))))
    cells, sums = scratch.empty(len(values), float), scratch.zeros(len(values) + 1, float)
    for block in paging.blocks(len(values), values, cells, sums):
        cells[block] = np.nan_to_num(values[block, key])
        cells[[row for row in known if block.start <= row < block.stop]] = 0
        sums[block.start : block.stop + 1] = np.cumsum(np.append(sums[block.start], cells[block]))
    found, start, width = list[int](), 0, 1000

    def is_sum_of(row: int, total: Array) -> bool:
        present = ~np.isnan(values[row]) & (values[row] != 0)
        agreeing = np.isclose(values[row], total, EXACT, 0)[present].sum()
        return bool(
            cells[row] and agreeing >= min(2, len(present)) and 2 * agreeing > present.sum()
        )

    def first_total(span: slice) -> int | None:
        close = np.abs(sums[span] - sums[start] - cells[span]) <= EXACT * np.abs(cells[span])
        rows = (span.start + np.flatnonzero(close & (cells[span] != 0))[:10]).tolist()
        return next((row for row in rows if is_sum_of(row, _sums_of(values[start:row], []))), None)

    first = FEWEST_ROWS_SUMMED
    while first < len(cells):
        paging.drop_pages()
        if (row := first_total(slice(first, min(len(cells), first + width)))) is not None:
            found.append(row)
            start, first, width = row + 1, row + 1 + FEWEST_ROWS_SUMMED, 1000
        else:
            first, width = first + width, min(16 * width, paging.MOST_IN_A_BLOCK)
    # One match may be chance. Several that reach the table's end are not.
    found = found if len(found) > 1 and len(cells) - start < FEWEST_ROWS_SUMMED else []
    cells[found] = 0
    largest, total = 0, 0.0
    for block in paging.blocks(len(cells), cells):
        peak, total = block.start + int(np.abs(cells[block]).argmax()), total + cells[block].sum()
        largest = peak if abs(cells[peak]) > abs(cells[largest]) else largest
    is_plain = len(cells) > FEWEST_ROWS_FOR_A_BARE_TOTAL or bool(found and largest > found[-1])
    is_plain = is_plain or bool(
        len(cells) > FEWEST_ROWS_SUMMED + 1 and np.count_nonzero(np.nan_to_num(values[largest])) > 1
    )
    if is_plain and np.isclose(2 * cells[largest], total, EXACT, 0):
        rest = _sums_of(values, [*known, *found, largest])
        figures = [cell for cell in np.nan_to_num(values[largest]).tolist() if cell]
        is_rare = math.prod(map(abs, figures)) >= LEAST_PRODUCT_OF_A_BARE_TOTAL
        is_rare = is_rare or any(cell % 1 for cell in figures)
        found += [largest] if is_rare and is_sum_of(largest, rest) else []
    return found
