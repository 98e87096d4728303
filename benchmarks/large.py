"""A file that is far larger than the memory budget."""

import math
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import in_new_process, status_bytes
from benchmarks.workloads import CACHE, blobs

ROWS, COLUMNS, K, ITERATIONS, BUDGET = 17_000_000, 128, 256, 25, "1GB"
ROWS_AT_ONCE = 170_000


def _file(rows):
    path = CACHE / f"large-{rows}.npy"
    if not path.exists():
        draft = path.with_suffix(".part")
        X = np.lib.format.open_memmap(draft, "w+", np.float32, (rows, COLUMNS))
        random, centers = np.random.default_rng(0), 0.7 * blobs(1000, COLUMNS, 1, spread=0)
        for start in range(0, rows, ROWS_AT_ONCE):
            block = random.standard_normal((ROWS_AT_ONCE, COLUMNS), np.float32)
            X[start : start + ROWS_AT_ONCE] = (
                block + centers[random.integers(1000, size=len(block))]
            )
        X.flush()
        draft.rename(path)
    return path


def _fit(path, form):
    """The time, the peak resident memory beyond the interpreter's, and the result."""
    from truemeans import kmeans

    start = np.array(np.load(path, mmap_mode="r")[:100_000])
    kmeans(start, init=start[:K], max_iter=9)
    kmeans(start, K, max_iter=1)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    X = np.load(path) if form == "in memory" else path
    options = {} if form == "in memory" else {"memory": BUDGET}
    options |= {"k": K} if form == "from k" else {"init": start[:K], "max_iter": ITERATIONS}
    began = time.perf_counter()
    result = kmeans(X, **options)
    seconds, peak = time.perf_counter() - began, status_bytes("VmHWM") - before
    return seconds, peak, result.centers, result.inertia, len(result.sweeps)


def report():
    for rows in (ROWS // 10, ROWS):
        path, expected = _file(rows), None
        print(
            f"\n{rows:,} x {COLUMNS} float32: {path.stat().st_size / 1e9:.1f} GB,"
            f" 2^{math.log2(rows * COLUMNS):.2f} cells"
        )
        for form in ("in memory", "from the file", "from k"):
            with path.open("rb") as file:  # Into the page cache.
                while file.read(2**24):
                    pass
            seconds, peak, centers, inertia, sweeps = in_new_process(_fit, path, form)
            expected = centers if expected is None else expected
            same = "; the same bits" * (
                form == "from the file" and np.array_equal(centers, expected)
            )
            print(
                f"  {form:14}{seconds:7.2f} s{peak / 1e6:7.0f} MB;"
                f" {sweeps} sweeps; SSE {inertia:.6g}{same}",
                flush=True,
            )
