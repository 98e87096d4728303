"""Turns what callers pass into arrays, without copying where it can, and never writing to it."""

from truemeans.io.inputs.centers import as_centers, as_stored_centers
from truemeans.io.inputs.converting import READABLE
from truemeans.io.inputs.devices import as_tensor, is_on_gpu, on_host
from truemeans.io.inputs.rows import as_rows, column_names, row_blocks, stacked
from truemeans.io.inputs.weights import as_weights, check_largest_weight, checked_weights

__all__ = [
    "READABLE",
    "as_centers",
    "as_rows",
    "as_stored_centers",
    "as_tensor",
    "as_weights",
    "check_largest_weight",
    "checked_weights",
    "column_names",
    "is_on_gpu",
    "on_host",
    "row_blocks",
    "stacked",
]
