"""Each method of the estimators, beside scikit-learn's."""

import importlib
import warnings

import scipy.sparse

from benchmarks.measure import best_time, in_new_process, sum_of_squares
from benchmarks.workloads import WORKLOADS

USUAL = ["contest", "small", "pixels", "table", "pq", "fashion", "sift", "news"]
ROWS_IN_A_PIECE = 100_000
MOST_CELLS_TRANSFORMED = 2**26
MOST_CELLS_IN_MINIBATCH_CENTERS = 5 * 10**6


def _times(library, name):
    """For each method, its time; and its SSE, if it is a fit that picks its own start."""
    warnings.simplefilter("ignore")
    module = importlib.import_module(library)
    if library == "truemeans":
        importlib.import_module("truemeans.cpu.jit")  # As in a warm process.
    workload = WORKLOADS[name]
    X, start = workload.load()
    k, piece, some = len(start), X[:ROWS_IN_A_PIECE], X[: MOST_CELLS_TRANSFORMED // len(start)]
    model = module.KMeans(k, init=start, max_iter=workload.iterations, tol=0)
    stream = module.MiniBatchKMeans(k, init=start, random_state=0)
    calls = {
        "fit": lambda: model.fit(X),
        "predict": lambda: model.predict(X),
        "one row": lambda row=X[:1]: model.predict(row),
        "transform": lambda: model.transform(some),
        "score": lambda: model.score(X),
        "partial_fit": lambda: stream.partial_fit(piece),
        "MiniBatch": lambda: module.MiniBatchKMeans(k, random_state=0).fit(X),
        "Bisecting": lambda: module.BisectingKMeans(k, random_state=0).fit(X),
        "KMeans(k)": lambda: module.KMeans(k, random_state=0).fit(X),
    }
    if start.size > MOST_CELLS_IN_MINIBATCH_CENTERS:
        del calls["MiniBatch"]  # scikit-learn takes minutes.
    if X.size * k > 10**9 and not scipy.sparse.issparse(X):
        del calls["KMeans(k)"]  # scikit-learn seeds for a minute; see the job `seeding`.
    found = {method: best_time(call, 0.5, least_runs=4) for method, call in calls.items()}
    return {
        method: (
            seconds,
            method[0].isupper() and sum_of_squares(X, fit.cluster_centers_, fit.labels_),
        )
        for method, (seconds, fit) in found.items()
    }


def report(names):
    for name in names or USUAL:
        ours, theirs = (
            in_new_process(_times, each, name) for each in ("truemeans", "sklearn.cluster")
        )
        print(f"\n{name}")
        for method, (seconds, sse) in ours.items():
            gap = f"   SSE {sse / theirs[method][1] - 1:+.2%}" if sse else ""
            ratio = theirs[method][0] / seconds
            print(f"  {method:12}{seconds * 1e3:11.3f} ms{ratio:8.2f}x{gap}", flush=True)
