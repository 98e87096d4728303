"""Whole processes: imports, loading kernels, and compiling them."""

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
    "truemeans.kmeans(X, init=start, max_iter=8); print(time.perf_counter() - began)"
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

    for name in ("plane", "table", "noise", "news"):
        with tempfile.TemporaryDirectory() as folder:
            seconds = float(_python("-c", COLD.format(name=name), NUMBA_CACHE_DIR=folder))
        print(f"first fit of {name} with an empty cache {seconds:.1f} s")
