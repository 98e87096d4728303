"""Every engine against the oracle, on data that is rich in ties, offsets and outliers."""

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import KINDS, WEIGHTS, blobs, check, methods, near_ties
from hypothesis import given, settings
from hypothesis import strategies as st

import truemeans
from truemeans.backends.local import planner
from truemeans.backends.local.rows import LocalRows
from truemeans.core.resources import Resources


@st.composite
def problems(draw, widths, most_rows=700):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 2, 15, 17, 100, 257, most_rows]))
    d, k = draw(st.sampled_from(widths)), draw(st.sampled_from([1, 2, 7, 9, 25, 33, 70]))
    X = KINDS[draw(st.sampled_from(sorted(KINDS)))](random, n, d)
    init = X[random.integers(n, size=k)]
    if draw(st.booleans()):
        X[: n // 2] = near_ties(random, init, n // 2)
    if draw(st.integers(0, 5)) == 0:
        init[random.integers(k)] = draw(st.sampled_from([0, 1e20, -1e90]))
    X = X.astype(np.float32) if np.abs(X).max() < 1e38 and draw(st.booleans()) else X
    X[0, 0] += not float(np.abs(X).max()) > 1e-99
    rules = {
        "max_iter": draw(st.sampled_from([0, 1, 9, 9])),
        "weights": WEIGHTS[draw(st.sampled_from(["none", *sorted(WEIGHTS)]))](random, n),
        "tol": draw(st.sampled_from([0, 0, 1e-3, 0.25])),
        "empty": draw(st.sampled_from(["keep", "keep", "relocate"])),
        "threads": draw(st.integers(1, 4)),
    }
    return X, init, rules


@settings(max_examples=100)
@given(problems([1, 2, 5, 9], most_rows=300))
def test_plain(plain, problem):
    X, init, rules = problem
    assert methods(check(X, init, **rules)) == {"plain"}


@settings(max_examples=100)
@given(problems([1, 2, 5, 8, 17], most_rows=300))
def test_no_filter(unfiltered, problem):
    X, init, rules = problem
    assert methods(check(X, init, **rules)) == {"exact"}


@settings(max_examples=200)
@given(problems([1, 2, 3, 4], most_rows=4500))
def test_narrow_rows(compiled, monkeypatch, problem):
    monkeypatch.setattr(planner, "MOST_LEVELS_FOR_BOXES", 100)
    X, init, rules = problem
    assert methods(check(X, init, **rules)) == {"boxes"}


@settings(max_examples=250)
@given(problems([5, 7, 8, 9, 16, 17, 35]))
def test_wide_rows(compiled, problem):
    X, init, rules = problem
    assert methods(check(X, init, **rules)) in ({"screen"}, {"screen", "bounds"})


@pytest.mark.parametrize("kind", ["blobs", "binary", "offset", "outliers"])
@pytest.mark.parametrize("d", [20_001, 65_536])
def test_the_screen_on_very_many_columns(compiled, kind, d):
    random = np.random.default_rng(d)
    X = KINDS[kind](random, 40, d)
    X[20:] = near_ties(random, X[:5], 20)
    first, *_ = check(X, X[:5], max_iter=1).sweeps
    assert first.method == "screen"
    assert 0 < first.refereed < 1 or (kind, first.refereed) == ("outliers", 1)


def exponents_all_over(random, shape):
    return np.exp(-random.uniform(0, 700, shape))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("d", [1, 9])
def test_products_beyond_the_range_of_float64(either_engine, form, d):
    random = np.random.default_rng(0)
    X, weights = exponents_all_over(random, (300, d)), exponents_all_over(random, 300)
    X[:9] = random.random((9, d))
    result = check(X, X[:4], given=form(X), weights=weights, max_iter=4)
    assert methods(result) in ({"plain"}, {"integers"})
    X = np.array([[0.1], [0.4], [2.0**-1050]])
    check(X, X[1:], given=form(X), weights=np.array([1e-50, 1e-50, 5e-324]))


def test_products_beyond_the_range_of_float64_in_searches():
    random = np.random.default_rng(0)
    X, weights = exponents_all_over(random, (300, 3)), exponents_all_over(random, 300)
    result = truemeans.kmeans(X, 4, weights=weights, tol=0)
    check(X, result.centers, weights=weights, max_iter=1)
    assert truemeans.kmeans(X, 4, weights=weights, max_size=75).sizes.tolist() == [75] * 4


@settings(max_examples=150)
@given(problems([1, 3, 8, 17, 40], most_rows=300), st.sampled_from([0.1, 0.5, 1]), st.booleans())
def test_sparse_rows(compiled, problem, density, keeps_bounds):
    X, init, rules = problem
    kept = np.random.default_rng(0).random(X.shape) < density
    X = X * (kept | (np.abs(X) == np.abs(X).max()))
    memory = None if keeps_bounds else 0
    result = check(X, init, given=scipy.sparse.csr_array(X), memory=memory, **rules)
    assert methods(result) == {"sparse"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [2, 24])
def test_long_fits_that_prune(compiled, kind, d):
    X = KINDS[kind](np.random.default_rng(d), 3001, d)
    result = check(X, X[::40], max_iter=30)
    # Boxes keep sums for each level of the grid, and give way where the values need too many.
    pruning = "boxes" if d == 2 and kind != "specks" else "bounds"
    assert pruning in methods(result) or (kind, result.n_iter) == ("duplicates", 1)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("d", [1, 2, 4, 5, 6, 16, 130])
@pytest.mark.parametrize("offset", [0, 30, 1000])
def test_near_ties_at_every_scale(compiled, d, offset, sparse):
    """These fail if a filter's margin is too small."""
    random = np.random.default_rng(d)
    centers = random.normal(size=(30, d)) + offset * random.choice([-1, 1], (30, 1))
    X = near_ties(random, centers, 20_000 if d < 100 else 3000)
    form = scipy.sparse.csr_array(X) if sparse else X
    expected = reference.assign(X, centers)
    np.testing.assert_array_equal(truemeans.assign(form, centers), expected)
    result = truemeans.kmeans(form, init=centers, max_iter=0)
    np.testing.assert_array_equal(result.labels, expected)
    assert methods(result) == {"sparse" if sparse else "boxes" if d <= 4 else "screen"}


def test_boxes_leave_rounded_ties_to_rule_1(compiled):
    """Far from two centres, rule 1 rounds their distances alike though one is truly nearer."""
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(0.5, 2, 5000), random.uniform(0.5e8, 2e8, 5000)])
    assert methods(check(X, [[0, 0], [1, 0]], max_iter=0)) == {"boxes"}


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_bounds_follow_centres_that_move_straight_at_rows(compiled, form):
    """On a line the triangle inequality is tight, so an understated drift loses rows."""
    random = np.random.default_rng(0)
    X = random.random((6000, 1)) ** 3 * random.normal(size=40)
    result = check(X, X[:40], given=form(X), max_iter=40)
    assert result.sweeps[-1].computed < 0.5


