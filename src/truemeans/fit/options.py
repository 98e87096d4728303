"""Checks the scalar arguments of the public functions."""

import math
import numbers
import re
from typing import Any

import numpy as np

from truemeans.backends.base import Backend
from truemeans.backends.open import open_backend
from truemeans.core.choices import METRICS
from truemeans.core.resources import Resources

DEFAULT_RESOURCES = Resources()
_SIZE = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*+(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def whole_number(value: Any, name: str, least: int) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def non_negative(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but is {value}")
    return float(value)


def one_of(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def memory(value: Any) -> int | None:
    """In bytes."""
    if isinstance(value, str):
        size = _SIZE.fullmatch(value)
        if size is None:
            raise ValueError(f"memory must be bytes, or text such as '2GB', not {value!r}")
        power = " kmgt".index((size[2] or " ").lower())
        value = float(size[1]) * (1024 if size[3] else 1000) ** power
    return None if value is None else int(non_negative(value, "memory"))


def resources(threads: Any, budget: Any = None) -> Resources:
    if threads is None and budget is None:
        return DEFAULT_RESOURCES
    count = None if threads is None else whole_number(threads, "threads", 1)
    return Resources(count, memory(budget))


def cluster_count(k: Any, n: int) -> int:
    if k is None:
        raise TypeError("pass k, the number of clusters, or starting centres as init")
    if whole_number(k, "k", 1) > n:
        raise ValueError(f"k is {k}, but X has only {n} row(s)")
    return int(k)


def seed(value: Any) -> "int | np.random.Generator | None":
    if value is None or (type(value) is not int and isinstance(value, np.random.Generator)):
        return value
    return whole_number(value, "seed", 0)


def opened(
    X: Any, weights: Any, metric: Any, threads: Any, budget: Any, device: Any = None
) -> Backend:
    """The back end for X, once the arguments that it needs have been checked."""
    return open_backend(
        X, weights, one_of(metric, "metric", *METRICS), resources(threads, budget), device
    )
