"""One fit, from checked arguments to a result. Every interface comes through here."""

import warnings

import numpy as np

from truemeans.algorithms.lloyd import Rules, lloyd, swept_as
from truemeans.progress import Monitor
from truemeans.protocols import Array, Dataset, Matrix, Report
from truemeans.result import Result, score
from truemeans.settings import Settings
from truemeans.source import LocalSource, source_for

# Cells times centres. Up to here, a search in NumPy takes less time than loading kernels.
MOST_WORK_WITHOUT_KERNELS = 2**15


def fit(X: Matrix, weights: Array | None, settings: Settings, monitor: Monitor) -> Result:
    source, zero_rows = source_for(X, weights, settings.metric, settings.resources)
    with monitor:
        dataset, start, rules = _start(source, settings, monitor.searched)
        monitor.reached(start)
        outcome = lloyd(dataset, start, rules, monitor.updated)
    centers = swept_as(settings.center_dtype, outcome.centers, source, dataset)
    labels, sizes, inertia, scatter = dataset.summary()
    if len(zero_rows) and settings.sizes is None:
        labels[zero_rows] = 0
        sizes = np.bincount(labels, minlength=len(centers))
    return Result(
        centers=centers,
        metric=settings.metric,
        labels=labels,
        sizes=sizes,
        inertia=inertia,
        score=score(inertia, scatter),
        n_iter=outcome.n_iter,
        stopped_by=outcome.stopped_by,
        sweeps=tuple(dataset.history),
    )


def _start(source: LocalSource, settings: Settings, report: Report) -> tuple[Dataset, Array, Rules]:
    """The dataset, the starting centres, and the rules for Lloyd from there."""
    k, init, rules, sizes = settings.k, settings.init, settings.rules, settings.sizes
    if not isinstance(init, str):
        return source.dataset(k, rules.max_iter + 1, sizes), init, rules
    from truemeans.algorithms import seeding, trials

    random = np.random.default_rng(settings.seed)
    is_tiny = source.stored_cells * k <= MOST_WORK_WITHOUT_KERNELS and source.d > 1
    if settings.avoids_kernels and is_tiny and init == "auto" and settings.effort != "best":
        start = trials.tiny_search(source, k, sizes, settings.effort, random)
        rules = rules._replace(tol=0.0) if settings.picks_tol else rules
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    source = source.checked()
    if init != "auto":
        start = seeding.starting_rows(source, k, init, random, report)
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    from truemeans.algorithms import search

    level = search.EFFORTS[settings.effort]
    if sizes is not None:
        found = search.search_within(source, k, sizes, level, random, report)
    else:
        found = search.search(source, k, level, random, report)
    dataset, start, most = search.prepare_lloyd(source, found, level, rules.max_iter, random, sizes)
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return dataset, start, rules._replace(max_iter=most)


def warn_if_unfilled(result: Result, weights: Array | None) -> None:
    k = len(result.centers)
    if (
        result.inertia == 0
        and (filled := np.count_nonzero(np.bincount(result.labels, weights))) < k
    ):
        warnings.warn(
            f"only {filled} of the {k} clusters can be filled: the rows of X take only"
            f" {filled} value(s), or differ by too little to square in float64",
            stacklevel=3,
        )
