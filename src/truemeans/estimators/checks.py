"""Arguments, as scikit-learn defines and checks them."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from truemeans.backends.base import BYTES_WITHOUT_LLOYD, Backend
from truemeans.core.types import Array, Stored
from truemeans.estimators.private import Interval, check_sample_weight
from truemeans.io import inputs

POSITIVE = Interval(Integral, 1, None, closed="left")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
RANDOM_STATE = ["random_state", np.random.Generator]
# Our kernels read any real dtype in place, and the values are checked in the same pass.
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


def weights_for(sample_weight: Any, X: Stored) -> Array | None:
    if sample_weight is None:
        return None
    return inputs.as_weights(check_sample_weight(sample_weight, X, dtype=np.float64), X.shape[0])


def center_dtype(X: Any) -> type:
    dtypes = set(X.dtypes) if hasattr(X, "dtypes") else {X.dtype}
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def check_size(backend: Backend, n_clusters: int, cell_bytes: int = BYTES_WITHOUT_LLOYD) -> None:
    if (n := backend.shape()[0]) < n_clusters:
        raise ValueError(f"n_samples={n} should be >= n_clusters={n_clusters}.")
    backend.check_room(n_clusters, cell_bytes)
