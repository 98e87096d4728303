"""CSV, TSV and text that is separated by white space.

The csv module says what a file means. Polars splits the blocks on which the two must agree.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl

from truemeans.tables.reading import layout
from truemeans.tables.reading.numerals import looks_numeric
from truemeans.tables.reading.records import Record, first_few, piece_from, usual_width
from truemeans.tables.reading.table import FILLER, Piece, Reading, Table, check_width, counted

BYTES_IN_A_BLOCK = 2**22
BYTES_IN_THE_FIRST = 2**16  # The csv module reads this one, as the table starts in it.
LONGEST_RECORD = 2**24
WHITE_SPACE = " "
PADDING = (b"  ", b"\t", b"\n ", b" \n", b" \r")
SEPARATORS = "\t;|,"
ONE_COLUMN = "\x1f"  # A separator that no file uses.


class _Dialect(NamedTuple):
    separator: str
    skips_spaces: bool  # Before a cell, so that a quote there still opens it.


class _Lines:
    """A file's lines, in blocks or one at a time."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self.file, self.count = file, 0
        self.rest = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)

    def block(self, size: int) -> bytes:
        """Whole lines, or nothing at the end of the file."""
        block = self.rest
        while more := self.file.read(size):
            block += more
            # A last carriage return may be half of a line end.
            if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
                self.rest = block[end:]
                return block[:end]
            if len(block) > LONGEST_RECORD:
                raise ValueError(f"line {self.count + 1} is longer than {LONGEST_RECORD:,} bytes")
        self.rest = b""
        return block

    def decoded(self, block: bytes) -> list[str]:
        lines = []
        for line in block.splitlines(keepends=True):
            try:
                lines.append(line.decode())
            except UnicodeDecodeError:
                raise ValueError(
                    f"line {self.count + len(lines) + 1} is not UTF-8 text: save the file as UTF-8,"
                    " or name its encoding, as in --encoding cp1252 or --encoding utf-16"
                ) from None
        return lines

    def records(self, block: bytes, dialect: _Dialect) -> Iterator[Record]:
        """Those of a block, and of as many more as it takes to close a quotation."""
        waiting, taken = self.decoded(block)[::-1], list[str]()
        options = {"delimiter": dialect.separator, "skipinitialspace": dialect.skips_spaces}

        def feed() -> Iterator[str]:
            while True:
                if not waiting:
                    waiting.extend(self.decoded(self.block(BYTES_IN_THE_FIRST))[::-1])
                if not waiting:
                    break
                line, self.count = waiting.pop(), self.count + 1
                if dialect.separator == WHITE_SPACE:
                    line = line.replace("\t", " ").strip(" \r\n") + "\n"
                taken.append(line)
                yield line
            taken.append("")

        reader = csv.reader(feed(), **options)  # type: ignore[arg-type]
        while waiting:
            start = self.count + 1
            taken.clear()
            try:
                cells = next(reader)
                if '"' in taken[0] and _has_plain_quotes(taken, len(cells), dialect):
                    for line, text in enumerate(taken, start):
                        yield Record(line, text.rstrip("\r\n").split(dialect.separator))
                    continue
                if len(taken) > 1:  # A stray quote must not swallow the rows after it.
                    next(csv.reader([*taken[:-1], taken[-1].rstrip()], strict=True, **options))  # type: ignore[arg-type]
            except csv.Error:
                raise _OpenQuoteError(
                    f'line {start} opens a quote (") that is never closed'
                ) from None
            yield Record(start, cells)


def _has_plain_quotes(lines: list[str], width: int, dialect: _Dialect) -> bool:
    """Whether a record's quotes are only text, as in `"Heroes" live`, or in a column of dittos."""
    mark = re.escape(dialect.separator)
    if not all(line.count(dialect.separator) == width - 1 for line in lines):
        return False
    if len(lines) > 1:
        return width > 1
    gap = "" if dialect.separator == WHITE_SPACE else " *"
    return re.search(rf'(^|{mark})"[^"]*"{gap}[^"{mark}\s]', lines[0]) is not None


class _OpenQuoteError(ValueError):
    pass


def read(file: BinaryIO, reading: Reading) -> Table:
    csv.field_size_limit(LONGEST_RECORD)
    dialect, sample = _dialect_of(file, reading)
    found = layout.layout_of(sample, reading, "line", dialect.separator)
    notes = layout.notes_on(found, "line")

    def pieces() -> Iterator[Piece]:
        lines, short_lines = _Lines(file), list[int]()
        while block := lines.block(BYTES_IN_A_BLOCK if lines.count else BYTES_IN_THE_FIRST):
            is_past_the_top = lines.count >= found.first_line
            if is_past_the_top and (piece := _split_quickly(block, lines, dialect, found.width)):
                yield piece
            else:
                records = (r for r in lines.records(block, dialect) if r.line >= found.first_line)
                if dialect.separator == WHITE_SPACE:
                    records = (_whole(record, found.width) for record in records)
                yield piece_from(records, found.width, short_lines)
        if short_lines and len(notes) == bool(found.skipped):
            notes.append(
                f"{counted(len(short_lines), 'line')} had fewer than {found.width} cells, from line"
                f" {short_lines[0]}; the last cells were taken to be empty."
            )

    file.seek(0)
    has_mark = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    return Table(
        found.header, found.width, pieces, "line", dialect.separator, has_mark, notes=notes
    )


