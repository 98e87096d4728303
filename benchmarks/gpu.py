"""25 iterations on a GPU, beside flash-kmeans, e-means and plain PyTorch: python -m benchmarks.gpu

With TRITON_INTERPRET=1 it runs tiny problems on the CPU, only to show that it works.
"""

import importlib
import time

import torch

from truemeans import assign, kmeans_batch
from truemeans.backends.gpu.launching import device_for

ITERATIONS, RUNS, TARGET = 25, 3, 2
# Problems, rows, columns and centres.
SHAPES = [
    (1, 10**6, 128, 1024),
    (1, 8 * 10**6, 128, 1024),
    (1, 10**6, 768, 4096),
    (64, 16_384, 64, 256),
]
TINY_SHAPES = [(2, 300, 16, 4)]
ROWS_AT_ONCE = 2**16


def ours(Xs, starts):
    result = kmeans_batch(Xs, init=starts, max_iter=ITERATIONS, device="cuda")
    if result.n_iter.min() < ITERATIONS:
        print(f"  (truemeans converged early, after {result.n_iter.mean():.1f} iterations)")
    return result.centers, result.labels


def _flash(Xs, starts, iterations):
    fit = importlib.import_module("flash_kmeans").batch_kmeans_Euclid
    return fit(Xs, starts.shape[1], max_iters=iterations, init_centroids=starts.clone())[:2]


def flash_kmeans(Xs, starts):
    """Its labels belong to the centres before the last update, so it is judged by those."""
    centers = _flash(Xs, starts, ITERATIONS - 1)[1]
    return centers, _flash(Xs, centers, 1)[0]


def e_means(Xs, starts):
    """Mini-batches for as many passes. Its labels are those that it met during the last."""
    trainer = importlib.import_module("faiss.contrib.e_means.e_means_torch").Emeans
    k, d = starts.shape[1:]
    fits = [
        trainer(d, k, nepochs=ITERATIONS).train(X, start)
        for X, start in zip(Xs, starts, strict=True)
    ]
    return tuple(torch.stack(parts) for parts in zip(*fits, strict=True))


def plain_pytorch(Xs, starts):
    def nearest(centers):
        norms = centers.float().square().sum(2).to(Xs.dtype)[:, None]
        parts = Xs.split(max(1, ROWS_AT_ONCE // len(Xs)), 1)
        return torch.cat(
            [torch.baddbmm(norms, part, centers.mT, alpha=-2).argmin(2) for part in parts], 1
        )

    centers, wide = starts, Xs.float()
    for _ in range(ITERATIONS):
        places = nearest(centers)[..., None].expand_as(wide)
        means = centers.float().scatter_reduce(1, places, wide, "mean", include_self=False)
        centers = means.to(Xs.dtype)
    return centers, nearest(centers)


CONTENDERS = {
    "truemeans": ours,
    "flash-kmeans": flash_kmeans,
    "e-means": e_means,
    "plain PyTorch": plain_pytorch,
}


def _blobs(problems, n, d, k, dtype, device):
    random = torch.Generator(device).manual_seed(0)
    means = 0.7 * torch.randn(k, d, generator=random, device=device)
    Xs = torch.randn(problems, n, d, generator=random, device=device)
    Xs += means[torch.randint(k, (problems, n), generator=random, device=device)]
    return Xs.to(dtype)


def _timed(fit, Xs, starts):
    """The best time after a run that compiles, and the answer."""
    times = []
    for _ in range(1 + RUNS * Xs.is_cuda):
        began = time.perf_counter()
        centers, labels = fit(Xs, starts)
        labels[:1, :1].cpu()  # Waits for the card.
        times.append(time.perf_counter() - began)
    return min(times[-RUNS:]), centers, labels


def _judged(Xs, centers, labels):
    """The share of labels that are not the nearest of the contender's own centres, and the SSE."""
    wrong = squares = 0
    for X, own, given in zip(Xs, centers, labels, strict=True):
        nearest, distances = assign(X, own, return_distances=True, device="cuda")
        wrong, squares = (
            wrong + int((nearest != given).sum()),
            squares + float(distances @ distances),
        )
    return wrong / labels.numel(), squares


def main():
    device = device_for("cuda")
    print(
        torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU: ignore the times."
    )
    for problems, n, d, k in SHAPES if device.type == "cuda" else TINY_SHAPES:
        for dtype in (torch.float16, torch.float32):
            print(f"\n{problems} x {n:,} x {d} {dtype}, k={k}")
            Xs, times = _blobs(problems, n, d, k, dtype, device), {}
            for name, fit in CONTENDERS.items():
                try:
                    times[name], centers, labels = _timed(fit, Xs, Xs[:, :k].contiguous())
                except Exception as error:
                    if fit is ours:
                        raise
                    print(f"  {name:14}did not run: {str(error).partition(chr(10))[0]}")
                    continue
                wrong, sse = _judged(Xs, centers, labels)
                ratio = times[name] / times["truemeans"]
                print(
                    f"  {name:14}{times[name]:9.3f} s{ratio:7.2f}x   {wrong:.4%} wrong"
                    f"   SSE {sse:.7g}"
                )
            if "flash-kmeans" in times:
                is_met = times["flash-kmeans"] >= TARGET * times["truemeans"]
                print(f"  target {TARGET}x flash-kmeans: {'met' if is_met else 'MISSED'}")


if __name__ == "__main__":
    main()
