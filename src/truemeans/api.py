"""The public functions that cluster."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from truemeans import inputs, olympiad, options, plan
from truemeans.algorithms.lloyd import Rules, Step, lloyd
from truemeans.labelling import assign
from truemeans.progress import Monitor
from truemeans.protocols import Array, Dataset, Report, Source
from truemeans.result import Result, score

SEEDED_TOL = 1e-4


def kmeans(
    X: Any,
    k: int | None = None,
    *,
    init: Any = "auto",
    max_iter: int = 300,
    tol: float | None = None,
    effort: str = "balanced",
    seed: "int | np.random.Generator | None" = 0,
    weights: Any = None,
    metric: str = "euclidean",
    empty: str | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool | None = None,
    callback: Callable[[Step], object] | None = None,
) -> Result:
    """Cluster the rows of X. The same arguments give the same bits on any number of threads.

    Args:
        X: (n, d) real numbers: a list, array, data frame, CPU tensor or SciPy sparse matrix.
            A 1-D array is one column. It is never written to.
        k: The number of clusters. It may be left out if `init` is an array.
        init: "auto" searches for good centres. "k-means++", "random" or a (k, d) array give
            plain Lloyd from that start.
        max_iter: The most updates of Lloyd's to make.
        tol: Stop once the centres' total squared shift is at most this times the mean variance
            of the columns. By default 0 for an array, and 1e-4 for "k-means++" and "random";
            "auto" picks its own.
        effort: How hard "auto" searches: "fast", "balanced" or "best".
        seed: A whole number, a NumPy Generator, or None for fresh randomness.
        weights: (n,) weights, none negative. A whole weight is the same as repeating the row.
        metric: "euclidean".
        empty: A cluster with no weight can "keep" its centre (the default for an array), or
            "relocate" to the row that is farthest from its own centre (the default otherwise).
        threads: By default, every core that this process may use.
        memory: The most working memory to use, in bytes or as text such as "2GB". By default the
            larger of 512 MB and the size of X, if that much is free.
        progress: Whether to show a bar. By default, on long fits in a terminal or notebook.
        callback: Called with a `Step` after each update. A true answer stops the fit.

    Raises:
        KeyboardInterrupt: On Ctrl-C, with the latest centres as its attribute `centers`.
    """
    options.one_of(metric, "metric", "euclidean")
    options.one_of(effort, "effort", "fast", "balanced", "best")
    seeded = init is None or isinstance(init, str)
    empty = ("relocate" if seeded else "keep") if empty is None else empty
    rules = Rules(
        options.whole_number(max_iter, "max_iter", 0),
        SEEDED_TOL * seeded if tol is None else options.non_negative(tol, "tol"),
        options.one_of(empty, "empty", "keep", "relocate") == "relocate",
    )
    resources, monitor = options.resources(threads, memory), Monitor(progress, callback)
    rows = inputs.as_rows(X)
    if rows.shape[0] == 0:
        raise ValueError("X has no rows")
    row_weights = inputs.as_weights(weights, rows.shape[0])
    if effort != "balanced" and not (seeded and init == "auto"):
        raise ValueError(
            f"effort={effort!r} sets how hard init='auto' searches, so leave out one of them"
        )
    with monitor:
        if seeded:
            from truemeans.source import checked_source

            options.one_of(init, "init", "auto", "k-means++", "random")
            k, random = options.cluster_count(k, rows.shape[0]), options.generator(seed)
            source = checked_source(rows, row_weights, resources)
            dataset, start, rules = _seed(
                source, k, init, effort, random, rules, tol is None, monitor.searched
            )
        else:
            start = inputs.as_centers(init, "init", rows.shape[1]).copy()
            if k is not None and options.whole_number(k, "k", 1) != len(start):
                raise ValueError(f"k is {k}, but init has {len(start)} centres")
            dataset = plan.dataset_for(rows, row_weights, len(start), rules.max_iter + 1, resources)
        monitor.centers = start
        outcome = lloyd(dataset, start, rules, monitor.updated)
    labels, sizes, inertia, scatter = dataset.summary()
    if inertia == 0 and (filled := np.count_nonzero(dataset.totals.weights())) < len(start):
        warnings.warn(
            f"only {filled} of the {len(start)} clusters can be filled: the rows of X take only"
            f" {filled} value(s), or differ by too little to square in float64",
            stacklevel=2,
        )
    return Result(
        outcome.centers,
        labels,
        sizes,
        inertia,
        score(inertia, scatter),
        outcome.n_iter,
        outcome.stopped_by,
        tuple(dataset.history),
    )


def _seed(
    source: Source,
    k: int,
    init: str,
    effort: str,
    random: "np.random.Generator",
    rules: Rules,
    picks_tol: bool,
    report: Report,
) -> tuple[Dataset, Array, Rules]:
    """The dataset, the starting centres, and the rules for Lloyd from there."""
    from truemeans.algorithms import search, seeding

    if init != "auto":
        start = (
            seeding.random_rows(source, k, random)
            if init == "random"
            else seeding.greedy_plus_plus(source, k, random, report)
        )
        return source.dataset(k, rules.max_iter + 1), start, rules
    level = search.EFFORTS[effort]
    found = search.search(source, k, level, random, report)
    dataset, start, most = search.prepare_lloyd(source, found, level, rules.max_iter, random)
    if picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return dataset, start, rules._replace(max_iter=most)


def k_means_clustering(
    points: olympiad.Points, k: int, initial_centroids: olympiad.Points, max_iterations: int
) -> list[tuple[float, ...]]:
    """The NOAI 2025 task: the centroids after Lloyd's algorithm, rounded to four decimals.

    Means are NumPy's rather than exact, and the loop ends once no coordinate moves by more than
    1e-12, so that the digits are those that the olympiad's graders expect.
    """
    return olympiad.solve_noai(points, k, initial_centroids, max_iterations, assign)
