"""The saved model: a ZIP archive of `model.json` and `centers.f64`. docs/models.md describes it."""

import json
import math
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from truemeans import limits
from truemeans.formats.files import replacing

FORMAT, VERSION = "truemeans model", 1
HEADER, CENTERS = "model.json", "centers.f64"


class _NewerError(ValueError):
    pass


def write(path: "str | os.PathLike[str]", model: dict[str, Any]) -> None:
    centers = model["centers"]
    header = {"format": FORMAT, "version": VERSION, "shape": centers.shape, **model}
    del header["centers"]
    text = json.dumps(header, indent=1, allow_nan=False, default=lambda array: array.tolist())
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo carries no date, so the same model gives the same bytes.
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        archive.writestr(zipfile.ZipInfo(CENTERS), centers.astype("<f8").tobytes())


def read(path: "str | os.PathLike[str]") -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            return _parse(file)
        except _NewerError as error:
            raise ValueError(f"{path} {error}") from None
        except Exception as error:  # Each layer of the file has its own kinds of error.
            raise ValueError(f"{path} is not a truemeans model, or is damaged ({error})") from error


def _parse(file: BinaryIO) -> dict[str, Any]:
    archive = zipfile.ZipFile(file)
    header = json.loads(_member(archive, HEADER))
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("its header names another format")
    if header["version"] > VERSION:
        raise _NewerError(
            f"has model format {header['version']}, but this truemeans reads up to {VERSION}:"
            " upgrade truemeans"
        )
    k, d = header["shape"]
    centers = np.frombuffer(_member(archive, CENTERS), "<f8").reshape(k, d).astype(np.float64)
    if min(k, d) < 1 or not limits.largest_magnitude(centers) <= limits.LARGEST_VALUE:
        raise ValueError("its centres are not valid")

    def entry(name: str, is_valid: Callable[[Any], bool], convert: Any = None) -> Any:
        value = header[name]
        if value is None and name not in ("metric", "missing"):
            return None
        if not is_valid(value):
            raise ValueError(f"its {name} is not valid")
        return value if convert is None else convert(value)

    model = {
        "centers": centers,
        "metric": entry("metric", lambda metric: metric in ("euclidean", "cosine")),
        "columns": entry("columns", lambda names: _is_list(names, str) and len(names) == d, tuple),
        "shift": entry("shift", lambda cells: _is_list(cells, float) and len(cells) == d, np.array),
        "scale": entry(
            "scale",
            lambda cells: _is_list(cells, float) and len(cells) == d and min(cells) > 0,
            np.array,
        ),
        "missing": entry("missing", lambda cells: _is_list(cells, str), tuple),
        "sizes": entry("sizes", lambda sizes: _is_list(sizes, int) and len(sizes) == k, np.array),
        "inertia": entry("inertia", math.isfinite),
        "score": entry("score", math.isfinite),
        "n_iter": entry("n_iter", lambda count: isinstance(count, int)),
        "stopped_by": entry("stopped_by", lambda reason: isinstance(reason, str)),
    }
    if (model["shift"] is None) != (model["scale"] is None):
        raise ValueError("it has only one of shift and scale")
    return model


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Members are never compressed, so a file cannot ask for more memory than its own size."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)


def _is_list(value: Any, kind: type) -> bool:
    is_list = isinstance(value, list) and all(isinstance(item, kind) for item in value)
    return is_list and (kind is not float or all(map(math.isfinite, value)))
