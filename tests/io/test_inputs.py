"""The forms that data may take, and the errors for those that it may not."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse
from helpers import check

from truemeans import assign, kmeans

X = np.random.default_rng(0).integers(100, size=(300, 11)).astype(float)
START = X[:5]


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8", "f2", ">f8", "g", "O"])
def test_dtypes(either_engine, dtype):
    values = (X - 50 * (dtype[0] != "u")).astype(dtype)
    check(values.astype(float), values[:5].astype(float), given=values, max_iter=3)


def test_every_float16(compiled):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = values[np.isfinite(values)]
    distances = assign(finite, [-70_000], return_distances=True)[1]
    np.testing.assert_array_equal(distances, finite.astype(float) + 70_000)
    with pytest.raises(ValueError, match="inf in row 31744"):
        assign(values[:31745], [0])


LAYOUTS = {
    "by column": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "gaps": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "part of each row": lambda X: np.pad(X, 2, constant_values=np.nan)[2:-2, 2:-2],
    "unaligned": lambda X: np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("d", [1, 3, 11])
@pytest.mark.parametrize("memory", [None, 0])
def test_layouts(compiled, layout, d, memory):
    given = LAYOUTS[layout](X[:, :d])
    check(X[:, :d], START[:, :d], given=given, max_iter=3, memory=memory)
    np.testing.assert_array_equal(given, X[:, :d])


def test_one_row_broadcast(compiled):
    check(np.tile(X[0], (99, 1)), START, given=np.broadcast_to(X[0], (99, 11)))


def _unsorted_with_duplicates(X):
    halves = scipy.sparse.csr_array(np.hstack([X[:, ::-1], X[:, ::-1]]) / 2)
    return scipy.sparse.csr_array((halves.data, 10 - halves.indices % 11, halves.indptr), X.shape)


def _wide_indices(X):
    matrix = scipy.sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


CONTAINERS = {
    "lists": lambda X: X.tolist(),
    "decimals": lambda X: [[decimal.Decimal(cell) for cell in row] for row in X],
    "pandas": pd.DataFrame,
    "mixed pandas": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: "int8"}),
    "polars": lambda X: pl.DataFrame(X).cast({"column_0": pl.Int8}),
    "csc": scipy.sparse.csc_matrix,
    "coo": scipy.sparse.coo_array,
    "int64 indices": _wide_indices,
    "unsorted csr": _unsorted_with_duplicates,
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(compiled, container):
    given = CONTAINERS[container](X)
    check(X, START, given=given, max_iter=3)
    assert assign(X, CONTAINERS[container](START)).tolist() == reference.assign(X, START).tolist()


def test_the_callers_arrays_are_left_alone(either_engine):
    matrix, start, weights = _unsorted_with_duplicates(X), START.copy(), np.ones(len(X))
    indices = matrix.indices.copy()
    kmeans(matrix, init=start, weights=weights, max_iter=0).centers[:] = 0
    assert (matrix.indices == indices).all()
    assert (start == START).all()
    assert (weights == 1).all()


def test_tensors():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16):
        check(X, START, given=torch.tensor(X, dtype=dtype, requires_grad=True), max_iter=3)


@pytest.mark.parametrize(
    "column", [[1, 2, 9], np.array([1, 2, 9]), pd.Series([1, 2, 9]), pl.Series([1, 2, 9])]
)
def test_one_dimension_is_one_column(column):
    assert kmeans(column, init=[0, 10]).centers.tolist() == [[1.5], [9]]


def test_no_rows_to_assign():
    labels, distances = assign(np.empty((0, 11)), START, return_distances=True)
    assert labels.shape == distances.shape == (0,)


def test_a_sparse_matrix_with_nothing_stored(compiled):
    check(np.zeros((40, 3)), [[1, 0, 0], [0, 0.5, 0]], given=scipy.sparse.csr_array((40, 3)))


DATES = {"when": [datetime.date(2020, 1, 1)], "x": [1.0]}


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (np.zeros((4, 5, 2)), ValueError, r"X.reshape\(-1, 2\).*X.reshape\(4, -1\)"),
        (7, TypeError, "not int"),
        ([[1, 10**400]], ValueError, "row 0, column 1"),
        (np.empty((0, 2)), ValueError, "no rows"),
        (np.empty((2, 0)), ValueError, "no columns"),
        (np.empty((1, 2**20 + 1), "u1"), ValueError, "1,048,577 columns"),
        ([[1, 2], [3]], ValueError, "same length"),
        ([["1", "2"]], TypeError, "real numbers"),
        ([[1j, 2]], TypeError, "real numbers"),
        ([[1, 2], [3, None]], ValueError, "None in row 1, column 1"),
        ([[1, 2, 3]], ValueError, r"shape \(k, 3\)"),
        (np.ma.masked_equal([[1, 2], [3, 0]], 0), ValueError, "masked value in row 1"),
        (pd.DataFrame({"zip": ["01234"], "x": [1]}), TypeError, "column 'zip'"),
        (pd.DataFrame({"n": pd.array([1, None]), "x": [1, 2]}), ValueError, "row 1, column 0"),
        (pd.DataFrame(DATES).astype({"when": "M8[s]"}), TypeError, "column 'when'"),
        (pl.DataFrame(DATES), TypeError, "column 'when'"),
        (pl.DataFrame({"n": [1, None], "x": [1, 2]}), ValueError, "row 1, column 0"),
    ],
)
def test_bad_data(given, error, message):
    with pytest.raises(error, match=message):
        kmeans(given, init=[[0, 0]])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 4}, ValueError, "k is 4, but init has 5"),
        ({"k": 5.5}, TypeError, "k must be a whole number"),
        ({"max_iter": -1}, ValueError, "max_iter must be at least 0"),
        ({"tol": np.nan}, ValueError, "tol must be finite"),
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"memory": "plenty"}, ValueError, "such as '2GB'"),
        ({"empty": "drop"}, ValueError, "'keep' or 'relocate'"),
        ({"metric": "manhattan"}, ValueError, "metric must be"),
        ({"callback": 3}, TypeError, "callback must be a function"),
        ({"weights": [1, 2]}, ValueError, "each of the 300 rows"),
        ({"weights": np.zeros(300)}, ValueError, "largest weight is 0"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        kmeans(X, init=START, **options)
