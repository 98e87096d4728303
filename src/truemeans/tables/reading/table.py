"""What every kind of file is read into."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from truemeans.core.types import Array

MOST_COLUMNS = 100_000
# Empty cells that take no room in a file, and that are allowed however small it is.
MOST_IMPLIED_CELLS = 2**22
LONGEST_QUOTE = 40
# Also the commas that a spreadsheet adds to each line when it misreads a file and saves it again.
FILLER = " \t\u00a0,;"


class NoUsableRowsError(ValueError):
    def __init__(self, rows: int) -> None:
        super().__init__("every row lacks too many of its numbers")
        self.rows = rows


class Reading(NamedTuple):
    """What the user has settled about a file. None leaves it to be worked out."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    encoding: str | None = None


class Piece(NamedTuple):
    """Some consecutive rows. The columns are named by their positions: "0", "1" and so on."""

    cells: pl.DataFrame
    lines: Array  # Where each row starts in the file, counted from 1.


class Photo(NamedTuple):
    """What a picture has beside the colours of its pixels."""

    height: int
    width: int
    alpha: Array | None
    profile: bytes | None


@dataclass(eq=False)
class Table:
    header: list[str] | None  # The cells as they stand.
    width: int
    pieces: Callable[[], Iterator[Piece]]  # Reads the rows again on each call.
    unit: str = "line"  # What the user's program would call a row's place.
    separator: str | None = None  # None unless the file is text.
    has_byte_order_mark: bool = False
    array: Array | None = None  # If the file is nothing but one.
    typed_rows: list[list[Any]] | None = None  # A worksheet's cells, by line.
    number_formats: dict[int, str] = field(default_factory=dict)  # A worksheet's, by column.
    index: Sequence[str] = ()  # The columns in which pandas kept a frame's index.
    in_folders: Sequence[str] = ()  # The columns that Hive kept in the names of folders.
    frame: Any = None  # If the caller gave one.
    photo: "Photo | None" = None
    name: str = "the table"
    path: str | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(self.width)
        cells = self.header or [""] * self.width
        names = [cell.strip().rstrip(FILLER) or f"column {i + 1}" for i, cell in enumerate(cells)]
        self.names = distinct(names)


def check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}")


def distinct(names: Sequence[str]) -> list[str]:
    """A second "x" becomes "x_2"."""
    taken: dict[str, None] = {}
    counts = dict.fromkeys(names, 1)
    for name in names:
        free = name
        while free in taken or (free != name and free in counts):
            counts[name] += 1
            free = f"{name}_{counts[name]}"
        taken[free] = None
    return list(taken)


def piece_of(records: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> Piece:
    """From records that have `width` cells each."""
    columns = zip(*records, strict=True) if records else [()] * width
    cells = pl.DataFrame([pl.Series(str(i), cells, pl.String) for i, cells in enumerate(columns)])
    return Piece(cells, np.array(lines, np.int64))


def is_blank(record: Sequence[str]) -> bool:
    return not "".join(record).strip(FILLER)


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 8) -> str:
    more = f", and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def as_text(cells: pl.Series) -> pl.Series:
    cells = cells.ext.storage() if hasattr(cells.dtype, "ext_storage") else cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        encode = (lambda cell: json.dumps(cell, default=str)) if cells.dtype.is_nested() else str
        texts = [None if cell is None else encode(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells.cast(pl.String)


def rows_at(table: Table, places: Array, positions: Sequence[int]) -> Piece:
    """Some columns of the rows at some ascending places in the table."""
    found, start = [], 0
    for cells, lines in table.pieces():
        here = places[slice(*np.searchsorted(places, [start, start + len(cells)]))] - start
        found.append(Piece(cells[:, list(positions)][here], lines[here]))
        if (start := start + len(cells)) > places.max(initial=0):
            break
    frames, all_lines = zip(*found, strict=True)
    return Piece(pl.concat(frames, how="vertical_relaxed"), np.concatenate(all_lines))
