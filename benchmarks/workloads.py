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


def index():
    """Like descriptors, these have a few strong directions and many weak ones."""
    random = np.random.default_rng(8)
    mixing = random.normal(size=(128, 128)) / np.arange(1, 129)[:, None] ** 0.8
    return (blobs(2_000_000, 128, 5000, spread=1, seed=8) @ mixing).astype(np.float32)


def survey():
    random = np.random.default_rng(3)
    return np.exp(0.3 * blobs(2500, 6, 4, spread=2, seed=3) @ random.normal(size=(6, 6)) / 2)


def customers():
    """Clusters of very unequal size and spread, in cents."""
    random = np.random.default_rng(4)
    labels = random.zipf(1.4, 400_000) % 60
    spreads = random.lognormal(0, 0.4, (60, 30))
    offsets = spreads[labels] * random.standard_t(6, (len(labels), 30))
    return (random.normal(size=(60, 30))[labels] + offsets).round(2)


def embeddings():
    random = np.random.default_rng(5)
    mixing = random.normal(size=(48, 256)) / np.arange(1, 49)[:, None] ** 0.5
    X = blobs(100_000, 48, 3000, spread=1, seed=5) @ mixing
    return (X + 0.5 * random.normal(size=X.shape)).astype(np.float32)


def hashed():
    """Documents on 50 topics, as from a hashing vectoriser: most columns are never used."""
    random, (n, d, words) = np.random.default_rng(6), (60_000, 2**18, 60)
    ranks = random.zipf(1.2, (n, words)) % 30_000
    shifts = 300 * random.integers(50, size=(n, 1)) * (random.random((n, words)) < 0.5)
    places = np.repeat(np.arange(n), words), random.permutation(d)[ranks + shifts].ravel()
    X = scipy.sparse.csr_matrix((np.ones(n * words, np.float32), places), (n, d)).log1p()
    return X.multiply(1 / np.sqrt(X.power(2).sum(axis=1))).tocsr()


def tenfold():
    return blobs(10_000_000, 12, 70, spread=1.2, seed=7).astype(np.float32)


@dataclass(frozen=True)
class Workload:
    build: Callable
    k: int
    target: float
    iterations: int = 25
    assign_target: float = 1.5

    def load(self):
        """The rows, and the starting centres: distinct rows picked at random."""
        X = cached(self.build)
        return X, starting_rows(X, self.k)


def starting_rows(X, k):
    rows = X[np.random.default_rng(1).choice(X.shape[0], k, replace=False)]
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


WORKLOADS = {
    "contest": Workload(contest, 9, target=3, iterations=20),
    "small": Workload(small, 8, target=4, iterations=20),
    "line": Workload(line, 16, target=22),
    "plane": Workload(plane, 100, target=35),
    "pixels": Workload(public_data.pixels, 64, target=25),
    "table": Workload(table, 8, target=7),
    "pq": Workload(pq, 256, target=6),
    "noise": Workload(noise, 256, target=5.5),
    "fashion10": Workload(public_data.fashion, 10, target=6),
    "fashion": Workload(public_data.fashion, 256, target=15, assign_target=5),
    "sift": Workload(public_data.sift, 1024, target=22, assign_target=5),
    "glosses": Workload(public_data.glosses, 1024, target=14, assign_target=5),
    "news": Workload(public_data.news, 100, target=9),
}
USUAL = list(WORKLOADS)
# No threshold or schedule was chosen on these.
UNTUNED = {
    "survey": Workload(survey, 5, target=3),
    "customers": Workload(customers, 20, target=3),
    "embeddings": Workload(embeddings, 400, target=3),
    "hashed": Workload(hashed, 30, target=3),
    "tenfold": Workload(tenfold, 12, target=3),
}
WORKLOADS |= UNTUNED | {
    "huge": Workload(huge, 4096, target=6),
    "words": Workload(public_data.words, 512, target=3),
    "codebook": Workload(public_data.codebook, 16_384, target=3),
    "index": Workload(index, 65_536, target=3),
}
