"""Tells measurements from the other things that a table of numbers holds."""

import re
from collections.abc import Sequence

import numpy as np

from truemeans.core.types import Array
from truemeans.tables.preparing.columns import LAST_ROWS_KEPT, Column
from truemeans.tables.reading.table import quoted

MOST_STRAY_SHARE = 0.1
FEWEST_ROWS_TO_SPOT_A_COUNTER = 20
_IDENTIFIER = re.compile(
    r"(uu|u|row|user|customer|client|order|product|item|record|person|patient|student|store)?id"
    r"|zip(code)?|post(al)?code|(tele)?phone(number|no)?|isbn|sku|indexlevel\d"
)
# These name an identifier only if no value is repeated.
SERIAL_WORDS = {"index", "idx", "no", "nr", "number", "key", "row", "code", "serial", "unnamed"}
DATE_RANGES = {
    "year": (1000, 2500),
    "yr": (1000, 2500),
    "date": (1e4, np.inf),
    "datetime": (1e4, np.inf),
    "timestamp": (1e8, np.inf),
    "time": (1e9, np.inf),
}
DATE_PARTS = {"month": (1, 12), "day": (1, 31)}
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
_NINES = re.compile(r"-?9{2,}(\.9+)?")


def words_of(name: str) -> list[str]:
    return [
        word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+", name)
    ]


def why_left_out(
    column: Column, cells: Array | None, count: int, heading: str | None, unit: str
) -> str | None:
    """`cells` are the first of `count`, with NaN for all but numbers.

    `heading` is None in a table without a header.
    """
    if cells is None:
        return "dates" if column.has_dates else "text"
    numbers, present = cells[~np.isnan(cells)], count - column.missing - column.bad
    if column.bad > MOST_STRAY_SHARE * count + 2 or column.bad > present:
        line, _, cell = column.first_bad[0]
        return f"numbers and text, such as {quoted(cell)} in {unit} {line}"
    if not present:
        return "empty"
    if 2 * present < count:
        return f"{1 - present / count:.0%} empty"
    if not len(numbers):
        return None
    low, high = (
        (numbers.min(), numbers.max())
        if len(cells) + LAST_ROWS_KEPT >= count
        else (column.low, column.high)
    )
    words = words_of(heading or "")
    is_whole = not (numbers[:64] % 1).any() and not (numbers % 1).any()
    ranges = [DATE_RANGES.get(word) for word in words if not {"per", "a"} & set(words)]
    ranges.append(DATE_PARTS.get(" ".join(words)) if is_whole else None)
    if any(span and span[0] <= low and high <= span[1] for span in ranges):
        return "dates"
    if is_whole and (column.has_leading_zeros or _is_identifier(numbers, heading, words)):
        return "identifier"
    return "constant" if low == high and heading is not None and len(numbers) > 1 else None


def _is_identifier(numbers: Array, heading: str | None, words: list[str]) -> bool:
    joined = "".join(words)
    if "id" in words[:1] or any(map(_IDENTIFIER.fullmatch, [*words[-1:], joined])):
        return True
    is_unnamed = heading is not None and (not joined or joined.isdigit())
    is_named_so = bool(SERIAL_WORDS & {*words[-1:], joined.rstrip("0123456789")})
    is_named_so = is_named_so or (heading is not None and not joined)
    is_a_run = numbers.max() - numbers.min() + 1 == len(numbers)
    if is_named_so or (is_a_run and (is_unnamed or len(numbers) >= FEWEST_ROWS_TO_SPOT_A_COUNTER)):
        return bool((np.diff(np.sort(numbers)) > 0).all())
    # Row numbers from which a few rows have been dropped.
    steps = np.diff(numbers[:10_000])
    return len(numbers) >= 50 and bool((steps > 0).all() and (steps == 1).mean() > 0.8)


def first_row_of_totals(values: Array, last_rows: Sequence[Sequence[object]]) -> int:
    """Where the totals and footnotes at the end of a table begin, or else its length."""
    first = n = len(values)
    for row in range(n - 1, max(2, n - len(last_rows) - 1), -1):
        if _holds_totals(values[:row], values[row], last_rows[row - n]):
            first = row
        elif not np.isnan(values[row]).all() and not _label_of(last_rows[row - n]):
            break
    return first


def _label_of(cells: Sequence[object]) -> str:
    text = next((cell for cell in cells if isinstance(cell, str) and cell.strip()), "")
    return match[2].lower() if (match := _TOTAL.fullmatch(text)) else ""


def _holds_totals(above: Array, row: Array, cells: Sequence[object]) -> bool:
    label, present = _label_of(cells), np.flatnonzero(~np.isnan(row) & (row != 0))
    if label in ("average", "mean"):
        return any(np.isclose(row[i], np.nanmean(above[:, i]), rtol=0.01) for i in present)
    if label or not len(present):
        return bool(label and len(present))
    # With no label, a coincidence must be out of the question.
    has_gap = any(cell in ("", None) for cell in cells)
    if len(above) < 20 and not (has_gap and len(present) > 1):
        return False
    if np.array_equal(row, above[-1]) or not abs(row[present[0]]) > 2 * np.fmin.reduce(
        abs(above[:99, present[0]])
    ):
        return False
    return all(np.isclose(row[i], np.nansum(above[:, i]), rtol=1e-6, atol=0) for i in present)


def code_for_missing(cells: Array) -> float | None:
    """An extreme value that stands far from all others, and looks chosen rather than measured."""
    for extreme, inward in ((cells.min(), 1), (cells.max(), -1)):
        is_nines = _NINES.fullmatch(f"{extreme:.10g}") is not None
        if not is_nines and (extreme % 1 or not extreme):
            continue
        others = cells[cells != extreme]
        repeats = len(cells) - len(others)
        if len(others) < 10 or (repeats < 3 and not is_nines) or len(np.unique(others[:999])) < 5:
            continue
        gap = (inward * (others - extreme)).min()
        is_alone_below_zero = extreme < 0 <= others.min()
        if gap > (0.5 if is_alone_below_zero else 3 if is_nines else 10) * others.std():
            return float(extreme)
    return None
