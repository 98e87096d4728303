"""Arguments, as scikit-learn defines and checks them."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_sample_weight

from truemeans import inputs
from truemeans.protocols import Array, Matrix
from truemeans.resources import BYTES_WITHOUT_LLOYD, check_room_for_fit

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


def check_size(X: Matrix, n_clusters: int, cell_bytes: int = BYTES_WITHOUT_LLOYD) -> None:
    if X.shape[0] < n_clusters:
        raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={n_clusters}.")
    check_room_for_fit(X, n_clusters, cell_bytes)
