"""Turns what callers pass into arrays, without copying where it can, and never writing to it."""

import numbers
import os
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from truemeans import limits, machine, storage
from truemeans.formats import arrays
from truemeans.protocols import Array, Matrix

DLPACK_CUDA = (2, 13)  # Plain and managed memory.
# The dtypes that kernels read in place.
READABLE = "?bBhHiIlLqQefd"


def as_rows(X: Any, name: str = "X", memory: int | None = None) -> Matrix:
    """A 2-D array or CSR matrix of real numbers. Engines check the values as they read them."""
    if type(X) is not np.ndarray and arrays.is_stored(X):
        whole = arrays.whole_file(X)
        is_readable = whole is not None and (whole.dtype.isnative or not whole.ndim)
        X = whole if is_readable else _gathered(X, name, memory)
    if type(X) is not np.ndarray or X.ndim == 0:
        sparse = sys.modules.get("scipy.sparse")
        X = _canonical_csr(X, name) if sparse and sparse.issparse(X) else _as_array(X, name)
    if X.size > limits.FEW_CELLS and isinstance(X, np.ndarray) and X.base is not None:
        storage.note_mapping(X)
    if X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have one row per point, but its shape is {X.shape}: reshape it, as in"
            f" {name}.reshape(-1, {X.shape[-1]}) for one row per pixel"
            f" or {name}.reshape({len(X)}, -1) for one row per item"
        )
    if X.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    if isinstance(X, np.ndarray):
        if X.shape[1] > limits.MOST_DENSE_COLUMNS:
            raise ValueError(
                f"{name} has {X.shape[1]:,} columns;"
                f" dense input may have {limits.MOST_DENSE_COLUMNS:,}"
            )
        return _readable(X, name)
    return X


def is_on_gpu(X: Any) -> bool:
    if type(X) is np.ndarray or not hasattr(X, "__dlpack_device__"):
        return False
    return X.is_cuda if hasattr(X, "is_cuda") else X.__dlpack_device__()[0] in DLPACK_CUDA


def as_tensor(X: Any) -> Any:
    """A PyTorch view of anything with DLPack."""
    import torch

    if isinstance(X, torch.Tensor):
        return X.detach().resolve_neg()
    if any(stride < 0 for stride in getattr(X, "strides", None) or ()):  # PyTorch would abort.
        raise ValueError("a GPU array with a negative stride cannot be read in place: pass a copy")
    is_managed = X.__dlpack_device__()[0] == DLPACK_CUDA[1]
    return torch.as_tensor(X, device="cuda") if is_managed else torch.from_dlpack(X)


def on_host(given: Any) -> Any:
    """For what is small, such as centres: a tensor or a GPU's array becomes NumPy's."""
    if is_on_gpu(given):
        given = as_tensor(given)
    return _as_array(given.cpu(), "a tensor") if hasattr(given, "detach") else given


def column_names(X: Any) -> tuple[str, ...] | None:
    """Of a data frame or Parquet data, if they are all text and all differ."""
    is_path = isinstance(X, str | os.PathLike)
    names = tuple(arrays.column_names_at(X) if is_path else getattr(X, "columns", ()))
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_names else None


