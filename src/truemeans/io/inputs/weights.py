"""The weights of the rows."""

from typing import Any

import numpy as np

from truemeans.core import limits, paging, scratch
from truemeans.core.types import Array
from truemeans.io.inputs.devices import on_host
from truemeans.io.inputs.rows import as_rows


def as_weights(given: Any, n: int) -> Array | None:
    if given is None:
        return None
    weights, least, largest = _weights_and_range(given, n, 0)
    check_largest_weight(largest)
    return None if largest == 1 == least else weights


def checked_weights(given: Any, n: int, first_row: int = 0) -> Array:
    return _weights_and_range(given, n, first_row)[0]


def _weights_and_range(given: Any, n: int, first_row: int) -> tuple[Array, float, float]:
    budget = paging.current_budget()
    column = as_rows(on_host(given), "weights", budget.total if budget else None)
    if column.shape != (n, 1) or not isinstance(column, np.ndarray):
        raise ValueError(
            f"weights must be one number for each of the {n} rows, not {np.shape(given)}"
        )
    weights, least, largest = column[:, 0], np.inf, 0.0
    if weights.dtype != np.float64 or not weights.flags.c_contiguous:
        weights = scratch.copy_of(weights, np.float64)
    for block in paging.blocks(n, weights):
        some = weights[block]
        if not ((low := some.min()) >= 0 and (high := some.max()) <= limits.LARGEST_WEIGHT):
            row = block.start + np.flatnonzero(~((some >= 0) & (some <= limits.LARGEST_WEIGHT)))[0]
            raise ValueError(
                f"the weight of row {first_row + row} is {weights[row]}: weights must be from 0 to"
                f" {limits.LARGEST_WEIGHT:g}"
            )
        least, largest = min(least, low), max(largest, high)
    return weights, least, largest


def check_largest_weight(largest: float) -> None:
    if largest < limits.SMALLEST_WEIGHT_SCALE:
        raise ValueError(
            f"the largest weight is {largest:g}: at least one must reach"
            f" {limits.SMALLEST_WEIGHT_SCALE:g}"
        )
