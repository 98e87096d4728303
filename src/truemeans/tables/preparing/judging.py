"""Tells measurements from the other things that a table of numbers holds."""

import re
from collections.abc import Sequence

import numpy as np

from truemeans.core.types import Array
from truemeans.tables.preparing.columns import Column
from truemeans.tables.reading.table import quoted

MOST_STRAY_SHARE = 0.1
FEWEST_ROWS_TO_SPOT_A_COUNTER = 20
FEWEST_DIGITS_IN_A_CODE, LARGEST_COUNT = 8, 12
_IDENTIFIER = re.compile(
    r"(uu|u|row|user|customer|client|order|product|item|record|person|patient|student|store)?id"
    r"|zip(code)?|post(al)?code|(tele)?phone(number|no)?|isbn|sku|ssn|ean|upc|gtin|indexlevel\d"
)
# These name an identifier if they end a longer name. Alone, they do if no value is repeated.
SERIAL_WORDS = {"no", "nr", "number", "key", "code", "serial"}
COUNTER_WORDS = {"index", "idx", "row", "unnamed"}
# A name with one of these words is of a measurement, unless it plainly says "id".
AMOUNT_WORDS = {
    *("total", "mean", "avg", "average", "count", "size", "amount", "value", "age", "population"),
    *("price", "cost", "spend", "sales", "revenue", "gross", "profit", "income", "salary"),
    *("budget", "assets", "gdp", "votes", "views", "dist", "distance"),
}
# Years; days as spreadsheets count them; and seconds, or finer, since 1970.
YEARS, DAYS, SECONDS = (1500, 2100), (1e4, 7e4), (1e8, np.inf)
EVENTS = {"born", "joined", "created", "updated", "modified"}
DATE_RANGES: dict[str, Sequence[tuple[float, float]]] = {
    "year": [YEARS],
    "yr": [YEARS],
    **{word: [DAYS, SECONDS] for word in ("date", "datetime", "dob")},
    **dict.fromkeys(EVENTS, (SECONDS,)),
    "timestamp": [SECONDS],
    "time": [(1e9, np.inf)],
}
DATE_PARTS = {"month": [(1, 12)], "day": [(1, 31)]}
# A spread within so many roundings of float32 is noise in the last bits.
ROUNDING = 4 * 2.0**-23
_WORD_IN_ID = re.compile("(a|ac|b|br|cov|flu|gr|hum|k|lip|liqu|m|o|rap|sol|val)id$")
_NINES = re.compile(r"-?9{2,}(\.9+)?")
_SURVEY_CODE = re.compile(r"9+[78]|7{2,}|8{2,}|32767|65535|2147483647")  # And integers' ceilings.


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
        return "dates" if column.has_dates else column.holds
    numbers, present = cells[~np.isnan(cells)], count - column.missing - column.bad
    # A few words, however often they stand, are some program's marks for a missing value.
    has_marks = len(column.bad_words) <= 3 and not re.search(
        r"\d", re.sub("#DIV/0", "", str(column.bad_words))
    )
    if (column.bad > MOST_STRAY_SHARE * count + 2 and not has_marks) or column.bad > present:
        line, _, cell = column.first_bad[0]
        return f"numbers and text, such as {quoted(cell)} in {unit} {line}"
    if not present:
        return "empty"
    if 2 * present < count:
        return f"{1 - present / count:.0%} empty"
    if not len(numbers):
        return None
    is_all = len(cells) == count
    low, high = (numbers.min(), numbers.max()) if is_all else (column.low, column.high)
    words = words_of(heading or "")
    is_whole = not (numbers[:64] % 1).any() and not (numbers % 1).any()
    if _are_dates(numbers, words, is_whole, low, high):
        return "dates"
    if is_whole and (column.has_leading_zeros or _is_identifier(numbers, heading, words)):
        return "identifier"
    is_noise = not is_whole and high - low <= ROUNDING * abs(high) and len(np.unique(numbers)) < 10
    is_constant = (low == high or is_noise) and heading is not None and len(numbers) > 1
    return "constant" if is_constant else None


def are_packed_dates(numbers: Array) -> bool:
    """Such as 19800101."""
    years, months, days = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_date = (years >= YEARS[0]) & (years < YEARS[1]) & np.isin(months, np.arange(1, 13))
    return bool(len(numbers) and (is_date & np.isin(days, np.arange(1, 32))).all())


