"""On a real cluster of worker processes, which these tests start on loopback."""

import os
import signal
import time

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse
from distributed import Client, LocalCluster
from helpers import KINDS, WEIGHTS, assert_same, blobs

from truemeans import KMeans, assign, kmeans
from truemeans.backends.dask.part import Part
from truemeans.backends.dask.workers import WorkerGroup
from truemeans.core.resources import Resources

pytestmark = pytest.mark.xdist_group("dask")
X = blobs(np.random.default_rng(0), 6000, 7)
UNEVEN = ((1, 0, 2500, 17, 0, 3482), (3, 4))


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=3, **options) as started:
        yield started


@pytest.fixture(params=["called directly", "in a chain, by way of the scheduler"])
def client(cluster, request, monkeypatch):
    if not (is_direct := request.param == "called directly"):
        monkeypatch.setattr("truemeans.backends.dask.workers.BRANCHES", 1)
    with Client(cluster, direct_to_workers=is_direct) as connected:
        yield connected


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def held(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())


def frame_of(X):
    """Its partitions have unknown lengths, and one is empty."""
    frame = pd.DataFrame(np.insert(X, [1000] * 2000, np.nan, axis=0)).add_prefix("x")
    return dask.dataframe.from_pandas(frame, chunksize=1000).dropna()


def unknown_chunks(X):
    rows = dask.array.from_array(X, (700, -1))
    return rows[rows[:, 0] == rows[:, 0]]


