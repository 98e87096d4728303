"""Rows that are stored elsewhere, read block by block: files, folders, HDF5, Zarr and Dask."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.io.formats import forks, versioned
from truemeans.io.formats.dask_chunks import computed_chunks, is_dask

BYTES_IN_A_BLOCK = 2**25
SUFFIXES = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".parq": "parquet"}


class SomeColumns(NamedTuple):
    """Stands for the path of Parquet data, of which only these columns are to be read."""

    path: Any
    names: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(os.fspath(self.path))


def column_names_at(path: "str | os.PathLike[str]") -> list[str]:
    kind, files = files_at(path)
    if kind != "parquet":
        return []
    from truemeans.io.formats import parquet

    is_plain = isinstance(files[0], Path)  # Its footer is read without Polars' threads.
    return (
        parquet.data_columns(files[0]) if is_plain else forks.call(parquet.data_columns, files[0])
    )


def is_stored(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return False
    if isinstance(X, str | os.PathLike) or is_dask(X):
        return True
    is_sliced = (
        hasattr(X, "chunks")
        or hasattr(X, "chunking")
        or not (hasattr(X, "__array__") or hasattr(X, "tocsr"))
    )
    return (
        is_sliced
        and isinstance(getattr(X, "dtype", None), np.dtype)
        and bool(getattr(X, "shape", ()))
    )


def files_at(path: "str | os.PathLike[str]") -> tuple[str, list[Any]]:
    """The kind, and the files: of a folder in the order of their names, with 2 before 10.

    A versioned table is one `Snapshot`, which stands for a Parquet file.
    """
    path = Path(path)
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(6)
        if start != b"\x93NUMPY" and not start.startswith(b"PAR1"):
            raise ValueError(f"{path} is neither a .npy nor a Parquet file")
        return "parquet" if start.startswith(b"PAR1") else "npy", [path]
    if form := versioned.format_of(path):
        return "parquet", [versioned.Snapshot(path, form)]
    files = []
    for above in path.resolve().parents:
        _refuse_versioned_table(above)
    for folder, folders, names in os.walk(path, followlinks=True):
        _refuse_versioned_table(Path(folder))
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        shown = (Path(folder, name) for name in names if not name.startswith((".", "_")))
        files += [file for file in shown if file.suffix.lower() in SUFFIXES]
    kinds = {SUFFIXES[file.suffix.lower()] for file in files}
    if len(kinds) != 1:
        raise ValueError(
            f"the folder {path} must hold .npy files or Parquet files, and not both; open a Zarr"
            " store with zarr.open first"
        )
    return kinds.pop(), sorted(
        files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
    )


def _refuse_versioned_table(folder: Path) -> None:
    if form := versioned.format_of(folder):
        raise ValueError(
            f"{folder} is {form.name} table, whose files may hold deleted rows: pass just that"
        )


def mapped_npy(file: Path | BinaryIO) -> Array:
    """NumPy maps only by name, and a copy of standard input has none."""
    formats: Any = np.lib.format
    with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as opened:
        try:
            is_first = formats.read_magic(opened) == (1, 0)
            read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
            shape, is_fortran, dtype = read(opened)
            if dtype.hasobject:
                raise ValueError("it holds objects, which are pickled")
            order: Any = "F" if is_fortran else "C"
            array = np.memmap(opened, dtype, "r", opened.tell(), shape, order)
        except (ValueError, EOFError, OverflowError) as error:
            name = file if isinstance(file, Path) else "it"
            raise ValueError(f"{name} is damaged, or does not hold numbers ({error})") from None
    return np.asarray(array)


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
        return computed_chunks(X, size)
    if not isinstance(X, str | os.PathLike):
        return _slices(X, size)
    kind, files = files_at(X)
    if kind == "npy":
        return _npy_blocks(files, size)
    from truemeans.io.formats import parquet

    names = list(X.names) if isinstance(X, SomeColumns) else None
    return forks.stream(parquet.blocks, files, names, size)


def _slices(X: Any, size: int) -> Iterator[Array]:
    rows = max(1, size // max(1, X.dtype.itemsize * int(np.prod(X.shape[1:]))))
    chunk = (getattr(X, "chunks", None) or [1])[0]
    if isinstance(chunk, int) and chunk <= 8 * rows:  # So that no chunk is unpacked twice.
        rows = max(chunk, rows - rows % chunk)
    # A slice may be sparse, as AnnData's are, or masked, as netCDF's are.
    return (X[at : min(at + rows, X.shape[0])] for at in range(0, max(1, X.shape[0]), rows))


def _npy_blocks(files: list[Path], size: int) -> Iterator[Array]:
    forms = [(array.dtype, array.shape) for array in map(mapped_npy, files)]
    for file, (_, shape) in zip(files, forms, strict=True):
        if shape[1:] != forms[0][1][1:] or not shape:
            raise ValueError(f"{file} has shape {shape}, but {files[0]} has {forms[0][1]}")
    dtype = np.result_type(*{dtype for dtype, _ in forms})
    return (block.astype(dtype) for file in files for block in _slices(mapped_npy(file), size))
