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
from sklearn.utils.validation import check_is_fitted, validate_data

from truemeans.api.model import Model
from truemeans.backends.base import Backend, Query, ResidentBackend
from truemeans.backends.open import open_backend
from truemeans.core.choices import METRICS
from truemeans.core.types import Array, Stored
from truemeans.estimators.checks import (
    AS_GIVEN,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    center_dtype,
    weights_for,
)
from truemeans.estimators.private import StrOptions
from truemeans.fit import options
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask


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
        "device": "no_validation",
    }
    cluster_centers_: Array

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"device": None} | state)  # Pickles from 0.3.0 lack it.

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_  # type: ignore[no-any-return]

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and return the distances from X to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """Each row's nearest centre; or after size limits, the cheapest at their prices."""
        query = Query(prices=getattr(self, "prices_", None))
        with self._opened(X, None, reset=False) as backend:
            return backend.assign(self.cluster_centers_, query)[0]  # type: ignore[no-any-return]

    def transform(self, X: Any) -> Any:
        """(n, k) Euclidean distances, which stay accurate however far X is from the origin."""
        with self._opened(X, None, reset=False) as backend:
            is_narrow = center_dtype(backend.given) == self.cluster_centers_.dtype == np.float32
            return backend.distance_table(self._centers(), np.float32 if is_narrow else np.float64)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centres."""
        with self._opened(X, sample_weight, reset=False) as backend:
            return -backend.inertia(self.cluster_centers_)

    def to_sklearn(self) -> Any:
        """scikit-learn's own estimator with these centres; for cosine, after a Normalizer."""
        from truemeans.estimators.exporting import exported

        check_is_fitted(self, "cluster_centers_")
        # A user's subclass has another name, so take that of our own class.
        ours = (each for each in type(self).__mro__ if each.__module__.startswith("truemeans."))
        return exported(self, next(ours).__name__)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _rows(self, X: Any, reset: bool) -> Stored:
        """X, once scikit-learn has checked it. A fit passes `reset`, to note its columns."""
        if not reset and not hasattr(self, "cluster_centers_"):
            check_is_fitted(self, "cluster_centers_")
        if inputs.is_masked(X) or inputs.holds_vectors(X):  # scikit-learn would misread these.
            X = inputs.as_rows(X)
        return inputs.as_rows(validate_data(self, X, reset=reset, **AS_GIVEN))

    def _opened(self, X: Any, sample_weight: Any, reset: bool, memory: Any = None) -> Backend:
        if is_dask(X):  # scikit-learn would compute it, so it is shown only the columns.
            if not reset:
                check_is_fitted(self, "cluster_centers_")
            columns = X._meta if hasattr(X, "columns") else X  # `_meta` is an empty pandas frame.
            validate_data(self, columns, reset=reset, skip_check_array=True)
        else:
            X = self._rows(X, reset)
            sample_weight = weights_for(sample_weight, X)
        return options.opened(X, sample_weight, self.metric, self.threads, memory, self.device)

    def _opened_here(self, X: Any, sample_weight: Any, reset: bool) -> ResidentBackend:
        """For the algorithms that run only in this process."""
        rows, resources = self._rows(X, reset), options.resources(self.threads)
        weights = weights_for(sample_weight, rows)
        return open_backend(rows, weights, self.metric, resources, self.device)  # type: ignore[return-value]

    def _centers(self) -> Array:
        return inputs.as_centers(
            self.cluster_centers_, "cluster_centers_", np.shape(self.cluster_centers_)[1]
        )


class Savable:
    """For the estimators that label by the nearest centre, as a saved model does."""

    def save(self: Any, path: "str | os.PathLike[str]") -> None:
        """Write the centres, metric and feature names to a file for `truemeans.load`."""
        check_is_fitted(self, "cluster_centers_")
        names = getattr(self, "feature_names_in_", None)
        Model(
            centers=self._centers(),
            metric=self.metric,
            prices=getattr(self, "prices_", None),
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
