"""On a GPU, beside flashlib and e-means: python -m benchmarks.gpu [CASE ...]"""

import statistics
import sys
import time

import torch

from benchmarks.gpu_data import CASES
from truemeans import assign, kmeans, kmeans_batch

ITERATIONS, RUNS, SEEDS = 25, 4, (0, 1, 2)
LLOYD_TARGET, BATCH_TARGET, SEARCH_TARGET = 2, 1.5, 2


def lloyd(Xs, starts):
    options = {"max_iter": ITERATIONS, "device": "cuda"}
    if len(Xs) > 1:
        return kmeans_batch(Xs, init=starts, **options).centers
    return kmeans(Xs[0], init=starts[0], **options).centers[None]


def flashlib_lloyd(Xs, starts):
    """It labels the rows once less than we do: its labels are of the centres before the last."""
    from flashlib import flash_kmeans

    options = {"max_iters": ITERATIONS, "init_centroids": starts.clone()}
    return flash_kmeans(Xs, starts.shape[1], **options)[1]


def search(Xs, k, seed):
    return kmeans(Xs[0], k, seed=seed, device="cuda").centers[None]


def e_means(Xs, k, seed):
    from faiss.contrib.e_means import Emeans

    return Emeans(Xs.shape[2], k, seed=seed).train(Xs[0])[0][None]


def timed(fit, *arguments):
    torch.cuda.synchronize()
    began = time.perf_counter()
    centers = fit(*arguments)
    torch.cuda.synchronize()
    return time.perf_counter() - began, centers


def sum_of_squares(Xs, centers):
    found = (assign(*pair, return_distances=True)[1] for pair in zip(Xs, centers, strict=True))
    return sum(float(distances @ distances) for distances in found)


def best_of_runs(fit, Xs, starts):
    seconds, centers = zip(*(timed(fit, Xs, starts) for _ in range(1 + RUNS)), strict=True)
    return min(seconds), sum_of_squares(Xs, centers[0])


def over_seeds(fit, Xs, k):
    """The median time and the mean SSE, after a run that compiles."""
    fit(Xs, k, len(SEEDS))
    seconds, centers = zip(*(timed(fit, Xs, k, seed) for seed in SEEDS), strict=True)
    return statistics.median(seconds), statistics.mean(sum_of_squares(Xs, c) for c in centers)


def show(job, ours, peer, theirs, target):
    ratio = theirs[0] / ours[0]
    print(
        f"  {job:7}{ours[0] * 1e3:8.1f} ms   {peer:9}{theirs[0] * 1e3:8.1f} ms{ratio:6.2f}x"
        f"   our SSE {ours[1] / theirs[1] - 1:+.3%}"
        f"   target {target}x {'met' if ratio >= target else 'MISSED'}",
        flush=True,
    )


def compare(name):
    Xs, starts = CASES[name].load()
    (problems, n, d), k = Xs.shape, starts.shape[1]
    print(f"{name}: {problems} x {n:,} x {d} {Xs.dtype}, k={k}")
    ours, theirs = (best_of_runs(fit, Xs, starts) for fit in (lloyd, flashlib_lloyd))
    show("Lloyd", ours, "flashlib", theirs, BATCH_TARGET if problems > 1 else LLOYD_TARGET)
    if problems == 1:
        ours, theirs = (over_seeds(fit, Xs, k) for fit in (search, e_means))
        show("from k", ours, "e-means", theirs, SEARCH_TARGET)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    for case in sys.argv[1:] or CASES:
        compare(case)
