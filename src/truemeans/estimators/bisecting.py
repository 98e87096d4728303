"""`BisectingKMeans`."""

from typing import Any, ClassVar, Self

from truemeans.algorithms.bisecting import Halves, Splitter, bisect
from truemeans.backends.base import LABELS_ONLY, ResidentBackend
from truemeans.backends.local.backend import LocalBackend
from truemeans.core import limits
from truemeans.core.types import Array
from truemeans.cpu.blocks import copy_rows
from truemeans.estimators import base, checks
from truemeans.estimators.private import StrOptions, fit_context
from truemeans.estimators.starts import Starts
from truemeans.fit import options


class BisectingKMeans(Starts, base.Centroids):
    """Bisecting k-means, with the interface of `sklearn.cluster.BisectingKMeans`.

    A row's cluster is found by walking down the tree of splits, so it need not be the nearest.

    Args:
        tol: A split stops once its centres' total squared shift is at most this times the mean
            squared distance from its rows to their one centre.
        metric, threads, device: As in `truemeans.kmeans`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **base.Centroids._parameter_constraints,
        "init": [StrOptions({"k-means++", "random"}), callable],
        "n_init": [checks.POSITIVE],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "bisecting_strategy": [StrOptions({"biggest_inertia", "largest_cluster"})],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: str = "euclidean",
        threads: int | None = None,
        device: Any = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.random_state, self.max_iter, self.verbose = random_state, max_iter, verbose
        self.tol, self.copy_x, self.algorithm = tol, copy_x, algorithm
        self.bisecting_strategy, self.metric, self.threads = bisecting_strategy, metric, threads
        self.device = device

    @fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split the rows of X until there are `n_clusters`. `y` is ignored."""
        with self._opened_here(X, sample_weight, reset=True) as backend:
            return self._fit(backend)

    def _fit(self, backend: ResidentBackend) -> Self:
        checks.check_size(backend, self.n_clusters)
        rows, dtype = backend.rows().checked(), checks.center_dtype(backend.given)
        random = checks.generator_for(self.random_state)

        def start(part: Any) -> Array:
            return self._start(part, 2, random)

        narrows = not callable(self.init)
        splitter = Splitter(start, random, self.n_init, self.max_iter, self.tol, dtype, narrows)
        by_size = self.bisecting_strategy == "largest_cluster"
        self._tree, self.labels_, self.inertia_ = bisect(
            rows, self.n_clusters, splitter, by_size, self._say
        )
        rows.zero_rows.label(self.labels_)
        self.cluster_centers_ = self._tree.centers[self._tree.leaves()].astype(dtype)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster that each row reaches by taking the nearer side of each split."""
        # Two centres at a time are too few to repay sending the rows to a GPU.
        resources = options.resources(self.threads)
        backend = LocalBackend(self._rows(X, reset=False), None, self.metric, resources)
        n, rows = backend.shape()[0], backend.matrix()
        if not self._tree.split_nodes:
            limits.check_range(rows, "X", limits.largest_magnitude(rows))

        def nearer(ids: Array, pair: Array) -> Array:
            some: Any = rows if len(ids) == n else copy_rows(rows, ids, thread_count)
            return backend.nearest(some, pair, LABELS_ONLY)[0]

        thread_count = backend.resources.threads_for(rows, 2)
        return self._tree.labels(n, nearer)

    def _say(self, halves: Halves) -> None:
        if self.verbose:
            print(f"Split {len(halves.labels)} rows, with inertias {halves.costs}.")
