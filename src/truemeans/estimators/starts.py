"""What scikit-learn's `init` and `n_init` mean."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_array

from truemeans import directions, inputs
from truemeans.algorithms.seeding import no_report, starting_rows
from truemeans.estimators.checks import center_dtype
from truemeans.matrices import RemoteRows
from truemeans.protocols import Array, Matrix
from truemeans.source import LocalSource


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
