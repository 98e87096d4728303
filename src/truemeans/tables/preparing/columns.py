"""Reads a table's columns as numbers, and keeps account of the cells that are not."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from truemeans.core import limits
from truemeans.core.scratch import spool_within
from truemeans.core.types import Array
from truemeans.tables.reading import numerals
from truemeans.tables.reading.numerals import Hints, Style
from truemeans.tables.reading.table import FILLER, Piece, Table

ROWS_SAMPLED = 5000
CELLS_SAMPLED = 2**19
FAULTS_KEPT = 5
LAST_ROWS_KEPT = 6
_DATE = r"^\d{1,4}[-/.:]\d{1,2}[-/.:]\d|^\d{1,2}:\d\d|^\d{4}-\d\d$"


class Fault(NamedTuple):
    line: int
    position: int
    cell: str


@dataclass
class Column:
    position: int
    name: str
    style: Style | None  # None unless the file stores it as text.
    has_dates: bool = False
    has_leading_zeros: bool = False
    has_marks: bool = False  # Whether a point or a comma has been seen.
    is_filler: bool = False
    low: float = np.nan
    high: float = np.nan
    missing: int = 0
    bad: int = 0
    first_missing: list[Fault] = field(default_factory=list)
    first_bad: list[Fault] = field(default_factory=list)
    slot: int | None = None  # Its place in `values`, unless it was plainly not numbers.


class Numbers(NamedTuple):
    columns: list[Column]
    values: Array  # With NaN for each cell that is missing or bad.
    lines: Array
    last_rows: list[tuple[object, ...]]


class Markers(NamedTuple):
    """The cells that mean "missing"."""

    words: list[str]
    numbers: list[float]


def markers_for(missing: Sequence[str]) -> Markers:
    words = pl.Series([word.strip().lower() for word in missing], dtype=pl.String)
    numbers = words.str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    return Markers([*numerals.MISSING, *words], numbers.to_list())


def read_numbers(
    table: Table,
    wanted: Sequence[int] | None,
    hints: Hints,
    markers: Markers,
    memory: int | None,
    watch: Callable[[int], None],
) -> Numbers:
    """The `wanted` columns, or by default all that show a number near the top."""
    sample, pieces = _with_sample((each for each in table.pieces() if len(each.lines)), table.width)
    considered = sample if wanted is None else sample.select(map(str, sorted(wanted)))
    styles = numerals.styles_for(considered, table.names, hints)
    columns = [Column(i, name, styles.get(str(i))) for i, name in enumerate(table.names)]
    _inspect(considered, columns)
    if wanted is None:
        wanted = [column.position for column in columns if _may_be_numbers(sample, column, markers)]
    read = [columns[position] for position in wanted]
    for slot, column in enumerate(read):
        column.slot = slot
    values, lines = spool_within(memory), spool_within(memory)
    last_rows: list[tuple[object, ...]] = []
    for piece in pieces:
        _settle_late_marks(piece, sample, read, table, hints)
        values.append(_numbers_of(piece, read, markers, table))
        lines.append(piece.lines)
        last_rows = (last_rows + piece.cells.tail(LAST_ROWS_KEPT).rows())[-LAST_ROWS_KEPT:]
        watch(values.count)
    return Numbers(columns, values.array(), lines.array(), last_rows)


def _settle_late_marks(
    piece: Piece, sample: pl.DataFrame, columns: list[Column], table: Table, hints: Hints
) -> None:
    """A sorted column may have only small whole numbers at the top, which suit any style."""
    unmarked = {str(each.position): each for each in columns if each.style and not each.has_marks}
    if not unmarked:
        return
    found = piece.cells.select(pl.col(list(unmarked)).str.contains_any([".", ","]).any())
    for key, column in unmarked.items():
        if found[0, key] and column.style is not None:
            cells = pl.concat([sample.select(key), piece.cells.select(key)])
            hints = hints._replace(likely=column.style.decimal)
            decimal = numerals.styles_for(cells, table.names, hints)[key].decimal
            column.style, column.has_marks = column.style._replace(decimal=decimal), True


def _with_sample(pieces: Iterator[Piece], width: int) -> tuple[pl.DataFrame, Iterator[Piece]]:
    size, first = max(20, min(ROWS_SAMPLED, CELLS_SAMPLED // width)), []
    for piece in pieces:
        first.append(piece)
        if sum(len(each.lines) for each in first) >= size:
            break
    if not first:
        raise ValueError("it has no rows of data")
    return pl.concat((piece.cells for piece in first), how="vertical_relaxed").head(
        size
    ), itertools.chain(first, pieces)


def _inspect(sample: pl.DataFrame, columns: list[Column]) -> None:
    text = pl.col(pl.String).str.strip_chars()
    dated = sample.select(text.str.contains(_DATE).sum() * 2 > (text != "").sum())
    padded = sample.select(text.str.contains(r"^0[0-9]+$").any())
    marked = sample.select(text.str.contains_any([".", ","]).any())
    blank = sample.select((text.str.strip_chars(FILLER) == "").all())
    for key, dtype in sample.schema.items():
        column = columns[int(key)]
        column.has_dates = dated[0, key] if dtype == pl.String else dtype.is_temporal()
        column.has_leading_zeros = dtype == pl.String and padded[0, key]
        column.has_marks = dtype == pl.String and marked[0, key]
        column.is_filler = dtype == pl.String and blank[0, key]


def _may_be_numbers(sample: pl.DataFrame, column: Column, markers: Markers) -> bool:
    cells = sample[:, column.position]
    if column.style is None:
        return cells.dtype.is_numeric()
    if cells.cast(pl.Float64, strict=False).is_finite().any():
        return True
    numbers, is_missing = _parse_slowly(cells, column.style, markers)
    return not np.isnan(numbers).all() or bool(is_missing.all())


def _parse_slowly(cells: pl.Series, style: Style, markers: Markers) -> tuple[Array, Array]:
    """Numbers or NaN, and which cells are missing."""
    if not cells.str.len_bytes().sum():  # There may be thousands of empty columns.
        return np.full(len(cells), np.nan), np.ones(len(cells), bool)
    found = cells.to_frame().select(tidy=numerals.tidied(pl.first()))
    found = found.select(
        numbers=numerals.parsed(pl.col("tidy"), style),
        missing=pl.col("tidy").str.to_lowercase().is_in(markers.words),
    )
    return found["numbers"].to_numpy(), found["missing"].to_numpy()


def _numbers_of(piece: Piece, columns: list[Column], markers: Markers, table: Table) -> Array:
    if not columns:
        return np.empty((len(piece.lines), 0))
    cells = piece.cells[:, [column.position for column in columns]]
    for column, dtype in zip(columns, cells.dtypes, strict=True):
        if column.style is None and not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            raise ValueError(f"column {column.name!r} holds {dtype}, not numbers")
    values = cells.cast(pl.Float64, strict=False).to_numpy(order="fortran", writable=True)
    for slot, column in enumerate(columns):
        if column.style is not None and column.style.decimal == ",":  # 1.234 is not what it seems.
            values[
                cells[:, slot].str.contains(".", literal=True).fill_null(True).to_numpy(), slot
            ] = np.nan
            for row, line in enumerate(piece.lines if table.typed_rows else ()):
                # A worksheet's own numbers need no reading.
                if type(cell := (table.typed_rows or [])[line - 1][column.position]) is float:
                    values[row, slot] = cell
    for slot in np.flatnonzero(~are_usable(values, markers).all(axis=0)).tolist():
        _look_closer(cells[:, slot], values[:, slot], piece.lines, columns[slot], markers)
    for column, low, high in zip(
        columns, np.fmin.reduce(values), np.fmax.reduce(values), strict=True
    ):
        column.low, column.high = np.fmin(column.low, low), np.fmax(column.high, high)
    return values


def are_usable(values: Array, markers: Markers) -> Array:
    usable: Array = np.abs(values) <= limits.LARGEST_VALUE
    for number in markers.numbers:
        usable &= values != number
    return usable


def _look_closer(
    cells: pl.Series, values: Array, lines: Array, column: Column, markers: Markers
) -> None:
    """Parse, count and note the cells that a plain cast did not settle."""
    rows = np.flatnonzero(~are_usable(values, markers))
    if column.style is None:
        is_missing = np.isnan(values[rows])
    else:
        values[rows], is_missing = _parse_slowly(cells.gather(rows), column.style, markers)
    is_missing = is_missing | np.isin(values[rows], markers.numbers)
    missing, bad = rows[is_missing], rows[~is_missing & ~are_usable(values[rows], markers)]
    values[missing] = values[bad] = np.nan
    column.missing, column.bad = column.missing + len(missing), column.bad + len(bad)
    for faults, places in ((column.first_missing, missing), (column.first_bad, bad)):
        for row in places[: FAULTS_KEPT - len(faults)].tolist():
            cell = "" if cells[row] is None else str(cells[row])
            faults.append(Fault(int(lines[row]), column.position, cell))