def _are_dates(numbers: Array, words: list[str], is_whole: bool, low: float, high: float) -> bool:
    if is_whole and low >= 1e4 * YEARS[0] and high < 1e4 * YEARS[1]:
        return are_packed_dates(numbers)
    # "Rent per year" and "sales to date" are amounts, as is anything else that has cents.
    if {"per", "a", "to"} & set(words) or not (is_whole or len(words) == 1 or low > SECONDS[0]):
        return False
    ranges = [span for word in words for span in DATE_RANGES.get(word, ())]
    ranges += DATE_PARTS.get(" ".join(words), []) if is_whole else []
    # "Created at" is a date, but "jobs created" is a count.
    ranges += [DAYS] if words and set(words) - {"at", "on", "last"} <= EVENTS else []
    return any(first <= low and high <= last for first, last in ranges)


def _is_identifier(numbers: Array, heading: str | None, words: list[str]) -> bool:
    joined = "".join(words)
    if "id" in words[:1] or any(map(_IDENTIFIER.fullmatch, [*words[-1:], joined])):
        return True
    if AMOUNT_WORDS & set(words) and words[-1] not in ("key", "code"):
        return False
    if len(words) > 1 and words[-1] in SERIAL_WORDS:
        # "Bedroom number" is a count, and stays small.
        return (
            words[-1] != "number" or numbers.max() > LARGEST_COUNT or numbers.max() >= len(numbers)
        )
    # Measurements seldom all have the same number of digits, if those are many and not rounded.
    digits = {len(f"{each:.0f}") for each in (numbers.min(), numbers.max())}
    is_padded = len(digits) == 1 and numbers.min() > 0 and (numbers[:1000] % 10 != 0).mean() > 0.5
    if heading is not None and len(numbers) >= FEWEST_ROWS_TO_SPOT_A_COUNTER:
        if is_padded and min(digits) >= FEWEST_DIGITS_IN_A_CODE:
            return True
        if joined.endswith("id") and not _WORD_IN_ID.search(joined):  # Such as CUSTID.
            return True
    is_unnamed = heading is not None and (not joined or joined.isdigit())
    is_named_so = bool((SERIAL_WORDS | COUNTER_WORDS) & {*words[-1:], joined.rstrip("0123456789")})
    is_named_so = is_named_so or (heading is not None and not joined)
    is_a_run = numbers.max() - numbers.min() + 1 == len(numbers)
    if is_named_so or (is_a_run and (is_unnamed or len(numbers) >= FEWEST_ROWS_TO_SPOT_A_COUNTER)):
        return bool((np.diff(np.sort(numbers)) > 0).all())
    # Row numbers from which a few rows have been dropped.
    steps = np.diff(numbers[:10_000])
    return len(numbers) >= 50 and bool((steps > 0).all() and (steps == 1).mean() > 0.8)


def code_for_missing(cells: Array) -> float | None:
    """An extreme value that stands far from all others, and looks chosen rather than measured."""
    for extreme, inward in ((cells.min(), 1), (cells.max(), -1)) if len(cells) else ():
        is_nines = _NINES.fullmatch(f"{extreme:.10g}") is not None
        # Any other positive number, however far out, is more likely a top dose or a dear product.
        is_chosen = extreme < 0 or _SURVEY_CODE.fullmatch(f"{extreme:.10g}") is not None
        if not is_nines and (extreme % 1 or not is_chosen):
            continue
        others = cells[cells != extreme]
        if extreme % 1 and np.isclose(others % 1, extreme % 1).mean() > 0.2:  # Prices such as 4.99.
            continue
        repeats = len(cells) - len(others)
        if len(others) < 10 or (repeats < 2 and not is_nines) or len(np.unique(others[:999])) < 5:
            continue
        gap = (inward * (others - extreme)).min()
        is_alone_below_zero = extreme < 0 <= others.min()
        # A long tail has gaps too, and -1 may be a true value just below the others.
        is_apart = gap > np.ptp(others) or (is_alone_below_zero and extreme < -1)
        deviations: float = 3 if is_nines else 10
        if is_alone_below_zero:
            deviations = 0.5 if is_nines or not (others % 1).any() else 2
        if (is_apart or is_nines) and gap > deviations * others.std():
            return float(extreme)
    return None
