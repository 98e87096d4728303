"""Whole processes: imports, loading kernels, and compiling them."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import best_time
from benchmarks.workloads import CACHE, WORKLOADS

LOAD = "import numpy as np; X = np.load({path!r}); "
OURS = "import truemeans; truemeans.kmeans(X, init=X[:8], max_iter=25)"
THEIRS = "from sklearn.cluster import KMeans; KMeans(8, init=X[:8], max_iter=25, tol=0).fit(X)"
COLD = (
    "import time, truemeans; from benchmarks.workloads import WORKLOADS;"
    "X, start = WORKLOADS[{name!r}].load(); began = time.perf_counter();"
    "truemeans.kmeans({arguments}); print(time.perf_counter() - began)"
)
SMALL = (
    "import time, numpy as np; from truemeans import *; from sklearn.datasets import make_blobs;"
    "X = make_blobs(2000, 20, centers=30, random_state=0)[0]; began = time.perf_counter();"
    "{}; print(time.perf_counter() - began)"
)
SMALL_JOBS = (
    "KMeans(3).fit(X[:150, :4])",
    "KMeans(10).fit(X).transform(X)",
    "kmeans(X.astype('f2'), 10, metric='cosine', weights=X[:, 0] ** 2)",
    "kmeans(X, 10, effort='best')",
    "MiniBatchKMeans(10).fit(X)",
    "BisectingKMeans(10).fit(X)",
    "choose_k(X, range(2, 11))",
    "fit_table(X, 10)",
    "kmeans(X[:, 0], 10)",
    "kmeans(X, 10, max_size=220)",
    "kmeans(X, 20)",
)
FIRST_FITS = ("X, init=start, max_iter=8", "X, len(start)")
ONE_ROW = (
    "import timeit, numpy as np, truemeans; C = np.random.default_rng(0).random((100, 20));"
    "print(min(timeit.repeat(lambda: truemeans.assign(C[:1], C), number=100, repeat={})) / 100)"
)


def _python(*arguments, **settings):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **settings}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, check=True, capture_output=True).stdout


def _seconds(*arguments, **settings):
    return best_time(lambda: _python(*arguments, **settings), least_runs=5)[0]


def report():
    with tempfile.TemporaryDirectory() as folder:
        points, start = WORKLOADS["contest"].load()
        with (problem := Path(folder, "problem.txt")).open("w") as file:
            for block in (points, start):
                np.savetxt(file, block, header=str(len(block)), comments="")
        ours = _seconds("-m", "truemeans", "contest", problem, NUMBA_CACHE_DIR=folder)
        bare = _seconds("-c", "import numpy")
        print(f"truemeans contest {ours:.3f} s, import numpy {bare:.3f} s: {ours / bare:.2f} of it")

    WORKLOADS["table"].load()
    load = LOAD.format(path=str(CACHE / "table.npy"))
    ours, theirs = (_seconds("-c", load + script) for script in (OURS, THEIRS))
    print(f"load and cluster table {ours:.2f} s, scikit-learn {theirs:.2f} s: {theirs / ours:.1f}x")

    early, warm = (float(_python("-c", ONE_ROW.format(repeats))) * 1e6 for repeats in (5, 500))
    print(f"assign of one row against 100 x 20: {early:.0f} us at first, {warm:.0f} us once warm")

    for job in SMALL_JOBS:
        with tempfile.TemporaryDirectory() as folder:
            seconds = float(_python("-c", SMALL.format(job), NUMBA_CACHE_DIR=folder))
        print(f"{job} on 2,000 x 20, with an empty cache: {seconds:.2f} s", flush=True)

    for name, arguments in itertools.product(("plane", "table", "pq", "news"), FIRST_FITS):
        script = COLD.format(name=name, arguments=arguments)
        with tempfile.TemporaryDirectory() as folder:
            seconds = float(_python("-c", script, NUMBA_CACHE_DIR=folder))
        print(f"kmeans({arguments}) on {name}, with an empty cache: {seconds:.1f} s")
