"""`MiniBatchKMeans`."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from truemeans.algorithms import minibatch
from truemeans.algorithms.lloyd import lloyd, without_empty_clusters
from truemeans.backends.base import ResidentBackend
from truemeans.backends.dataset import Rules
from truemeans.backends.local.rows import LocalRows
from truemeans.core import limits
from truemeans.core.resources import LEAST_DEFAULT_MEMORY
from truemeans.core.types import Array
from truemeans.estimators import base, checks
from truemeans.estimators.private import Interval, fit_context
from truemeans.estimators.starts import Starts

RANDOM_STARTS = 3
# A start is judged after these: by its own inertia, a poor one often looks best.
FIRST_STEPS = Rules(max_iter=1)


class MiniBatchKMeans(base.Savable, Starts, base.Centroids):
    """Mini-batch k-means, with the interface of `sklearn.cluster.MiniBatchKMeans`.

    It is for rows that arrive in pieces, through `partial_fit`. On rows that are all at hand,
    `KMeans` finds better clusters.

    Args:
        metric, threads, device: As in `truemeans.kmeans`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **base.Centroids._parameter_constraints,
        "batch_size": [checks.POSITIVE],
        "compute_labels": ["boolean"],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
        "init_size": [checks.POSITIVE, None],
        "reassignment_ratio": [checks.NOT_NEGATIVE],
    }
    _stream: minibatch.Stream
    _published: Array

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        threads: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_clusters, self.init, self.max_iter = n_clusters, init, max_iter
        self.batch_size, self.verbose, self.compute_labels = batch_size, verbose, compute_labels
        self.random_state, self.tol, self.max_no_improvement = random_state, tol, max_no_improvement
        self.init_size, self.n_init, self.reassignment_ratio = init_size, n_init, reassignment_ratio
        self.metric, self.threads, self.device = metric, threads, device

    @fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, from batches that are drawn at random. `y` is ignored."""
        with self._opened_here(X, sample_weight, reset=True) as backend:
            return self._fit(backend, self._count_starts(RANDOM_STARTS))

    def _fit(self, backend: ResidentBackend, starts: int) -> Self:
        checks.check_size(backend, self.n_clusters)
        rows = self._checked_rows(backend)
        self._begin(rows, starts)
        size = min(self.batch_size, rows.n)
        small_shift = self.tol and self.tol * _mean_variance(rows)
        steps = self.max_iter * rows.n // size
        stops = minibatch.StoppingRules(size, steps, small_shift, self.max_no_improvement)
        ending = minibatch.run(rows, self._stream, stops, self._say)
        if self.verbose:
            print(f"Stopped by {ending.stopped_by!r} after {ending.steps} of {steps} steps.")
        self.n_steps_, self.n_iter_ = ending.steps, -(-ending.steps * size // rows.n)
        weight = rows.n if rows.weights is None else rows.weights.sum()
        self.inertia_ = ending.row_cost * float(weight)
        self._publish(backend, rows, checks.center_dtype(backend.given), has_all_rows=True)
        return self

    @fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Move the centres towards one batch of rows. `y` is ignored."""
        is_first = not hasattr(self, "cluster_centers_")
        with self._opened_here(X, sample_weight, reset=is_first) as backend:
            return self._take_in(backend, is_first)

    def _take_in(self, backend: ResidentBackend, is_first: bool) -> Self:
        if is_first:
            checks.check_size(backend, self.n_clusters)
        elif self.metric == "cosine" and limits.largest_magnitude(backend.given) == 0:
            self.labels_, self.inertia_ = backend.labels_and_inertia(self.cluster_centers_)
            return self
        rows = self._checked_rows(backend)
        if is_first:
            self._begin(rows, starts=1)
        elif np.shape(getattr(self, "_published", 0)) != np.shape(self.cluster_centers_):
            self._stream = self._stream_from(
                self._centers(), checks.generator_for(self.random_state)
            )
        elif not np.array_equal(self._published, self.cluster_centers_):  # The caller set them.
            self._stream.means = self._centers().copy()
        self._stream.starved_below = self.reassignment_ratio
        self._stream.step(rows, np.arange(rows.n), weighted=True)
        self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        dtype = checks.center_dtype(backend.given if is_first else self.cluster_centers_)
        self._publish(backend, rows, dtype, has_all_rows=is_first and isinstance(self.init, str))
        return self

    def _checked_rows(self, backend: ResidentBackend) -> LocalRows:
        # A fixed budget spares each batch from asking how much memory is free.
        backend.resources = backend.resources._replace(memory=LEAST_DEFAULT_MEMORY)
        return backend.host_rows().checked()

    def _stream_from(self, centers: Array, random: np.random.Generator) -> minibatch.Stream:
        return minibatch.Stream(centers, self.reassignment_ratio, random)

    def _begin(self, rows: LocalRows, starts: int) -> None:
        """Start the stream from the best of a few starts, each taken from a sample."""
        k, random = self.n_clusters, checks.generator_for(self.random_state)
        size = self.init_size or 3 * self.batch_size
        if size < k and self.init_size:
            warnings.warn(
                f"init_size={size} is below n_clusters={k}, so {3 * k} rows are used instead",
                RuntimeWarning,
                stacklevel=5,
            )
        self._n_init, self._init_size = starts, min(3 * k if size < k else size, rows.n)
        samples = (rows.sample(self._init_size, random) for _ in range(starts))
        candidates = [self._start(each if each.n >= k else rows, k, random) for each in samples]
        if starts > 1:
            trial = rows.sample(self._init_size, random).dataset(k, starts)

            def inertia(centers: Array) -> float:
                lloyd(trial, centers, FIRST_STEPS)
                return float(trial.cluster_costs().sum())

            candidates = [min(candidates, key=inertia)]
        self._stream = self._stream_from(candidates[0], random)

    def _publish(
        self, backend: ResidentBackend, rows: LocalRows, dtype: type, has_all_rows: bool
    ) -> None:
        """Set the attributes, once every centre that is of no use has been given a row.

        Given centres stay where they are if the caller has switched reassignment off.
        """
        means, k = self._stream.means, len(self._stream.means)
        centers = rows.projected(means)
        self.cluster_centers_ = centers.astype(dtype)
        # One batch need not reach every cluster, so then only a copy of another centre is useless.
        useless = np.full(k, isinstance(self.init, str) or self.reassignment_ratio > 0)
        if not has_all_rows:
            useless[_first_copies(self.cluster_centers_)] = False
        if self.compute_labels or useless.any():
            labels, inertia = backend.labels_and_inertia(self.cluster_centers_)
            if useless.any() and not np.bincount(labels, rows.weights, k)[useless].all():
                filled = without_empty_clusters(
                    dtype, centers.copy(), rows, rows.dataset(k, 2), useless
                )
                moved = (filled != self.cluster_centers_).any(axis=1)
                means[moved], self.cluster_centers_ = filled[moved], filled.astype(dtype)
                labels, inertia = backend.labels_and_inertia(self.cluster_centers_)
            if self.compute_labels:
                self.labels_, self.inertia_ = labels, inertia
        self._published = self.cluster_centers_.copy()

    def _say(self, step: int, row_cost: float) -> None:
        if self.verbose:
            print(f"Step {step}: smoothed inertia for each row {row_cost}.")


def _first_copies(centers: Array) -> list[int]:
    """Of each different centre."""
    if len(np.unique(centers.sum(axis=1))) == len(centers):
        return list(range(len(centers)))
    return np.unique(centers, axis=0, return_index=True)[1].tolist()  # type: ignore[no-any-return]


def _mean_variance(rows: LocalRows) -> float:
    dataset = rows.dataset(1, 1)
    dataset.sweep(rows.take(slice(1)).copy())
    return dataset.variance_range()[0]
