"""Inputs on which other k-means libraries go wrong, for narrow, wide and sparse rows."""

import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import check, methods

from truemeans import assign, kmeans


@pytest.fixture(params=["plain", "narrow", "wide", "sparse"])
def form(request):
    """Pads rows with zero columns and stores them so as to reach each engine."""
    request.getfixturevalue("plain" if request.param == "plain" else "compiled")

    def convert(X):
        X = np.asarray(X)
        X = np.pad(X, [(0, 0), (0, 0 if request.param in ("plain", "narrow") else 6)])
        return scipy.sparse.csr_array(X) if request.param == "sparse" else X

    ran = {"narrow": {"boxes"}, "wide": {"screen", "bounds"}}
    convert.methods = ran.get(request.param, {request.param})
    return convert


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fit(form, X, init, **options):
    result = kmeans(form(X), init=form(init), **options)
    assert methods(result) <= form.methods
    return result, result.centers[:, : np.shape(X)[1]].tolist()


def test_a_tie_goes_to_the_first_centre(form):
    assert fit(form, [[0.0], [1], [3]], [[0], [2]], max_iter=1)[1] == [[0.5], [3]]


def test_an_empty_cluster_keeps_its_centre_or_relocates(form):
    X, init = [[0.0], [1], [10], [11]], [[0], [10], [99]]
    assert fit(form, X, init)[1] == [[0.5], [10.5], [99]]
    assert fit(form, X, init, empty="relocate")[1] == [[0], [10.5], [1]]


@pytest.mark.parametrize(
    "build",
    [
        lambda r: ([48.85, 2.35] + 0.01 * r.normal(size=(70_000, 2))).astype("f4"),
        lambda r: 1.7e9 + 10 * r.normal(size=(5000, 1)),
        lambda r: (r.normal(size=(4000, 2)) + r.choice([-3000, 3000], (4000, 1))).astype("f4"),
    ],
    ids=["coordinates", "timestamps", "far blobs"],
)
def test_offsets_cause_no_wrong_label(form, random, build):
    X = build(random)
    result, centers = fit(form, X, X[:8], max_iter=2000)
    assert result.converged
    np.testing.assert_array_equal(result.labels, reference.assign(X, centers))
    np.testing.assert_array_equal(result.predict(form(X.astype(float))), result.labels)


def test_two_million_float32_rows_have_exact_means(compiled, random):
    X = (random.random((2_000_000, 1)) + np.repeat([[100], [-100]], 10**6, axis=0)).astype("f4")
    # Multiples of 2**-17 add exactly in float64, so one division gives the exact mean.
    exact = X.astype(float).reshape(2, -1).sum(axis=1) / 10**6
    for memory in (None, 0):
        assert (
            kmeans(X, init=[[100], [-100]], memory=memory).centers[:, 0].tolist() == exact.tolist()
        )


def test_one_thread_and_two_agree(compiled, random):
    X = random.normal(size=(20_000, 8)).astype("f4")
    one, two = (kmeans(X, init=X[:30], threads=threads) for threads in (1, 2))
    assert one.centers.tobytes() == two.centers.tobytes()
    assert (one.inertia, one.score, one.labels.tolist()) == (
        two.inertia,
        two.score,
        two.labels.tolist(),
    )


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e19, "f4"), (1e-25, "f4"), (1e99, "f8"), (1e-99, "f8")]
)
def test_extreme_scales(form, scale, dtype):
    X = (np.array([[1.0], [2], [9], [10]]) * scale).astype(dtype)
    result, centers = fit(form, X, X[:2])
    assert result.labels.tolist() == [0, 0, 1, 1]
    assert centers == reference.lloyd(X, X[:2]).centers.tolist()


@pytest.mark.parametrize(
    ("scale", "message"), [(1e160, "above 1e\\+100"), (1e-170, "below 1e-100")]
)
def test_scales_beyond_the_limits_are_refused(form, scale, message):
    X = np.array([[1.0], [2], [9], [10]]) * scale
    for call in (lambda: fit(form, X, X[:2]), lambda: assign(form(X), form(X[:2]))):
        with pytest.raises(ValueError, match=message):
            call()


def test_two_rows_among_many_duplicates(form):
    X = np.repeat([[0.0], [1.0]], [300, 2], axis=0)
    assert fit(form, X, X[:2], empty="relocate")[0].sizes.tolist() == [300, 2]


@pytest.mark.parametrize("empty", ["keep", "relocate"])
def test_fewer_distinct_rows_than_clusters(form, empty):
    X = np.repeat([[0.1], [0.7], [1.3]], 3, axis=0)
    with pytest.warns(UserWarning, match="only 3 of the 5 clusters"):
        result, centers = fit(form, X, X[[0, 1, 3, 4, 6]], empty=empty)
    assert (result.converged, result.inertia, len(centers)) == (True, 0, 5)


def test_a_row_without_weight_is_as_if_absent(form, random):
    X = random.normal(size=(200, 2))
    options = {"tol": 1e-4, "empty": "relocate"}
    init = np.vstack([X[:4], [[50, 50]]])
    absent, expected = fit(form, X, init, **options)
    result, centers = fit(
        form, np.vstack([X, [1e4, 1e4]]), init, weights=[1] * 200 + [0], **options
    )
    assert (centers, result.n_iter) == (expected, absent.n_iter)
    assert result.score == pytest.approx(absent.score)


def test_whole_weights_equal_repeats(form, random):
    X, weights = random.normal(size=(300, 2)), random.integers(5, size=300)
    assert fit(form, X, X[:6], weights=weights)[1] == fit(form, X.repeat(weights, axis=0), X[:6])[1]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_bad_cell_is_named(form, random, bad, dtype):
    X = random.normal(size=(5000, 2)).astype(dtype)
    X[4321, 1] = bad
    with pytest.raises(ValueError, match=f"X has {bad} in row 4321, column 1"):
        fit(form, X, X[:3], threads=3)
    with pytest.raises(ValueError, match=f"X has {bad} in row 4321, column 1"):
        assign(form(X), form(X[:3]), threads=3)
    with pytest.raises(ValueError, match=f"centers has {bad} in row 1, column 1"):
        assign(form(X[:99]), form(X[4320:4323]))


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_a_bad_weight_is_named(bad):
    with pytest.raises(ValueError, match="weight of row 2"):
        kmeans([1, 2, 3], init=[1], weights=[1, 1, bad])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_files_and_small_types_are_read_in_place(random, tmp_path, dtype):
    np.save(tmp_path / "X.npy", random.integers(256, size=(100_000, 200), dtype="u1").astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    check(X[:500], X[:30], max_iter=6)
    kmeans(X, init=X[:30], max_iter=6)  # Compiling would count as memory.
    tracemalloc.start()
    kmeans(X, init=X[:30], max_iter=6, memory="8MB", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 + 8 * len(X)


def test_more_than_two_billion_cells(compiled):
    n, d = 2**21 + 5, 1024
    X = np.zeros((n, d), np.uint8)  # Untouched pages take no memory.
    X[-3:] = [[200], [201], [205]]
    result = kmeans(X, init=[[1] * d, [150] * d], max_iter=1, memory="64MB")
    assert result.sizes.tolist() == [n - 3, 3]
    assert result.centers.tolist() == [[0] * d, [202] * d]
    assert result.inertia == 14 * d
