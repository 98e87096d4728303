"""Tells measurements from the other things that a table of numbers holds."""

import re
from collections.abc import Sequence

import numpy as np

from truemeans.protocols import Array
from truemeans.tables.columns import Column
from truemeans.tables.table import quoted

MOST_STRAY_SHARE = 0.1
FEWEST_ROWS_TO_SPOT_A_COUNTER = 10
IDENTIFIER_WORDS = {
    "id",
    "uid",
    "uuid",
    "rowid",
    "zip",
    "zipcode",
    "postcode",
    "phone",
    "isbn",
    "sku",
}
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


def why_left_out(column: Column, cells: Array | None, heading: str | None, unit: str) -> str | None:
    """`cells` has NaN for all but numbers. `heading` is None in a table without a header."""
    if cells is None:
        return "dates" if column.has_dates else "text"
    numbers = cells[~np.isnan(cells)]
    if column.bad > MOST_STRAY_SHARE * len(cells) + 2 or column.bad > len(numbers):
        line, _, cell = column.first_bad[0]
        return f"numbers and text, such as {quoted(cell)} in {unit} {line}"
    if not len(numbers):
        return "empty"
    if 2 * len(numbers) < len(cells):
        return f"{1 - len(numbers) / len(cells):.0%} empty"
    low, high = numbers.min(), numbers.max()
    words = words_of(heading or "")
    is_whole = not (numbers[:64] % 1).any() and not (numbers % 1).any()
    ranges = [DATE_RANGES.get(word) for word in words]
    ranges.append(DATE_PARTS.get(" ".join(words)) if is_whole else None)
    if any(span and span[0] <= low and high <= span[1] for span in ranges):
        return "dates"
    if is_whole and (column.has_leading_zeros or _is_identifier(numbers, heading, words)):
        return "identifier"
    return "constant" if low == high and heading is not None and len(numbers) > 1 else None


def _is_identifier(numbers: Array, heading: str | None, words: list[str]) -> bool:
    joined = "".join(words)
    if IDENTIFIER_WORDS & {*words[:1], *words[-1:], joined}:
        return True
    is_unnamed = heading is not None and (not joined or joined.isdigit())
    is_named_so = bool(SERIAL_WORDS & {*words[-1:], joined.rstrip("0123456789")})
    is_named_so = is_named_so or (heading is not None and not joined) or joined.endswith("id")
    is_a_run = numbers.max() - numbers.min() + 1 == len(numbers)
    if is_named_so or (is_a_run and (is_unnamed or len(numbers) >= FEWEST_ROWS_TO_SPOT_A_COUNTER)):
        return bool((np.diff(np.sort(numbers)) > 0).all())
    # Row numbers from which a few rows have been dropped.
    steps = np.diff(numbers[:10_000])
    return len(numbers) >= 50 and bool((steps > 0).all() and (steps == 1).mean() > 0.8)


def ends_with_totals(values: Array, last_row: Sequence[object]) -> bool:
    if len(values) < 4 or not values.shape[1]:
        return False
    if any(isinstance(cell, str) and _TOTAL.fullmatch(cell) for cell in last_row):
        return True
    last = values[-1]
    # Most tables are ruled out without a pass over them.
    if not (np.abs(last) > 2 * np.abs(np.fmin.reduce(np.abs(values[:-1][:99])))).any():
        return False
    present = np.flatnonzero(~np.isnan(last) & (last != 0))
    if 2 * len(present) < len(last) or (len(present) < 2 and len(values) < 20):
        return False
    return all(np.isclose(last[i], np.nansum(values[:-1, i]), rtol=1e-6, atol=0) for i in present)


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
