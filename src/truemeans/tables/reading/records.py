"""The records of a text file or a worksheet, before anything is known of their columns."""

import itertools
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from truemeans.tables.reading.table import MOST_IMPLIED_CELLS, Piece, counted, is_blank, piece_of

RECORDS_SAMPLED = 200
CELLS_IMPLIED_BY_A_CELL = 20


class Record(NamedTuple):
    line: int
    cells: list[str]


def usual_width(records: Sequence[Record]) -> int:
    """Of the later half, which is clear of any title. A tie goes to the wider."""
    return max(statistics.multimode(len(record.cells) for record in records[len(records) // 2 :]))


def too_long(record: Record, width: int, unit: str) -> ValueError:
    return ValueError(
        f"{unit} {record.line} has {len(record.cells)} cells, but the table has"
        f" {counted(width, 'column')}: put quotes around cells that hold the separator, or name"
        " the right one with --separator"
    )


def piece_from(records: Iterable[Record], width: int, short_lines: list[int]) -> Piece:
    """Without blank records. Short ones are filled out, and added to `short_lines`."""
    kept = [record for record in records if not is_blank(record.cells)]
    present = sum(len(record.cells) for record in kept)
    if len(kept) * width > MOST_IMPLIED_CELLS + CELLS_IMPLIED_BY_A_CELL * present:
        short = next(record for record in kept if len(record.cells) < width)
        raise ValueError(
            f"the table has {width:,} columns, but nearly all its cells are left out: line"
            f" {short.line} has {len(short.cells):,}. Check its header, or pass --skip"
        )
    for record in kept:
        if len(record.cells) < width:
            short_lines.append(record.line)
            record.cells.extend([""] * (width - len(record.cells)))
        elif len(record.cells) > width:
            if not is_blank(record.cells[width:]):
                raise too_long(record, width, "line")
            del record.cells[width:]
    return piece_of([record.cells for record in kept], [record.line for record in kept], width)


def first_few(records: Iterator[Record], skip: int) -> list[Record]:
    wanted = (record for record in records if record.line > skip and not is_blank(record.cells))
    return list(itertools.islice(wanted, RECORDS_SAMPLED))
