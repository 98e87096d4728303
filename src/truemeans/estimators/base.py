"""What the three estimators share: the use of fitted centres."""

import os
from typing import Any, ClassVar

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from truemeans import inputs, labelling, options
from truemeans.api import kmeans
from truemeans.distances import distance_table, nearest
from truemeans.estimators.checks import (
    AS_GIVEN,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    center_dtype,
    weights_for,
)
from truemeans.formats.dask_chunks import is_dask
from truemeans.model import Model
from truemeans.names import METRICS
from truemeans.on_dask import lazy
from truemeans.protocols import Array, Matrix
from truemeans.resources import Resources


class Centroids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_clusters": [POSITIVE],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [StrOptions({"auto"}), POSITIVE],
        "max_iter": [POSITIVE],
        "tol": [NOT_NEGATIVE],
        "verbose": ["verbose"],
        "random_state": RANDOM_STATE,
        "metric": [StrOptions(set(METRICS))],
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
            return distance_table(rows, self._centers(), self.metric, dtype, self._resources())
        arguments = (self._centers().copy(), self.metric, dtype, Resources(self.threads or 1))
        return lazy.for_each_chunk(
            X,
            lambda chunk: distance_table(inputs.as_rows(chunk), *arguments),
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

    def _resources(self) -> Resources:
        return options.resources(self.threads)

    def _centers(self) -> Array:
        return inputs.as_centers(
            self.cluster_centers_, "cluster_centers_", np.shape(self.cluster_centers_)[1]
        )

    def _nearest(self, X: Matrix, measure: bool) -> tuple[Array, Array]:
        centers = inputs.as_stored_centers(self.cluster_centers_, "cluster_centers_", X.shape[1])
        return nearest(X, centers, self.metric, self._resources(), measure)

    def _labels_and_inertia(self, X: Matrix, weights: Array | None) -> tuple[Array, float]:
        labels, squares = self._nearest(X, measure=True)
        return labels, float((squares if weights is None else squares * weights).sum())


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
