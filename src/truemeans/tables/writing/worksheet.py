"""Writes rows as a worksheet, in which text stays text."""

import datetime
import decimal
import io
import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import python_calamine
import xlsxwriter

from truemeans.core import scratch
from truemeans.tables.reading.table import Table

MOST_SHEET_ROWS, MOST_SHEET_COLUMNS, LONGEST_SHEET_CELL = 2**20 - 1, 2**14 - 3, 32_767
FIRST_YEAR = 1900  # Earlier dates are written as text.
LARGEST_EXACT = 10**15  # A spreadsheet keeps 15 digits.


def write_workbook(file: BinaryIO, rows: Iterator[Any], count: int, table: Table) -> None:
    """`count` leaves out the header."""
    if count > MOST_SHEET_ROWS or table.width > MOST_SHEET_COLUMNS:
        raise ValueError(
            f"a worksheet holds up to {MOST_SHEET_ROWS:,} rows and {MOST_SHEET_COLUMNS:,} columns:"
            " write .csv or .parquet instead"
        )
    # XlsxWriter leaves an archive that it could not write open, so it writes to memory.
    packed, options = (
        io.BytesIO(),
        {"constant_memory": True, "remove_timezone": True, "use_zip64": True},
    )
    with scratch.scratch_subfolder() as folder, scratch.blaming_scratch():
        try:
            with xlsxwriter.Workbook(packed, options | {"tmpdir": str(folder)}) as book:
                _fill(book, rows, table.number_formats)
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    file.write(packed.getbuffer())


def _fill(book: Any, rows: Iterator[Any], number_formats: dict[int, str]) -> None:
    own = {i: book.add_format({"num_format": each}) for i, each in number_formats.items()}
    sheet = book.add_worksheet("clusters")
    formats = {
        datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
        datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
        datetime.timedelta: book.add_format({"num_format": "[h]:mm:ss"}),
    }
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif _is_number(cell):
                sheet.write_number(row, column, cell, own.get(column))
            elif isinstance(cell, python_calamine.CellError):
                sheet.write_formula(row, column, cell.value, None, cell.value)
            elif type(cell) in formats and getattr(cell, "year", FIRST_YEAR) >= FIRST_YEAR:
                sheet.write_datetime(row, column, cell, own.get(column, formats[type(cell)]))
            elif cell is not None and cell != "":
                _write_string(
                    sheet,
                    row,
                    column,
                    str(cell).removesuffix(" 00:00:00") if type(cell) in formats else str(cell),
                )


def _is_number(cell: Any) -> bool:
    if isinstance(cell, int | decimal.Decimal):
        return -LARGEST_EXACT < cell < LARGEST_EXACT
    return isinstance(cell, float) and math.isfinite(cell)


def _write_string(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > LONGEST_SHEET_CELL:
        raise ValueError(
            f"a worksheet's cell holds up to {LONGEST_SHEET_CELL:,} characters, and row {row + 1}"
            f" has {len(text):,}: write .csv or .parquet instead"
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take this for markup.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
