"""Frames as Polars holds them, and their columns of vectors."""

from typing import Any

import numpy as np
import polars as pl

from truemeans.core.types import Array, is_vector

SPARK_FIELDS, SPARK_DENSE = ["type", "size", "indices", "values"], 1
FIT_FLOAT32 = {pl.Float16, pl.Float32, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16, pl.Boolean}


def to_polars(X: Any) -> pl.DataFrame:
    """From a frame or a column of pandas, Polars or Arrow. Arrow's memory is not copied."""
    if hasattr(X, "iloc"):
        named = list(X.items()) if X.ndim == 2 else [(X.name, X)]
        names = [str(name) for name, _ in named]
        names = names if len(set(names)) == len(names) else list(map(str, range(len(names))))
        return pl.DataFrame(
            dict(zip(names, (_from_pandas(each) for _, each in named), strict=True))
        )
    X = X.collect() if isinstance(X, pl.LazyFrame) else X
    is_column = isinstance(X, pl.Series) or not hasattr(X, "schema")
    return pl.Series(X).to_frame() if is_column else pl.DataFrame(X)


def _from_pandas(cells: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow, and takes no cell of an unknown class."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    if hasattr(cells.dtype, "pyarrow_dtype"):
        return pl.Series(cells.array.__arrow_array__())
    if cells.dtype.kind == "M":
        moments = pl.Series(cells.to_numpy("datetime64[us]"))
        return moments if cells.dt.tz is None else moments.dt.replace_time_zone("UTC")
    if cells.dtype.kind == "m":
        return pl.Series(cells.to_numpy("timedelta64[us]"))
    if cells.dtype.kind == "b":
        return pl.Series(cells.to_numpy(object, na_value=None).tolist(), dtype=pl.Boolean)
    if cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(np.float64, na_value=np.nan), nan_to_null=True)
    gaps, given = cells.isna().tolist(), cells.tolist()
    present = [cell for cell, is_gap in zip(given, gaps, strict=True) if not is_gap]
    if present and all(map(is_vector, present)):
        values = _stacked(
            [cell.toArray() if hasattr(cell, "toArray") else cell for cell in present]
        )
    else:
        values = pl.Series([str(cell) for cell in present], dtype=pl.String)
    if len(present) == len(given):
        return values
    places = pl.Series(np.cumsum(np.logical_not(gaps)) - 1).scatter(np.flatnonzero(gaps), None)
    return values.gather(places) if present else pl.Series([None] * len(given), dtype=pl.String)


def _stacked(cells: list[Any]) -> pl.Series:
    if len(set(map(len, cells))) == 1 and (matrix := np.array(cells)).dtype.kind in "biuf":
        return pl.Series(matrix.reshape(len(cells), -1))
    return pl.Series([np.asarray(cell).tolist() for cell in cells], strict=False)


def cell_type(dtype: Any) -> Any:
    """Of a column's numbers, through any nesting."""
    if isinstance(dtype, pl.Struct) and [field.name for field in dtype.fields] == SPARK_FIELDS:
        return pl.Float64()
    inner = dtype.ext_storage() if hasattr(dtype, "ext_storage") else getattr(dtype, "inner", None)
    return dtype if inner is None else cell_type(inner)


def holds_vectors(dtype: Any) -> bool:
    return bool(cell_type(dtype) != dtype and holds_numbers(dtype))


def holds_numbers(dtype: Any) -> bool:
    return bool(cell_type(dtype).is_numeric() or cell_type(dtype) == pl.Boolean)


def float_type(dtypes: Any) -> Any:
    """The narrowest that holds all their numbers."""
    return (
        pl.Float32
        if {cell_type(each).base_type() for each in dtypes} <= FIT_FLOAT32
        else pl.Float64
    )


def block_of(column: pl.Series, target: Any) -> Array:
    """(n, width) numbers from a column of numbers or of vectors, without a copy if it can."""
    cells = column.ext.storage() if hasattr(column.dtype, "ext_storage") else column
    if isinstance(cells.dtype, pl.Struct):
        if (cells.struct["type"] != SPARK_DENSE).any():
            raise ValueError(
                f"column {column.name!r} holds Spark's sparse vectors: make them dense"
            )
        cells = cells.struct["values"]
    while cells.dtype.is_nested():
        if cells.null_count():
            raise ValueError(f"column {column.name!r} lacks a vector in some row: drop such rows")
        if isinstance(cells.dtype, pl.List) and cells.list.len().n_unique() > 1:
            raise ValueError(f"the lists in column {column.name!r} are not all of one length")
        cells = cells.explode(empty_as_null=False, keep_nulls=False)
    return cells.cast(target).to_numpy().reshape(len(column), len(cells) // max(1, len(column)))


def check_numbers(schema: Any, owner: object, joins: bool) -> None:
    """Unless `joins`, vectors may not stand beside other numbers, which are often ids."""
    vectors = [name for name, dtype in schema.items() if holds_vectors(dtype)]
    advice = f": pass columns=[{vectors[0]!r}]" if vectors else ""
    for name, dtype in schema.items():
        if not holds_numbers(dtype):
            raise TypeError(f"column {name!r} of {owner} holds {dtype}, not numbers{advice}")
    if vectors and not joins and (others := [name for name in schema if name not in vectors]):
        raise ValueError(
            f"{owner} has vectors in {vectors[0]!r} beside numbers in {others[0]!r}{advice},"
            " or name both to cluster them together"
        )


def matrix_of(frame: pl.DataFrame, owner: object, joins: bool, target: Any = None) -> Array:
    check_numbers(frame.schema, owner, joins)
    target = target or float_type(frame.dtypes)
    if not any(map(holds_vectors, frame.dtypes)):
        return (frame if set(frame.dtypes) == {target} else frame.cast(target)).to_numpy(order="c")
    blocks = [block_of(column, target) for column in frame]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)


def as_matrix(X: Any, owner: str, joins: bool) -> Array:
    return matrix_of(to_polars(X), owner, joins)


def has_vectors(X: Any) -> bool:
    return any(map(holds_vectors, to_polars(X).dtypes))
