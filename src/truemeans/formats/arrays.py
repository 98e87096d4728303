"""Rows that are stored elsewhere, read block by block: files, folders, HDF5, Zarr and Dask."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from truemeans.formats.files import replacing
from truemeans.protocols import Array

BYTES_IN_A_BLOCK = 2**25
SUFFIXES = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".parq": "parquet"}


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "to_delayed")


def is_stored(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    if isinstance(X, str | os.PathLike) or is_dask(X):
        return True
    is_sliced = hasattr(X, "chunks") or not (hasattr(X, "__array__") or hasattr(X, "tocsr"))
    return (
        is_sliced
        and isinstance(getattr(X, "dtype", None), np.dtype)
        and bool(getattr(X, "shape", ()))
    )


def files_at(path: "str | os.PathLike[str]") -> tuple[str, list[Path]]:
    """The kind, and the files: of a folder in the order of their names, with 2 before 10."""
    path = Path(path)
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(6)
        if start != b"\x93NUMPY" and not start.startswith(b"PAR1"):
            raise ValueError(f"{path} is neither a .npy nor a Parquet file")
        return "parquet" if start.startswith(b"PAR1") else "npy", [path]
    files = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    kinds = {SUFFIXES[file.suffix.lower()] for file in files}
    if len(kinds) != 1:
        raise ValueError(f"the folder {path} must hold .npy files or Parquet files, and not both")
    return kinds.pop(), sorted(
        files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
    )


def mapped_npy(path: Path) -> Array:
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or does not hold numbers ({error})") from None


def whole_file(X: Any) -> Array | None:
    """X itself, if it names one .npy file."""
    if isinstance(X, str | os.PathLike):
        kind, files = files_at(X)
        if kind == "npy" and len(files) == 1:
            return mapped_npy(files[0])
    return None


def blocks_of(X: Any, block_bytes: int) -> Iterator[Any]:
    """Arrays or data frames. Another thread reads each while the caller works on the one before."""
    from concurrent.futures import ThreadPoolExecutor

    blocks = _blocks_of(X, min(BYTES_IN_A_BLOCK, max(2**16, block_bytes)))
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = reader.submit(next, blocks, None)
            yield block


def _blocks_of(X: Any, size: int) -> Iterator[Any]:
    if is_dask(X):
        return (chunk.compute() for chunk in row_chunks(X))
    if not isinstance(X, str | os.PathLike):
        return _slices(X, size)
    kind, files = files_at(X)
    return _npy_blocks(files, size) if kind == "npy" else _parquet_blocks(files, size)


def whole_rows(X: Any) -> Any:
    """A Dask array or frame whose chunks have all the columns."""
    if X.ndim > 2 or X.ndim == 0:
        raise ValueError(f"X must have one row per point, but its shape is {X.shape}")
    return X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 and X.numblocks[1] > 1 else X


def row_chunks(X: Any) -> list[Any]:
    chunks = whole_rows(X).to_delayed()
    return list(chunks.ravel() if isinstance(chunks, np.ndarray) else chunks)


def _slices(X: Any, size: int) -> Iterator[Array]:
    rows = max(1, size // max(1, X.dtype.itemsize * int(np.prod(X.shape[1:]))))
    chunk = (getattr(X, "chunks", None) or [1])[0]
    if isinstance(chunk, int) and chunk <= 8 * rows:  # So that no chunk is unpacked twice.
        rows = max(chunk, rows - rows % chunk)
    return (
        np.asarray(X[start : min(start + rows, X.shape[0])])
        for start in range(0, max(1, X.shape[0]), rows)
    )


def _npy_blocks(files: list[Path], size: int) -> Iterator[Array]:
    forms = [(array.dtype, array.shape) for array in map(mapped_npy, files)]
    for file, (_, shape) in zip(files, forms, strict=True):
        if shape[1:] != forms[0][1][1:] or not shape:
            raise ValueError(f"{file} has shape {shape}, but {files[0]} has {forms[0][1]}")
    dtype = np.result_type(*{dtype for dtype, _ in forms})
    return (block.astype(dtype) for file in files for block in _slices(mapped_npy(file), size))


def parquet_frames(files: list[Any], size: int) -> Iterator[Any]:
    """Polars frames of about `size` bytes, with the first file's order of columns."""
    import polars as pl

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


def _parquet_blocks(files: list[Path], size: int) -> Iterator[Array]:
    """A column of lists, as embeddings are kept, counts as that many columns."""
    import polars as pl

    def cell_type(dtype: Any) -> Any:
        return dtype.inner if isinstance(dtype, pl.List | pl.Array) else dtype

    types = set()
    for file in files:
        for name, dtype in next(parquet_frames([file], size)).schema.items():
            if not (cell_type(dtype).is_numeric() or cell_type(dtype) == pl.Boolean):
                raise TypeError(f"column {name!r} of {file} holds {dtype}, not numbers")
            types.add(cell_type(dtype))
    fits = types <= {pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Boolean}
    target = pl.Float32 if fits else pl.Float64
    for frame in parquet_frames(files, size):
        if len(frame):
            yield np.concatenate(list(_parquet_columns(frame, target)), axis=1)


def _parquet_columns(frame: Iterable[Any], target: Any) -> Iterator[Array]:
    import polars as pl

    for column in frame:
        cells = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        if isinstance(cells.dtype, pl.List):
            if cells.null_count() or cells.list.len().n_unique() > 1:
                raise ValueError(f"the lists in column {cells.name!r} are not all of one length")
            cells = cells.explode()
        yield cells.cast(target).to_numpy().reshape(len(column), -1)


def write_labels(path: "str | os.PathLike[str]", labels: Array) -> Array:
    """Save them as .npy, and give them back from that file."""
    with replacing(path) as file:
        np.save(file, labels)
    return mapped_npy(Path(path))


def check_apart(output: Any, name: str, *inputs: Any) -> None:
    """Refuse, before any work, an output that has no folder or would spoil an input."""
    if output is None:
        return
    path = Path(output).resolve()
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{name} must name a file in a folder that exists, not {output}")
    for given in inputs:
        origin = getattr(given, "filename", given)  # Of a numpy.memmap.
        if isinstance(origin, str | os.PathLike):
            is_same = path.exists() and Path(origin).exists() and path.samefile(origin)
            is_among = path.suffix.lower() in SUFFIXES and path.is_relative_to(
                Path(origin).resolve()
            )
            if is_same or is_among:
                raise ValueError(f"{name} would write over, or into, {origin}")
