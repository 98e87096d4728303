"""Checks the limits on the clusters' sizes or weights."""

from typing import Any

import numpy as np

from truemeans.backends.base import Backend
from truemeans.core import machine
from truemeans.core.types import Array, SizeLimits
from truemeans.fit import options
from truemeans.io import inputs

BYTES_FOR_A_PAIR = 40  # Of clusters, at the least.
ROUNDING = 1e-9  # So that the total over k, however it is summed, is a limit that can be met.


def size_limits(backend: Backend, k: int, given: dict[str, Any]) -> SizeLimits:
    """`given` has the four arguments of `kmeans`, by name."""
    kinds = {name.partition("_")[2] for name, limit in given.items() if limit is not None}
    if len(kinds) > 1:
        raise ValueError("limits on size do not combine with limits on weight")
    kind, n = kinds.pop(), backend.shape()[0]
    weights = inputs.as_weights(backend.given_weights, n) if kind == "weight" else None
    total = n if weights is None else float(weights.sum())
    least = _for_each(given, f"min_{kind}", k, 0)
    most = np.minimum(_for_each(given, f"max_{kind}", k, total), total)
    slack, what = (ROUNDING * total, "in weight") if kind == "weight" else (0, "rows")
    if least.sum() > total + slack:
        raise ValueError(
            f"min_{kind} needs {least.sum():,.10g} {what}, but there are {total:,.10g}: with k={k}"
            f" it can average at most {total / k:,.10g}"
        )
    if most.sum() < total - slack:
        raise ValueError(
            f"max_{kind} has room for {most.sum():,.10g} {what}, but there are {total:,.10g}: with"
            f" k={k} it must average at least {total / k:,.10g}"
        )
    if (least > most).any():
        raise ValueError(f"min_{kind} is above max_{kind} for cluster {(least > most).argmax()}")
    machine.check_room(BYTES_FOR_A_PAIR * k * k, f"limits on {k:,} clusters", "use a smaller k")
    if weights is None:  # Each row weighs 1.
        return SizeLimits(np.floor(least), np.ceil(most), n)
    return SizeLimits(least, most, total, by_weight=True)


def _for_each(given: dict[str, Any], name: str, k: int, usual: float) -> Array:
    limit = given[name]
    if limit is None:
        return np.full(k, float(usual))
    if np.ndim(limit) and len(limit) != k:
        raise ValueError(f"{name} has {len(limit)} values, but k is {k}")
    values = list(limit) if np.ndim(limit) else [limit]
    if name.endswith("size"):
        checked: list[float] = [
            options.whole_number(each, name, int(name == "max_size")) for each in values
        ]
    else:
        checked = [options.non_negative(each, name) for each in values]
    return np.resize(np.array(checked, float), k)
