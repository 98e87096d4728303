"""The arguments of a fit, checked once into a frozen value."""

from typing import Any, NamedTuple

import numpy as np

from truemeans import directions, inputs, limits, options
from truemeans.algorithms.lloyd import Rules
from truemeans.matrices import DeviceRows, is_dense
from truemeans.names import EFFORTS, EMPTY_RULES, SEEDINGS
from truemeans.protocols import Array, Matrix, Sizes
from truemeans.resources import BYTES_FOR_LLOYD, BYTES_WITHOUT_LLOYD, Resources, check_room_for_fit

SEEDED_TOL = 1e-4


class Settings(NamedTuple):
    k: int
    init: str | Array
    rules: Rules
    picks_tol: bool  # Whether the search may set its own.
    effort: str
    seed: Any
    metric: str
    sizes: Sizes | None
    resources: Resources
    center_dtype: Any = np.float64  # The final centres are rounded to this.
    checkpoint: Any = None


def settings_for(
    X: Matrix,
    k: Any,
    *,
    init: Any = "auto",
    max_iter: Any = 300,
    tol: Any = None,
    effort: Any = "balanced",
    seed: Any = 0,
    metric: Any = "euclidean",
    min_size: Any = None,
    max_size: Any = None,
    empty: Any = None,
    threads: Any = None,
    memory: Any = None,
    checkpoint: Any = None,
) -> Settings:
    """The arguments are those of `kmeans`. Only the shape and the kind of X matter."""
    n, d = X.shape
    if n == 0:
        raise ValueError("X has no rows")
    options.metric(metric)
    options.one_of(effort, "effort", *EFFORTS)
    seeded = init is None or isinstance(init, str)
    empty = ("relocate" if seeded else "keep") if empty is None else empty
    rules = Rules(
        options.whole_number(max_iter, "max_iter", 0),
        SEEDED_TOL * seeded if tol is None else options.non_negative(tol, "tol"),
        options.one_of(empty, "empty", *EMPTY_RULES) == "relocate",
    )
    resources = options.resources(threads, memory)
    if effort != "balanced" and not (seeded and init == "auto"):
        raise ValueError(
            f"effort={effort!r} sets how hard init='auto' searches, so leave out one of them"
        )
    cell_bytes = BYTES_FOR_LLOYD if rules.max_iter and effort != "fast" else BYTES_WITHOUT_LLOYD
    if seeded:
        options.one_of(init, "init", *SEEDINGS)
        k, seed = options.cluster_count(k, n), options.seed(seed)
        check_room_for_fit(X, k, cell_bytes)
    else:
        given = inputs.as_stored_centers(init, "init", d)
        check_room_for_fit(X, len(given), cell_bytes)
        init = inputs.widened(given, "init").copy()
        if k is not None and options.whole_number(k, "k", 1) != len(init):
            raise ValueError(f"k is {k}, but init has {len(init)} centres")
        k = len(init)
        init = directions.given_centers(init, "init", resources) if metric == "cosine" else init
    if isinstance(X, DeviceRows):
        options.refuse_on_gpu(
            min_size=min_size, max_size=max_size, memory=memory, checkpoint=checkpoint
        )
    sizes = None if min_size is None and max_size is None else _sizes(X, k, min_size, max_size)
    if sizes is not None and checkpoint is not None:
        raise ValueError("checkpoint does not combine with min_size and max_size")
    return Settings(
        k, init, rules, tol is None, effort, seed, metric, sizes, resources, checkpoint=checkpoint
    )


def _sizes(X: Matrix, k: int, min_size: Any, max_size: Any) -> Sizes:
    n = X.shape[0]
    least = 0 if min_size is None else options.whole_number(min_size, "min_size", 0)
    most = n if max_size is None else options.whole_number(max_size, "max_size", 1)
    if k * least > n:
        raise ValueError(
            f"min_size={least:,} needs {k:,} x {least:,} = {k * least:,} rows, but there are"
            f" {n:,}: with k={k} it can be at most {n // k:,}"
        )
    if k * most < n:
        raise ValueError(
            f"max_size={most:,} has room for {k:,} x {most:,} = {k * most:,} rows, but there are"
            f" {n:,}: with k={k} it must be at least {-(-n // k):,}"
        )
    if not is_dense(X):
        raise ValueError(
            "min_size and max_size do not take sparse input, or rows on a Dask cluster:"
            " pass a dense array"
        )
    if k > limits.MOST_LIMITED_CLUSTERS:
        raise ValueError(
            f"k is {k:,}, but min_size and max_size allow up to {limits.MOST_LIMITED_CLUSTERS:,}"
        )
    return Sizes(least, min(most, n))
