"""Looks for cliffs: many shapes, dtypes and awkward kinds of data, beside scikit-learn."""

import importlib
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.contenders import CONTENDERS
from benchmarks.measure import best_time, in_new_process
from benchmarks.workloads import blobs, starting_rows

ITERATIONS = 10
FILL_VALUE = 9.97e36


def _with(X, index, value):
    X[index] = value
    return X


def _clustered(random, n, d):
    return blobs(n, d, 30, spread=1.5, seed=random)


KINDS = {
    "blobs": _clustered,
    "uniform": lambda random, n, d: random.random((n, d)),
    "outlier": lambda random, n, d: _with(_clustered(random, n, d), n // 3, 1e9),
    "fill-rows": lambda r, n, d: _with(_clustered(r, n, d), r.random(n) < 0.02, FILL_VALUE),
    "fill-cells": lambda r, n, d: _with(_clustered(r, n, d), r.random((n, d)) < 0.002, FILL_VALUE),
    "tiny-cell": lambda random, n, d: _with(_clustered(random, n, d), (n // 3, 0), 1e-290),
    "units": lambda random, n, d: _clustered(random, n, d) * np.geomspace(1e6, 1e-3, d),
    "one-unit": lambda random, n, d: _clustered(random, n, d) * _with(np.ones(d), 0, 1e5),
    "tails": lambda random, n, d: random.standard_cauchy((n, d)),
    "duplicates": lambda r, n, d: _with(_clustered(r, n, d), r.random(n) < 0.9, 1.0),
    "binary": lambda random, n, d: (random.random((n, d)) < 0.1).astype(float),
    "one-hot": lambda random, n, d: np.eye(d)[random.integers(d, size=n)],
    "sorted": lambda random, n, d: np.sort(_clustered(random, n, d), axis=0),
    "far-blobs": lambda r, n, d: r.normal(size=(n, d)) + r.choice([-3000, 3000], (n, 1)),
    "by-column": lambda random, n, d: np.asfortranarray(_clustered(random, n, d)),
}


class Case(NamedTuple):
    kind: str
    n: int
    d: int
    k: int
    dtype: str

    def load(self):
        X = KINDS[self.kind](np.random.default_rng(7), self.n, self.d)
        X = (np.clip(X * 20 + 128, 0, 255) if self.dtype == "uint8" else X).astype(self.dtype)
        return X, starting_rows(X, self.k)

    def __str__(self):
        return f"{self.kind} {self.n}x{self.d} k={self.k} {self.dtype}"


def cases():
    for d in (1, 2, 3, 4, 5, 7, 9, 17, 33, 129, 1000, 4096):
        for k in (1, 2, 13, 101, 1025):
            n = max(2 * k + 1, min(200_003, 10**9 // (d * (k + 30))))
            yield Case("blobs", n, d, k, "float32")
    for n, d, k in (
        (10, 1, 1), (10, 3, 3), (10, 4096, 2), (101, 7, 5), (101, 129, 50), (1001, 17, 9),
        (1001, 33, 1001), (3001, 4096, 1025), (50_001, 2, 16_384), (50_001, 8, 16_384),
        (20_001, 128, 16_384), (10**7, 1, 3), (10**7, 3, 33), (10**7, 9, 5),
    ):  # fmt: skip
        yield from (Case("blobs", n, d, k, dtype) for dtype in ("float32", "float64"))
    for n, d, k in ((300_001, 3, 50), (100_001, 15, 7), (50_001, 65, 200), (10_001, 513, 33)):
        yield from (Case("blobs", n, d, k, dtype) for dtype in ("float16", "uint8"))
        for kind in KINDS:
            yield from (Case(kind, n, d, k, dtype) for dtype in ("float32", "float64"))


def _time(contender, X, start, iterations):
    warnings.simplefilter("ignore")
    call = CONTENDERS["lloyd"][contender](X, start, iterations)
    call()
    return best_time(call, 0.1)[0]


def _time_peer(chosen):
    """Its times, and its iteration counts: overflow can stop it early, on a wrong answer."""
    from sklearn.cluster import KMeans

    times, counts = [], []
    for case in chosen:
        X, start = case.load()
        times.append(_time("scikit-learn", X, start, ITERATIONS))
        counts.append(KMeans(case.k, init=start, max_iter=ITERATIONS, tol=0).fit(X).n_iter_)
    return times, counts


def _time_ours(chosen, counts):
    importlib.import_module("truemeans.cpu.jit")  # As in a warm process: NumPy serves no job.
    pairs = zip(chosen, counts, strict=True)
    return [_time("truemeans", *case.load(), count) for case, count in pairs]


def report(words):
    """Print the cases whose names hold all of `words`, worst first."""
    chosen = [case for case in cases() if all(word in f" {case} " for word in words)]
    theirs, counts = in_new_process(_time_peer, chosen)
    ours = in_new_process(_time_ours, chosen, counts)
    ratios = np.divide(theirs, ours)
    print(f"{'case':44}{'truemeans':>13}{'scikit-learn':>14}{'ratio':>8}")
    for i in np.argsort(ratios):
        print(
            f"{chosen[i]!s:44}{ours[i] * 1e3:10.2f} ms{theirs[i] * 1e3:11.2f} ms{ratios[i]:7.1f}x"
        )
    print(f"{len(chosen)} cases, geometric mean {np.exp(np.log(ratios).mean()):.1f}x")
