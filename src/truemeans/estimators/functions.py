"""`k_means` and `kmeans_plusplus`."""

from typing import Any

from sklearn.utils import check_array

from truemeans.algorithms.seeding import greedy_plus_plus, no_report
from truemeans.backends.base import BYTES_FOR_SEEDING
from truemeans.backends.local.backend import LocalBackend
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.estimators import checks
from truemeans.estimators.kmeans import KMeans
from truemeans.estimators.private import validate_params
from truemeans.io import inputs


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **parameters: Any,
) -> tuple[Any, ...]:
    """`KMeans(n_clusters, **parameters)` as a function: centres, labels, inertia and `n_iter_`."""
    model = KMeans(n_clusters, **parameters).fit(X, sample_weight=sample_weight)
    found = (model.cluster_centers_, model.labels_, model.inertia_)
    return (*found, model.n_iter_) if return_n_iter else found


@validate_params(  # type: ignore[untyped-decorator]
    {
        "n_clusters": [checks.POSITIVE],
        "random_state": checks.RANDOM_STATE,
        "n_local_trials": [checks.POSITIVE, None],
    },
    prefer_skip_nested_validation=True,
)
def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Array]:
    """Starting centres by greedy k-means++, and the numbers of the rows that they are.

    `x_squared_norms` is only checked for its length: distances here do not come from norms.
    """
    X = inputs.as_rows(check_array(X, **checks.AS_GIVEN))
    backend = LocalBackend(X, checks.weights_for(sample_weight, X), "euclidean", Resources())
    checks.check_size(backend, n_clusters, BYTES_FOR_SEEDING)
    if x_squared_norms is not None and len(x_squared_norms) != X.shape[0]:
        raise ValueError(
            f"x_squared_norms has {len(x_squared_norms)} entries, but X has {X.shape[0]} rows"
        )
    rows, random = backend.rows().checked(), checks.generator_for(random_state)
    ids = greedy_plus_plus(rows, n_clusters, random, no_report, n_local_trials)
    return rows.take(ids).astype(checks.center_dtype(X)), ids
