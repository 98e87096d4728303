"""What the three estimators share: validation, starting centres, and the use of fitted centres."""

import os
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from truemeans import directions, inputs, labelling, options, plan
from truemeans.algorithms.seeding import no_report, starting_rows
from truemeans.api import kmeans
from truemeans.formats.arrays import is_dask
from truemeans.matrices import RemoteRows
from truemeans.model import Model
from truemeans.on_dask import lazy
from truemeans.protocols import Array, Matrix
from truemeans.source import LocalSource

POSITIVE = Interval(Integral, 1, None, closed="left")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
RANDOM_STATE = ["random_state", np.random.Generator]
# Engines check values as they read them, and read any real dtype in place.
AS_GIVEN = {
    "accept_sparse": "csr",
    "dtype": [np.dtype(code) for code in "d" + inputs.READABLE],
    "ensure_all_finite": False,
}


def generator_for(random_state: Any) -> np.random.Generator:
    """An integer is the `seed` of `kmeans`. None draws on NumPy's global state."""
    if not isinstance(random_state, Integral | np.random.Generator):
        random_state = check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(random_state)


def weights_for(sample_weight: Any, X: Matrix) -> Array | None:
    if sample_weight is None:
        return None
    return inputs.as_weights(_check_sample_weight(sample_weight, X, dtype=np.float64), X.shape[0])


def center_dtype(X: Matrix) -> type:
    dtypes = set(X.dtypes) if hasattr(X, "dtypes") else {X.dtype}
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def check_row_count(X: Matrix, n_clusters: int) -> None:
    if X.shape[0] < n_clusters:
        raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={n_clusters}.")


class Centroids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [POSITIVE],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), POSITIVE],
        "max_iter": [POSITIVE],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "metric": [StrOptions({"euclidean", "cosine"})],
        "threads": [POSITIVE, None],
    }
    cluster_centers_: Array

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_  # type: ignore[no-any-return]

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distances from X to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """The index of each row's nearest centre."""
        if is_dask(X):
            return labelling.assign(
                self._named(X), self._centers(), metric=self.metric, threads=self.threads
            )
        return self._nearest(self._other_rows(X), measure=False)[0]

    def transform(self, X: Any) -> Any:
        """(n, k) Euclidean distances, which stay accurate however far X is from the origin."""
        rows = self._named(X) if is_dask(X) else self._other_rows(X)
        is_narrow = center_dtype(rows) == self.cluster_centers_.dtype == np.float32
        dtype = np.float32 if is_narrow else np.float64
        if not is_dask(X):
            return labelling.distance_table(
                rows, self._centers(), self.metric, dtype, self._resources()
            )
        arguments = (self._centers().copy(), self.metric, dtype, plan.Resources(self.threads or 1))
        return lazy.for_each_chunk(
            X,
            lambda chunk: labelling.distance_table(inputs.as_rows(chunk), *arguments),
            dtype,
            len(self.cluster_centers_),
        )

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        if is_dask(X):
            options = {"metric": self.metric, "threads": self.threads, "weights": sample_weight}
            return -kmeans(self._named(X), init=self._centers(), max_iter=0, **options).inertia
        rows = self._other_rows(X)
        return -self._labels_and_inertia(rows, weights_for(sample_weight, rows))[1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _rows(self, X: Any, reset: bool) -> Matrix:
        return inputs.as_rows(validate_data(self, X, reset=reset, **AS_GIVEN))

    def _other_rows(self, X: Any) -> Matrix:
        if not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        return self._rows(X, reset=False)

    def _named(self, X: Any) -> Any:
        """Check only the names and the number of the columns, so that Dask computes nothing."""
        check_is_fitted(self, "cluster_centers_")
        self._check_columns(X, reset=False)
        return X

    def _check_columns(self, X: Any, reset: bool) -> None:
        # scikit-learn finds the names of a pandas frame, and `_meta` is an empty one.
        validate_data(
            self, X._meta if hasattr(X, "columns") else X, reset=reset, skip_check_array=True
        )

    def _resources(self) -> plan.Resources:
        return options.resources(self.threads)

    def _centers(self) -> Array:
        return inputs.as_centers(
            self.cluster_centers_, "cluster_centers_", np.shape(self.cluster_centers_)[1]
        )

    def _nearest(self, X: Matrix, measure: bool) -> tuple[Array, Array]:
        centers = inputs.as_stored_centers(self.cluster_centers_, "cluster_centers_", X.shape[1])
        return labelling.nearest(X, centers, self.metric, self._resources(), measure)

    def _labels_and_inertia(self, X: Matrix, weights: Array | None) -> tuple[Array, float]:
        labels, squares = self._nearest(X, measure=True)
        return labels, float((squares if weights is None else squares * weights).sum())

    def _count_starts(self, usual: int) -> int:
        """What `n_init` comes to, where "auto" means `usual` for the less reliable methods."""
        is_named = isinstance(self.init, str)
        if not is_named and not callable(self.init):
            if self.n_init not in ("auto", 1):
                warnings.warn(
                    f"init gives the centres, so {type(self).__name__} starts once, not"
                    f" n_init={self.n_init} times",
                    RuntimeWarning,
                    stacklevel=4,
                )
            return 1
        if self.n_init != "auto":
            return int(self.n_init)
        return usual if not is_named or self.init == "random" else 1

    def _given_start(self, X: Matrix, k: int, random: np.random.Generator) -> Array:
        """The centres that `init` is, or returns."""
        given = self.init
        if callable(given):
            legacy = np.random.RandomState(random.integers(2**32))
            rows = (
                X.collection
                if isinstance(X, RemoteRows)
                else X[:].astype(center_dtype(X[:1]), copy=False)
            )
            given = given(rows, k, random_state=legacy)
        centers = check_array(given, accept_sparse=True, input_name="init")
        for axis, (wanted, name) in enumerate(
            [(k, "clusters"), (X.shape[1], "features of the data")]
        ):
            if centers.shape[axis] != wanted:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number"
                    f" of {name} {wanted}."
                )
        return inputs.as_centers(centers, "init", X.shape[1])

    def _start(self, source: LocalSource, k: int, random: np.random.Generator) -> Array:
        if isinstance(self.init, str):
            return starting_rows(source, k, self.init, random, no_report)
        centers = self._given_start(source.X, k, random)
        if source.is_spherical:
            return directions.given_centers(centers, "init", source.resources)
        return centers


class Savable:
    """For the estimators that label by the nearest centre, as a saved model does."""

    def save(self: Any, path: "str | os.PathLike[str]") -> None:
        """Write the centres, metric and feature names to a file for `truemeans.load`."""
        check_is_fitted(self, "cluster_centers_")
        names = getattr(self, "feature_names_in_", None)
        Model(
            centers=self._centers(),
            metric=self.metric,
            columns=None if names is None else tuple(names),
            inertia=getattr(self, "inertia_", None),
            n_iter=getattr(self, "n_iter_", None),
        ).save(path)

    @classmethod
    def from_centers(cls: Any, centers: Any, **parameters: Any) -> Any:
        """An estimator that predicts and transforms with these (k, d) centres, without a fit."""
        model = cls(np.shape(centers)[0], init=centers, **parameters)
        model._validate_params()
        rows = model._rows(centers, reset=True)
        model.cluster_centers_ = inputs.as_centers(rows, "centers", rows.shape[1]).astype(
            center_dtype(rows)
        )
        return model
