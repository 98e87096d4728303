"""From the containers of other libraries to arrays that kernels can read."""

import numbers
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, cast

import numpy as np

from truemeans.core import limits
from truemeans.core.types import Array, CsrMatrix, is_vector
from truemeans.io.formats import forks

# The dtypes that kernels read in place.
READABLE = "?bBhHiIlLqQefd"


def canonical_csr(X: Any, name: str) -> CsrMatrix:
    if X.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not {X.dtype}")
    csr = (X.reshape(-1, 1) if X.ndim == 1 else X).tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return cast(CsrMatrix, csr if csr.dtype.char in READABLE else csr.astype(np.float64))


def needs_unpacking(X: Any) -> bool:
    """Whether X is a frame or a column with vectors, dates or decimals, which NumPy misreads."""
    library = type(X).__module__.partition(".")[0]
    if library == "polars":
        if hasattr(X, "collect"):
            return True
        dtypes = X.dtypes if hasattr(X, "columns") else [X.dtype]
        return not all(each.is_integer() or each.is_float() for each in dtypes)
    if library == "pandas" and hasattr(X, "iloc"):
        columns = (
            [X]
            if X.ndim == 1
            else [X.iloc[:, i] for i, each in enumerate(X.dtypes) if each.kind == "O"]
        )
        return any(
            each.dtype.kind == "O"
            and (hasattr(each.dtype, "pyarrow_dtype") or any(map(is_vector, each.iloc[:1])))
            for each in columns
        )
    return library == "pyarrow"


def holds_vectors(X: Any) -> bool:
    if type(X) is np.ndarray or not needs_unpacking(X):
        return False
    from truemeans.io.formats import frames

    return forks.call(frames.has_vectors, X[:1])


def as_array(X: Any, name: str) -> Array:
    if hasattr(X, "detach"):
        if X.device.type != "cpu":
            raise ValueError(
                f"{name} is on {X.device}, which this does not take: pass {name}.cpu()"
            )
        X = X.detach().float() if str(X.dtype) == "torch.bfloat16" else X.detach()
    elif needs_unpacking(X):
        from truemeans.io.formats import frames

        X = forks.call(frames.as_matrix, X, name, False)
    elif forks.polars_may_hang and hasattr(X, "get_columns") and X.width:
        X = np.column_stack([each.to_numpy() for each in X.get_columns()])  # This needs no threads.
    elif hasattr(X, "iloc") and X.ndim == 2:
        for column, dtype in X.dtypes.items():
            if dtype.kind not in "biuf" and str(dtype) != "object":
                raise TypeError(f"column {column!r} of {name} holds {dtype}, not numbers")
        if all(dtype.kind in "biuf" for dtype in X.dtypes):
            shared = len(set(X.dtypes)) == 1 and isinstance(X.dtypes.iloc[0], np.dtype)
            X = X.to_numpy() if shared else X.to_numpy(np.float64, na_value=np.nan)
    elif is_masked(X):
        row = limits.first_row(name) + np.argwhere(X.mask)[0, 0]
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


def is_masked(X: Any) -> bool:
    return isinstance(X, np.ndarray) and hasattr(X, "mask") and bool(np.ma.is_masked(X))


def readable(X: Array, name: str) -> Array:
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
