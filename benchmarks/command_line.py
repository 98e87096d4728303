"""The command line, as whole processes, beside the usual pandas and scikit-learn script."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import truemeans
from benchmarks.workloads import WORKLOADS

PENGUINS = Path(__file__).parents[1] / "examples/penguins.csv"
OURS = [sys.executable, "-m", "truemeans"]
USUAL = """
import pandas as pd
from sklearn.cluster import KMeans
frame = pd.read_csv("in.csv")
frame["cluster"] = KMeans(8, random_state=0).fit_predict(frame)
frame.to_csv("out.csv", index=False)
"""
PREPARING = USUAL.replace(
    "fit_predict(frame)", "fit_predict((frame.fillna(frame.median()) - frame.mean()) / frame.std())"
)
# A child starts with its parent's peak memory, so a small parent stands between.
PEAK = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def _report(label, command, folder, runs, **settings):
    def run():
        words = [sys.executable, "-c", PEAK, *command]
        printed = subprocess.check_output(words, cwd=folder, env={**os.environ, **settings})
        return tuple(map(float, printed.split()))

    seconds, megabytes = min(run() for _ in range(runs))
    print(f"{label:44}{seconds:8.2f} s{megabytes:8.0f} MB", flush=True)


def report():
    compileall.compile_dir(Path(truemeans.__file__).parent, quiet=1)
    X = WORKLOADS["table"].load()[0]
    fit = [*OURS, "fit", "in.csv", "-k", "8"]
    with tempfile.TemporaryDirectory() as folder:
        _report("--help", [*OURS, "--help"], folder, 5)
        penguins = [*OURS, "fit", PENGUINS, "-k", "3"]
        _report("penguins, with no kernel cached", penguins, folder, 1, NUMBA_CACHE_DIR=folder)
        _report("penguins again", penguins, folder, 3, NUMBA_CACHE_DIR=folder)
        for label, decimals in (("all digits", None), ("three decimals", 3)):
            pl.DataFrame(X).write_csv(Path(folder, "in.csv"), float_precision=decimals)
            _report(f"1M x 20 with {label}: truemeans", [*fit, "-o", "out.csv"], folder, 3)
            _report(f"1M x 20 with {label}: the script", [sys.executable, "-c", USUAL], folder, 2)
        _report("the same to a picture", [*fit, "--plot", "out.png"], folder, 2)
        # Skewed amounts in mixed units, with gaps, so that every step of the recipe has work.
        messy = np.exp(X / X.std()) * np.geomspace(1, 1e4, X.shape[1])
        messy[np.random.default_rng(0).random(X.shape) < 0.01] = np.nan
        frame = pl.DataFrame(messy, nan_to_null=True).fill_nan(None)
        for copies, runs in ((1, 2), (10, 1)):
            pl.concat([frame] * copies).write_csv(Path(folder, "in.csv"), float_precision=3)
            label = f"{copies}M x 20, messy"
            _report(f"{label}: truemeans", [*fit, "-o", "out.csv"], folder, runs)
            _report(f"{label}: the script", [sys.executable, "-c", PREPARING], folder, 1)
