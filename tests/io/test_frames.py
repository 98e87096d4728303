"""Columns by name, and columns of vectors, on every interface."""

import decimal

import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse

from truemeans import BisectingKMeans, KMeans, MiniBatchKMeans, assign, kmeans
from truemeans.io.inputs import as_rows

X = np.random.default_rng(0).integers(-99, 99, (60, 4)) / 4
EXPECTED = kmeans(X, init=X[:3])


class DenseVector:
    def __init__(self, cells):
        self.toArray = lambda: cells


def spark_column():
    cells = [{"type": 1, "size": None, "indices": None, "values": row} for row in X.tolist()]
    kinds = [pa.int8(), pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64())]
    return pa.array(cells, pa.struct(zip(cells[0], kinds, strict=True)))


def tensors():
    return pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(60, 2, 2))


FORMS = {
    "pandas arrays": lambda: pd.Series(list(X)),
    "pandas lists": lambda: pd.DataFrame({"v": X.tolist()}),
    "pandas on Arrow": lambda: pd.Series(X.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.float64()))),
    "Spark's objects": lambda: pd.Series(map(DenseVector, X)),
    "Polars arrays": lambda: pl.DataFrame({"v": X}),
    "Polars lists": lambda: pl.Series(X.tolist()),
    "Arrow lists": lambda: pa.table({"v": X.tolist()}),
    "Arrow tensors": tensors,
    "Spark's structs": lambda: pa.table({"v": spark_column()}),
    "Arrow decimals": lambda: pa.table(
        {str(i): list(map(decimal.Decimal, each)) for i, each in enumerate(X.T)}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_arrays_bits(form):
    np.testing.assert_array_equal(kmeans(FORMS[form](), init=X[:3]).centers, EXPECTED.centers)
    np.testing.assert_array_equal(assign(FORMS[form](), EXPECTED.centers), EXPECTED.labels)
    if form != "Arrow decimals":
        np.testing.assert_array_equal(
            KMeans(3, init=X[:3], tol=0).fit(FORMS[form]()).labels_, EXPECTED.labels
        )


@pytest.mark.parametrize("column", [spark_column, tensors, lambda: pa.array(X.tolist())])
def test_vectors_beside_other_numbers_must_be_named(column, tmp_path):
    table = pa.table({"id": range(60), "v": column()})
    pyarrow.parquet.write_table(table, path := tmp_path / "t.parquet")
    for given in (table, path):
        with pytest.raises(ValueError, match=r"beside numbers in 'id': pass columns=\['v'\]"):
            kmeans(given, 3)
        result = kmeans(given, init=X[:3], columns="V")
        np.testing.assert_array_equal(result.predict(given), EXPECTED.labels)
        assert kmeans(given, 3, columns=["v", "id"]).centers.shape == (3, 5)


def test_vectors_in_a_dask_frame():
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dask.dataframe.from_pandas(pd.DataFrame({"id": range(60), "v": list(X)}), 3)
        np.testing.assert_array_equal(
            kmeans(frame, init=X[:3], columns="v").centers, EXPECTED.centers
        )
        np.testing.assert_array_equal(
            assign(frame, EXPECTED.centers, columns="v").compute(), EXPECTED.labels
        )


def test_arrows_memory_is_not_copied():
    column = pa.FixedSizeListArray.from_arrays(pa.array(X.ravel()), 4)
    for given in (column, pl.Series(column).arr.to_list()):
        assert np.shares_memory(as_rows(given), X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_rows_and_centres_are_matched_by_name(frame):
    def named(cells, names, order=range(4)):
        return frame({names[i]: cells[:, i] for i in order})

    rows, start = named(X, "abcd"), named(X[:3], "ABCD", [3, 1, 0, 2])
    np.testing.assert_array_equal(kmeans(rows, init=start).centers, EXPECTED.centers)
    np.testing.assert_array_equal(KMeans(3, init=start, tol=0).fit(rows).labels_, EXPECTED.labels)
    np.testing.assert_array_equal(assign(rows, start), assign(X, X[:3]))
    np.testing.assert_array_equal(
        kmeans(rows, init=X[:3]).predict(named(X, "ABCD", [3, 2, 1, 0])), EXPECTED.labels
    )
    with pytest.raises(ValueError, match="X has no column 'x'"):
        assign(rows, named(X[:3], "abcx"))


class Stored:
    def __init__(self, X):
        self.X, self.shape, self.dtype = X, X.shape, X.dtype

    def __getitem__(self, rows):
        return self.X[rows]


def test_a_stored_array_whose_slices_are_sparse():
    np.testing.assert_array_equal(
        kmeans(Stored(scipy.sparse.csr_array(X)), init=X[:3]).centers, EXPECTED.centers
    )


@pytest.mark.parametrize(
    "fit",
    [KMeans(2).fit, MiniBatchKMeans(2).fit, BisectingKMeans(2).fit, lambda X: kmeans(Stored(X), 2)],
)
def test_a_masked_value_is_never_clustered(fit):
    masked = np.ma.array(X, copy=True)
    masked[7, 1] = np.ma.masked
    with pytest.raises(ValueError, match="masked value in row 7"):
        fit(masked)
