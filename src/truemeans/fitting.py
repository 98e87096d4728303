"""One fit, from checked arguments to a result. Every interface comes through here."""

import warnings

import numpy as np

from truemeans import directions, inputs
from truemeans.algorithms.lloyd import Outcome, Step, lloyd, swept_as, without_empty_clusters
from truemeans.matrices import DeviceRows, RemoteRows
from truemeans.progress import Monitor
from truemeans.protocols import Array, Dataset, Matrix, Population
from truemeans.result import Result, score
from truemeans.settings import Settings
from truemeans.source import source_for
from truemeans.starting import start_for


def fit(X: Matrix, weights: Array | None, settings: Settings, monitor: Monitor) -> Result:
    return fit_source(*_source_of(X, weights, settings), settings, monitor)


def fit_source(
    source: Population, zero_rows: Array, settings: Settings, monitor: Monitor
) -> Result:
    run = _run if settings.checkpoint is None else _resume
    with monitor:
        dataset, outcome = run(source, settings, monitor)
    # From given centres the answer is the textbook's, even if that leaves a cluster empty.
    fills = isinstance(settings.init, str) and settings.rules.relocate
    finish = without_empty_clusters if fills else swept_as
    centers = finish(settings.center_dtype, outcome.centers, source, dataset)
    labels, sizes, inertia, scatter = summary = dataset.summary()
    if len(zero_rows) and settings.sizes is None:
        sizes, labels[zero_rows] = directions.sizes_with_zeros_first(summary, zero_rows), 0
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


def _source_of(X: Matrix, weights: Array | None, settings: Settings) -> tuple[Population, Array]:
    """Also gives the rows at hand that take no part under the metric."""
    if isinstance(X, RemoteRows):
        from truemeans.on_dask.source import source_on_workers

        return source_on_workers(X, settings.metric, settings.resources), np.empty(0, np.intp)
    if isinstance(X, DeviceRows):
        from truemeans.on_gpu.source import source_on_card

        return source_on_card(X, weights, settings.metric, settings.resources)
    return source_for(X, weights, settings.metric, settings.resources)


def _run(source: Population, settings: Settings, monitor: Monitor) -> tuple[Dataset, Outcome]:
    dataset, start, rules = start_for(source, settings, monitor.searched)
    monitor.reached(start)
    return dataset, lloyd(dataset, start, rules, monitor.updated)


def _resume(source: Population, settings: Settings, monitor: Monitor) -> tuple[Dataset, Outcome]:
    """As `_run`, from the checkpoint if there is one, and keeping it up to date."""
    from truemeans.checkpoints import Checkpoint, State

    checkpoint = Checkpoint(settings.checkpoint, source, settings)
    if (state := checkpoint.read()) is None:
        dataset, start, rules = start_for(source, settings, monitor.searched)
        checkpoint.write(state := State(start, 0, rules))
    else:
        left = 0 if state.stopped_by else state.rules.max_iter - state.n_iter
        dataset, rules = source.dataset(settings.k, left + 1), state.rules
    monitor.reached(state.centers)
    if state.stopped_by:
        dataset.sweep(state.centers)
        return dataset, Outcome(state.centers, state.n_iter, state.stopped_by)

    def keep(step: Step) -> None:
        checkpoint.write_if_due(State(step.centers, step.n_iter, rules))

    outcome = lloyd(dataset, state.centers, rules, monitor.updated, keep, state.n_iter)
    if outcome.stopped_by != "callback":
        checkpoint.write(State(outcome.centers, outcome.n_iter, rules, outcome.stopped_by))
    return dataset, outcome


def warn_if_unfilled(result: Result, weights: Array | None) -> None:
    if result.inertia:
        return
    k = len(result.centers)
    filled = np.count_nonzero(
        result.sizes if weights is None else np.bincount(inputs.on_host(result.labels), weights)
    )
    if filled < k:
        warnings.warn(
            f"only {filled} of the {k} clusters can be filled: the rows of X take only"
            f" {filled} value(s), or differ by too little to square in float64",
            stacklevel=3,
        )
