"""Opens a file as a table. Its kind is told by its first bytes, so that pipes work too."""

import contextlib
import io
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import polars as pl

from truemeans.core import scratch
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.io.formats import arrays, parquet
from truemeans.tables.reading import text
from truemeans.tables.reading.table import Piece, Reading, Table

CELLS_IN_A_PIECE = 2**21
UNREAD_KINDS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file: save it as plain xlsx",
    b"\x1f\x8b": "compressed: unpack it, as in `zcat FILE | truemeans fit -`",
    b"BZh91AY&": "compressed: unpack it, as in `bzcat FILE | truemeans fit -`",
    b"\xfd7zXZ": "compressed: unpack it, as in `xzcat FILE | truemeans fit -`",
    b"\x28\xb5\x2f\xfd": "compressed: unpack it, as in `zstdcat FILE | truemeans fit -`",
}


@contextlib.contextmanager
def open_table(path: str, reading: Reading, memory: int | None = None) -> Iterator[Table]:
    """`path` is "-" for standard input. A folder holds the parts of one table."""
    if path != "-" and Path(path).is_dir():
        kind, files = arrays.files_at(path)
        _refuse_all_but(reading, "a folder", "decimal")
        yield (
            _parquet(files, memory)
            if kind == "parquet"
            else _array(np.asarray(inputs.as_rows(path, memory=memory)))
        )
        return
    with contextlib.ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        if path == "-" or not file.seekable():
            file, given = cast(BinaryIO, stack.enter_context(scratch.scratch_file())), file
            with scratch.blaming_scratch():
                shutil.copyfileobj(given, file)
                file.flush()
        file.seek(0)
        start = file.read(8)
        file.seek(0)
        for magic, kind in UNREAD_KINDS.items():
            if start.startswith(magic):
                raise ValueError(f"it is {kind}")
        if start.startswith(b"PK\x03\x04"):
            from truemeans.tables.reading import workbook

            _refuse_all_but(reading, "a workbook", "decimal", "header", "skip", "sheet")
            yield workbook.read(file, reading)
        elif start.startswith(b"PAR1\x15"):
            _refuse_all_but(reading, "Parquet", "decimal")
            yield _parquet([file], memory)
        elif start.startswith(b"\x93NUMPY"):
            _refuse_all_but(reading, "an array")
            yield _array(arrays.mapped_npy(file))
        else:
            _refuse_all_but(reading, "text", "separator", "decimal", "header", "skip", "encoding")
            if reading.encoding:
                file = _as_utf8(file, reading.encoding, stack)
            yield text.read(file, reading)


def _refuse_all_but(reading: Reading, kind: str, *allowed: str) -> None:
    for name, value in reading._asdict().items():
        if name not in allowed and value is not Reading._field_defaults[name]:
            raise ValueError(f"it is {kind}, to which --{name} does not apply")


def _as_utf8(file: BinaryIO, encoding: str, stack: contextlib.ExitStack) -> BinaryIO:
    copy = io.TextIOWrapper(scratch.scratch_file(), "utf-8-sig", newline="")
    stack.enter_context(copy)
    try:
        with io.TextIOWrapper(file, encoding, newline="") as decoded, scratch.blaming_scratch():
            shutil.copyfileobj(decoded, copy)
            copy.flush()
    except (LookupError, UnicodeError) as error:
        raise ValueError(f"it cannot be read with --encoding {encoding} ({error})") from None
    return cast(BinaryIO, copy.buffer)


def _parquet(files: list[Any], memory: int | None) -> Table:
    header = parquet.schema_of(files[0]).names()

    def pieces() -> Iterator[Piece]:
        start, size = 1, min(8 * CELLS_IN_A_PIECE, memory // 32 if memory else 2**62)
        for cells in parquet.frames(files, size):
            cells.columns = list(map(str, range(len(header))))
            yield Piece(cells, np.arange(start, start := start + len(cells)))

    return Table(header, len(header), pieces, "row")


def _array(given: Array) -> Table:
    if given.dtype.kind not in "biuf" or given.ndim not in (1, 2) or not given.size:
        raise ValueError(
            f"it holds {given.dtype} in the shape {given.shape}, not rows of real numbers"
        )
    X = np.asarray(inputs.as_rows(given))

    def pieces() -> Iterator[Piece]:
        step, names = max(1, CELLS_IN_A_PIECE // X.shape[1]), list(map(str, range(X.shape[1])))
        for start in range(0, len(X), step):
            rows = X[start : start + step]
            rows = rows.astype(np.float32) if rows.dtype == np.float16 else rows
            yield Piece(pl.from_numpy(rows, names, orient="row"), np.arange(len(rows)) + start + 1)

    return Table(None, X.shape[1], pieces, "row", array=X)