FORMS = {
    "uneven": lambda X: dask.array.from_array(X, UNEVEN),
    "many": lambda X: dask.array.from_array(X, (283, -1)),
    "unknown": unknown_chunks,
    "frame": frame_of,
    "sparse": lambda X: dask.array.from_array(X, (2000, -1)).map_blocks(scipy.sparse.csr_array),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits_and_leaves_nothing(client, form):
    rows = FORMS[form](X)
    result = kmeans(rows, init=X[:30], max_iter=6)
    assert isinstance(result.labels, dask.array.Array)
    wait_until(lambda: not held(client))
    assert_same(result, kmeans(X, init=X[:30], max_iter=6))
    labels, distances = dask.compute(*assign(rows, result.centers, return_distances=True))
    np.testing.assert_array_equal(labels, result.labels)
    assert distances @ distances == pytest.approx(result.inertia)


@pytest.mark.parametrize("kind", ["binary", "duplicates", "offset", "specks", "outliers"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_hard_data_with_weights_relocation_and_tol(client, kind, metric):
    random = np.random.default_rng(1)
    rows, weights = KINDS[kind](random, 6000, 7), WEIGHTS["whole"](random, 6000)
    weights[:2501] = 0
    init = np.vstack([rows[rows.any(axis=1)][:3]] * 2)
    options = {"init": init, "metric": metric, "max_iter": 5, "tol": 1e-3, "empty": "relocate"}
    spread = dask.array.from_array(weights, 999) if kind != "offset" else weights
    result = kmeans(dask.array.from_array(rows, UNEVEN), weights=spread, **options)
    assert_same(result, kmeans(rows, weights=weights, **options))


def test_a_shift_of_exactly_tol_is_settled_in_fractions(client):
    rows = np.array([[-1.0], [1], [-1], [1]])
    result = kmeans(dask.array.from_array(rows, 1), init=[[0.5]], tol=0.25)
    assert (result.stopped_by, result.n_iter) == ("tol", 1)


@pytest.mark.parametrize("options", [{}, {"effort": "fast"}, {"init": "k-means++"}])
def test_seeding_on_rows_sorted_by_cluster(client, monkeypatch, options):
    monkeypatch.setattr("truemeans.algorithms.search.effort.EFFORTS", small_samples())
    rows = np.repeat(50 * np.eye(6, 7), 1000, axis=0) + X / 9
    assert kmeans(FORMS["uneven"](rows), 6, **options).sizes.tolist() == [1000] * 6


def small_samples():
    from truemeans.algorithms.search.effort import EFFORTS

    return {name: effort._replace(least_sample=900) for name, effort in EFFORTS.items()}


def test_a_group_that_the_sample_missed_gets_a_centre(client, monkeypatch):
    rows = X.copy()
    rows[3001:3004] += 1000
    monkeypatch.setattr(
        "truemeans.algorithms.search.effort.rows_to_search",
        lambda all_rows, *_: all_rows.fetched(np.arange(0, len(X), 5)),
    )
    assert kmeans(dask.array.from_array(rows, UNEVEN), 13).sizes.min() == 3


def test_the_estimator(client):
    rows = X.astype(np.float32)
    frame = frame_of(rows)
    model, local = (KMeans(5, init=rows[:5]).fit(each) for each in (frame, rows))
    assert (model.cluster_centers_.dtype, model.feature_names_in_[0]) == (np.float32, "x0")
    np.testing.assert_array_equal(model.cluster_centers_, local.cluster_centers_)
    np.testing.assert_array_equal(model.labels_.compute(), local.labels_)
    np.testing.assert_array_equal(model.predict(frame).compute(), local.labels_)
    np.testing.assert_array_equal(model.transform(frame).compute(), local.transform(rows))
    assert model.score(frame) == pytest.approx(local.score(rows))


def test_faults_are_named_and_leave_nothing(client, tmp_path):
    rows = X.copy()
    rows[4321, 5] = np.inf
    with pytest.raises(ValueError, match="inf in row 4321, column 5"):
        kmeans(FORMS["uneven"](rows), 3)
    with pytest.raises(ValueError, match="min_size does not work on a Dask cluster"):
        kmeans(FORMS["uneven"](X), 3, min_size=5)
    with pytest.raises(ValueError, match="labels_file does not work with Dask"):
        kmeans(FORMS["uneven"](X), 3, labels_file=tmp_path / "labels.npy")
    wait_until(lambda: not held(client))


def test_a_checkpoint(client, tmp_path):
    options = {"init": X[:9], "checkpoint": tmp_path / "state"}
    kmeans(FORMS["uneven"](X), callback=lambda step: step.n_iter == 3, **options)
    assert_same(kmeans(FORMS["uneven"](X), **options), kmeans(X, init=X[:9]))
    with pytest.raises(ValueError, match="other data"):
        kmeans(FORMS["uneven"](X + 1), **options)


def test_killing_or_adding_a_worker_changes_no_bit(client, cluster):
    def upset(step):
        if step.n_iter == 2:
            busiest, keys = max(client.has_what().items(), key=lambda entry: len(entry[1]))
            assert keys
            os.kill(client.run(os.getpid)[busiest], signal.SIGKILL)
        if step.n_iter == 4:
            cluster.scale(3)
            client.wait_for_workers(3)

    cluster.scale(2)
    wait_until(lambda: len(client.nthreads()) == 2)
    result = kmeans(dask.array.from_array(X, (500, -1)), init=X[:30], max_iter=8, callback=upset)
    assert_same(result, kmeans(X, init=X[:30], max_iter=8))
    wait_until(lambda: not held(client))


def test_a_worker_can_be_retired_during_a_fit_but_is_not_taken_for_idle(client, cluster):
    def retire(step):
        if step.n_iter == 2:
            wait_until(lambda: all(client.processing().values()))
            assert not client.sync(client.scheduler.workers_to_close)
            assert client.retire_workers([min(client.nthreads())], close_workers=True)

    cluster.scale(3)
    wait_until(lambda: len(client.nthreads()) == 3)  # An earlier test may have left more.
    rows = dask.array.from_array(X, (500, -1))
    rows = rows.map_blocks(lambda chunk: time.sleep(0.05) or chunk, meta=X[:0])  # To spread them.
    result = kmeans(rows, init=X[:30], max_iter=6, callback=retire)
    assert_same(result, kmeans(X, init=X[:30], max_iter=6))
    assert len(client.nthreads()) == 2
    cluster.scale(len(cluster.worker_spec) + 1)


def test_an_error_that_no_retry_can_cure_is_raised_at_once(client):
    calls = []

    class Counting(WorkerGroup):
        def _answers(self, *given):
            calls.append(given)
            return super()._answers(*given)

    def fail(_):
        raise OSError("no room on the disk")

    part = client.submit(Part, X, None, 0, "euclidean")
    with pytest.raises(OSError, match="no room on the disk"):
        (group := Counting(client, [part], [len(X)], Resources())).each(fail)
    group.close()
    assert len(calls) == 1


@pytest.mark.parametrize("form", ["uneven", "frame", "sparse"])
@pytest.mark.parametrize("memory", [0, "4MB"])
def test_parts_with_little_or_no_room_give_the_same_bits(client, form, memory):
    options = {"init": X[:30], "max_iter": 4, "weights": np.arange(len(X)) % 3, "metric": "cosine"}
    assert_same(kmeans(FORMS[form](X), memory=memory, **options), kmeans(X, **options))


def test_rows_that_the_caller_persisted_stay(client):
    for rows in (FORMS["many"](X).persist(), frame_of(X).persist()):
        for _ in range(2):
            assert_same(kmeans(rows, init=X[:4], max_iter=2), kmeans(X, init=X[:4], max_iter=2))
        np.testing.assert_array_equal(rows.compute(), X)


def test_some_columns_of_parquet_files_with_another_for_weights(client, tmp_path):
    frame = pd.DataFrame(X).add_prefix("x")
    dask.dataframe.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    stored = dask.dataframe.read_parquet(tmp_path)
    result = kmeans(stored[["x0", "x1"]], init=X[:4, :2], weights=stored["x2"].abs(), max_iter=3)
    assert_same(result, kmeans(X[:, :2], init=X[:4, :2], weights=abs(X[:, 2]), max_iter=3))


def test_several_starts_share_the_parts_and_leave_nothing(client):
    model = KMeans(5, init="random", n_init=3, random_state=0).fit(FORMS["uneven"](X))
    wait_until(lambda: not held(client))
    np.testing.assert_array_equal(model.labels_, reference.assign(X, model.cluster_centers_))


def test_it_equals_the_oracle(client):
    weights = np.arange(len(X)) % 3
    result = kmeans(FORMS["uneven"](X), init=X[:30], max_iter=6, weights=weights)
    assert_same(result, reference.lloyd(X, X[:30], max_iter=6, weights=weights))


def test_a_frame_with_a_column_named_chunks(client):
    frame = pd.DataFrame(blobs(np.random.default_rng(0), 300, 2), columns=["chunks", "b"])
    start, lazy = frame.to_numpy()[:3], dask.dataframe.from_pandas(frame, 3)
    labels = kmeans(lazy, init=start).labels.compute()
    assert np.array_equal(labels, kmeans(frame, init=start).labels)
    with pytest.raises(ValueError, match="centers"):
        assign(lazy, np.zeros((2, 3)))