def row_blocks(X: Any, name: str, memory: int | None) -> Iterator[Matrix]:
    """Stored rows, in blocks of one width."""
    width = None
    for block in arrays.blocks_of(X, memory // 16 if memory else arrays.BYTES_IN_A_BLOCK):
        rows = as_rows(block, name)
        if (width := width or rows.shape[1]) != rows.shape[1]:
            raise ValueError(f"{name} has rows of {width} columns and rows of {rows.shape[1]}")
        yield rows


def spool_within(memory: int | None) -> storage.Spool:
    """One that leaves nearly all of a budget for the work."""
    return storage.Spool(machine.free_memory() // 4 if memory is None else memory // 16)


def _gathered(X: Any, name: str, memory: int | None) -> Matrix:
    """Read once, into memory or a scratch file. Kernels then pick out the rows that they need."""
    spool, sparse = spool_within(memory), []
    for rows in row_blocks(X, name, memory):
        if not isinstance(rows, np.ndarray):
            sparse.append(rows)
        elif len(rows):
            if spool.count and not np.can_cast(rows.dtype, spool.dtype):
                earlier, spool = spool.array(), spool_within(memory)
                for block in row_blocks(earlier, name, memory):
                    spool.append(block.astype(np.result_type(earlier, rows)))
            spool.append(rows.astype(spool.dtype, copy=False) if spool.count else rows)
    if not spool.count and not sparse:
        raise ValueError(f"{name} has no rows")
    if spool.count and sparse:
        raise ValueError(f"{name} has both dense and sparse chunks: make them all one kind")
    return stacked(sparse) if sparse else spool.array()


def stacked(blocks: Sequence[Matrix]) -> Matrix:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    return sys.modules["scipy.sparse"].vstack(blocks, format="csr")


def as_centers(given: Any, name: str, d: int) -> Array:
    """A checked (k, d) float64 array, which may be the caller's own."""
    return widened(as_stored_centers(given, name, d), name)


def widened(centers: Array, name: str) -> Array:
    centers = np.ascontiguousarray(centers, np.float64)
    limits.check_range(centers, name, limits.largest_magnitude(centers))
    return centers


def as_stored_centers(given: Any, name: str, d: int) -> Array:
    """A (k, d) array in its own dtype, whose values have not been checked."""
    if type(given) is not np.ndarray:
        given = on_host(given)
    if hasattr(given, "toarray"):
        given = given.toarray()
    centers = given if type(given) is np.ndarray and given.ndim == 2 else _as_array(given, name)
    if centers.ndim == 1 and d == 1:
        centers = centers[:, None]
    if centers.ndim != 2 or centers.shape[1] != d or not len(centers):
        advice = "; a 1-D X is one column, so pass a single row as X.reshape(1, -1)" * (d == 1)
        raise ValueError(
            f"{name} must have shape (k, {d}), with k >= 1, to match the {d} column(s) of X,"
            f" but its shape is {centers.shape}{advice}"
        )
    return _readable(centers, name)


def as_weights(given: Any, n: int) -> Array | None:
    if given is None:
        return None
    weights = checked_weights(given, n)
    check_largest_weight(largest := weights.max())
    return None if largest == 1 == weights.min() else weights


def checked_weights(given: Any, n: int, first_row: int = 0) -> Array:
    column = as_rows(on_host(given), "weights")
    if column.shape != (n, 1) or not isinstance(column, np.ndarray):
        raise ValueError(
            f"weights must be one number for each of the {n} rows, not {np.shape(given)}"
        )
    weights = np.ascontiguousarray(column[:, 0], np.float64)
    if not (weights.min() >= 0 and weights.max() <= limits.LARGEST_WEIGHT):
        row = np.flatnonzero(~((weights >= 0) & (weights <= limits.LARGEST_WEIGHT)))[0]
        raise ValueError(
            f"the weight of row {first_row + row} is {weights[row]}: weights must be from 0 to"
            f" {limits.LARGEST_WEIGHT:g}"
        )
    return weights


def check_largest_weight(largest: float) -> None:
    if largest < limits.SMALLEST_WEIGHT_SCALE:
        raise ValueError(
            f"the largest weight is {largest:g}: at least one must reach"
            f" {limits.SMALLEST_WEIGHT_SCALE:g}"
        )


def _canonical_csr(X: Any, name: str) -> Matrix:
    if X.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}")
    csr = (X.reshape(-1, 1) if X.ndim == 1 else X).tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr if csr.dtype.char in READABLE else csr.astype(np.float64)


def _as_array(X: Any, name: str) -> Array:
    library = type(X).__module__.partition(".")[0]
    if hasattr(X, "detach"):
        if X.device.type != "cpu":
            raise ValueError(
                f"{name} is on {X.device}, which this does not take: pass {name}.cpu()"
            )
        X = X.detach().float() if str(X.dtype) == "torch.bfloat16" else X.detach()
    elif library == "polars":
        # Polars would turn dates and durations into numbers.
        for column, dtype in (X.schema if hasattr(X, "schema") else {X.name: X.dtype}).items():
            if not (dtype.is_numeric() or dtype.to_python() is bool):
                raise TypeError(f"column {column!r} of {name} holds {dtype}, not numbers")
    elif hasattr(X, "iloc") and X.ndim == 2:
        for column, dtype in X.dtypes.items():
            if dtype.kind not in "biuf" and str(dtype) != "object":
                raise TypeError(f"column {column!r} of {name} holds {dtype}, not numbers")
        if all(dtype.kind in "biuf" for dtype in X.dtypes):
            shared = len(set(X.dtypes)) == 1 and isinstance(X.dtypes.iloc[0], np.dtype)
            X = X.to_numpy() if shared else X.to_numpy(np.float64, na_value=np.nan)
    elif hasattr(X, "mask") and library == "numpy" and np.ma.is_masked(X):
        row = np.argwhere(X.mask)[0, 0]
        raise ValueError(f"{name} has a masked value in row {row}: drop or fill it in first")
    elif isinstance(X, Iterator):
        X = list(X)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"the rows of {name} must all have the same length") from error
    if array.ndim == 0:
        raise TypeError(f"{name} must be a list, array or frame of numbers, not {type(X).__name__}")
    return array


def _readable(X: Array, name: str) -> Array:
    if X.dtype.char in READABLE:
        return X if X.dtype.isnative and X.flags.aligned else X.astype(X.dtype.char)
    if X.dtype.kind == "O":
        real = (numbers.Real, Decimal, np.bool_)
        if not all(issubclass(kind, real) for kind in set(map(type, X.flat))):
            (row, column), cell = next(x for x in np.ndenumerate(X) if not isinstance(x[1], real))
            raise ValueError(f"{name} has {cell!r} in row {row}, column {column}: not a number")
    elif X.dtype.kind != "f":
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}")
    try:
        return X.astype(np.float64)
    except OverflowError:  # Python integers may be of any size.
        return np.clip(X, -1e308, 1e308).astype(np.float64)
