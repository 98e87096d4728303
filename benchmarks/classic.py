"""From nothing but k, on the classic sets, and on one column.

The sets state no licence, so they are read from a folder: `optimum/NAME.npz` and `planted/NAME.npz`
with the rows under X and planted labels under y, and `optimum/best_known.csv` (dataset, k, sse).
"""

import csv
import time
import warnings
from functools import partial

import numpy as np

from benchmarks.measure import best_time, in_new_process, sum_of_squares
from benchmarks.seeded import EFFORTS, SEEDS, ours

PLANTED_SEEDS = 30


def sklearn_fit(X, k, seed, n_init=1):
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=n_init, random_state=seed).fit(X).cluster_centers_


FITS = {
    **{effort: partial(ours, effort=effort) for effort in EFFORTS},
    "scikit-learn": sklearn_fit,
    "n_init=10": partial(sklearn_fit, n_init=10),
}


def _gaps(fit, folder):
    warnings.simplefilter("ignore")
    gaps, seconds = [], 0.0
    with (folder / "optimum/best_known.csv").open() as file:
        problems = list(csv.DictReader(file))
    for problem in problems:
        X = np.load(folder / f"optimum/{problem['dataset']}.npz")["X"].astype(np.float64)
        X, k = np.ascontiguousarray(X), int(problem["k"])
        (partial(fit, n_init=1) if "n_init" in getattr(fit, "keywords", ()) else fit)(X, k, SEEDS)
        for seed in range(SEEDS):
            began = time.perf_counter()
            centers = fit(X, k, seed)
            seconds += (time.perf_counter() - began) / SEEDS
            cost = sum_of_squares(X, centers)
            gaps.append(100 * max(0, cost / float(problem["sse"]) - 1))
    return np.mean(gaps), max(gaps), seconds


def report_optimum(folder):
    print(f"{'':14}{'mean gap':>10}{'worst':>9}{'total time':>12}")
    for contender, fit in FITS.items():
        mean, worst, seconds = in_new_process(_gaps, fit, folder)
        print(f"{contender:14}{mean:9.3f}%{worst:8.2f}%{seconds:10.2f} s", flush=True)


def report_planted(folder):
    """A run finds every cluster if its centres and the true ones pair off as nearest."""
    from truemeans import assign, choose_k

    for path in sorted((folder / "planted").glob("*.npz")):
        X, planted = np.load(path)["X"], np.load(path)["y"]
        truth = np.array([X[planted == label].mean(axis=0) for label in np.unique(planted)])
        k = len(truth)
        runs = (ours(X, k, seed) for seed in range(PLANTED_SEEDS))
        found = sum(
            len(set(assign(run, truth))) == len(set(assign(truth, run))) == k for run in runs
        )
        suggested = choose_k(X, range(2, 2 * k + 1)).k
        print(
            f"{path.stem:10} k={k:<4} found in {found}/{PLANTED_SEEDS} runs; choose_k {suggested}"
        )


def report_one_column():
    import ckmeans

    values = np.random.default_rng(0).standard_t(3, 10**6)
    fits = {
        "truemeans": lambda: ours(values, 16, 0),
        "ckmeans": lambda: [[run.mean()] for run in ckmeans.ckmeans(values, 16)],
    }
    for contender, fit in fits.items():
        seconds, centers = best_time(fit, least_runs=4)
        print(
            f"{contender:10}{seconds:7.3f} s   SSE {sum_of_squares(values[:, None], centers):.12g}"
        )
