"""From nothing but k, on the five large workloads: time against SSE, seeding, and IVF recall."""

import importlib.util
import time
import warnings
from functools import partial

import numpy as np

from benchmarks.measure import in_new_process, sum_of_squares
from benchmarks.workloads import WORKLOADS

LARGE = ["pixels", "pq", "fashion", "sift", "glosses"]
SEEDS = 3
SECONDS_FOR_MORE_SEEDS = 15
EFFORTS = ["fast", "balanced", "best"]


def ours(X, k, seed, **options):
    import truemeans

    return truemeans.kmeans(X, k, seed=seed, **options).centers


def e_means(X, k, seed):
    from faiss.contrib.e_means import NumpyEmeans

    return NumpyEmeans(X.shape[1], k, seed=seed).train(X)[0]


def faiss_defaults(X, k, seed):
    import faiss

    model = faiss.Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
    model.train(X)
    model.assign(X)
    return model.centroids


def superkmeans_defaults(X, k, seed):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X.shape[1], seed=seed)
    centers = model.train(X)
    model.assign(X, centers)
    return centers


def mini_batch(X, k, seed):
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(k, random_state=seed).fit(X).cluster_centers_


def sklearn_seeding(X, k, seed):
    from sklearn.cluster import kmeans_plusplus

    return kmeans_plusplus(X, k, random_state=seed)[0]


FITS = {
    "e-means": e_means,
    **{effort: partial(ours, effort=effort) for effort in EFFORTS},
    "faiss": faiss_defaults,
    "superkmeans": superkmeans_defaults,
    "MiniBatchKMeans": mini_batch,
}
SEEDERS = {
    "scikit-learn": sklearn_seeding,
    "truemeans": partial(ours, init="k-means++", max_iter=0),
}


def _mean_time_and_sse(fit, name):
    warnings.simplefilter("ignore")
    X, start = WORKLOADS[name].load()
    is_ours = isinstance(fit, partial)
    if is_ours and fit.keywords.get("effort") == "best":
        ours(X, len(start), 0)  # The same kernels, sooner.
    else:
        fit(X if is_ours else X[:12_000], len(start) if is_ours else 256, 0)
    times, runs = [], []
    while len(times) < SEEDS and sum(times) < SECONDS_FOR_MORE_SEEDS:
        began = time.perf_counter()
        runs.append(fit(X, len(start), len(times)))
        times.append(time.perf_counter() - began)
    # Only now, as BLAS threads spin for a while after each product.
    return np.mean(times), np.mean([sum_of_squares(X, centers) for centers in runs])


def _table(fits, names):
    """For each workload and contender, the time, and the SSE in percent above the first's."""
    table = {}
    for name in names or LARGE:
        print(f"\n{name}")
        table[name], baseline = {}, None
        for contender, fit in fits.items():
            seconds, sse = in_new_process(_mean_time_and_sse, fit, name)
            baseline = baseline or sse
            excess = 100 * (sse / baseline - 1)
            table[name][contender] = seconds, excess
            print(f"  {contender:16}{seconds:9.3f} s   SSE {sse:.6g}{excess:+8.2f}%", flush=True)
    return table


def report_seeding(names):
    _table(SEEDERS, names)


def report(names, chart=None):
    absent = [] if importlib.util.find_spec("superkmeans") else ["superkmeans"]
    table = _table({name: fit for name, fit in FITS.items() if name not in absent}, names)
    if chart:
        importlib.import_module("benchmarks.chart").draw(table, EFFORTS, chart)


def _recalls(name, k=4096, queries=2000, neighbours=10):
    import faiss

    X = WORKLOADS[name].load()[0]
    X = X[np.random.default_rng(0).permutation(len(X))]
    asked, X = X[:queries], X[queries:]
    truth = faiss.knn(asked, X, neighbours)[1]
    curves = {}
    for contender, fit in (("faiss", faiss_defaults), ("truemeans", ours)):
        quantizer = faiss.IndexFlatL2(X.shape[1])
        quantizer.add(fit(X, k, 0).astype(np.float32))
        index = faiss.IndexIVFFlat(quantizer, X.shape[1], k)
        index.add(X)
        curves[contender] = []
        for index.nprobe in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192):
            faiss.cvar.indexIVF_stats.reset()
            found = index.search(asked, neighbours)[1]
            recall = (found[:, :, None] == truth[:, None]).any(axis=1).mean()
            curves[contender].append((np.log(faiss.cvar.indexIVF_stats.ndis / queries), recall))
    return curves


def report_recall(names):
    scanned = [100, 300, 1000, 3000]
    print(f"recall@10 of an IVF index with k=4,096, after scanning {scanned} rows a query")
    for name in names or ["sift", "glosses"]:
        for contender, curve in in_new_process(_recalls, name).items():
            recalls = np.interp(np.log(scanned), *np.transpose(curve))
            print(f"{name:9}{contender:11}", *(f"{recall:.4f}" for recall in recalls), flush=True)