def test_many_centres_overflow_the_referees_list(compiled):
    X = np.eye(300)[np.random.default_rng(0).integers(300, size=700)]
    assert check(X, np.eye(300)[:120], max_iter=2).sweeps[0].refereed > 0.5


@pytest.mark.parametrize("d", [3, 20])
def test_the_same_bits_for_any_order_threads_and_memory(compiled, d):
    random = np.random.default_rng(0)
    X = blobs(random, 40_001, d).astype(np.float32)
    first = check(X, X[:64], max_iter=8, threads=1)
    seen = set()
    budgets = [0, "0.5MB", "1MB", "2MB", "2.2MB", "2.6MB", "3.4MB", None]  # Narrow bands and wide.
    for threads, memory in zip([2, 1, 3, 7] * 2, budgets, strict=True):
        order = random.permutation(len(X))
        again = truemeans.kmeans(X[order], init=X[:64], max_iter=8, threads=threads, memory=memory)
        assert again.centers.tobytes() == first.centers.tobytes()
        np.testing.assert_array_equal(again.labels, first.labels[order])
        seen |= methods(again)
    assert seen >= {"screen", "boxes" if d == 3 else "bounds"}


def test_threads_that_share_one_copy_of_the_sums(compiled, monkeypatch):
    monkeypatch.setattr("truemeans.cpu.sums.means.MOST_BYTES_IN_COPIES", 0)
    X = blobs(np.random.default_rng(0), 20_000, 12)
    check(X, X[:3], max_iter=4, threads=4)
    check(X, X[:3], given=scipy.sparse.csr_array(X), max_iter=4, threads=4)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_means_of_two_rows_land_on_midpoints(either_engine, weights):
    random = np.random.default_rng(0)
    centers = 100 * random.normal(size=(200, 11))
    X = np.repeat(centers, 2, axis=0) + random.normal(size=(400, 11))
    X[::7, 3] = 1e-290
    check(X, centers, max_iter=1, weights=WEIGHTS[weights](random, 400))