def _whole(record: Record, width: int) -> Record:
    if len(record.cells) < width and any(map(looks_numeric, record.cells)):
        raise ValueError(
            f"line {record.line} has {len(record.cells)} of the {width} cells, and spaces cannot"
            " show"
            " which are empty: write NA in those, and put quotes around names that hold spaces"
        )
    return record


def _sample(file: BinaryIO, separator: str, skip: int) -> tuple[_Dialect, list[Record]]:
    lines = _Lines(file)
    start = lines.block(BYTES_IN_THE_FIRST)
    dialect = _Dialect(separator, separator == WHITE_SPACE or f'{separator} "'.encode() in start)
    blocks = itertools.chain([start], iter(lambda: lines.block(BYTES_IN_THE_FIRST), b""))
    records = (record for block in blocks for record in lines.records(block, dialect))
    # Very wide rows show the layout in fewer lines.
    enough = itertools.takewhile(
        lambda r: r.line < skip + 20 or file.tell() < 2**20 or skip, records
    )
    sample = first_few(enough, skip)
    if sample and separator != WHITE_SPACE:
        check_width(usual_width(sample))
    return dialect, sample


def _dialect_of(file: BinaryIO, reading: Reading) -> tuple[_Dialect, list[Record]]:
    """The separator that most often gives rows of one width, and cells that are numbers."""
    if reading.separator:
        return _sample(file, reading.separator, reading.skip)
    samples, faults = {}, {}
    for separator in SEPARATORS + WHITE_SPACE + ONE_COLUMN:
        try:
            samples[separator] = _sample(file, separator, reading.skip)
        except _OpenQuoteError as error:
            faults[separator] = error
    merits = {separator: _merit(sample, separator) for separator, (_, sample) in samples.items()}
    marked = [separator for separator in SEPARATORS if merits.get(separator, 0) > 0]
    if not marked and faults:
        raise next(iter(faults.values()))
    # Text has spaces too, so they separate only if nothing else does, or if they do it perfectly.
    is_headed = any(_has_a_header(samples[separator][1]) for separator in marked)
    unmarked = [
        each
        for each in merits
        if each not in SEPARATORS and (not marked or (merits[each] == 1 and not is_headed))
    ]
    return samples[max(marked + unmarked, key=merits.__getitem__)]


def _has_a_header(records: list[Record]) -> bool:
    return any(map(layout.is_all_words, records))


def _merit(records: list[Record], separator: str) -> float:
    if not records or ((width := usual_width(records)) == 1 and separator != ONE_COLUMN):
        return 0.0
    cells = [cell for record in records[len(records) // 2 :][:20] for cell in record.cells[:200]]
    evenness = _share(len(record.cells) == width for record in records)
    return evenness * max(0.01, _share(looks_numeric(cell) for cell in cells if cell.strip()))


def _share(facts: Iterable[bool]) -> float:
    listed = list(facts)
    return sum(listed) / max(1, len(listed))


def _split_quickly(block: bytes, lines: _Lines, dialect: _Dialect, width: int) -> Piece | None:
    """None unless each line is one record of `width` cells, quoted by the book or not at all."""
    separator, codes = dialect.separator, np.frombuffer(block, np.uint8)
    count = int(np.count_nonzero(codes == ord("\n")))
    if not block.endswith(b"\n") or block.startswith((b"\n", b"\r", codecs.BOM_UTF8)):
        return None
    if b"\r" in block and np.count_nonzero(codes == ord("\r")) != block.count(b"\r\n"):
        return None
    if separator == WHITE_SPACE and (block[:1] == b" " or any(run in block for run in PADDING)):
        return None
    try:
        if b'"' in block:
            mark = f"\\x{ord(separator):02x}"
            cell = f'(?:[^"\r\n{mark}]*|"(?:[^"\r\n]|"")*")'
            records = pl.Series(block.decode().split("\n")[:-1])
            is_regular = records.str.contains(f"^{cell}(?:{mark}{cell}){{{width - 1}}}\r?$").all()
        else:  # Polars refuses a longer line, so none can be shorter.
            is_regular = bool(np.count_nonzero(codes == ord(separator)) == count * (width - 1))
        if not is_regular:
            return None
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        cells = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
    except (pl.exceptions.PolarsError, UnicodeDecodeError):
        return None
    if len(cells) != count:
        return None
    numbers = np.arange(lines.count + 1, lines.count + 1 + count)
    lines.count += count
    filled = pl.all().fill_null("").str.strip_chars(FILLER) != ""
    if cells.select("0").select(filled.all()).item():
        return Piece(cells, numbers)
    kept = cells.select(pl.any_horizontal(filled)).to_series()
    return Piece(cells.filter(kept), numbers[kept.to_numpy()])
