"""The same jobs through each interface, beside what a user of scikit-learn would write."""

import importlib
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse

from benchmarks.measure import best_time, in_new_process
from benchmarks.workloads import UNTUNED, WORKLOADS

KS = range(2, 11)
MOST_CELLS_IN_TEXT = 2 * 10**7
MOST_CELLS_CHOSEN_FROM = 2 * 10**7
MOST_ROWS_LIMITED = 10_000
SCRIPT = """
import sys, pandas as pd
from sklearn.cluster import KMeans
frame = getattr(pd, f"read_{sys.argv[1]}")(f"rows.{sys.argv[1]}")
frame["cluster"] = KMeans(int(sys.argv[2]), random_state=0).fit_predict(frame)
getattr(frame, f"to_{sys.argv[1]}")(f"out.{sys.argv[1]}", index=False)
"""


def _python(folder, *words):
    subprocess.run([sys.executable, *map(str, words)], cwd=folder, check=True, capture_output=True)


def _ours(X, start, weights, folder):
    from truemeans import choose_k, kmeans

    importlib.import_module("truemeans.cpu.jit")  # As in a warm process.
    k, size = len(start), X.shape[0] // len(start)

    def fit(rows, **options):
        return kmeans(rows, init=start, max_iter=25, **options)

    def command(kind):
        words = ["fit", f"rows.{kind}", "-k", k, "-o", f"out.{kind}", "--no-standardize"]
        _python(folder, "-m", "truemeans", *words)

    return fit, {
        "weights": lambda: fit(X, weights=weights),
        "cosine": lambda: fit(X, metric="cosine"),
        "k-means++": lambda: kmeans(X, k, init="k-means++", max_iter=1),
        "choose_k": lambda: choose_k(X, KS),
        "size limits": lambda: kmeans(X, k, min_size=size * 9 // 10, max_size=size * 11 // 10),
        ".npy": lambda: fit(folder / "rows.npy"),
        "Parquet": lambda: fit(folder / "rows.parquet"),
        "fit, CSV": lambda: command("csv"),
        "fit, Parquet": lambda: command("parquet"),
    }


def _theirs(X, start, weights, folder):
    from k_means_constrained import KMeansConstrained
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score
    from sklearn.preprocessing import normalize

    k, size = len(start), X.shape[0] // len(start)
    limited = KMeansConstrained(k, size * 9 // 10, size * 11 // 10, n_init=1, random_state=0)

    def fit(rows, init=start, **options):
        return KMeans(k, init=init, max_iter=25, tol=0).fit(rows, **options)

    def silhouette(count):
        labels = KMeans(count, random_state=0).fit_predict(X)
        return silhouette_score(X, labels, sample_size=2000, random_state=0)

    return fit, {
        "weights": lambda: fit(X, sample_weight=weights),
        "cosine": lambda: fit(normalize(X), normalize(start)),
        "k-means++": lambda: KMeans(k, max_iter=1, random_state=0).fit(X),
        "choose_k": lambda: max(KS, key=silhouette),
        "size limits": lambda: limited.fit(X),
        ".npy": lambda: fit(np.load(folder / "rows.npy")),
        "Parquet": lambda: fit(pd.read_parquet(folder / "rows.parquet")),
        "fit, CSV": lambda: _python(folder, "-c", SCRIPT, "csv", k),
        "fit, Parquet": lambda: _python(folder, "-c", SCRIPT, "parquet", k),
    }


def _jobs_for(X):
    jobs = ["weights", "cosine", "k-means++"] + ["choose_k"] * (X.size <= MOST_CELLS_CHOSEN_FROM)
    if scipy.sparse.issparse(X):
        return jobs
    jobs += ["size limits"] * (len(X) <= MOST_ROWS_LIMITED) + ["frame", ".npy", "Parquet"]
    return jobs + ["fit, CSV", "fit, Parquet"] * (X.size <= MOST_CELLS_IN_TEXT)


def _times(side, name, folder):
    warnings.simplefilter("ignore")
    X, start = WORKLOADS[name].load()
    fit, calls = side(X, start, np.random.default_rng(2).lognormal(size=X.shape[0]), folder)
    if not scipy.sparse.issparse(X):
        frame = pd.DataFrame(X)
        calls["frame"] = lambda: fit(frame)
    runs = 3 if side is _ours else 2  # Our first may compile.
    return {job: best_time(calls[job], 0.5, runs)[0] for job in _jobs_for(X)}


def _write_files(X, folder):
    np.save(folder / "rows.npy", X)
    pl.DataFrame(X).write_parquet(folder / "rows.parquet")
    if X.size <= MOST_CELLS_IN_TEXT:
        pl.DataFrame(X).write_csv(folder / "rows.csv", float_precision=4)


def report(names):
    for name in names or UNTUNED:
        with tempfile.TemporaryDirectory() as place:
            if not scipy.sparse.issparse(X := WORKLOADS[name].load()[0]):
                _write_files(X, Path(place))
            del X
            ours, theirs = (
                in_new_process(_times, side, name, Path(place)) for side in (_ours, _theirs)
            )
        print(f"\n{name}")
        for job, seconds in ours.items():
            print(f"  {job:14}{seconds * 1e3:11.3f} ms{theirs[job] / seconds:8.2f}x", flush=True)
