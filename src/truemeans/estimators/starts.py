"""What scikit-learn's `init` and `n_init` mean."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_array

from truemeans.algorithms.seeding import no_report, starting_rows
from truemeans.backends import cosine
from truemeans.backends.base import ResidentRows
from truemeans.core.types import Array
from truemeans.estimators.checks import center_dtype
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask


class Starts:
    """For an estimator with `init` and `n_init`."""

    init: Any
    n_init: Any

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

    def _given_start(self, X: Any, d: int, k: int, random: np.random.Generator) -> Array:
        """The centres that `init` is, or returns."""
        given = self.init
        if callable(given):
            legacy = np.random.RandomState(random.integers(2**32))
            X = X if is_dask(X) else X[:].astype(center_dtype(X[:1]), copy=False)
            given = given(X, k, random_state=legacy)
        given = inputs.in_order(given, getattr(self, "feature_names_in_", None), "init")
        centers = check_array(given, accept_sparse=True, input_name="init")
        for axis, (wanted, name) in enumerate([(k, "clusters"), (d, "features of the data")]):
            if centers.shape[axis] != wanted:
                raise ValueError(
                    f"The shape of the initial centers {centers.shape} does not match the number"
                    f" of {name} {wanted}."
                )
        return inputs.as_centers(centers, "init", d).copy()  # They may be a view of X.

    def _start(self, rows: ResidentRows, k: int, random: np.random.Generator) -> Array:
        if isinstance(self.init, str):
            return starting_rows(rows, k, self.init, random, no_report)
        centers = self._given_start(rows.X, rows.d, k, random)
        if rows.is_cosine:
            return cosine.given_centers(centers, "init", rows.resources)
        return centers
