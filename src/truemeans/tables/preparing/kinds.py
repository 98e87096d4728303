"""Reads the columns that are not plain numbers: dates, categories and vectors."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from truemeans.core import limits
from truemeans.core.scratch import spool_within
from truemeans.core.types import Array
from truemeans.io.formats import frames
from truemeans.tables.reading.table import Piece, as_text, quoted

if TYPE_CHECKING:
    from truemeans.tables.preparing.columns import Column

MOST_CATEGORIES = 10_000
SHORTEST_VECTOR, SHORTEST_WHOLE_VECTOR = 2, 16  # Short lists of whole numbers are usually tags.
WORDS_FOR_NONE = ("none", "nil")  # No number, but a category, as in None, Low and High.
_TRUTHS = {form(word): word for word in ("true", "false") for form in (str.title, str.upper)}
MICROSECONDS_IN_A_DAY = 86_400e6
_NUMBERS = r"[-+0-9.eE,\s]*\d[-+0-9.eE,\s]*"
_LIST = rf"^\s*(?:\[{_NUMBERS}\]|\({_NUMBERS}\)|\{{{_NUMBERS}\}})\s*$"  # Unlike (17.9, 31.0].
_SHORTENED_LIST = rf"^\s*\[{_NUMBERS}\s\.\.\.,?\s{_NUMBERS}\]\s*$"
_DAY_FORMS = {"year-first": "%Y-%m-%d", "day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}


def _as_lists(cells: pl.Series) -> pl.Series:
    """Vectors that a text file holds as [0.1, 0.2]."""
    if cells.dtype != pl.String:
        return cells
    lists = pl.when(pl.first().str.contains(_LIST)).then(pl.first().str.extract_all(r"[-+0-9.eE]+"))
    return cells.to_frame().select(lists.cast(pl.List(pl.Float64), strict=False)).to_series()


def vector_width(sample: pl.Series, name: str) -> int:
    """0 unless the column holds vectors, nearly all of one length."""
    if sample.dtype == pl.String and sample.head(20).str.contains(_SHORTENED_LIST).any():
        raise ValueError(
            f"the vectors in column {quoted(name)} were cut short with '...' when they were saved:"
            " save them as Parquet, or leave them out with --exclude"
        )
    if sample.dtype == pl.String and not sample.head(20).str.contains(_LIST).any():
        return 0
    cells = _as_lists(sample.head(200)).drop_nulls()
    if not len(cells) or not frames.holds_vectors(cells.dtype):
        return 0
    if isinstance(cells.dtype, pl.List):  # A few odd ones are faults, for the reader to name.
        is_usual = cells.list.len() == cells.list.len().mode().max()
        cells = cells.filter(is_usual) if is_usual.sum() >= 0.9 * len(cells) else cells
    try:
        block = frames.block_of(cells, pl.Float64)
    except ValueError:
        return 0
    shortest = SHORTEST_VECTOR if (block % 1).any() else SHORTEST_WHOLE_VECTOR
    return int(block.shape[1]) if block.shape[1] >= shortest else 0


def days_of(cells: pl.Series, date_format: str | None) -> Array:
    """Since 1970, or NaN."""
    cells = as_text(cells) if cells.dtype.is_numeric() else cells
    if cells.dtype == pl.String:
        parts = (
            pl.first()
            .str.strip_chars()
            .str.replace(r"^(\d{4})(\d\d)(\d\d)(?:\.0)?$", "$1-$2-$3")
            .str.extract_groups(
                r"^(\d+[-/.]\d+[-/.]\d+)(?:[T ]+(\d+):(\d+)(?::([\d.]+))?\s*([aApP])?)?"
                r"(?:\s?([-+]\d\d):?(\d\d)?$)?"
            )
        )
        day, *clock, half, zone, zone_minutes = (
            cells.to_frame().select(parts).to_series().struct.unnest()
        )
        day = day.str.replace_all("[/.]", "-")
        is_full = day.str.contains(r"^\d{4}-|-\d{4}$")  # A year of two digits has no century.
        dates = day.str.to_date(_DAY_FORMS[date_format or "year-first"], strict=False)
        hours, minutes, seconds = (each.cast(pl.Float64).fill_null(0).to_numpy() for each in clock)
        is_late = (half.str.to_lowercase() == "p").cast(pl.Float64).to_numpy()
        hours = np.where(np.isnan(is_late), hours, hours % 12 + 12 * is_late)
        is_west = zone.str.starts_with("-").fill_null(False).to_numpy()
        hours = hours - zone.cast(pl.Float64).fill_null(0).to_numpy()
        minutes = (
            minutes - np.where(is_west, -1, 1) * zone_minutes.cast(int).fill_null(0).to_numpy()
        )
        days = (
            dates.cast(pl.Int64).cast(pl.Float64).to_numpy()
            + (hours + minutes / 60 + seconds / 3600) / 24
        )
        return np.where(is_full.fill_null(False).to_numpy(), days, np.nan)
    moments = cells.cast(pl.Datetime("us"), strict=False).cast(pl.Int64).cast(pl.Float64)
    return (moments / MICROSECONDS_IN_A_DAY).to_numpy()


def date_format_of(sample: pl.Series, name: str) -> str | None:
    if sample.dtype != pl.String:
        return None
    readings = {form: days_of(sample, form) for form in _DAY_FORMS}
    counts = {form: np.count_nonzero(~np.isnan(days)) for form, days in readings.items()}
    best = [form for form, count in counts.items() if count == max(counts.values())]
    if not counts[best[0]]:
        raise ValueError(
            f"the dates in column {quoted(name)} cannot be read: write them as 2024-01-31"
        )
    if len(best) > 1 and not np.array_equal(readings[best[0]], readings[best[1]], equal_nan=True):
        raise ValueError(
            f"the dates in column {quoted(name)} may have the day first or the month first: pass"
            f" --recipe {quoted(name + ':day-first')} or {quoted(name + ':month-first')}"
        )
    return best[0]


class Reader:
    """Gives one number for each cell of such a column, and NaN for a gap."""

    def __init__(self, column: "Column", missing: list[str], memory: int | None) -> None:
        self.column, self.missing, self.spool = column, missing, spool_within(memory)
        self.first_block: Array | None = None  # Alone, it need not be copied.
        self.width = 0

    def read(self, piece: Piece) -> Array:
        column, cells = self.column, piece.cells[:, self.column.position].alias(self.column.name)
        if column.kind == "vector":
            values = self._vectors(_as_lists(cells))
        else:
            values = (
                days_of(cells, column.date_format) if column.kind == "date" else self._codes(cells)
            )
        gaps = np.flatnonzero(np.isnan(values))
        texts = (
            as_text(cells.gather(gaps)).fill_null("")
            if column.kind == "date"
            else pl.Series([""] * len(gaps), dtype=pl.String)
        )
        is_bad = ~texts.str.strip_chars().str.to_lowercase().is_in(self.missing).to_numpy()
        column.note_gaps(cells, piece.lines, gaps[~is_bad], gaps[is_bad])
        return values

    def finish(self) -> None:
        self.column.vectors = self.spool.array() if self.spool.count else self.first_block

    def _codes(self, cells: pl.Series) -> Array:
        texts, codes = as_text(cells).str.strip_chars(), self.column.categories
        # A frame and a file made from it must have the same categories.
        texts = texts.str.replace(r"^(-?\d+)\.0$", "$1").replace(_TRUTHS)
        missing = list(Counter(self.missing) - Counter(WORDS_FOR_NONE))
        present = texts.filter(~texts.str.to_lowercase().is_in(missing))
        for text in present.unique(maintain_order=True).head(MOST_CATEGORIES + 1):
            codes.setdefault(text, len(codes))
        if len(codes) > MOST_CATEGORIES:
            raise ValueError(
                f"column {quoted(self.column.name)} has over {MOST_CATEGORIES:,} different texts,"
                " too many to be categories"
            )
        return texts.replace_strict(codes, default=None, return_dtype=pl.Float64).to_numpy()

    def _vectors(self, cells: pl.Series) -> Array:
        if not frames.holds_vectors(cells.dtype):
            raise ValueError(f"column {quoted(cells.name)} holds no vectors")
        block = frames.block_of(cells.drop_nulls(), frames.float_type([cells.dtype]))
        self.width = self.width or block.shape[1]
        if len(block) and self.width != block.shape[1]:
            raise ValueError(f"the lists in column {quoted(cells.name)} are not all of one length")
        is_present = cells.is_not_null().to_numpy().copy()
        if not is_present.all():
            present, block = block, np.zeros((len(cells), self.width), block.dtype)
            block[is_present] = present.reshape(len(present), self.width)
        if not limits.largest_magnitude(block) <= limits.LARGEST_VALUE:
            is_present &= np.isfinite(block).all(axis=1)
        if self.first_block is None and not self.spool.count:
            self.first_block = block
        else:
            for each in [block] if self.first_block is None else [self.first_block, block]:
                self.spool.append(each)
            self.first_block = None
        return np.where(is_present, 0, np.nan)
