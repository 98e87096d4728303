"""Turns what callers pass into arrays, without copying where it can, and never writing to it."""

from truemeans.io.inputs.centers import as_centers, as_stored_centers
from truemeans.io.inputs.converting import READABLE, holds_vectors, is_masked, needs_unpacking
from truemeans.io.inputs.devices import as_tensor, is_on_gpu, on_host
from truemeans.io.inputs.names import column_names, in_order, positions_of, selected
from truemeans.io.inputs.rows import as_rows, csr_like, row_blocks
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
    "csr_like",
    "holds_vectors",
    "in_order",
    "is_masked",
    "is_on_gpu",
    "needs_unpacking",
    "on_host",
    "positions_of",
    "row_blocks",
    "selected",
]
