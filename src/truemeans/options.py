"""Checks the scalar arguments of the public functions."""

import importlib.util
import math
import numbers
import re
from typing import Any

import numpy as np

from truemeans import inputs
from truemeans.names import METRICS
from truemeans.resources import Resources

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
    return Resources(
        None if threads is None else whole_number(threads, "threads", 1), memory(budget)
    )


def cluster_count(k: Any, n: int) -> int:
    if k is None:
        raise TypeError("pass k, the number of clusters, or starting centres as init")
    if whole_number(k, "k", 1) > n:
        raise ValueError(f"k is {k}, but X has only {n} row(s)")
    return int(k)


def metric(value: Any) -> str:
    return one_of(value, "metric", *METRICS)


def gpu_wanted(X: Any, device: Any) -> bool:
    """Whether `device`, or the place of X, selects the GPU back end. If so, it is installed."""
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {device!r}")
    if not (inputs.is_on_gpu(X) if device is None else str(device) != "cpu"):
        return False
    if absent := [name for name in ("torch", "triton") if importlib.util.find_spec(name) is None]:
        advice = "run pip install '.[gpu]' in the clone of truemeans"
        raise ImportError(f"a GPU needs {' and '.join(absent)}: {advice}")
    return True


def refuse_on_gpu(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"{name} does not work on a GPU: leave it out, or use the CPU")


def seed(value: Any) -> "int | np.random.Generator | None":
    if value is None or (type(value) is not int and isinstance(value, np.random.Generator)):
        return value
    return whole_number(value, "seed", 0)
