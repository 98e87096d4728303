"""A file that is far larger than the memory budget."""

import math
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.measure import best_time, in_new_process, status_bytes
from benchmarks.workloads import CACHE, blobs

ROWS, COLUMNS, K, ITERATIONS, BUDGET = 17_000_000, 128, 256, 25, "1GB"
ROWS_AT_ONCE, ROWS_IN_A_CHUNK = 170_000, 2048


def block_of_blobs(number):
    random, centers = np.random.default_rng(number), 0.7 * blobs(1000, COLUMNS, 1, spread=0)
    block = random.standard_normal((ROWS_AT_ONCE, COLUMNS), np.float32)
    block += centers.astype(np.float32)[random.integers(1000, size=len(block))]
    return block


def _file(rows):
    path = CACHE / f"large-{rows}.npy"
    if not path.exists():
        draft = path.with_suffix(".part")
        X = np.lib.format.open_memmap(draft, "w+", np.float32, (rows, COLUMNS))
        for number, block in enumerate(np.split(X, rows // ROWS_AT_ONCE)):
            block[:] = block_of_blobs(number)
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


def _forget(path):
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def report_streaming():
    """Run it under a hard cap of about 1.3 GB, as by `systemd-run --scope -p MemoryMax=1300M`."""
    from truemeans import kmeans
    from truemeans.core.machine import free_memory

    path, buffer = _file(ROWS), bytearray(2**24)
    print(f"{path.stat().st_size / 1e9:.1f} GB, with {free_memory() / 1e9:.1f} GB free")
    for _ in range(2):  # A virtual disk may have a cache of its own, which the first read fills.
        _forget(path)
        began = time.perf_counter()
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
        print(f"a plain read: {time.perf_counter() - began:.1f} s")
    for k in (16, K):
        marks = []

        def mark(_, marks=marks):
            marks.append((time.perf_counter(), psutil.Process().io_counters().read_bytes))

        kmeans(path, init=block_of_blobs(0)[:k], max_iter=5, memory=BUDGET, callback=mark)
        seconds, read = np.median(np.diff(marks, axis=0), axis=0)
        print(f"k={k}: a sweep takes {seconds:.1f} s, and reads {read / 1e9:.1f} GB", flush=True)
    began = time.perf_counter()
    sweeps = len(kmeans(path, K, memory=BUDGET).sweeps)
    print(f"from k={K} alone: {time.perf_counter() - began:.0f} s, {sweeps} sweeps")


def report_sources():
    """What going back to the source for the rows that move would cost, beside keeping a copy."""
    import h5py
    import polars as pl
    import zarr

    from truemeans import assign, kmeans
    from truemeans.io import inputs

    X, steps = np.load(_file(ROWS // 10)), []
    kmeans(X, init=X[:K], max_iter=ITERATIONS, callback=lambda step: steps.append(step.centers))
    moved = np.flatnonzero(assign(X, steps[-2]) != assign(X, steps[-1]))
    share = len(np.unique(moved // ROWS_IN_A_CHUNK)) / math.ceil(len(X) / ROWS_IN_A_CHUNK)
    print(
        f"the last sweep moves {len(moved) / len(X):.2%} of the rows, in {share:.0%} of the chunks"
    )
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, h5py.File(f"{folder}/h5", "w") as file:
        pl.DataFrame({"vector": X}).write_parquet(f"{folder}/p", row_group_size=ROWS_IN_A_CHUNK)
        chunked = {"data": X, "chunks": (ROWS_IN_A_CHUNK, COLUMNS)}
        sources = {
            "Parquet": f"{folder}/p",
            "HDF5": file.create_dataset("X", **chunked),
            "Zarr": zarr.create_array(f"{folder}/z", **chunked),
        }
        for name, source in sources.items():
            reading = best_time(lambda s=source: sum(map(len, inputs.row_blocks(s, "X", 10**9))))[0]
            fit = best_time(
                partial(kmeans, source, init=X[:K], max_iter=ITERATIONS, memory=BUDGET)
            )[0]
            print(
                f"{name}: the fit takes {fit:.1f} s with its copy; reading the source for each"
                f" sweep would add {share * reading * ITERATIONS:.1f} s",
                flush=True,
            )
