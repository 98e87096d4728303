"""Runs a fit: finds a start, runs Lloyd's loop from it, and sums up."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from truemeans.algorithms.lloyd import (
    Outcome,
    Step,
    lloyd,
    rounded_and_swept,
    without_empty_clusters,
)
from truemeans.backends.base import Backend, Finished, ResidentRows, Rows
from truemeans.backends.dataset import Dataset, Rules, Stop
from truemeans.core.types import Array, Report, Sweep
from truemeans.fit.progress import Monitor
from truemeans.fit.settings import Settings

if TYPE_CHECKING:
    from truemeans.fit.checkpoints import Checkpoint

SWEEPS_AFTER_A_SMALL_SEARCH = 2  # Usually.


class Clustering(NamedTuple):
    """What a fit finds. `Result` describes the fields."""

    centers: Any
    labels: Any
    sizes: Any
    inertia: float
    score: float
    n_iter: int
    stopped_by: Stop
    sweeps: tuple[Sweep, ...]
    prices: Array | None
    filled: int  # The number of clusters that have weight.


def fit(backend: Backend, settings: Settings, monitor: Monitor) -> Clustering:
    with monitor:
        found = fit_rows(backend.rows(), settings, monitor)
    centers, labels, sizes = backend.wrap(found.centers, found.labels, found.sizes)
    return found._replace(centers=centers, labels=labels, sizes=sizes)


def fit_rows(whole: Rows, asked: Settings, monitor: Monitor) -> Clustering:
    given = None if isinstance(asked.init, str) else asked.init
    rows, columns = whole.narrowed(asked.k, given)
    settings = asked if given is None else asked._replace(init=columns.narrowed(given))
    monitor.columns, monitor.centers = columns, None
    if settings.checkpoint is None:
        dataset, start, rules = _start(rows, settings, monitor.searched)
        outcome = lloyd(dataset, start, rules, monitor.watcher(start))
    else:
        from truemeans.fit.checkpoints import Checkpoint

        checkpoint = Checkpoint(settings.checkpoint, whole, asked, columns)
        dataset, outcome = _resume(rows, settings, monitor, checkpoint)
    # From given centres the answer is the textbook's, even if that leaves a cluster empty.
    fills = isinstance(settings.init, str) and settings.rules.relocate
    finish = without_empty_clusters if fills else rounded_and_swept
    centers = finish(settings.center_dtype, outcome.centers, rows, dataset)
    history, filled = tuple(dataset.history), int(np.count_nonzero(dataset.mass()))
    finished = Finished(columns.widened(centers), dataset.summary(), *outcome[1:], history, filled)
    return clustering_of(finished, dataset.prices())


def clustering_of(finished: Finished, prices: Array | None = None) -> Clustering:
    centers, (labels, sizes, inertia, scatter), n_iter, stop, history, filled = finished
    # If all rows are equal, there is no variance to explain, and only a perfect answer scores.
    score = max(0.0, 1 - inertia / scatter) if scatter else float(inertia == 0)
    return Clustering(centers, labels, sizes, inertia, score, n_iter, stop, history, prices, filled)


def drawn_start(rows: Rows, settings: Settings, report: Report) -> Array:
    """For "random" and "k-means++", from rows that have been checked."""
    from truemeans.algorithms.search.effort import EFFORTS, rows_to_search
    from truemeans.algorithms.seeding import starting_rows

    k, random = settings.k, np.random.default_rng(settings.seed)
    sample = rows_to_search(rows, k, EFFORTS[settings.effort], random)
    return starting_rows(sample, k, str(settings.init), random, report)


def _start(rows: Rows, settings: Settings, report: Report) -> tuple[Dataset, Array, Rules]:
    """From given centres, from drawn rows, or from a search."""
    k, init, rules, sizes = settings.k, settings.init, settings.rules, settings.sizes
    if not isinstance(init, str):
        return rows.dataset(k, rules.max_iter + 1, sizes), init, rules
    rows.expect_fit(k, searches=init == "auto")
    rows = rows.checked()
    if init != "auto":
        start = drawn_start(rows, settings, report)
        return rows.dataset(k, rules.max_iter + 1, sizes), start, rules
    from truemeans.algorithms.search import effort, small_tables

    level, random = effort.EFFORTS[settings.effort], np.random.default_rng(settings.seed)
    small = None
    if sizes is None and isinstance(rows, ResidentRows):
        small = small_tables.small_start(rows, k, level.rounds, random)
    if small is not None:
        dataset = rows.dataset(k, min(SWEEPS_AFTER_A_SMALL_SEARCH, rules.max_iter + 1))
        return (
            dataset,
            rows.projected(small),
            rules._replace(tol=0.0) if settings.picks_tol else rules,
        )
    from truemeans.algorithms.search import strategy  # It loads the kernels.

    dataset, found = strategy.Search(level, random, report).run(rows, k, sizes, rules.max_iter)
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return dataset, found.centers, rules._replace(max_iter=found.most_updates)


def _resume(
    rows: Rows, settings: Settings, monitor: Monitor, checkpoint: "Checkpoint"
) -> tuple[Dataset, Outcome]:
    """Run from the checkpoint if there is one, and keep it up to date."""
    from truemeans.fit.checkpoints import State

    if (state := checkpoint.read()) is None:
        dataset, start, rules = _start(rows, settings, monitor.searched)
        checkpoint.write(state := State(start, 0, rules))
    else:
        left = 0 if state.stopped_by else state.rules.max_iter - state.n_iter
        dataset, rules = rows.dataset(settings.k, left + 1), state.rules
    if state.stopped_by:
        monitor.reached(state.centers)
        return dataset, Outcome(state.centers, state.n_iter, state.stopped_by)

    def keep(step: Step) -> None:
        checkpoint.write_if_due(State(step.centers, step.n_iter, rules))

    watcher = monitor.watcher(state.centers)._replace(after_each_update=keep)
    outcome = lloyd(dataset, state.centers, rules, watcher, state.n_iter)
    if outcome.stopped_by != "callback":
        checkpoint.write(State(outcome.centers, outcome.n_iter, rules, outcome.stopped_by))
    return dataset, outcome
