"""Parquet files, read in blocks."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from truemeans.core.types import Array


@contextlib.contextmanager
def _scanned(file: Any) -> Iterator[pl.LazyFrame]:
    try:
        if not isinstance(file, Path):
            file.seek(0)
        yield pl.scan_parquet(file, glob=False, hive_partitioning=False)
    except pl.exceptions.PolarsError as error:
        name = file if isinstance(file, Path) else "it"
        raise ValueError(f"{name} is damaged, or is not Parquet ({error})") from None


def schema_of(file: Any) -> pl.Schema:
    with _scanned(file) as scan:
        return scan.collect_schema()


def frames(files: list[Any], size: int) -> Iterator[Any]:
    """Polars frames of about `size` bytes, with the first file's order of columns."""
    names = None
    for file in files:
        with _scanned(file) as scan:
            schema = scan.collect_schema()
            names = names or schema.names()
            if set(schema) != set(names):
                raise ValueError(f"{file} has other columns than {files[0]}")
            row_size = 8 * len(schema)
            if not all(dtype.is_numeric() for dtype in schema.dtypes()):
                first = scan.head(64).collect()
                row_size = int(first.estimated_size()) // max(1, len(first))
            step = max(1, size // max(1, row_size))
            for frame in scan.collect_batches(chunk_size=step, lazy=True):
                yield _only(frame, names)


def _only(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame if frame.columns == names else frame[names]


def data_columns(file: Path) -> list[str]:
    """All but those in which pandas or Dask keep a frame's index."""
    names = schema_of(file).names()
    index = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
    return [name for name in names if name not in index]


def blocks(files: list[Path], names: list[str], size: int) -> Iterator[Array]:
    """A column of lists, as embeddings are kept, counts as that many columns."""

    def cell_type(dtype: Any) -> Any:
        return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype

    types, wanted = set(), set(names)
    for file in files:
        for name, dtype in schema_of(file).items():
            if name not in wanted:
                continue
            if not (cell_type(dtype).is_numeric() or cell_type(dtype) == pl.Boolean):
                raise TypeError(f"column {name!r} of {file} holds {dtype}, not numbers")
            types.add(dtype)
    narrow = {pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Boolean}
    target = pl.Float32 if set(map(cell_type, types)) <= narrow else pl.Float64
    for frame in filter(len, frames(files, size)):
        cells = _only(frame, names)
        if any(dtype.is_nested() for dtype in types):
            yield np.concatenate(list(_columns(cells, target)), axis=1)
        else:
            yield (cells if types == {target} else cells.cast(target)).to_numpy(order="c")


def _columns(frame: Iterable[Any], target: Any) -> Iterator[Array]:
    for column in frame:
        cells = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        if isinstance(cells.dtype, pl.List):
            if cells.null_count() or cells.list.len().n_unique() > 1:
                raise ValueError(f"the lists in column {cells.name!r} are not all of one length")
            cells = cells.explode()
        yield cells.cast(target).to_numpy().reshape(len(column), -1)
