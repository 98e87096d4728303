"""Excel workbooks."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import python_calamine

from truemeans.tables.reading import layout
from truemeans.tables.reading.numerals import looks_numeric
from truemeans.tables.reading.records import Record, first_few, piece_from
from truemeans.tables.reading.table import MOST_IMPLIED_CELLS, Piece, Reading, Table, quoted

MOST_BYTES_UNPACKED = 2 * 10**9
STRAY_CELLS = "its sheet spans too many cells: delete the stray ones far from the table"
ROWS_IN_A_PIECE, ROWS_FOR_FORMATS = 20_000, 100


def read(file: BinaryIO, reading: Reading) -> Table:
    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        if unpacked > MOST_BYTES_UNPACKED:
            raise ValueError(f"it unpacks to over {MOST_BYTES_UNPACKED:,} bytes: save it as CSV")
        file.seek(0)
        book = python_calamine.CalamineWorkbook.from_filelike(file)
        name = _sheet_name(book, reading)
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        height, width = (last + 1 for last in sheet.end or (0, 0))
        if height * width > MOST_IMPLIED_CELLS + unpacked:
            raise ValueError(f"{STRAY_CELLS}, out to row {height:,} and column {width:,}")
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except (zipfile.BadZipFile, python_calamine.CalamineError) as error:
        if "Cell limit" in str(error):
            raise ValueError(f"{STRAY_CELLS}, or save it as CSV ({error})") from None
        raise ValueError(f"it is not an Excel workbook, or is damaged ({error})") from None
    found = layout.layout_of(first_few(_records(rows), reading.skip), reading, "row")
    formats = _restore_what_is_shown(file, name, rows, found.first_line)
    _refuse_bare_formulas(file, name, rows, found.first_line)
    notes = layout.notes_on(found, "row")
    if len(book.sheet_names) > 1 and reading.sheet is None:
        notes.append(f"Read the sheet {quoted(name)}; --sheet picks another.")

    def pieces() -> Iterator[Piece]:
        for start in range(found.first_line - 1, len(rows), ROWS_IN_A_PIECE):
            records = _records(rows[start : start + ROWS_IN_A_PIECE], start)
            yield piece_from(records, found.width, [])

    return Table(
        found.header,
        found.width,
        pieces,
        "row",
        typed_rows=rows,
        number_formats=formats,
        notes=notes,
    )


def _restore_what_is_shown(
    file: BinaryIO, name: str, rows: list[list[Any]], first_line: int
) -> dict[int, str]:
    """Give each column's number format, which the quick reader drops, and mend `rows` by them."""
    import openpyxl

    file.seek(0)
    with warnings.catch_warnings(action="ignore"):  # About features that we do not use.
        sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[name]
        top = sheet.iter_rows(first_line, first_line + ROWS_FOR_FORMATS, 1, len(rows[0]))
        shown = ((i, cell) for row in top for i, cell in enumerate(row) if cell.value is not None)
        formats = {i: cell.number_format for i, cell in shown if cell.data_type in "nd"}
        for i, pattern in formats.items():
            cells = [row[i] for row in rows]
            if re.fullmatch("00+", pattern):  # Codes with leading zeros.
                cells = [f"{c:0{len(pattern)}.0f}" if type(c) is float else c for c in cells]
            elif "y" in pattern.lower() and datetime.time in map(type, cells):  # Before 1900.
                slow = sheet.iter_rows(1, len(rows), i + 1, i + 1, values_only=True)
                cells = [
                    date if type(c) is datetime.time else c
                    for c, (date,) in zip(cells, slow, strict=True)
                ]
            for row, cell in zip(rows, cells, strict=True):
                row[i] = cell
    return formats


def _refuse_bare_formulas(file: BinaryIO, name: str, rows: list[list[Any]], first: int) -> None:
    """A script may save formulas without their values, which would pass for empty cells."""
    import openpyxl

    top = rows[first - 1 :][:ROWS_FOR_FORMATS]
    if not (empty := [i for i in range(len(rows[0])) if all(row[i] == "" for row in top)]):
        return
    with warnings.catch_warnings(action="ignore"):
        values, formulas = (
            openpyxl.load_workbook(file, read_only=True, data_only=only)[name].iter_rows(
                first, first + len(top), 1, len(rows[0])
            )
            for only in (True, False)
        )
        for shown, written in zip(values, formulas, strict=True):
            for i in empty:
                if (shown[i].data_type, written[i].data_type) == ("n", "f"):
                    raise ValueError(
                        f"the formula in {written[i].coordinate} has never been calculated: open"
                        " the workbook in a spreadsheet program, and save it"
                    )


def _sheet_name(book: Any, reading: Reading) -> str:
    """By default, the first visible sheet that holds a table of numbers."""
    if reading.sheet is not None:
        if reading.sheet not in book.sheet_names:
            listed = ", ".join(map(quoted, book.sheet_names))
            raise ValueError(f"it has no sheet {quoted(reading.sheet)}, only {listed}")
        return reading.sheet
    shown = python_calamine.SheetVisibleEnum.Visible
    names: list[str] = [sheet.name for sheet in book.sheets_metadata if sheet.visible == shown]
    if len(names) < 2:
        return (names or book.sheet_names)[0]

    def rows_with_numbers(name: str) -> int:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
            nrows=layout.MOST_RECORDS_ABOVE
        )
        return min(10, sum(any(map(looks_numeric, record.cells)) for record in _records(rows)))

    return max(names, key=rows_with_numbers)


def _records(rows: list[list[Any]], start: int = 0) -> Iterator[Record]:
    return (Record(line, list(map(_text, row))) for line, row in enumerate(rows, start + 1))


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, python_calamine.CellError):
        return cell.value
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.datetime) else str(cell)
