"""Results, callbacks, progress and the planner's record."""

import pickle
import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import KINDS, assert_same, blobs, check, methods

import truemeans
from truemeans import assign, kmeans
from truemeans.backends.local import waiting
from truemeans.fit import options, progress

POINTS, START = [(-1, 1), (-1, 2), (-2, 1), (1, 0), (2, 0)], [(-2, 2), (3, 0)]
X = blobs(np.random.default_rng(0), 3000, 6)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "binary", "offset", "outliers"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_few_rows_against_many_centres(compiled, kind, dtype, form):
    centers = KINDS[kind](np.random.default_rng(0), 40, 300).astype(dtype)
    for X in np.split(centers[:30] * (np.arange(300) < 9), 10):
        labels, distances = assign(form(X), centers, return_distances=True)
        table = reference.distances(X, centers.astype(float))
        np.testing.assert_array_equal(labels, table.argmin(axis=1))
        np.testing.assert_allclose(distances**2, table.min(axis=1), rtol=1e-9)
    centers[33, 7] = np.nan
    with pytest.raises(ValueError, match="centers has nan in row 33, column 7"):
        assign(form(X), centers)


def test_the_result(either_engine):
    result = pickle.loads(pickle.dumps(kmeans(POINTS, 2, init=START)))
    assert result.centers.tolist() == [[-4 / 3, 4 / 3], [1.5, 0]]
    assert (result.labels.tolist(), result.sizes.tolist()) == ([0, 0, 0, 1, 1], [3, 2])
    assert (result.n_iter, result.converged, result.stopped_by) == (2, True, "unchanged")
    assert (result.inertia, result.score) == pytest.approx((11 / 6, 1 - 11 / 6 / 13.6))
    assert result.predict([(9, 9), (-9, 0)]).tolist() == [1, 0]
    assert not kmeans(POINTS, init=START, max_iter=1).converged


def test_the_score_at_its_edges(either_engine):
    assert kmeans([0.1] * 3, init=[5]).score == 1
    assert kmeans([0.1] * 3, init=[5], max_iter=0).score == 0
    assert kmeans([1, 2], init=[50], max_iter=0).score == 0


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_distances_are_euclidean_without_cancellation(either_engine, form):
    far = X + 1e9
    _, distances = assign(form(far), far[:9], return_distances=True)
    np.testing.assert_array_equal(distances, np.sqrt(reference.distances(far, far[:9]).min(axis=1)))


def test_a_callback_sees_each_update_and_can_stop_the_fit(either_engine):
    steps = []

    def watch(step):
        steps.append((step.n_iter, step.centers.tolist()))
        step.centers[:] = 0
        return step.n_iter == 3

    result = kmeans(X, init=X[:9], callback=watch)
    assert steps == [(i, reference.lloyd(X, X[:9], i).centers.tolist()) for i in (1, 2, 3)]
    assert_same(result, reference.lloyd(X, X[:9], 3)._replace(stopped_by="callback"))


def test_progress_shows_only_on_long_fits_that_someone_watches(capsys, monkeypatch):
    def shows_bar(**choices):
        kmeans(X, init=X[:9], max_iter=3, **choices)
        return "k-means" in capsys.readouterr().err

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert not shows_bar()
    assert shows_bar(progress=True)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert shows_bar()
    assert not shows_bar(progress=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    assert not shows_bar()


def test_the_engine_can_change_in_the_middle_of_a_fit(monkeypatch):
    answers = iter([True, True])
    monkeypatch.setattr(waiting, "plain_serves", lambda *_: next(answers, False))
    assert methods(check(X, X[:100], max_iter=12, tol=1e-9)) == {"plain", "screen", "bounds"}


def test_bounds_are_kept_only_while_they_pay(compiled):
    random = np.random.default_rng(0)
    clustered, noise = blobs(random, 8000, 32, count=64), random.random((8000, 8))
    last = kmeans(clustered, init=clustered[:64], max_iter=10).sweeps[-1]
    assert (last.method, last.computed < 0.2) == ("bounds", True)
    ran = [sweep.method for sweep in check(noise, noise[:24], max_iter=30).sweeps]
    assert ran[:7] == ["screen", "screen", "bounds", "bounds", "bounds", "screen", "screen"]
    assert "bounds" in ran[7:]


@pytest.mark.parametrize(
    ("d", "k", "megabytes"), [(3, 50, 3), (3, 50, 12), (40, 600, 12), (40, 600, 30)]
)
def test_memory_stays_within_the_budget(d, k, megabytes):
    rows = blobs(np.random.default_rng(0), 200_000, d)
    options = {"init": rows[:k], "max_iter": 6, "threads": 1, "memory": f"{megabytes}MB"}
    kmeans(rows, **options)
    tracemalloc.start()
    kmeans(rows, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < megabytes * 1e6 + 8 * len(rows) + 6 * 8 * k * d


def test_sizes_of_memory():
    sizes = [options.resources(None, size).memory for size in ("2GB", "1.5 kib", "64m", "100", 1e3)]
    assert sizes == [2 * 10**9, 1536, 64 * 10**6, 100, 1000]


def test_every_public_name_loads():
    assert all(getattr(truemeans, name).__name__ == name for name in truemeans.__all__)
    assert not hasattr(truemeans, "kmedoids")


def test_a_gpu_is_never_silently_done_without(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"\.\[gpu\]"):
        kmeans(POINTS, 2, device="cuda")
    with pytest.raises(ValueError, match="device must be"):
        assign(POINTS, START, device="tpu")
    assert kmeans(POINTS, init=START, device="cpu").sizes.tolist() == [3, 2]