def test_a_shift_equal_to_the_tolerance_stops(either_engine):
    X = [[0.0], [2.0]]  # The variance is 1, and the first shift is 1/4.
    assert check(np.array(X), [[0.5]], tol=0.25).stopped_by == "tol"
    assert check(np.array(X), [[0.5]], tol=np.nextafter(0.25, 0)).stopped_by == "unchanged"


def test_the_centres_own_rounding_counts(compiled):
    """These rows fit int16 exactly, so all of the screen's error comes from the centres."""
    random = np.random.default_rng(0)
    centers = random.uniform(-8000, 8000, (40, 6))
    centers[:, 0] = 32_000
    X = near_ties(random, centers, 50_000).round()
    X[20_000:] = 0  # Puts the frame's origin at zero.
    np.testing.assert_array_equal(truemeans.assign(X, centers), reference.assign(X, centers))


def test_a_coarse_column_does_not_force_the_exact_variance(either_engine, monkeypatch):
    random = np.random.default_rng(0)
    X = np.column_stack([2.0**55 + 8 * random.integers(2, size=900), blobs(random, 900, 2)])
    monkeypatch.delattr("truemeans.backends.dataset.Dataset.exact_variance")
    for tol in np.geomspace(1e-3, 1, 30):
        check(X, X[:8], tol=tol)


@pytest.mark.parametrize(("d", "method"), [(1, "boxes"), (12, "screen")])
def test_few_centres_get_a_filter_once_there_are_sweeps_to_repay_it(d, method, monkeypatch):
    monkeypatch.setattr("truemeans.backends.local.waiting.plain_serves", lambda *_: False)
    X = blobs(np.random.default_rng(0), 400_000 // d, d)
    assert methods(truemeans.kmeans(X, init=X[:4], max_iter=0)) == {"exact"}
    assert methods(truemeans.kmeans(X, init=X[:4], max_iter=9)) == {method}


@pytest.mark.parametrize("d", [5, 12, 70])
def test_one_pass_over_many_rows_without_a_filter(d, monkeypatch):
    monkeypatch.setattr("truemeans.backends.local.waiting.plain_serves", lambda *_: False)
    random = np.random.default_rng(d)
    X = blobs(random, 400_000 // d, d)
    X[-900:] = near_ties(random, X[:9], 900)
    assert methods(check(X, X[:9], max_iter=0)) == {"exact"}


@pytest.mark.parametrize("d", [2, 12])
def test_sweeps_that_run_on_without_python(compiled, monkeypatch, d):
    from truemeans.cpu.sums.sweeps import CompiledEngine

    run_on, made = CompiledEngine.run_on, []
    monkeypatch.setattr(
        CompiledEngine, "run_on", lambda *given: made.append(run_on(*given)) or made[-1]
    )
    X = np.random.default_rng(0).normal(size=(900, d))
    check(X, X[:9], max_iter=14)
    assert max(len(records) for _, records in made) >= 3


def test_a_sweep_after_few_centres_have_moved_scores_little_but_those(compiled):
    X = blobs(np.random.default_rng(0), 3000, 12)
    dataset, centers = LocalRows(X, None, Resources()).dataset(256, 2), X[:256].copy()
    dataset.sweep(centers)
    dataset.sweep(centers := np.r_[X[300:302], centers[2:]])
    np.testing.assert_array_equal(dataset.labels(), reference.assign(X, centers))
    assert dataset.history[-1].computed < 0.5
