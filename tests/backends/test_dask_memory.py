"""What a worker holds, and a fit on far more rows than it can."""

import sys
import tracemalloc

import dask.array
import numpy as np
import pytest
import scipy.sparse
from distributed import Client
from helpers import blobs

from truemeans import kmeans
from truemeans.backends.dask.part import Job, Part, Room
from truemeans.cpu.sums.limbs import DataRange

LIMIT = 500 * 10**6


def repeated_chunk(_=None):
    return np.tile(blobs(np.random.default_rng(0), 1000, 64), (50, 1))


def test_rows_of_four_times_a_workers_limit():
    """Repeating rows moves no mean, so a small fit tells the right bits."""
    rows = repeated_chunk()
    count = -(-4 * LIMIT // rows.nbytes)
    chunks = (dask.delayed(repeated_chunk)(number) for number in range(count))
    X = dask.array.concatenate([dask.array.from_delayed(c, rows.shape, float) for c in chunks])
    options = {"init": rows[:30], "max_iter": 5}
    expected = kmeans(rows, **options)  # It also leaves the kernels in the cache.
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, memory_limit=LIMIT, **place) as client:
        workers, spilled = client.nthreads(), []

        def look(_):
            spilled.extend(client.run(lambda dask_worker: len(dask_worker.data.slow)).values())

        result = kmeans(X, callback=look, **options)
        assert client.nthreads() == workers
    np.testing.assert_array_equal(result.centers, expected.centers)
    np.testing.assert_array_equal(result.sizes, expected.sizes * count)
    assert not any(spilled[1:]), "later sweeps should find every part in files of its own"


@pytest.mark.parametrize(
    ("d", "k", "memory", "is_sparse"),
    [
        (64, 300, 1e8, False),
        (64, 300, 4e6, False),
        (3, 40, 1e8, False),
        (400, 600, 1e8, False),
        (900, 50, 1e8, True),
    ],
)
def test_a_part_tells_its_true_size_and_keeps_to_its_room(tmp_path, d, k, memory, is_sparse):
    def swept_part():
        X = blobs(np.random.default_rng(0), 10**6 // (d + 10), d)
        X = X * (abs(X) > np.quantile(abs(X), 0.95)) if is_sparse else X
        part, centers = (
            Part(scipy.sparse.csr_array(X) if is_sparse else X, None, 0, "euclidean"),
            X[:k],
        )
        for sweep in range(5):
            with part.given(Room(int(memory), 1, str(tmp_path), 0)):
                part.sweep(
                    Job(DataRange(part.survey()[0], part.n, None), 20), centers * 0.99**sweep
                )
        return part

    swept_part()  # Whatever is loaded once.
    tracemalloc.start()
    part = swept_part()
    held = tracemalloc.get_traced_memory()[0] - 8 * k * d  # All parts share the centres.
    tracemalloc.stop()
    assert 0.9 * held < sys.getsizeof(part) < min(1.3 * held + 1e6, 1.1 * memory)
