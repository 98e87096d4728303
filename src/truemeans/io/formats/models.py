"""The saved model. docs/models.md describes it."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from truemeans.core.choices import METRICS
from truemeans.core.types import Array
from truemeans.io.formats.archive import Format

FORMAT = Format("model", 2)


def write(path: "str | os.PathLike[str]", model: dict[str, Any]) -> None:
    FORMAT.write(path, model["centers"], {key: model[key] for key in model if key != "centers"})


def read[T](path: "str | os.PathLike[str]", build: Callable[[dict[str, Any]], T]) -> T:
    """`build` checks the recipe. Its errors, like ours, are reported as damage."""
    return FORMAT.read(path, lambda header, centers: build(_parse(header, centers)))


def _parse(header: dict[str, Any], centers: Array) -> dict[str, Any]:
    k, d = centers.shape
    header = dict.fromkeys(("weight_column", "prices", "recipe")) | header  # Format 1 lacks them.

    def entry(name: str, is_valid: Callable[[Any], bool], convert: Any = None) -> Any:
        value = header[name]
        if value is None and name not in ("metric", "missing"):
            return None
        if not is_valid(value):
            raise ValueError(f"its {name} is not valid")
        return value if convert is None else convert(value)

    model = {
        "centers": centers,
        "metric": entry("metric", lambda metric: metric in METRICS),
        "columns": entry(
            "columns", lambda names: _is_list(names, str) and 0 < len(names) <= d, tuple
        ),
        "shift": entry("shift", lambda cells: _is_list(cells, float) and len(cells) == d, np.array),
        "scale": entry(
            "scale",
            lambda cells: _is_list(cells, float) and len(cells) == d and min(cells) > 0,
            np.array,
        ),
        "missing": entry("missing", lambda cells: _is_list(cells, str), tuple),
        "decimal": entry("decimal", lambda mark: mark in (".", ",")),
        "weight_column": entry("weight_column", lambda name: isinstance(name, str)),
        "sizes": entry("sizes", lambda sizes: _is_list(sizes, int) and len(sizes) == k, np.array),
        "inertia": entry("inertia", math.isfinite),
        "score": entry("score", math.isfinite),
        "n_iter": entry("n_iter", lambda count: isinstance(count, int)),
        "stopped_by": entry("stopped_by", lambda reason: isinstance(reason, str)),
        "prices": entry(
            "prices", lambda cells: _is_list(cells, float) and len(cells) == k, np.array
        ),
        "recipe": header["recipe"],
    }
    if (model["shift"] is None) != (model["scale"] is None):
        raise ValueError("it has only one of shift and scale")
    return model


def _is_list(value: Any, kind: type) -> bool:
    is_list = isinstance(value, list) and all(
        isinstance(item, float | int if kind is float else kind) for item in value
    )
    return is_list and (kind is not float or all(map(math.isfinite, value)))
