"""Centres that the caller gives."""

import math
from typing import Any

import numpy as np

from truemeans.core import limits, machine
from truemeans.core.types import Array
from truemeans.io.inputs.converting import as_array, readable
from truemeans.io.inputs.devices import on_host


def as_centers(given: Any, name: str, d: int) -> Array:
    """A checked (k, d) float64 array, which may be the caller's own."""
    centers = np.ascontiguousarray(as_stored_centers(given, name, d), np.float64)
    centers = centers if centers.flags.writeable else centers.copy()  # One type for the kernels.
    limits.check_range(centers, name, limits.largest_magnitude(centers))
    return centers


def as_stored_centers(given: Any, name: str, d: int) -> Array:
    """A (k, d) array in its own dtype, whose values have not been checked."""
    if type(given) is not np.ndarray:
        given = on_host(given)
    if hasattr(given, "toarray"):
        machine.check_room(math.prod(given.shape) * given.dtype.itemsize, f"{name}, made dense,")
        given = given.toarray()
    centers = given if type(given) is np.ndarray and given.ndim == 2 else as_array(given, name)
    if centers.ndim == 1 and d == 1:
        centers = centers[:, None]
    if centers.ndim != 2 or centers.shape[1] != d or not len(centers):
        advice = (
            "; a 1-D X is one column, so pass a single row as X.reshape(1, -1)" if d == 1 else ""
        )
        raise ValueError(
            f"{name} must have shape (k, {d}), with k >= 1, to match the {d} column(s) of X,"
            f" but its shape is {centers.shape}{advice}"
        )
    limits.check_cluster_count(len(centers))
    return readable(centers, name)
