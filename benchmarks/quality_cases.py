"""The data on which `quality` compares searches: many kinds, each in several shapes."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import public_data
from benchmarks.workloads import blobs, cached

# (n, d, k). The two shapes of a pair lie on either side of a threshold that picks a search.
PAIRS = [
    [(2000, 60, 20), (2100, 60, 20)],  # Rows are condensed from 2,049.
    [(12_000, 8, 128), (12_000, 8, 130)],  # Swaps give way to annealing: by k in narrow rows,
    [(20_000, 50, 32), (20_000, 50, 33)],  # by k in wide rows,
    [(15_000, 20, 60), (15_000, 21, 60)],  # by width,
    [(4000, 30, 70), (4200, 30, 70)],  # and by the size of the job.
    [(8900, 100, 90), (9100, 100, 90)],  # Hartigan's method ends at 100 rows to a cluster.
    [(40_000, 1, 25), (40_000, 3, 25)],  # One column is solved exactly.
    [(500, 2, 30), (8000, 2, 500)],  # Both searches, with few rows to a cluster.
]
PAIRS_FOR_A_KIND = 3


def _rearranged_around(random, labels, d, spread):
    """A random centre for each label, as one row for each entry of `labels`."""
    return (spread * random.normal(size=(labels.max() + 1, d)))[labels]


def _in_groups(random, labels, d, spread):
    return _rearranged_around(random, labels, d, spread) + random.normal(size=(len(labels), d))


def far_groups(random, n, d, k):
    X = random.standard_normal((n, 2), np.float32) @ random.standard_normal((2, d), np.float32)
    X += 0.1 * random.standard_normal((n, d), np.float32)
    rare = random.choice(n, 100, replace=False)
    X[rare] = _in_groups(random, np.arange(100) // 20, d, 100)
    return X


def outliers(random, n, d, k):
    X = blobs(n, d, k, 2, random)
    X[: k // 2] *= random.lognormal(2, 1, (k // 2, 1))
    return X


def unequal_sizes(random, n, d, k):
    return _in_groups(random, random.zipf(1.6, n) % k, d, 40 / np.sqrt(d))


def unequal_spreads(random, n, d, k):
    labels = random.integers(k, size=n)
    spreads = random.lognormal(0, 1, k)[labels, None]
    return _rearranged_around(random, labels, d, 5) + spreads * random.normal(size=(n, d))


def heavy_tails(random, n, d, k):
    return random.normal(size=(n, d)) / np.sqrt(random.chisquare(2.5, (n, 1)))


def duplicates(random, n, d, k):
    return random.normal(size=(3 * k, d))[random.zipf(1.3, n) % (3 * k)]


def sorted_rows(random, n, d, k):
    return _in_groups(random, np.sort(random.integers(2 * k, size=n)), d, 2)


def weighted(random, n, d, k):
    return blobs(n, d, k, 1.5, random), random.lognormal(0, 2, n)


def tight_blobs(random, n, d, k):
    return blobs(n, d, k, 30, random)


def overlapping(random, n, d, k):
    return blobs(n, d, 3 * k, 4 / np.sqrt(d), random)


def uniform(random, n, d, k):
    return random.random((n, d))


def skewed(random, n, d, k):
    return np.exp(0.6 * blobs(n, d, 5, 1, random))


def binary(random, n, d, k):
    chances = random.beta(0.4, 2, (k, max(d, 12)))[random.integers(k, size=n)]
    return (random.random(chances.shape) < chances).astype(float)


def mixed_units(random, n, d, k):
    return blobs(n, d, k, 2, random) * random.lognormal(0, 2, d)


def nested(random, n, d, k):
    labels = random.integers(2 * k, size=n)
    coarse = _rearranged_around(random, labels // 16, d, 30) + _rearranged_around(
        random, labels // 4, d, 6
    )
    return coarse + _in_groups(random, labels, d, 2)


def curves(random, n, d, k):
    along, strand = random.beta(0.7, 2, (n, 1)), random.integers(3, size=n)
    pitches, phases = random.normal(size=(2, 3, d))[:, strand]
    return np.sin(8 * along * pitches + phases) + 0.02 * random.normal(size=(n, d))


def counts(random, n, d, k):
    rates = random.gamma(0.5, 4, (k, d))[random.integers(k, size=n)]
    return random.poisson(rates * random.lognormal(0, 0.8, (n, 1))).astype(float)


def wild_cells(random, n, d, k):
    return blobs(n, d, k // 2, 3, random) + random.pareto(2.2, (n, d))


def few_heavy_rows(random, n, d, k):
    return blobs(n, d, 2 * k, 2, random), np.where(random.random(n) < 0.01, 300.0, 1.0)


def blobs_in_noise(random, n, d, k):
    X = blobs(n, d, k // 2, 10, random)
    X[: n // 20] = random.uniform(-40, 40, (n // 20, d))
    return X


def elongated(random, n, d, k):
    labels = random.integers(k // 3, size=n)
    lengthwise = _rearranged_around(random, labels, d, 3) * random.laplace(size=(n, 1))
    return _in_groups(random, labels, d, 5) + lengthwise


def rare_groups(random, n, d, k):
    """Nine rows in ten are in three groups, and the other groups have ever fewer."""
    labels = np.where(
        random.random(n) < 0.9, random.integers(3, size=n), random.geometric(4 / k, n)
    )
    return _in_groups(random, labels, d, 4).astype(np.float32)


def _rows_of(build):
    def draw(random, n, d, k):
        X = cached(build)
        return X[np.sort(random.choice(X.shape[0], n, replace=False))][:, :d]

    draw.__name__ = build.__name__
    return draw


def digits():
    from sklearn.datasets import load_digits

    return load_digits().data


def tumours():
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer().data


# Each entry is a kind's builder, and the shapes that it has beyond its share of `PAIRS`.
GENERATED = {
    far_groups: [(200_000, 48, 12), (200_000, 50, 12), (17_000_000, 16, 12)],
    outliers: [],
    unequal_sizes: [(20_000, 100, 200)],
    unequal_spreads: [(20_000, 100, 100)],
    heavy_tails: [(100_000, 64, 30)],
    duplicates: [(50_000, 60, 100)],
    sorted_rows: [(1_100_000, 256, 10)],
    weighted: [],
    tight_blobs: [(20_000, 128, 300), (12_000, 256, 600)],
    overlapping: [],
    uniform: [],
    skewed: [],
    binary: [],
    mixed_units: [],
}
REAL = {
    public_data.sift: [(5000, 128, 500), (20_000, 128, 200), (30_000, 128, 16)],
    public_data.glosses: [(3000, 384, 300), (9000, 384, 300), (10_000, 384, 100), (9000, 384, 8)],
    public_data.words: [(3000, 384, 200), (12_000, 384, 200)],
    public_data.fashion: [(10_000, 784, 10), (6000, 784, 40), (4000, 784, 200)],
    public_data.pixels: [(200_000, 3, 16), (50_000, 3, 256)],
    public_data.news: [(6000, 41_183, 20), (2000, 41_183, 60)],
    digits: [(1797, 64, 10), (1797, 64, 100), (1797, 64, 250)],
}
# A third of the kinds. No search was run on them until its design was settled.
UNSEEN_GENERATED = {
    nested: [(20_000, 100, 200)],
    curves: [],
    counts: [],
    wild_cells: [],
    few_heavy_rows: [],
    blobs_in_noise: [],
    elongated: [],
    rare_groups: [(100_000, 64, 40), (4_300_000, 64, 20)],
}
UNSEEN_REAL = {
    public_data.tokens: [(3000, 768, 150), (8000, 768, 100)],
    public_data.patches: [(40_000, 64, 10), (20_000, 64, 150), (5000, 64, 400)],
    public_data.definitions: [(20_000, 5000, 30), (5000, 5000, 150)],
    tumours: [(569, 30, 5), (569, 30, 50)],
}


class Case(NamedTuple):
    build: Callable
    n: int
    d: int
    k: int
    is_unseen: bool

    def load(self):
        """The rows, and their weights or None."""
        random = np.random.default_rng(zlib.crc32(str(self).encode()))
        built = self.build(random, self.n, self.d, self.k)
        return built if isinstance(built, tuple) else (built, None)

    def __str__(self):
        return f"{self.build.__name__} {self.n}x{self.d} k={self.k}"


def cases():
    for number, (build, more) in enumerate((GENERATED | UNSEEN_GENERATED).items()):
        first = PAIRS_FOR_A_KIND * number
        pairs = [PAIRS[(first + i) % len(PAIRS)] for i in range(PAIRS_FOR_A_KIND)]
        for shape in [*(shape for pair in pairs for shape in pair), *more]:
            yield Case(build, *shape, build in UNSEEN_GENERATED)
    for build, shapes in (REAL | UNSEEN_REAL).items():
        yield from (Case(_rows_of(build), *shape, build in UNSEEN_REAL) for shape in shapes)
