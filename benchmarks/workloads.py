"""The named workloads: their data, k, iteration count and target ratio."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks import public_data

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "truemeans-benchmarks"


def blobs(n, d, count, spread, seed=0):
    """Unit Gaussians around `count` centres, whose coordinates have deviation `spread`."""
    random = np.random.default_rng(seed)
    centers = spread * random.normal(size=(count, d))
    return centers[random.integers(count, size=n)] + random.normal(size=(n, d))


def cached(build):
    """What `build()` returns, kept on disk under its name."""
    dense, sparse = (CACHE / f"{build.__name__}{suffix}" for suffix in (".npy", ".npz"))
    if not dense.exists() and not sparse.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        X = build()
        if scipy.sparse.issparse(X):
            scipy.sparse.save_npz(sparse, X)
        else:
            np.save(dense, X)
    return np.load(dense) if dense.exists() else scipy.sparse.load_npz(sparse)


def contest():
    return np.random.default_rng(0).uniform(1, 50, (999, 2))


def small():
    return blobs(10_000, 10, 20, spread=1.5)


def line():
    return np.random.default_rng(0).standard_t(3, (2_000_000, 1)).astype(np.float32)


def plane():
    return blobs(1_000_000, 2, 300, spread=30)


def table():
    return blobs(1_000_000, 20, 40, spread=1.5)


def pq():
    return np.ascontiguousarray(cached(public_data.glosses)[:, :16])


def noise():
    return np.random.default_rng(0).random((200_000, 64), np.float32)


def huge():
    return blobs(2_000_000, 128, 1000, spread=0.7).astype(np.float32)


@dataclass(frozen=True)
class Workload:
    build: Callable
    k: int
    target: float
    iterations: int = 25

    def load(self):
        """The rows, and the starting centres: distinct rows picked at random."""
        X = cached(self.build)
        return X, starting_rows(X, self.k)


def starting_rows(X, k):
    rows = X[np.random.default_rng(1).choice(X.shape[0], k, replace=False)]
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


WORKLOADS = {
    "contest": Workload(contest, 9, target=2, iterations=20),
    "small": Workload(small, 8, target=3, iterations=20),
    "line": Workload(line, 16, target=20),
    "plane": Workload(plane, 100, target=15),
    "pixels": Workload(public_data.pixels, 64, target=10),
    "table": Workload(table, 8, target=4),
    "pq": Workload(pq, 256, target=3),
    "noise": Workload(noise, 256, target=2.5),
    "fashion10": Workload(public_data.fashion, 10, target=3),
    "fashion": Workload(public_data.fashion, 256, target=8),
    "sift": Workload(public_data.sift, 1024, target=6),
    "glosses": Workload(public_data.glosses, 1024, target=6),
    "news": Workload(public_data.news, 100, target=5),
    "huge": Workload(huge, 4096, target=6),
}
