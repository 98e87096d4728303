"""The arguments of a fit, checked once into a frozen value."""

from typing import Any, NamedTuple

import numpy as np

from truemeans.backends.base import BYTES_FOR_LLOYD, BYTES_WITHOUT_LLOYD, Backend
from truemeans.backends.dataset import Rules
from truemeans.core.choices import EFFORTS, EMPTY_RULES, SEEDINGS
from truemeans.core.types import Array, SizeLimits
from truemeans.fit import options
from truemeans.fit.size_limits import size_limits
from truemeans.io import inputs

SEEDED_TOL = 1e-4


class Settings(NamedTuple):
    k: int
    init: str | Array
    rules: Rules
    picks_tol: bool  # Whether the search may set its own.
    effort: str
    seed: Any
    sizes: SizeLimits | None
    center_dtype: Any = np.float64  # The final centres are rounded to this.
    checkpoint: Any = None


def settings_for(
    backend: Backend,
    k: Any,
    *,
    init: Any = "auto",
    max_iter: Any = 300,
    tol: Any = None,
    effort: Any = "balanced",
    seed: Any = 0,
    min_size: Any = None,
    max_size: Any = None,
    min_weight: Any = None,
    max_weight: Any = None,
    empty: Any = None,
    checkpoint: Any = None,
) -> Settings:
    """The arguments are those of `kmeans`. What can be refused before X is read, is."""
    options.one_of(effort, "effort", *EFFORTS)
    is_seeded = init is None or isinstance(init, str)
    empty = ("relocate" if is_seeded else "keep") if empty is None else empty
    usual_tol = SEEDED_TOL if is_seeded else 0.0
    rules = Rules(
        options.whole_number(max_iter, "max_iter", 0),
        usual_tol if tol is None else options.non_negative(tol, "tol"),
        options.one_of(empty, "empty", *EMPTY_RULES) == "relocate",
    )
    if is_seeded:
        init, seed = options.one_of(init, "init", *SEEDINGS), options.seed(seed)
    if effort != "balanced" and not (is_seeded and init == "auto"):
        raise ValueError(
            f"effort={effort!r} sets how hard init='auto' searches, so leave out one of them"
        )
    given = {
        "min_size": min_size,
        "max_size": max_size,
        "min_weight": min_weight,
        "max_weight": max_weight,
    }
    has_sizes = any(limit is not None for limit in given.values())
    backend.check_options(**given, checkpoint=checkpoint)
    if has_sizes and checkpoint is not None:
        raise ValueError("checkpoint does not combine with limits on size or weight")

    n, d = backend.shape()
    if n == 0:
        raise ValueError("X has no rows")
    if is_seeded:
        k = options.cluster_count(k, n)
    else:
        init = inputs.as_stored_centers(init, "init", d)
        if k is not None and options.whole_number(k, "k", 1) != len(init):
            raise ValueError(f"k is {k}, but init has {len(init)} centres")
        k = len(init)
    runs_lloyd = rules.max_iter and effort != "fast"
    backend.check_room(k, BYTES_FOR_LLOYD if runs_lloyd else BYTES_WITHOUT_LLOYD)
    if not is_seeded:
        known = backend.known_centers(init, "init", d)
        init = known.copy() if np.may_share_memory(known, init) else known
    sizes = size_limits(backend, k, given) if has_sizes else None
    return Settings(k, init, rules, tol is None, effort, seed, sizes, checkpoint=checkpoint)
