"""Finds the header and the first row of data among a file's first records."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from truemeans.tables.reading.numerals import looks_missing, looks_numeric
from truemeans.tables.reading.records import Record, too_long, usual_width
from truemeans.tables.reading.table import Reading, counted, is_blank, quoted

MOST_RECORDS_ABOVE = 60
MOST_DETAILS = 10
FIRST_YEAR, LAST_YEAR = 1800, 2100
EVEN, TOO_LONG_TO_RISE_BY_CHANCE = 0.05, 9


class Layout(NamedTuple):
    header: list[str] | None
    width: int
    first_line: int  # Records that start before this are not data.
    skipped: int  # Records above the table, other than blank ones and the header.


def layout_of(
    records: Sequence[Record], reading: Reading, unit: str, separator: str = ""
) -> Layout:
    """`records` are the first few that are not blank."""
    if not records:
        raise ValueError("it is empty")
    width, body = usual_width(records), records[len(records) // 2 :]
    numeric = [i for i in range(width) if _is_mostly_numbers(_cell(row, i) for row in body)]
    has_header = reading.header
    place = 0 if reading.skip else _first_of_the_table(records, numeric, width, has_header)
    first = records[place]
    if has_header is None:
        has_header = (
            not numeric
            or _is_heading(first, numeric, width)
            or is_all_words(first)
            or _has_numbers_for_names(first, body, numeric, unit)
        )
    if not has_header:
        return Layout(None, width, first.line, place)
    header = _aligned(first, records[place + 1 :], width, unit, separator)
    groups = [_cell(first, column).strip() for column in numeric]
    if reading.header is None and place + 2 < len(records) and len(set(groups)) < len(groups):
        second = records[place + 1]
        if _series_in(second, numeric) and _is_unlike(second, body, numeric):
            names = itertools.zip_longest(_spread(header), second.cells, fillvalue="")
            return Layout(
                [" ".join(pair).strip() for pair in names], len(header), second.line + 1, place
            )
    return Layout(header, len(header), first.line + 1, place)


def _first_of_the_table(
    records: Sequence[Record], numeric: list[int], width: int, has_header: bool | None
) -> int:
    """The place of the header, or else of the first row: what comes before is a title."""
    if not numeric:
        return 0
    limit = min(len(records) - 1, MOST_RECORDS_ABOVE)
    data = next((i for i in range(limit) if _is_data(records[i], numeric, width)), limit)
    if has_header is not False:
        # Details such as "Rows,30" look like data, so the header may come after a few such rows.
        end = next((i for i in range(limit) if _has_all_numbers(records[i], numeric)), limit)
        headings = [
            i
            for i in range(min(end, data + MOST_DETAILS))
            if _is_heading(records[i], numeric, width)
            and (i < data or _filled(records[i]) > max(map(_filled, records[:i]), default=0))
        ]
        if headings:
            return max(headings, key=lambda i: _merit_as_header(records, i, width))
        if data and is_all_words(records[data - 1]):
            return data - 1
    # A row of the full width that lacks its numbers is still a row.
    return next((i for i in range(data) if _is_full(records[i], width)), data)


def _has_all_numbers(record: Record, numeric: list[int]) -> bool:
    return all(looks_numeric(_cell(record, column)) for column in numeric)


def _is_full(record: Record, width: int) -> bool:
    return len(record.cells) >= width and (width == 1 or not is_blank(record.cells[1:]))


def _filled(record: Record) -> int:
    return sum(bool(cell.strip()) for cell in record.cells)


def is_all_words(record: Record) -> bool:
    filled = [cell for cell in record.cells if cell.strip()]
    return len(filled) > 1 and all(map(_is_word, filled))


def _cell(record: Record, column: int) -> str:
    return record.cells[column] if column < len(record.cells) else ""


def _is_word(cell: str) -> bool:
    is_fault = re.fullmatch(r"#[A-Z/0]+[!?]|[-+]?inf(inity)?", cell.strip(), re.IGNORECASE)
    return not (looks_numeric(cell) or looks_missing(cell) or is_fault)


def _is_mostly_numbers(cells: Iterable[str]) -> bool:
    return sum(1 if looks_numeric(cell) else -_is_word(cell) for cell in cells) > 0


def _is_data(record: Record, numeric: list[int], width: int) -> bool:
    cells = [_cell(record, column) for column in numeric]
    numbers = sum(map(looks_numeric, cells))
    is_full = 2 * _filled(record) > width or numbers == len(cells)
    return is_full and numbers > sum(map(_is_word, cells))


def _is_heading(record: Record, numeric: list[int], width: int) -> bool:
    words = sum(_is_word(_cell(record, column)) for column in numeric)
    # R leaves out the name of the column of row names.
    fits = len(record.cells) >= max(numeric[-1], min(width, 2))
    return fits and 2 * words >= len(numeric) - (len(record.cells) < width) and words > 0


def _merit_as_header(records: Sequence[Record], place: int, width: int) -> tuple[int, int]:
    """Rows of group names, or of units, have gaps and repeats.

    Among equals, the first wins, lest rows with text in them be lost; but not a comment or a row
    that a blank one sets apart.
    """
    line, cells = records[place]
    names = {cell.strip() for cell in cells if any(map(str.isalpha, cell))}
    fit = -abs(len(names) + (not cells[0].strip()) - width)
    is_apart = cells[0].startswith("#") or records[place + 1].line > line + 1
    return fit, place - 2 * len(records) if is_apart else -place


def _spread(groups: list[str]) -> Iterable[str]:
    """A group's name stands over its first column alone if the cells were merged."""
    return itertools.accumulate(groups, lambda before, name: name if name.strip() else before)


