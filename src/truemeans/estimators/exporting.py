"""`to_sklearn`: what we have fitted, in scikit-learn's own classes. They compute nothing for us."""

import copy
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from truemeans.estimators import private
from truemeans.io.formats.dask_chunks import is_dask

FITTED = ("cluster_centers_", "labels_", "inertia_", "n_iter_", "n_steps_", "n_features_in_")
# Values that scikit-learn does not have. Its own defaults take their place.
ONLY_OURS = {"init": "auto", "tol": None}


def exported(model: Any, name: str) -> Any:
    """`name` is that of the class, which is the same in both libraries."""
    if getattr(model, "prices_", None) is not None:
        raise ValueError(
            "this model keeps to its limits by a price for each cluster, which scikit-learn"
            " cannot add; for the nearest centre, use KMeans.from_centers(model.cluster_centers_)"
        )
    theirs = private.unfitted(name)
    for parameter in theirs.get_params():
        value = getattr(model, parameter)
        if isinstance(value, np.random.Generator):
            continue
        if not isinstance(value, str | None) or ONLY_OURS.get(parameter, ...) != value:
            setattr(theirs, parameter, copy.deepcopy(value))
    for attribute in FITTED:
        if hasattr(model, attribute) and not is_dask(value := getattr(model, attribute)):
            setattr(theirs, attribute, np.array(value) if np.ndim(value) else value)
    centers, stream = theirs.cluster_centers_, getattr(model, "_stream", None)
    private.finish_fit(theirs, np.zeros(len(centers)) if stream is None else stream.mass)
    if tree := getattr(model, "_tree", None):
        nodes = tree.centers.astype(centers.dtype)
        private.set_tree(theirs, nodes, tree.split_nodes, tree.leaves())
    first = Normalizer().fit(centers) if model.metric == "cosine" else theirs
    if hasattr(model, "feature_names_in_"):
        first.feature_names_in_ = model.feature_names_in_.copy()
    return theirs if first is theirs else make_pipeline(first, theirs)
