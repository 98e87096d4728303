"""Time one contender on one workload, in a warm process of its own."""

import importlib
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse

from benchmarks.contenders import CONTENDERS, UnsupportedError
from benchmarks.workloads import WORKLOADS

SECONDS_OF_REPEATS = 2.0
SECONDS_THAT_NEED_NO_WARM_UP = 5.0


class Measurement(NamedTuple):
    seconds: float
    peak_bytes: float
    sse: float


def best_time(call, budget=SECONDS_OF_REPEATS, least_runs=2):
    """The least time of the runs that fit in `budget` seconds, and the last answer."""
    times = []
    while len(times) < least_runs or sum(times) < budget:
        began = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - began)
        if times[-1] > SECONDS_THAT_NEED_NO_WARM_UP and len(times) >= least_runs - 1:
            break
    return min(times), answer


def sum_of_squares(X, centers, labels=None):
    """SSE in float64, to the labelled centres or else to the nearest."""
    centers = np.asarray(centers, np.float64)
    norms = (centers**2).sum(axis=1)
    step = max(1, 2**23 // max(centers.shape))
    total = 0.0
    for start in range(0, X.shape[0], step):
        rows = X[start : start + step].astype(np.float64)
        excess = norms - 2 * (rows @ centers.T)
        chosen = excess.argmin(axis=1) if labels is None else labels[start : start + step]
        total += excess[np.arange(len(chosen)), chosen].sum()
        total += ((rows.data if scipy.sparse.issparse(rows) else rows) ** 2).sum()
    return total


def status_bytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def _measure_here(job, contender, name, options):
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    X, start = workload.load()
    try:
        call = CONTENDERS[job][contender](X, start, workload.iterations, **options)
    except (UnsupportedError, ImportError):
        return None
    if contender == "truemeans":
        importlib.import_module("truemeans.cpu.jit")  # As in a warm process: NumPy serves no job.
        call()  # Loads the kernels, which would count as the fit's memory.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    seconds, answer = best_time(call)
    peak = status_bytes("VmHWM") - before
    sse = sum_of_squares(X, answer) if job == "lloyd" else sum_of_squares(X, start, answer)
    return Measurement(seconds, peak, sse)


def in_new_process(function, *arguments):
    # These hold OpenBLAS to old kernels, which would be unfair to the peers.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    # faiss bundles an OpenBLAS that takes newer processors for ones without any AVX.
    if "avx512bw" in Path("/proc/cpuinfo").read_text():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure(job, contender, name, **options):
    """A Measurement, or None if the contender is not installed, unsuited or crashes."""
    try:
        return in_new_process(_measure_here, job, contender, name, options)
    except BrokenProcessPool:
        if contender == "truemeans":
            raise
        return None
