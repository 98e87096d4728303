"""`KMeans`."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from truemeans.algorithms.lloyd import Step
from truemeans.backends.base import Backend
from truemeans.backends.local.rows import LocalRows
from truemeans.core.choices import EFFORTS, SEEDINGS
from truemeans.estimators import base, checks
from truemeans.estimators.private import Interval, StrOptions, fit_context
from truemeans.estimators.starts import Starts
from truemeans.fit.progress import Monitor
from truemeans.fit.run import Clustering, fit
from truemeans.fit.settings import SEEDED_TOL, settings_for
from truemeans.io.formats.dask_chunks import is_dask

RANDOM_STARTS = 10


class KMeans(base.Savable, Starts, base.Centroids):
    """k-means, with the parameters, attributes and methods of `sklearn.cluster.KMeans`.

    Args:
        init: "auto" is the search of `truemeans.kmeans`, unless `n_init` is a number: then it is
            "k-means++". Other values mean what they do in scikit-learn.
        tol: By default 1e-4, but the search picks its own.
        copy_x, algorithm: Every value gives the same result: X is never written to, and Lloyd
            and Elkan agree when both are exact.
        effort, metric, threads, memory, device, and the limits on size or weight: As in `kmeans`.

    Attributes:
        cluster_centers_: (k, d), in float32 if X was, and otherwise in float64.
        labels_, inertia_: Of those centres, over all rows.
        n_iter_: Lloyd's updates in the run that was kept.
        prices_: Under limits, what `predict` adds to each squared distance. Otherwise None.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **base.Centroids._parameter_constraints,
        "init": [StrOptions(set(SEEDINGS)), callable, "array-like"],
        "tol": [checks.NOT_NEGATIVE, None],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "effort": [StrOptions(set(EFFORTS))],
        "min_size": [Interval(Integral, 0, None, closed="left"), "array-like", None],
        "max_size": [checks.POSITIVE, "array-like", None],
        "min_weight": [checks.NOT_NEGATIVE, "array-like", None],
        "max_weight": [checks.NOT_NEGATIVE, "array-like", None],
        "memory": [checks.NOT_NEGATIVE, str, None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | None = None,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        effort: str = "balanced",
        metric: str = "euclidean",
        min_size: Any = None,
        max_size: Any = None,
        min_weight: Any = None,
        max_weight: Any = None,
        threads: int | None = None,
        memory: int | str | None = None,
        device: Any = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.verbose = max_iter, tol, verbose
        self.random_state, self.copy_x, self.algorithm = random_state, copy_x, algorithm
        self.effort, self.metric, self.min_size, self.max_size = effort, metric, min_size, max_size
        self.min_weight, self.max_weight = min_weight, max_weight
        self.threads, self.memory, self.device = threads, memory, device

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles from 0.3.0 lack these parameters.
        super().__setstate__({"min_weight": None, "max_weight": None} | state)

    @fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, which may be sparse or a Dask collection. `y` is ignored."""
        with self._opened(X, sample_weight, reset=True, memory=self.memory) as backend:
            random, dtype = (
                checks.generator_for(self.random_state),
                checks.center_dtype(backend.given),
            )
            self._n_init = self._count_starts(RANDOM_STARTS)
            checks.check_size(backend, self.n_clusters)
            runs = (self._run(backend, random, dtype) for _ in range(self._n_init))
            best = min(runs, key=lambda run: run.inertia)
        if (filled := np.count_nonzero(best.sizes)) < self.n_clusters:
            warnings.warn(
                f"only {filled} of the {self.n_clusters} clusters have rows: X may have too few"
                " distinct rows",
                ConvergenceWarning,
                stacklevel=3,
            )
        self.cluster_centers_ = best.centers.astype(dtype, copy=False)
        self.labels_, self.inertia_, self.n_iter_ = best.labels, best.inertia, best.n_iter
        self.prices_ = best.prices
        return self

    def _run(self, backend: Backend, random: np.random.Generator, dtype: type) -> Clustering:
        init = self.init
        if not isinstance(init, str):
            X = backend.given
            if callable(init) and is_dask(X) and isinstance(rows := backend.rows(), LocalRows):
                X = rows.X  # Without a cluster, they have been gathered.
            init = self._given_start(X, backend.shape()[1], self.n_clusters, random)
        elif init == "auto" and self.n_init != "auto":
            if self.effort != "balanced":
                raise ValueError(
                    f"effort={self.effort!r} sets how hard the search works, and"
                    f" n_init={self.n_init} asks for k-means++ instead, so leave out one of them"
                )
            init = "k-means++"
        searches = isinstance(init, str) and init == "auto"
        settings = settings_for(
            backend,
            self.n_clusters,
            init=init,
            max_iter=self.max_iter,
            tol=SEEDED_TOL if self.tol is None and not searches else self.tol,
            effort=self.effort,
            seed=random,
            min_size=self.min_size,
            max_size=self.max_size,
            min_weight=self.min_weight,
            max_weight=self.max_weight,
            empty="relocate",
        )._replace(center_dtype=dtype)
        result = fit(backend, settings, Monitor(False, _say if self.verbose else None))
        if self.verbose:
            print(f"Stopped by {result.stopped_by!r}, with inertia {result.inertia}.")
        return result


def _say(step: Step) -> None:
    print(f"Iteration {step.n_iter}.")
