"""One fit, from checked arguments to a result. Every interface comes through here."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from truemeans import directions, inputs, labelling, options, storage
from truemeans.algorithms.lloyd import Outcome, Rules, Step, lloyd, swept_as
from truemeans.formats import arrays
from truemeans.matrices import DeviceRows, RemoteRows
from truemeans.on_dask import lazy
from truemeans.progress import Monitor
from truemeans.protocols import Array, Dataset, Matrix, Report
from truemeans.result import Result, score
from truemeans.settings import Settings
from truemeans.source import source_for

# Cells times centres. Up to here, a search in NumPy takes less time than loading kernels.
MOST_WORK_WITHOUT_KERNELS = 2**15


@contextlib.contextmanager
def opened(
    X: Any, weights: Any, memory: int | None, device: Any = None
) -> Iterator[tuple[Matrix, Array | None]]:
    """The rows and weights, in the form that `fit` takes."""
    if options.gpu_wanted(X, device):
        from truemeans.on_gpu.tensors import on_card

        with on_card(X, device and str(device)) as on_gpu:
            yield on_gpu, inputs.as_weights(weights, len(on_gpu)) if len(on_gpu) else None
    elif (client := lazy.client_for(X)) is not None:
        from truemeans.on_dask.rows import on_workers

        with on_workers(X, weights, client) as held:
            yield held, None
    else:
        with storage.kept_within(memory if arrays.is_stored(X) or storage.is_mapped(X) else None):
            rows = inputs.as_rows(X, memory=memory)
            yield rows, inputs.as_weights(weights, rows.shape[0]) if rows.shape[0] else None


def answered_like(X: Any, rows: Matrix, result: Result) -> Result:
    """A tensor gets tensors on its own device, and a Dask collection a Dask array of labels."""
    if isinstance(rows, DeviceRows):
        from truemeans.on_gpu.tensors import like

        arrays_like = {
            name: like(X, getattr(result, name)) for name in ("centers", "labels", "sizes")
        }
        return dataclasses.replace(result, **arrays_like)
    if not arrays.is_dask(X):
        return result
    if not isinstance(rows, RemoteRows):
        return dataclasses.replace(result, labels=lazy.chunked_like(X, result.labels))
    # By rule 6 they follow from the centres, so the workers need keep nothing.
    label = functools.partial(
        labelling.assign, centers=result.centers.copy(), metric=result.metric, threads=1
    )
    return dataclasses.replace(
        result, labels=lazy.for_each_chunk(X, label, np.int32, lengths=rows.lengths)
    )


def fit(X: Matrix, weights: Array | None, settings: Settings, monitor: Monitor) -> Result:
    source: Any
    if isinstance(X, RemoteRows):
        from truemeans.on_dask.source import DaskSource

        source, zero_rows = DaskSource(X, settings.metric, settings.resources), np.empty(0, int)
    elif isinstance(X, DeviceRows):
        from truemeans.on_gpu.source import source_on_card

        source, zero_rows = source_on_card(X, weights, settings.metric, settings.resources)  # type: ignore[arg-type]
    else:
        source, zero_rows = source_for(X, weights, settings.metric, settings.resources)
    with monitor:
        dataset, outcome = (_run if settings.checkpoint is None else _resume)(
            source, settings, monitor
        )
    centers = swept_as(settings.center_dtype, outcome.centers, source, dataset)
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


def _run(source: Any, settings: Settings, monitor: Monitor) -> tuple[Dataset, Outcome]:
    dataset, start, rules = _start(source, settings, monitor.searched)
    monitor.reached(start)
    return dataset, lloyd(dataset, start, rules, monitor.updated)


def _resume(source: Any, settings: Settings, monitor: Monitor) -> tuple[Dataset, Outcome]:
    """As `_run`, from the checkpoint if there is one, and keeping it up to date."""
    from truemeans.checkpoints import Checkpoint, State

    checkpoint = Checkpoint(settings.checkpoint, source.digest(), settings)
    if (state := checkpoint.read()) is None:
        dataset, start, rules = _start(source, settings, monitor.searched)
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


def _start(source: Any, settings: Settings, report: Report) -> tuple[Dataset, Array, Rules]:
    """The dataset, the starting centres, and the rules for Lloyd from there."""
    k, init, rules, sizes = settings.k, settings.init, settings.rules, settings.sizes
    if not isinstance(init, str):
        return source.dataset(k, rules.max_iter + 1, sizes), init, rules
    from truemeans.algorithms import seeding, trials

    random = np.random.default_rng(settings.seed)
    is_tiny = source.stored_cells * k <= MOST_WORK_WITHOUT_KERNELS and source.d > 1
    if (
        settings.avoids_kernels
        and source.known is None
        and is_tiny
        and init == "auto"
        and settings.effort != "best"
    ):
        start = trials.tiny_search(source, k, sizes, settings.effort, random)
        rules = rules._replace(tol=0.0) if settings.picks_tol else rules
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    from truemeans.algorithms import search

    source, level = source.checked(), search.EFFORTS[settings.effort]
    sample = search.stand_in_for(source, k, level, random) or source
    if init != "auto":
        start = seeding.starting_rows(sample, k, init, random, report)
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    if sizes is None:
        found = search.search(sample, k, level, random, report)
    else:
        found = search.search_within(
            sample, k, sizes.scaled(sample.n, source.n), level, random, report
        )
    if sample.n < source.n:
        found = search.finished_on(
            sample, found, level, sizes and sizes.scaled(sample.n, source.n), random
        )
    del sample  # Its memory is needed.
    dataset, start, most = search.prepare_lloyd(source, found, level, rules.max_iter, random, sizes)
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return dataset, start, rules._replace(max_iter=most)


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
