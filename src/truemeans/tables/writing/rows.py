"""Writes a table's rows again, with each one's cluster and distance."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from truemeans.core import paging, scratch
from truemeans.core.types import Array
from truemeans.tables.preparing.features import Features
from truemeans.tables.reading import numerals
from truemeans.tables.reading.numerals import Style
from truemeans.tables.reading.table import Piece, as_text, distinct

MOST_EXACT = 1e15  # Beyond this, a float or a spreadsheet would change the last digits.
_FORMULA = r"^([=+\-@\t\r])"


def write(file: BinaryIO, suffix: str, features: Features, labels: Array, distances: Array) -> None:
    """In the format that `suffix` names; by default, as text with the input's separator."""
    pieces = _extended(features, labels, distances)
    if suffix == ".xlsx":
        from truemeans.tables.writing.worksheet import write_workbook

        rows = _sheet_rows(features, pieces)
        write_workbook(file, rows, len(features.is_used), features.table)
    elif suffix == ".parquet":
        _write_parquet(file, features, pieces)
    else:
        _write_text(file, suffix, features, pieces)


def with_gaps(labels: Array, is_used: Array) -> Array:
    if is_used.all():
        return labels
    every = np.full(len(is_used), -1, np.int32)
    every[is_used] = labels
    return every


class _Witness(io.RawIOBase):
    """Keeps a file's error, which Polars would report as one of Parquet's."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self.file.write(content)
        except OSError as error:
            self.error = error
            raise


def _write_parquet(file: BinaryIO, features: Features, pieces: Iterator[Piece]) -> None:
    """By way of a file for each piece, as Polars cannot append."""
    names, paths = distinct([*features.table.names, *_added(features)]), list[Path]()
    with scratch.scratch_subfolder() as folder:
        for piece in pieces:
            frame = _with_numbers(piece.cells, features)
            frame.columns = names
            paths.append(Path(folder, f"{len(paths)}.arrow"))
            with scratch.blaming_scratch():
                paths[-1].write_bytes(frame.write_ipc(None).getbuffer())
        witness: Any = _Witness(file)
        try:
            pl.scan_ipc(paths, glob=False).sink_parquet(witness)
        except (OSError, pl.exceptions.PolarsError) as error:
            raise witness.error or error from None


def _extended(features: Features, labels: Array, distances: Array) -> Iterator[Piece]:
    start = done = 0
    for cells, lines in features.table.pieces():
        is_used = features.is_used[start : (start := start + len(cells))]
        if len(is_used) < len(cells):
            break
        # Each row takes the place of the last one that was used, and is then blanked if it was not.
        places = np.maximum(0, done + np.cumsum(is_used) - 1)
        done += int(is_used.sum())
        paging.drop_pages(labels, distances)
        added = zip(_added(features), (labels, distances, features.filled), strict=False)
        yield Piece(
            cells.with_columns(
                pl.when(pl.Series(is_used)).then(pl.Series(values[places])).alias(name)
                for name, values in added
            ),
            lines,
        )
    if start != len(features.is_used):
        raise ValueError("the input changed while it was being read")


def _added(features: Features) -> list[str]:
    return ["cluster", "distance", "filled"] if len(features.filled) else ["cluster", "distance"]


def _header(features: Features) -> list[str] | None:
    table = features.table
    return table.header and [
        *table.header,
        *distinct([*table.names, *_added(features)])[table.width :],
    ]


def as_frame(features: Features, labels: Array, distances: Array) -> Any:
    """Of the kind that was given; or for a file, of Polars."""
    table, pieces = features.table, _extended(features, labels, distances)
    frame = pl.concat(
        (_with_numbers(each.cells, features) for each in pieces), how="vertical_relaxed"
    )
    frame.columns = distinct([*table.names, *_added(features)])
    if not hasattr(table.frame, "iloc"):
        return frame
    given = table.frame.to_frame() if table.frame.ndim == 1 else table.frame
    added = {each.name: each.to_numpy() for each in frame[:, table.width :]}
    whole = {name: "Int32" for name in added if not name.startswith("distance")}
    return given.assign(**added).astype(whole)


def _write_text(file: BinaryIO, suffix: str, features: Features, pieces: Iterator[Piece]) -> None:
    table, given = features.table, features.table.separator
    has_commas = features.decimal == ","
    separator = given if given and given in (",;|" if suffix == ".csv" else ",;|\t ") else ","
    separator = "\t" if suffix == ".tsv" else separator
    # Text from a typed file must not turn into a formula when a spreadsheet opens it.
    guards = given is None
    if table.has_byte_order_mark or table.typed_rows is not None:
        file.write(codecs.BOM_UTF8)
    if header := _header(features):
        line = io.StringIO()
        csv.writer(line, delimiter=separator).writerow(
            _guarded(pl.Series(header)) if guards else header
        )
        file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
    for piece in pieces:
        cells = piece.cells
        if guards:
            cells = pl.DataFrame(
                [each if each.dtype.is_numeric() else _guarded(as_text(each)) for each in cells]
            )
        if has_commas:
            cells = cells.with_columns(pl.col("distance").cast(pl.String).str.replace(r"\.", ","))
        buffer = io.BytesIO()
        cells.with_columns(pl.col(pl.String).replace("", None)).write_csv(
            buffer,
            include_header=False,
            separator=separator,
            null_value='""' if separator == " " else "",
        )
        file.write(buffer.getbuffer())


def _guarded(cells: pl.Series) -> pl.Series:
    is_harmless = cells.cast(pl.Float64, strict=False).is_not_null() | (cells.str.len_chars() < 2)
    return cells.zip_with(is_harmless, cells.str.replace(_FORMULA, "'$1"))


def _with_numbers(cells: pl.DataFrame, features: Features) -> pl.DataFrame:
    """The columns that were clustered become numbers, unless they hold units or other text."""
    return cells.with_columns(
        numerals.parsed(numerals.tidied(pl.col(str(column.position))), column.style).alias(
            str(column.position)
        )
        for column in features.used
        if column.style and column.style == Style(column.style.decimal) and not column.bad
        if column.kind == "number" and max(-column.low, column.high) < MOST_EXACT
    )


def _number_if_plain(cell: Any) -> Any:
    """A whole number that a spreadsheet would show just as it was written."""
    is_plain = isinstance(cell, str) and re.fullmatch("0|-?[1-9][0-9]{0,10}", cell)
    return int(cell) if is_plain else cell


def _sheet_rows(features: Features, pieces: Iterator[Piece]) -> Iterator[Any]:
    table = features.table
    if header := _header(features):
        yield header
    for cells, lines in pieces:
        if table.typed_rows is None:
            rows = _with_numbers(cells, features).iter_rows()
            yield from ([*map(_number_if_plain, row)] if table.separator else row for row in rows)
        else:
            for line, added in zip(lines, cells.select(_added(features)).iter_rows(), strict=True):
                yield [*table.typed_rows[line - 1], *added]
