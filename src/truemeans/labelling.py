"""Labels for rows, from centres that are already known."""

from typing import Any, Literal, overload

import numpy as np

from truemeans import inputs, limits, options, plan
from truemeans.protocols import Array


@overload
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = ...,
    return_distances: Literal[False] = ...,
    threads: int | None = ...,
) -> Array: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = ...,
    return_distances: Literal[True],
    threads: int | None = ...,
) -> tuple[Array, Array]: ...
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = "euclidean",
    return_distances: bool = False,
    threads: int | None = None,
) -> Array | tuple[Array, Array]:
    """The index of each row's nearest centre. A tie goes to the lowest index.

    Args:
        X: (n, d) rows, in any form that `kmeans` takes.
        centers: (k, d).
        metric: "euclidean".
        return_distances: Also return each row's Euclidean (not squared) distance to its centre.
        threads: By default, every core that this process may use.

    Returns:
        (n,) int32 labels, or those and (n,) float64 distances.
    """
    options.one_of(metric, "metric", "euclidean")
    resources = options.resources(threads)
    rows = inputs.as_rows(X)
    known = inputs.as_centers(centers, "centers", rows.shape[1])
    if rows.shape[0] == 0:
        labels, squares = np.empty(0, np.int32), np.empty(0)
    else:
        labels, squares, largest = plan.label(rows, known, resources, return_distances)
        if largest < limits.SMALLEST_SCALE:
            limits.check_scale(max(largest, limits.largest_magnitude(known)))
    return (labels, np.sqrt(squares, out=squares)) if return_distances else labels
