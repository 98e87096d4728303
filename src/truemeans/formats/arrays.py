"""Rows that are stored elsewhere, read block by block: files, folders, HDF5, Zarr and Dask."""

import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from truemeans import storage
from truemeans.formats.files import replacing
from truemeans.protocols import Array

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
    from truemeans.formats import parquet

    return parquet.data_columns(files[0])


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "to_delayed")


def client_for(X: Any) -> Any:
    """The client that would compute X, if it is a Dask collection and there is one."""
    if "distributed" not in sys.modules or not is_dask(X):
        return None
    import dask.base
    import distributed

    client = getattr(dask.base.get_scheduler(collections=[X]), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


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
    files = []
    for folder, folders, names in os.walk(path, followlinks=True):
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


def mapped_npy(path: Path) -> Array:
    try:
        storage.note_mapping(array := np.lib.format.open_memmap(path, "r"))
        return np.asarray(array)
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
        return _computed_chunks(X, size)
    if not isinstance(X, str | os.PathLike):
        return _slices(X, size)
    kind, files = files_at(X)
    if kind == "npy":
        return _npy_blocks(files, size)
    from truemeans.formats import parquet

    names = list(X.names) if isinstance(X, SomeColumns) else parquet.data_columns(files[0])
    return parquet.blocks(files, names, size)


def _computed_chunks(X: Any, size: int) -> Iterator[Any]:
    """All in one computation, lest what the chunks share, such as a mean, be redone for each."""
    import dask

    if client_for(X) is not None:
        yield from (chunk.compute() for chunk in row_chunks(X.persist()))
        return
    parked, lock = storage.Spool(size), threading.Lock()
    parked.append(np.empty(0, np.uint8))

    def park(chunk: Any) -> Any:
        rows = np.asarray(chunk) if _is_plain(chunk) else None
        if rows is None or not rows.size:
            return chunk
        with lock:
            parked.append(np.zeros(-parked.count % 16, np.uint8))
            place = _Parked(rows.shape, rows.dtype, parked.count)
            parked.append(np.ascontiguousarray(rows).reshape(-1).view(np.uint8))
        return place

    places = dask.compute(*map(dask.delayed(park), row_chunks(X)), scheduler="threads")
    cells = parked.array()
    for place in places:
        yield np.ndarray(*place[:2], cells, place.offset) if isinstance(place, _Parked) else place


class _Parked(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    offset: int


def _is_plain(chunk: Any) -> bool:
    """Whether it is nothing but real numbers, in an array or a frame."""
    if hasattr(chunk, "columns"):
        return {dtype.kind for dtype in chunk.dtypes} <= set("iuf") and all(
            isinstance(dtype, np.dtype) for dtype in chunk.dtypes
        )
    return type(chunk) is np.ndarray and chunk.dtype.kind in "biuf"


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
        if (origin := _file_behind(given)) is not None:
            exist = path.exists() and Path(origin).exists()
            is_same = path.samefile(origin) if exist else path == Path(origin).resolve()
            is_among = path.suffix.lower() in SUFFIXES and path.is_relative_to(
                Path(origin).resolve()
            )
            if is_same or is_among:
                raise ValueError(f"{name} would write over, or into, {origin}")


def _file_behind(given: Any) -> Any:
    """The path that something is, or that a memory map or an HDF5 array reads from."""
    while isinstance(given, np.ndarray) and not getattr(given, "filename", None):
        given = given.base
    owner = given.file if hasattr(given, "id") and hasattr(given, "chunks") else given
    origin = getattr(owner, "filename", owner)
    return origin if isinstance(origin, str | os.PathLike) else None
