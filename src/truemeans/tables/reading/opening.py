"""Opens a file as a table. Its kind is told by its first bytes, so that pipes work too."""

import contextlib
import io
import os
import shutil
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import polars as pl

from truemeans.core import paging, scratch
from truemeans.io import inputs
from truemeans.io.formats import arrays, forks, frames, parquet
from truemeans.tables.reading import text
from truemeans.tables.reading.table import NoUsableRowsError, Photo, Piece, Reading, Table

CELLS_IN_A_PIECE = 2**21
UNREAD_KINDS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file: save it as plain xlsx",
    b"\x1f\x8b": "compressed: unpack it, as in `zcat FILE | truemeans fit -`",
    b"BZh91AY&": "compressed: unpack it, as in `bzcat FILE | truemeans fit -`",
    b"\xfd7zXZ": "compressed: unpack it, as in `xzcat FILE | truemeans fit -`",
    b"\x28\xb5\x2f\xfd": "compressed: unpack it, as in `zstdcat FILE | truemeans fit -`",
}
PHOTO_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"GIF8", b"RIFF")
STANDARD_INPUT = "-"


def table_from(given: Any, reading: Reading, memory: int | None = None) -> Table:
    """From a path, a frame or an array. A file stays open for as long as the table is in use."""
    forks.check_polars()
    if not isinstance(given, str | os.PathLike):
        _refuse_all_but(reading, "not a file", "decimal")
        if hasattr(given, "iloc") or type(given).__module__.startswith(("polars", "pyarrow")):
            return _frame(given)
        return _array(inputs.as_rows(given, "the table", memory))
    name = "standard input" if given == STANDARD_INPUT else os.fspath(given)
    with blaming(name), contextlib.ExitStack() as stack:
        table = stack.enter_context(_opened(os.fspath(given), reading, memory))
        table.name, table.path = name, None if given == STANDARD_INPUT else name
        weakref.finalize(table, stack.pop_all().close)
    return table


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put the table's name in front of any fault that is found in it."""
    try:
        yield
    except NoUsableRowsError as error:
        error.args = (f"{name}: {error}",)
        raise
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{name}: {error}") from None


@contextlib.contextmanager
def _opened(path: str, reading: Reading, memory: int | None) -> Iterator[Table]:
    """A folder holds the parts of one table."""
    if path != "-" and Path(path).is_dir():
        kind, files = arrays.files_at(path)
        _refuse_all_but(reading, "a folder", "decimal")
        if kind == "parquet":
            yield _parquet(files, memory, Path(path))
        else:
            yield _array(inputs.as_rows(path, memory=memory))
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
        elif start.startswith(PHOTO_STARTS) or (start[:2], start[6:]) == (b"BM", b"\0\0"):
            _refuse_all_but(reading, "a picture")
            yield _photo(file)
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


def _parquet(files: list[Any], memory: int | None, folder: Path | None = None) -> Table:
    stored = parquet.schema_of(files[0]).names()
    parts = [parquet.folder_columns(file, folder) if folder else {} for file in files]
    added = [
        name
        for name in dict.fromkeys(name for part in parts for name in part)
        if name not in stored
    ]

    def pieces() -> Iterator[Piece]:
        start, size = 1, min(8 * CELLS_IN_A_PIECE, memory // 32 if memory else 2**62)
        for file, part in zip(files, parts, strict=True):
            if set(parquet.schema_of(file)) != set(stored):
                raise ValueError(f"{file} has other columns than {files[0]}")
            for frame in parquet.frames([file], size, stored):
                cells = frame.with_columns(pl.lit(part.get(n), pl.String).alias(n) for n in added)
                cells.columns = list(map(str, range(cells.width)))
                yield Piece(cells, np.arange(start, start := start + len(cells)))

    index = sorted(set(stored) - set(parquet.data_columns(files[0])))
    return Table(stored + added, len(stored + added), pieces, "row", index=index, in_folders=added)


def _frame(given: Any) -> Table:
    frame = frames.to_polars(given)
    names = list(
        getattr(given, "columns", frame.columns) if hasattr(given, "iloc") else frame.columns
    )
    header = None if names == list(range(len(names))) else list(map(str, names))
    # An index that says more than a row's place must reach the output.
    index = given.index if hasattr(given, "iloc") else None
    levels = []
    if index is not None and (any(index.names) or index.dtype.kind not in "iu"):
        levels = [
            frames.to_polars(index.get_level_values(i).to_series()).to_series()
            for i in range(index.nlevels)
        ]
        header = header and [*header, *(str(name or "index") for name in index.names)]
    cells = pl.DataFrame([column.alias(str(i)) for i, column in enumerate([*frame, *levels])])

    def pieces() -> Iterator[Piece]:
        step = max(1, CELLS_IN_A_PIECE // max(1, cells.width))
        for start in range(0, len(cells), step):
            yield Piece(some := cells.slice(start, step), np.arange(len(some)) + start + 1)

    table = Table(header, cells.width, pieces, "row", frame=given)
    table.index = table.names[frame.width :]
    return table


def _photo(file: BinaryIO) -> Table:
    """A row for each pixel, the right way up."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as stored:
            picture = ImageOps.exif_transpose(stored)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"it is a picture that cannot be read ({error})") from None
    profile = picture.info.get("icc_profile") if picture.mode in ("RGB", "RGBA", "P") else None
    if picture.mode in ("I", "F"):
        raise ValueError("its pixels have 32 bits, of no known range: save it with 8 or 16")
    if picture.mode.startswith("I;16"):  # Converting would clip it.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    pixels = np.asarray(picture.convert("RGBA"))
    table = _array(np.ascontiguousarray(pixels[..., :3]).reshape(-1, 3), ["red", "green", "blue"])
    alpha = pixels[..., 3].copy() if picture.has_transparency_data else None
    table.photo = Photo(picture.height, picture.width, alpha, profile)
    return table


def _array(given: Any, header: list[str] | None = None) -> Table:
    if not isinstance(given, np.ndarray):
        raise ValueError("it is sparse: cluster it with truemeans.kmeans")
    if given.dtype.kind not in "biuf" or given.ndim not in (1, 2) or not given.size:
        raise ValueError(
            f"it holds {given.dtype} in the shape {given.shape}, not rows of real numbers"
        )
    X = np.asarray(inputs.as_rows(given))

    def pieces() -> Iterator[Piece]:
        step, names = max(1, CELLS_IN_A_PIECE // X.shape[1]), list(map(str, range(X.shape[1])))
        for start in range(0, len(X), step):
            paging.drop_pages(X)
            rows = X[start : start + step]
            rows = rows.astype(np.float32) if rows.dtype == np.float16 else rows
            yield Piece(pl.from_numpy(rows, names, orient="row"), np.arange(len(rows)) + start + 1)

    return Table(header, X.shape[1], pieces, "row", array=X)
