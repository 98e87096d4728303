"""Every private name of scikit-learn's that we use, so that a change of theirs is mended here."""

from typing import Any

from sklearn.base import _fit_context as fit_context
from sklearn.utils._param_validation import Interval, StrOptions, validate_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

from truemeans.core.types import Array

__all__ = ["Interval", "StrOptions", "check_sample_weight", "fit_context", "validate_params"]

# The modules that hold a name for k-means. Mixtures and KBinsDiscretizer look in the first.
IMPORTERS = (
    "sklearn.cluster",
    "sklearn.cluster._spectral",
    "sklearn.cluster._bicluster",
    "sklearn.mixture._base",
)


def unfitted(name: str) -> Any:
    """scikit-learn's own estimator of this name, even after `patch_sklearn`."""
    from sklearn.cluster import _bisect_k_means, _kmeans

    return (vars(_bisect_k_means) | vars(_kmeans))[name]()


def finish_fit(theirs: Any, mass: Array) -> None:
    """Set what `predict`, `transform` and `partial_fit` expect a fit to have left."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    theirs._n_threads, theirs._n_features_out = _openmp_effective_n_threads(), len(mass)
    if hasattr(theirs, "partial_fit"):
        theirs._counts = mass.astype(theirs.cluster_centers_.dtype)
        theirs._batch_size, theirs._n_since_last_reassign = theirs.batch_size, 0


def set_tree(theirs: Any, centers: Array, split_nodes: list[int], leaves: list[int]) -> None:
    """The nodes are numbered as in `algorithms.bisecting.Tree`."""
    from sklearn.cluster._bisect_k_means import _BisectingTree

    nodes = [_BisectingTree(center, None, 0) for center in centers]
    for i, node in enumerate(split_nodes):
        nodes[node].left, nodes[node].right = nodes[2 * i + 1 : 2 * i + 3]
    for label, leaf in enumerate(leaves):
        nodes[leaf].label = label
    theirs._bisecting_tree = nodes[0]
