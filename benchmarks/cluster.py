"""One-thread Dask workers on loopback: beside our own threads and dask-ml, and beyond memory."""

import importlib.util
import time
from functools import partial

import numpy as np
import psutil

from benchmarks.large import COLUMNS, ROWS_AT_ONCE, block_of_blobs
from benchmarks.measure import best_time, in_new_process, status_bytes
from benchmarks.workloads import WORKLOADS

WORKERS = 2
OPTIONS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
WIDEST_FOR_THE_PEER = 32
# The workers, the limit of each, the chunks of 87 MB, k, and whether the caller has persisted them.
LIMITED = {
    "1.5 GB on one worker": (1, 1e9, 17, 256, False),
    "0.5 GB with k=2,000": (1, 1.5e9, 6, 2000, False),
    "four times the memory": (2, 1e9, 92, 256, False),
    "the same, persisted": (2, 1e9, 92, 256, True),
}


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

    def fit_for(name):
        X, start = WORKLOADS[name].load()
        return X, start, partial(kmeans, init=start, max_iter=25)

    # Before the cluster starts, as even an idle one takes some of two cores.
    alone = {
        name: best_time(partial(fit, X), least_runs=4)
        for name in names
        for X, _, fit in [fit_for(name)]
    }
    with Client(n_workers=WORKERS, **OPTIONS) as client:
        for name in names:
            (X, start, fit), (threaded, expected) = fit_for(name), alone[name]
            rows = _persisted(client, X, WORKERS)
            seconds, result = best_time(partial(fit, rows), least_runs=6)
            assert np.array_equal(result.centers, expected.centers)
            before = _loopback_bytes()
            fit(rows)
            sent = (_loopback_bytes() - before) / len(result.sweeps)
            print(
                f"{name}: {seconds:.3f} s, {seconds / threaded:.2f} times our threads;"
                f" {sent / 1e6:.2f} MB a sweep"
            )
            if X.shape[1] <= WIDEST_FOR_THE_PEER and importlib.util.find_spec("dask_ml"):
                from dask_ml.cluster import KMeans

                peer = KMeans(len(start), init=start, max_iter=25, tol=0)
                theirs = best_time(partial(peer.fit, rows))[0]
                print(f"  dask-ml: {theirs:.2f} s, {theirs / seconds:.1f}x", flush=True)
        X = np.random.default_rng(0).random((20_000, 8))
        for chunks in (2, 200):
            seconds = np.median(
                _sweep_times(_persisted(client, X, chunks), init=X[:20], max_iter=30)[0]
            )
            print(f"a sweep of {chunks} tiny chunks: {seconds * 1e3:.1f} ms")


def _sweep_times(rows, **options):
    from truemeans import kmeans

    times = []
    result = kmeans(rows, callback=lambda _: times.append(time.perf_counter()), **options)
    return np.diff(times), result


def _report_limited(name):
    import dask.array
    from distributed import Client

    workers, limit, chunks, k, is_persisted = LIMITED[name]
    shape, start = (ROWS_AT_ONCE, COLUMNS), block_of_blobs(0)[:k]
    make = dask.delayed(block_of_blobs)
    rows = dask.array.concatenate(
        [dask.array.from_delayed(make(number), shape, np.float32) for number in range(chunks)]
    )
    with Client(n_workers=workers, memory_limit=limit, **OPTIONS) as client:
        addresses, sums = set(client.nthreads()), ""
        if is_persisted:
            rows = rows.persist()
            sums = f"; X.sum(0) takes {best_time(rows.sum(0).compute, least_runs=3)[0]:.1f} s"
        began = time.perf_counter()
        times, result = _sweep_times(rows, init=start, max_iter=25 if chunks > 20 else 8)
        seconds = time.perf_counter() - began
        peak = max(client.run(status_bytes, "VmHWM").values())
        log = [str(entry) for each in client.get_worker_logs().values() for entry in each]
        print(
            f"{name}: {seconds:.0f} s; a sweep takes {times.min():.1f} to {times.max():.1f} s, in"
            f" the median {np.median(times):.1f}{sums}; workers peak at {peak / limit:.0%} of the"
            f" limit; {len(addresses - set(client.nthreads()))} restarts,"
            f" {sum('Pausing' in entry for entry in log)} pauses; SSE {result.inertia:.10g}",
            flush=True,
        )


def report(names):
    in_new_process(_report, names or ["table", "sift", "glosses", "tenfold"])


def report_spilling():
    for name in LIMITED:
        in_new_process(_report_limited, name)