def _series_in(record: Record, numeric: list[int]) -> str | None:
    """What its numbers could be the names of, as years or wavelengths are."""
    cells = [_cell(record, column).strip().replace(",", ".") for column in numeric]
    values = [float(cell) for cell in cells if re.fullmatch(r"\d{1,5}(\.\d+)?", cell, re.ASCII)]
    steps = [after - before for before, after in itertools.pairwise(values)]
    if len(values) < max(2, sum(map(looks_numeric, cells))) or not any(steps):
        return None
    if all(value % 1 == 0 and FIRST_YEAR <= value <= LAST_YEAR for value in values):
        return "years"
    if min(steps) <= 0 <= max(steps):
        return None
    if set(steps) == {1} and (values[0] == 0 or (values[0] == 1 and len(values) > 2)):
        return "positions"
    is_labelled = numeric[0] > 0 and not looks_numeric(record.cells[0])
    is_even = max(steps) - min(steps) <= EVEN * abs(steps[0]) and len(values) >= (
        3 if is_labelled else 4
    )
    return "steps" if is_even or len(values) >= TOO_LONG_TO_RISE_BY_CHANCE else None


def _is_unlike(record: Record, body: Sequence[Record], numeric: list[int]) -> bool:
    others, series = [row for row in body if row is not record], _series_in(record, numeric)
    return 10 * sum(_series_in(row, numeric) == series for row in others) < len(others)


def _has_numbers_for_names(
    first: Record, body: Sequence[Record], numeric: list[int], unit: str
) -> bool:
    """A first row that is a series, where the other rows are not, is a header or is in doubt."""
    words = [cell for column in numeric if _is_word(cell := _cell(first, column))]
    if (series := _series_in(first, numeric)) and _is_unlike(first, body, numeric):
        others = (row for row in body if row is not first)
        are_whole = all(_cell(row, i).strip().isdigit() for row in others for i in numeric)
        is_long = len(numeric) > 4
        is_plain = (is_long and not are_whole) if series == "steps" else (is_long or not are_whole)
        if words or not first.cells[0].strip() or is_plain:
            return True
        if series == "positions" and len(numeric) == 2:
            return False
    elif not words:
        return False
    raise ValueError(
        f"{unit} {first.line} may be a header or a row of data, as it starts"
        f" {quoted(', '.join(first.cells))}: pass --header or --no-header"
    )


def _aligned(
    top: Record, below: Sequence[Record], width: int, unit: str, separator: str
) -> list[str]:
    """The header, with a cell for each column."""
    header = list(top.cells)
    if len(header) == width + 1 and header[0] in ("#", "%"):  # As from numpy.savetxt.
        del header[0]
    full = [record for record in below if len(record.cells) == width]
    unnamed = [record for record in full if not is_blank(record.cells[len(header) :])]
    if not unnamed:
        return header + [""] * (width - len(header))
    firsts = [record.cells[0] for record in full]
    are_names = len(set(firsts)) == len(firsts) and all(
        cell.isdecimal() or not looks_numeric(cell) for cell in firsts
    )
    # R names no column of row names. With commas, a decimal comma would look the same.
    if len(header) == width - 1 and separator != "," and are_names:
        return ["", *header]
    raise too_long(unnamed[0], len(header), unit)


def notes_on(layout: Layout, unit: str) -> list[str]:
    if not layout.skipped:
        return []
    return [f"Skipped {counted(layout.skipped, unit)} of text above the table."]
