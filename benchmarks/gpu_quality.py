"""The card's search beside the CPU's, on the generated kinds of the job `quality`.

python -m benchmarks.gpu_quality
"""

import statistics

from benchmarks.quality_cases import GENERATED, UNSEEN_GENERATED, Case
from truemeans import kmeans

SHAPES = [(50_000, 64, 48), (50_000, 64, 320)]  # Both are annealed on the card.
SEEDS = (0, 1)


def excess(case):
    """The card's mean SSE over the CPU's, less 1."""
    X, weights = case.load()
    card, cpu = (
        sum(kmeans(X, case.k, weights=weights, seed=seed, device=device).inertia for seed in SEEDS)
        for device in ("cuda", "cpu")
    )
    return card / cpu - 1


def report():
    found = []
    for kind in GENERATED | UNSEEN_GENERATED:
        found += [excess(Case(kind, *shape, kind in UNSEEN_GENERATED)) for shape in SHAPES]
        print(
            f"{kind.__name__:16}", *(f"{each:+8.2%}" for each in found[-len(SHAPES) :]), flush=True
        )
    print(f"Median {statistics.median(found):+.2%}, worst {max(found):+.2%}")


if __name__ == "__main__":
    report()
