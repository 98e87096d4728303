"""Reads a table's columns as numbers, and keeps account of the cells that are not."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from truemeans.core import limits
from truemeans.core.scratch import spool_within
from truemeans.core.types import Array
from truemeans.fit.progress import Monitor
from truemeans.tables.preparing import kinds, totals
from truemeans.tables.reading import numerals
from truemeans.tables.reading.numerals import Hints, Style
from truemeans.tables.reading.table import FILLER, Piece, Table, quoted

ROWS_SAMPLED = 5000
CELLS_SAMPLED = 2**19
FAULTS_KEPT = 5
MOST_BAD_WORDS = 8
_DATE = r"^\d{1,4}[-/.:]\d{1,2}[-/.:]\d|^\d{1,2}:\d\d|^\d{4}-\d\d$"


class Fault(NamedTuple):
    line: int
    position: int
    cell: str


@dataclass(eq=False)
class Column:
    position: int
    name: str
    style: Style | None  # None unless the file stores it as text.
    holds: str = "text"  # In the user's words, if it is neither numbers nor dates.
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
    bad_words: set[str] = field(default_factory=set)  # A few of the different bad cells.
    kind: str = "number"  # Or "date", "category" or "vector".
    date_format: str | None = None
    categories: dict[str, int] = field(default_factory=dict)  # The code of each.
    vectors: Array | None = None  # Its own slot then holds only 0 or NaN.
    code: float | None = None  # A number that was found to mean "missing".
    slot: int | None = None  # Its place in `values`, unless it was plainly not numbers.

    def note_gaps(self, cells: Any, lines: Array, missing: Array, bad: Array) -> None:
        """Count the cells at these places in a piece, and keep the first few for messages."""
        self.missing, self.bad = self.missing + len(missing), self.bad + len(bad)
        if len(bad) and len(self.bad_words) < MOST_BAD_WORDS:
            self.bad_words.update(cells.gather(bad).cast(pl.String).unique().head(MOST_BAD_WORDS))
        for faults, places in ((self.first_missing, missing), (self.first_bad, bad)):
            for row in places[: FAULTS_KEPT - len(faults)].tolist():
                cell = "" if cells[row] is None else str(cells[row])
                faults.append(Fault(int(lines[row]), self.position, cell))


class Numbers(NamedTuple):
    columns: list[Column]
    values: Array  # With NaN for each cell that is missing or bad.
    lines: Array
    summaries: dict[int, str]  # The rows that a word such as "Total" stands in.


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
    excluded: Sequence[int],
    hints: Hints,
    markers: Markers,
    memory: int | None,
    settle_kinds: Callable[[pl.DataFrame, list[Column]], Sequence[int] | None],
) -> Numbers:
    """The `wanted` columns, or by default all that show a number near the top.

    `settle_kinds` sees the top of the table, and may answer with the only columns to read.
    """
    sample, pieces = _with_sample((each for each in table.pieces() if len(each.lines)), table.width)
    positions = sorted(set(range(table.width)) - set(excluded) if wanted is None else wanted)
    considered = sample[:, positions]
    styles = numerals.styles_for(considered, table.names, hints)
    columns = [Column(i, name, styles.get(str(i))) for i, name in enumerate(table.names)]
    _inspect(considered, columns)
    if (wanted := settle_kinds(sample, columns) or wanted) is None:
        wanted = [i for i in positions if share_of_numbers(sample, columns[i], markers)]
    read = [columns[position] for position in wanted]
    for slot, column in enumerate(read):
        column.slot = slot
    numeric = [column for column in read if column.kind == "number"]
    others = [
        kinds.Reader(column, markers.words, memory) for column in read if column.kind != "number"
    ]
    values, lines, summaries = spool_within(memory), spool_within(memory), dict[int, str]()
    with Monitor(None, None) as monitor:
        for piece in pieces:
            _settle_late_marks(piece, sample, numeric, table, hints)
            summaries |= totals.labelled_rows(piece.cells, values.count, numeric)
            block = _numbers_of(piece, numeric, markers, table)
            for reader in others:
                block = np.insert(block, reader.column.slot or 0, reader.read(piece), axis=1)
            values.append(block)
            lines.append(piece.lines)
            monitor.show("rows read", values.count, None)
    for reader in others:
        reader.finish()
    return Numbers(columns, values.array(), lines.array(), summaries)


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


def are_dates(texts: pl.Expr) -> pl.Expr:
    """Whether most cells look like one."""
    texts = texts.str.strip_chars()
    return texts.str.contains(_DATE).sum() * 2 > (texts != "").sum()


def _inspect(sample: pl.DataFrame, columns: list[Column]) -> None:
    text = pl.col(pl.String).str.strip_chars()
    dated = sample.select(are_dates(pl.col(pl.String)))
    padded = sample.select(text.str.contains(r"^0[0-9]+$").any())
    marked = sample.select(text.str.contains_any([".", ","]).any())
    blank = sample.select((text.str.strip_chars(FILLER) == "").all())
    for key, dtype in sample.schema.items():
        column = columns[int(key)]
        column.has_dates = dated[0, key] if dtype == pl.String else dtype.is_temporal()
        if dtype in (pl.Boolean, pl.Duration):
            column.has_dates, column.holds = (
                False,
                "true or false" if dtype == pl.Boolean else "durations",
            )
        column.has_leading_zeros = dtype == pl.String and padded[0, key]
        column.has_marks = dtype == pl.String and marked[0, key]
        column.is_filler = dtype == pl.String and blank[0, key]


def share_of_numbers(sample: pl.DataFrame, column: Column, markers: Markers) -> float:
    """Among the cells that are not missing; or 1, if all are."""
    cells = sample[:, column.position]
    if column.style is None:
        return float(cells.dtype.is_numeric())
    if cells.cast(pl.Float64, strict=False).is_finite().sum() == len(cells):
        return 1
    numbers, is_missing = parse(cells, column.style, markers)
    return 1 if is_missing.all() else float(np.mean(~np.isnan(numbers[~is_missing])))


def parse(cells: pl.Series, style: Style, markers: Markers) -> tuple[Array, Array]:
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
    if pl.Duration in cells.dtypes:
        cells = cells.with_columns(cs.duration().dt.total_seconds(fractional=True))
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
    for slot, column in enumerate(columns):
        if column.style is not None and column.style.suffix not in ("", *numerals.CURRENCIES):
            _check_one_notation(cells[:, slot], column, piece.lines)
    for slot in np.flatnonzero(~are_usable(values, markers).all(axis=0)).tolist():
        _look_closer(cells[:, slot], values[:, slot], piece.lines, columns[slot], markers)
    for column, low, high in zip(
        columns, np.fmin.reduce(values), np.fmax.reduce(values), strict=True
    ):
        column.low, column.high = np.fmin(column.low, low), np.fmax(column.high, high)
    return values


def _check_one_notation(cells: pl.Series, column: Column, lines: Array) -> None:
    """0.46 beside 50.7% may mean 46% or 0.46%."""
    bare = cells.str.contains(r"^\s*[-+]?[0-9.,]*[1-9][0-9.,]*\s*$").arg_true()
    if len(bare) and column.style is not None:
        raise ValueError(
            f"column {quoted(column.name)} has numbers with {quoted(column.style.suffix)} and"
            " without,"
            f" such as {quoted(cells[bare[0]])} in line {lines[bare[0]]}: write them all one"
            " way, or"
            " leave it out with --exclude"
        )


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
        values[rows], is_missing = parse(cells.gather(rows), column.style, markers)
    is_missing = is_missing | np.isin(values[rows], markers.numbers)
    missing, bad = rows[is_missing], rows[~is_missing & ~are_usable(values[rows], markers)]
    values[missing] = values[bad] = np.nan
    column.note_gaps(cells, lines, missing, bad)
