"""Sparse rows that use few of their columns, which a fit leaves out."""

import numpy as np
import pytest
import scipy.sparse
from helpers import blobs, check

from truemeans import BisectingKMeans, kmeans
from truemeans.backends.columns import narrowed

pytestmark = pytest.mark.usefixtures("compiled")


def spread_out(cells, d=400):
    X = np.zeros((len(cells), d))
    X[:, np.linspace(7, d - 9, cells.shape[1]).astype(int)] = cells
    return X, scipy.sparse.csr_array(X)


@pytest.fixture
def rows():
    X, sparse = spread_out(blobs(np.random.default_rng(0), 300, 5, spread=1))
    assert narrowed(sparse, 6, None)[0].shape == (300, 6)
    return X, sparse


@pytest.mark.parametrize("tol", [0, 0.03, 0.3, 3, 30])
def test_rule_5_still_counts_them(rows, tol):
    check(rows[0], rows[0][:6], given=rows[1], tol=tol)


def test_a_start_may_use_columns_that_no_row_does(rows):
    start = rows[0][:6].copy()
    start[1, 100], start[2, 101], start[2, 102] = 2, 1e3, -0.0
    for max_iter in (0, 1, 9):
        found = check(rows[0], start, given=rows[1], max_iter=max_iter)
        assert np.signbit(found.centers[2, 102])


def test_cosine_still_counts_them():
    """This mean's length is within rounding of 1 for 400 columns, but not for 3."""
    X, sparse = spread_out(np.array([[3, 6e-7], [3, -6e-7]]))
    dense, found = (kmeans(each, init=X[:1], metric="cosine").centers for each in (X, sparse))
    assert dense.max() < 1
    np.testing.assert_array_equal(found, dense)


def test_callbacks_interruptions_and_checkpoints_see_all_columns(rows, tmp_path):
    (X, sparse), steps = rows, []
    whole = kmeans(sparse, 6, init="random", callback=lambda step: steps.append(step.centers))
    np.testing.assert_array_equal(steps[-1], whole.centers)

    def interrupt(step):
        if step.n_iter == 2:
            raise KeyboardInterrupt

    options = {"init": "random", "checkpoint": tmp_path / "fit"}
    with pytest.raises(KeyboardInterrupt) as caught:
        kmeans(sparse, 6, callback=interrupt, **options)
    np.testing.assert_array_equal(caught.value.centers, steps[1])
    np.testing.assert_array_equal(kmeans(sparse, 6, **options).centers, whole.centers)
    np.testing.assert_array_equal(whole.predict(X), whole.labels)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_searches_give_centres_of_the_full_width(rows, metric):
    found, model = kmeans(rows[1], 6, metric=metric), BisectingKMeans(6, metric=metric).fit(rows[1])
    np.testing.assert_array_equal(found.predict(rows[0]), found.labels)
    np.testing.assert_array_equal(model.predict(rows[0]), model.labels_)


def test_a_fault_is_named_by_its_own_column(rows):
    rows[0][5, 391] = np.nan
    with pytest.raises(ValueError, match="row 5, column 391"):
        kmeans(scipy.sparse.csr_array(rows[0]), init=rows[0][:3])
