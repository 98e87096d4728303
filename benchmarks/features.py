"""Cosine, batches, several nearest centres and size limits."""

import time
from functools import partial

import numpy as np

from benchmarks.measure import best_time, in_new_process, sum_of_squares
from benchmarks.workloads import WORKLOADS

SLICES, CODES, ITERATIONS = 48, 256, 25
SMALL = ["contest", "survey", "small"]
TOPS = (2, 8, 32)


def report_cosine(names):
    from truemeans import kmeans

    for name in names or ["pq", "fashion", "sift", "glosses", "news"]:
        X, start = WORKLOADS[name].load()
        euclidean, cosine = (
            best_time(partial(kmeans, X, init=start, max_iter=ITERATIONS, metric=metric))[0]
            for metric in ("euclidean", "cosine")
        )
        print(f"{name:10}{cosine:8.3f} s{cosine / euclidean:7.2f} times the Euclidean time")


def _our_codebooks(X):
    from truemeans import kmeans_batch

    slices = X.reshape(len(X), SLICES, -1).transpose(1, 0, 2)
    return kmeans_batch(slices, CODES, init="random", max_iter=ITERATIONS, tol=0).centers


def _faiss_codebooks(X):
    import faiss

    quantizer = faiss.ProductQuantizer(X.shape[1], SLICES, 8)
    quantizer.cp.niter, quantizer.cp.max_points_per_centroid = ITERATIONS, len(X)
    quantizer.train(X)
    return faiss.vector_to_array(quantizer.centroids).reshape(SLICES, CODES, -1)


def _time_codebooks(train):
    X = WORKLOADS["glosses"].load()[0]
    train(X[:10_000])
    seconds, codebooks = best_time(partial(train, X))
    return seconds, sum(map(sum_of_squares, np.hsplit(X, SLICES), codebooks))


def report_batch():
    for name, train in (("truemeans", _our_codebooks), ("faiss", _faiss_codebooks)):
        seconds, sse = in_new_process(_time_codebooks, train)
        print(f"{name:10}{seconds:8.3f} s   SSE {sse:.6g}", flush=True)


def _our_nearest(X, centers, top):
    from truemeans import assign

    return assign(X, centers, top=top)


def _faiss_nearest(X, centers, top):
    import faiss

    return faiss.knn(X, centers, top)


def _time_nearest(search, name):
    X, centers = (np.ascontiguousarray(each, np.float32) for each in WORKLOADS[name].load())
    return [best_time(partial(search, X, centers, top), 1)[0] for top in TOPS]


def report_nearest(names):
    for name in names or ["pq", "fashion", "sift", "glosses", "embeddings"]:
        ours, theirs = (
            in_new_process(_time_nearest, each, name) for each in (_our_nearest, _faiss_nearest)
        )
        each = zip(TOPS, ours, theirs, strict=True)
        cells = (f"   top={top}: {own:6.3f} s{peer / own:6.2f}x" for top, own, peer in each)
        print(f"{name:10}{''.join(cells)}", flush=True)


def _report_limited(label, fit, seeds):
    began = time.perf_counter()
    inertias = [fit(seed) for seed in range(seeds)]
    seconds = (time.perf_counter() - began) / seeds
    print(f"  {label:32}{seconds:8.2f} s   SSE {np.mean(inertias):,.0f}", flush=True)


def _report_small_limited(folder, ours, constrained):
    print("Sizes within a tenth of equal: our speed and SSE over the peer's; three seeds")
    tables = {name: (WORKLOADS[name].load()[0], WORKLOADS[name].k) for name in SMALL}
    for name, k in (("pima", 5), ("u1060", 10)):
        tables[name] = np.load(folder / f"optimum/{name}.npz")["X"].astype(float), k
    for name, (X, k) in tables.items():
        least, most, cells = int(0.9 * len(X) / k), int(1.1 * len(X) / k) + 1, []
        fits = [partial(ours, X, k, least, most, "balanced", seed) for seed in range(3)]
        seconds, sse = np.mean([best_time(fit, 0.1) for fit in fits], axis=0)
        for starts in (1, 10):
            peer = partial(constrained, k, size_min=least, size_max=most, n_init=starts)
            runs = [best_time(partial(peer(random_state=seed).fit, X), 0, 1) for seed in range(3)]
            theirs = np.mean([(taken, model.inertia_) for taken, model in runs], axis=0)
            cells.append(f"n_init={starts}:{theirs[0] / seconds:6.1f}x{sse / theirs[1] - 1:+7.2%}")
        print(f"  {name:10}{seconds * 1e3:7.1f} ms  ", *cells, sep="  ", flush=True)


def report_sizes(folder):
    from k_means_constrained import KMeansConstrained

    from truemeans import kmeans

    def ours(X, k, least, most, effort, seed):
        return kmeans(X, k, min_size=least, max_size=most, effort=effort, seed=seed).inertia

    letter = np.load(folder / "optimum/letter.npz")["X"].astype(float)
    print("letter, k=26, sizes from 700 to 800; means over three seeds")
    ours(letter, 26, 700, 800, "balanced", 0)
    for effort in ("fast", "balanced"):
        _report_limited(effort, partial(ours, letter, 26, 700, 800, effort), 3)
    peer = partial(KMeansConstrained, 26, size_min=700, size_max=800, n_init=1)
    _report_limited(
        "k-means-constrained, n_init=1",
        lambda seed: peer(random_state=seed).fit(letter).inertia_,
        3,
    )
    _report_small_limited(folder, ours, KMeansConstrained)
    print("1M rows, k=100, equal sizes")
    for name in ("plane", "table"):
        _report_limited(
            name, partial(ours, WORKLOADS[name].load()[0], 100, 10**4, 10**4, "balanced"), 1
        )
