"""Parquet files, read in blocks."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from truemeans.protocols import Array


def frames(files: list[Any], size: int) -> Iterator[Any]:
    """Polars frames of about `size` bytes, with the first file's order of columns."""
    names = None
    for file in files:
        try:
            if not isinstance(file, Path):
                file.seek(0)
            scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            names = names or scan.collect_schema().names()
            if set(scan.collect_schema()) != set(names):
                raise ValueError(f"{file} has other columns than {files[0]}")
            first = scan.head(64).collect()
            step = max(1, size * len(first) // max(1, int(first.estimated_size())))
            yield first[names][:0]
            for frame in scan.collect_batches(chunk_size=step, lazy=True):
                yield frame[names]
        except pl.exceptions.PolarsError as error:
            name = file if isinstance(file, Path) else "it"
            raise ValueError(f"{name} is damaged, or is not Parquet ({error})") from None


def data_columns(file: Path) -> list[str]:
    """All but those in which pandas or Dask keep a frame's index."""
    names = next(frames([file], 1)).columns
    index = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}")).get("index_columns", [])
    return [name for name in names if name not in index]


def blocks(files: list[Path], names: list[str], size: int) -> Iterator[Array]:
    """A column of lists, as embeddings are kept, counts as that many columns."""

    def cell_type(dtype: Any) -> Any:
        return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype

    types = set()
    for file in files:
        for name, dtype in next(frames([file], size)).schema.items():
            if name not in names:
                continue
            if not (cell_type(dtype).is_numeric() or cell_type(dtype) == pl.Boolean):
                raise TypeError(f"column {name!r} of {file} holds {dtype}, not numbers")
            types.add(cell_type(dtype))
    fits = types <= {pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Boolean}
    target = pl.Float32 if fits else pl.Float64
    for frame in frames(files, size):
        if len(frame):
            yield np.concatenate(list(_columns(frame[names], target)), axis=1)


def _columns(frame: Iterable[Any], target: Any) -> Iterator[Array]:
    for column in frame:
        cells = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        if isinstance(cells.dtype, pl.List):
            if cells.null_count() or cells.list.len().n_unique() > 1:
                raise ValueError(f"the lists in column {cells.name!r} are not all of one length")
            cells = cells.explode()
        yield cells.cast(target).to_numpy().reshape(len(column), -1)
