"""Two one-thread Dask workers on loopback, beside dask-ml and beside our own threads."""

import importlib.util
import time
from functools import partial

import numpy as np
import psutil

from benchmarks.measure import best_time, in_new_process
from benchmarks.workloads import WORKLOADS

WORKERS = 2
WIDEST_FOR_THE_PEER = 32


def _loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def _persisted(client, X, chunks):
    """Dealt out evenly, so that neither side is timed on an unlucky placement."""
    import dask.array

    workers = list(client.nthreads())
    pieces = [
        dask.array.from_delayed(
            client.scatter(piece, workers=[workers[i % WORKERS]], hash=False),
            piece.shape,
            piece.dtype,
        )
        for i, piece in enumerate(np.array_split(X, chunks))
    ]
    return dask.array.concatenate(pieces).persist()


def _report(names):
    from distributed import Client

    from truemeans import kmeans
    from truemeans.backends.dask import workers

    def fit_for(name):
        X, start = WORKLOADS[name].load()
        return X, start, partial(kmeans, init=start, max_iter=25)

    # Before the cluster starts, as even an idle one takes some of two cores.
    alone = {
        name: best_time(partial(fit, X), least_runs=4)
        for name in names
        for X, _, fit in [fit_for(name)]
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=WORKERS, **options) as client:
        for name in names:
            (X, start, fit), (threaded, expected) = fit_for(name), alone[name]
            rows = _persisted(client, X, WORKERS)
            for client.direct_to_workers in (True, False):
                seconds, result = best_time(partial(fit, rows), least_runs=6)
                assert np.array_equal(result.centers, expected.centers)
                before = _loopback_bytes()
                fit(rows)
                sent = (_loopback_bytes() - before) / len(result.sweeps)
                print(
                    f"{name}, direct_to_workers={client.direct_to_workers}: {seconds:.3f} s,"
                    f" {seconds / threaded:.2f} times our threads;"
                    f" {sent / 1e6:.2f} MB a sweep"
                )
            if X.shape[1] <= WIDEST_FOR_THE_PEER and importlib.util.find_spec("dask_ml"):
                from dask_ml.cluster import KMeans

                peer = KMeans(len(start), init=start, max_iter=25, tol=0)
                theirs = best_time(partial(peer.fit, rows))[0]
                print(f"  dask-ml: {theirs:.2f} s, {theirs / seconds:.1f}x", flush=True)
        X = np.random.default_rng(0).random((20_000, 8))
        for way, most in (("by calls", workers.MOST_WORKERS_CALLED_DIRECTLY), ("by tasks", 0)):
            workers.MOST_WORKERS_CALLED_DIRECTLY = most
            for chunks in (2, 200):
                seconds = _sweep_time(_persisted(client, X, chunks), X[:20])
                print(f"a sweep of {chunks} tiny chunks {way}: {seconds * 1e3:.1f} ms")


def _sweep_time(rows, start):
    from truemeans import kmeans

    times = []
    kmeans(rows, init=start, max_iter=30, callback=lambda _: times.append(time.perf_counter()))
    return np.median(np.diff(times))


def report(names):
    in_new_process(_report, names or ["table", "sift"])
