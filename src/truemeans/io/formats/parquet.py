"""Parquet files, read in blocks."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from truemeans.core.types import Array
from truemeans.io.formats.frames import check_numbers, float_type, matrix_of
from truemeans.io.formats.versioned import Snapshot

ROWS_MEASURED = 64


def _rewound(file: Any) -> Any:
    """Without Python's buffer: Polars would take a file that has one into memory whole."""
    if isinstance(file, Path):
        return file
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return io.FileIO(file.fileno(), closefd=False)


def _scans(file: Any) -> Iterator[pl.LazyFrame]:
    if isinstance(file, Snapshot):
        return file.scans()
    return iter([pl.scan_parquet(_rewound(file), glob=False, hive_partitioning=False)])


@contextlib.contextmanager
def _blaming(file: Any) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        name = file if isinstance(file, Path | Snapshot) else "it"
        raise ValueError(f"{name} is damaged, or is not Parquet ({error})") from None


def schema_of(file: Any) -> pl.Schema:
    with _blaming(file):
        return next(_scans(file), pl.LazyFrame()).collect_schema()


def frames(files: list[Any], size: int, wanted: list[str] | None = None) -> Iterator[pl.DataFrame]:
    """Of about `size` bytes, with the `wanted` columns, or all in the first file's order."""
    names = None
    for file in files:
        with _blaming(file):
            for scan in _scans(file):
                own = scan.collect_schema().names()
                if set(own) != set(names := names or own):
                    raise ValueError(f"{file} has other columns than {files[0]}")
                places = {name: place for place, name in enumerate(own)}
                yield from _batches(scan.select(pl.nth([places[n] for n in wanted or names])), size)


def _batches(scan: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
    row_size = 8 * len(dtypes := scan.collect_schema().dtypes())
    if not all(dtype.is_numeric() for dtype in dtypes):
        first = scan.head(ROWS_MEASURED).collect()
        row_size = int(first.estimated_size()) // max(1, len(first))
    return scan.collect_batches(chunk_size=max(1, size // max(1, row_size)), lazy=True)


def folder_columns(file: Path | Snapshot, folder: Path) -> dict[str, str | None]:
    """Those that Hive keeps in the names of folders, such as year=2024."""
    if isinstance(file, Snapshot):
        return {}
    pairs = (part.partition("=") for part in file.parent.relative_to(folder).parts)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, mark, value in pairs
        if mark
    }


def data_columns(file: Any) -> list[str]:
    """All but those in which pandas or Dask keep a frame's index."""
    names = schema_of(file).names()
    if isinstance(file, Snapshot):
        return [name for name in names if not re.fullmatch(r"__index_level_\d+__", name)]
    index = json.loads(pl.read_parquet_metadata(_rewound(file)).get("pandas", "{}")).get(
        "index_columns", []
    )
    return [name for name in names if name not in index]


def blocks(files: list[Any], named: list[str] | None, size: int) -> Iterator[Array]:
    """A column of vectors counts as that many columns. Only `named` ones are joined to others."""
    names, joins = named or data_columns(files[0]), named is not None
    types: list[Any] = []
    for file in files:
        schema = schema_of(file)
        check_numbers(used := {name: schema[name] for name in names if name in schema}, file, joins)
        types += used.values()
    target = float_type(types)
    for frame in filter(len, frames(files, size, names)):
        yield matrix_of(frame, files[0], joins, target)
