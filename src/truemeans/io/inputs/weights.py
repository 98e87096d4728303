"""The weights of the rows."""

from typing import Any

import numpy as np

from truemeans.core import limits
from truemeans.core.types import Array
from truemeans.io.inputs.devices import on_host
from truemeans.io.inputs.rows import as_rows


def as_weights(given: Any, n: int) -> Array | None:
    if given is None:
        return None
    weights = checked_weights(given, n)
    check_largest_weight(largest := weights.max())
    return None if largest == 1 == weights.min() else weights


def checked_weights(given: Any, n: int, first_row: int = 0) -> Array:
    column = as_rows(on_host(given), "weights")
    if column.shape != (n, 1) or not isinstance(column, np.ndarray):
        raise ValueError(
            f"weights must be one number for each of the {n} rows, not {np.shape(given)}"
        )
    weights = np.ascontiguousarray(column[:, 0], np.float64)
    if not (weights.min() >= 0 and weights.max() <= limits.LARGEST_WEIGHT):
        row = np.flatnonzero(~((weights >= 0) & (weights <= limits.LARGEST_WEIGHT)))[0]
        raise ValueError(
            f"the weight of row {first_row + row} is {weights[row]}: weights must be from 0 to"
            f" {limits.LARGEST_WEIGHT:g}"
        )
    return weights


def check_largest_weight(largest: float) -> None:
    if largest < limits.SMALLEST_WEIGHT_SCALE:
        raise ValueError(
            f"the largest weight is {largest:g}: at least one must reach"
            f" {limits.SMALLEST_WEIGHT_SCALE:g}"
        )
