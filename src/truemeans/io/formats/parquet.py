"""Parquet files, read in blocks."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from truemeans.core.types import Array
from truemeans.io.formats.frames import check_numbers, float_type, matrix_of

ROWS_MEASURED = 64


def _rewound(file: Any) -> Any:
    """Polars reads an open file by its descriptor, of which Python's buffer knows nothing."""
    if not isinstance(file, Path):
        os.lseek(file.fileno(), 0, os.SEEK_SET)
    return file


@contextlib.contextmanager
def _scanned(file: Any) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(_rewound(file), glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError as error:
        name = file if isinstance(file, Path) else "it"
        raise ValueError(f"{name} is damaged, or is not Parquet ({error})") from None


def schema_of(file: Any) -> pl.Schema:
    with _scanned(file) as scan:
        return scan.collect_schema()


def frames(files: list[Any], size: int, wanted: list[str] | None = None) -> Iterator[pl.DataFrame]:
    """Of about `size` bytes, with the `wanted` columns, or all in the first file's order."""
    names = None
    for file in files:
        with _scanned(file) as scan:
            schema = scan.collect_schema()
            names = names or schema.names()
            if set(schema) != set(names):
                raise ValueError(f"{file} has other columns than {files[0]}")
            places = {name: place for place, name in enumerate(schema)}
            chosen = scan.select(pl.nth([places[name] for name in wanted or names]))
            row_size = 8 * len(wanted or names)
            if not all(dtype.is_numeric() for dtype in chosen.collect_schema().dtypes()):
                first = chosen.head(ROWS_MEASURED).collect()
                row_size = int(first.estimated_size()) // max(1, len(first))
            yield from chosen.collect_batches(
                chunk_size=max(1, size // max(1, row_size)), lazy=True
            )


def folder_columns(file: Path, folder: Path) -> dict[str, str | None]:
    """Those that Hive keeps in the names of folders, such as year=2024."""
    pairs = (part.partition("=") for part in file.parent.relative_to(folder).parts)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, mark, value in pairs
        if mark
    }


def data_columns(file: Any) -> list[str]:
    """All but those in which pandas or Dask keep a frame's index."""
    names = schema_of(file).names()
    index = json.loads(pl.read_parquet_metadata(_rewound(file)).get("pandas", "{}")).get(
        "index_columns", []
    )
    return [name for name in names if name not in index]


def blocks(files: list[Path], names: list[str], size: int, joins: bool) -> Iterator[Array]:
    """A column of vectors counts as that many columns."""
    types: list[Any] = []
    for file in files:
        schema = schema_of(file)
        check_numbers(used := {name: schema[name] for name in names if name in schema}, file, joins)
        types += used.values()
    target = float_type(types)
    for frame in filter(len, frames(files, size, names)):
        yield matrix_of(frame, files[0], joins, target)
