"""`BisectingKMeans`."""

from typing import Any, ClassVar, Self

from sklearn.base import _fit_context
from sklearn.utils._param_validation import StrOptions

from truemeans import limits
from truemeans.algorithms.bisecting import Halves, Splitter, bisect
from truemeans.datasets.blocks import copy_rows
from truemeans.distances import nearest
from truemeans.estimators import base, checks
from truemeans.estimators.starts import Starts
from truemeans.matrices import is_dense
from truemeans.protocols import Array
from truemeans.resources import thread_count_for
from truemeans.source import source_for


class BisectingKMeans(Starts, base.Centroids):
    """Bisecting k-means, with the interface of `sklearn.cluster.BisectingKMeans`.

    A row's cluster is found by walking down the tree of splits, so it need not be the nearest.

    Args:
        tol: A split stops once its centres' total squared shift is at most this times the mean
            squared distance from its rows to their one centre.
        metric, threads: As in `truemeans.kmeans`.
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
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.random_state, self.max_iter, self.verbose = random_state, max_iter, verbose
        self.tol, self.copy_x, self.algorithm = tol, copy_x, algorithm
        self.bisecting_strategy, self.metric, self.threads = bisecting_strategy, metric, threads

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Split the rows of X until there are `n_clusters`. `y` is ignored."""
        rows = self._rows(X, reset=True)
        checks.check_size(rows, self.n_clusters)
        weights, dtype = checks.weights_for(sample_weight, rows), checks.center_dtype(rows)
        source, zero_rows = source_for(rows, weights, self.metric, self._resources())
        random = checks.generator_for(self.random_state)

        def start(part: Any) -> Array:
            return self._start(part, 2, random)

        narrows = not (is_dense(rows) or callable(self.init) or source.is_spherical)
        splitter = Splitter(start, random, self.n_init, self.max_iter, self.tol, dtype, narrows)
        by_size = self.bisecting_strategy == "largest_cluster"
        self._tree, self.labels_, self.inertia_ = bisect(
            source.checked(), self.n_clusters, splitter, by_size, self._say
        )
        self.labels_[zero_rows] = 0
        self.cluster_centers_ = self._tree.centers[self._tree.leaves()].astype(dtype)
        return self

    def predict(self, X: Any) -> Array:
        """The cluster that each row reaches by taking the nearer side of each split."""
        rows, resources = self._other_rows(X), self._resources()
        n = rows.shape[0]
        if not self._tree.split_nodes:
            limits.check_range(rows, "X", limits.largest_magnitude(rows))

        def nearer(ids: Array, pair: Array) -> Array:
            some = rows if len(ids) == n else copy_rows(rows, ids, thread_count)
            return nearest(some, pair, self.metric, resources, measure=False)[0]

        thread_count = thread_count_for(resources, rows, 2)
        return self._tree.labels(n, nearer)

    def _say(self, halves: Halves) -> None:
        if self.verbose:
            print(f"Split {len(halves.labels)} rows, with inertias {halves.costs}.")
