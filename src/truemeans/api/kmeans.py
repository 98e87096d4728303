"""The public functions that cluster."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truemeans import olympiad
from truemeans.algorithms.lloyd import Step
from truemeans.api.assign import assign
from truemeans.api.result import Result
from truemeans.backends.base import Backend
from truemeans.fit import options
from truemeans.fit.progress import Monitor
from truemeans.fit.run import Clustering, fit
from truemeans.fit.settings import Settings, settings_for
from truemeans.io import inputs
from truemeans.io.formats.outputs import check_apart, write_labels


def kmeans(
    X: Any,
    k: int | None = None,
    *,
    columns: str | Sequence[str] | None = None,
    init: Any = "auto",
    max_iter: int = 300,
    tol: float | None = None,
    effort: str = "balanced",
    seed: "int | np.random.Generator | None" = 0,
    weights: Any = None,
    metric: str = "euclidean",
    min_size: int | Sequence[int] | None = None,
    max_size: int | Sequence[int] | None = None,
    min_weight: float | Sequence[float] | None = None,
    max_weight: float | Sequence[float] | None = None,
    empty: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    checkpoint: "str | os.PathLike[str] | None" = None,
    labels_file: "str | os.PathLike[str] | None" = None,
    progress: bool | None = None,
    callback: Callable[[Step], object] | None = None,
) -> Result:
    """Cluster the rows of X. The same arguments give the same bits on any number of threads.

    Args:
        X: (n, d) real numbers: a list, array, data frame, tensor or SciPy sparse matrix.
            Or the path of a .npy or Parquet file, or of a folder of them; an HDF5 or Zarr array;
            or a Dask array or frame. A 1-D array is one column. It is never written to.
        k: The number of clusters. It may be left out if `init` is an array.
        columns: For a frame or Parquet data, the columns to use. One may hold vectors.
        init: "auto" searches for good centres. "k-means++", "random" or a (k, d) array give
            plain Lloyd from that start.
        max_iter: The most updates of Lloyd's to make.
        tol: Stop once the centres' total squared shift is at most this times the mean variance
            of the columns. By default 0 for an array, and 1e-4 for "k-means++" and "random";
            "auto" picks its own.
        effort: How hard "auto" searches: "fast", "balanced" or "best".
        seed: A whole number, a NumPy Generator, or None for fresh randomness.
        weights: (n,) weights, none negative. A whole weight is the same as repeating the row.
        metric: "euclidean", or "cosine" to scale the rows and the centres to length one.
        min_size, max_size: Limits on the number of rows in each cluster: one for all, or k of
            them. Each assignment is the cheapest that meets them.
        min_weight, max_weight: Limits on each cluster's total weight instead, which are met to
            within the weight of the heaviest row.
        empty: A cluster with no weight can "keep" its centre (the default for an array), or
            "relocate" to the row that is farthest from its own centre (the default otherwise).
        threads: By default, every core that this process may use.
        memory: The most working memory to use, in bytes or as text such as "2GB". By default the
            larger of 512 MB and the size of X, if that much is free.
        device: "cuda" fits on a GPU, as does an X that is on one. A tensor gets tensors back.
        checkpoint: A file that keeps the fit's state. The same call then resumes from it.
        labels_file: A .npy file to write the labels to. The result's labels are mapped from it.
        progress: Whether to show a bar. By default, on long fits in a terminal or notebook.
        callback: Called with a `Step` after each update. A true answer stops the fit.

    Raises:
        KeyboardInterrupt: On Ctrl-C, with the latest centres as its attribute `centers`.
    """
    check_apart(checkpoint, "checkpoint", X, weights)
    check_apart(labels_file, "labels_file", X, weights, checkpoint)
    monitor, (X, names) = Monitor(progress, callback), inputs.selected(X, columns)
    with options.opened(X, weights, metric, threads, memory, device) as backend:
        backend.check_options(labels_file=labels_file)
        settings = settings_for(
            backend,
            k,
            init=init if isinstance(init, str) else inputs.in_order(init, names, "init"),
            max_iter=max_iter,
            tol=tol,
            effort=effort,
            seed=seed,
            min_size=min_size,
            max_size=max_size,
            min_weight=min_weight,
            max_weight=max_weight,
            empty=empty,
            checkpoint=checkpoint,
        )
        result = result_of(backend, settings, monitor, names)
        if labels_file is None:
            return result
        return dataclasses.replace(result, labels=write_labels(labels_file, result.labels))


def result_of(
    backend: Backend, settings: Settings, monitor: Monitor, columns: tuple[str, ...] | None = None
) -> Result:
    found = fit(backend, settings, monitor)
    warn_if_unfilled(found, stacklevel=4)
    return as_result(found, backend.metric, columns)


def warn_if_unfilled(found: Clustering, stacklevel: int) -> None:
    if not found.inertia and found.filled < (k := len(found.centers)):
        warnings.warn(
            f"only {found.filled} of the {k} clusters can be filled: the rows of X take"
            f" only {found.filled} value(s), or differ by too little to square in float64",
            stacklevel=stacklevel,
        )


def as_result(found: Clustering, metric: str, columns: tuple[str, ...] | None = None) -> Result:
    fields = found._asdict()
    del fields["filled"]
    return Result(**fields, metric=metric, columns=columns)


def k_means_clustering(
    points: olympiad.Points, k: int, initial_centroids: olympiad.Points, max_iterations: int
) -> list[tuple[float, ...]]:
    """The NOAI 2025 task: the centroids after Lloyd's algorithm, rounded to four decimals.

    Means are NumPy's rather than exact, and the loop ends once no coordinate moves by more than
    1e-12, so that the digits are those that the olympiad's graders expect.
    """
    return olympiad.solve_noai(points, k, initial_centroids, max_iterations, assign)
