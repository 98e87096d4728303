"""The container of models and checkpoints: a ZIP archive of a JSON header and the centres."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from truemeans.core import limits, machine
from truemeans.core.types import Array
from truemeans.io.formats.files import replacing

CENTERS = "centers.f64"
LARGEST_HEADER = 2**28


class _NewerError(ValueError):
    pass


class Format(NamedTuple):
    kind: str
    version: int

    def write(
        self, path: "str | os.PathLike[str]", centers: Array, entries: dict[str, Any]
    ) -> None:
        header = {
            "format": f"truemeans {self.kind}",
            "version": self.version,
            "shape": centers.shape,
        }
        text = json.dumps(
            header | entries, indent=1, allow_nan=False, default=lambda array: array.tolist()
        )
        _check_header_size(len(text))
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            # A ZipInfo carries no date, so the same contents give the same bytes.
            archive.writestr(zipfile.ZipInfo(f"{self.kind}.json"), text)
            archive.writestr(zipfile.ZipInfo(CENTERS), centers.astype("<f8").tobytes())

    def read[T](
        self, path: "str | os.PathLike[str]", parse: Callable[[dict[str, Any], Array], T]
    ) -> T:
        """`parse(header, centers)` may fail in any way that it likes."""
        with Path(path).open("rb") as file:
            try:
                return parse(*self._contents(zipfile.ZipFile(file)))
            except MemoryError:
                raise
            except _NewerError as error:
                raise ValueError(f"{path} {error}") from None
            except Exception as error:  # Each layer of the file has its own kinds of error.
                raise ValueError(
                    f"{path} is not a truemeans {self.kind}, or is damaged ({error})"
                ) from error

    def _contents(self, archive: zipfile.ZipFile) -> tuple[dict[str, Any], Array]:
        _check_header_size(archive.getinfo(f"{self.kind}.json").file_size)
        header = json.loads(_member(archive, f"{self.kind}.json"))
        if header["format"] != f"truemeans {self.kind}" or header["version"] < 1:
            raise ValueError("its header names another format")
        if header["version"] > self.version:
            raise _NewerError(
                f"has {self.kind} format {header['version']}, but this truemeans reads up to"
                f" {self.version}: upgrade truemeans"
            )
        k, d = header["shape"]
        if archive.getinfo(CENTERS).file_size != 8 * int(k) * int(d):
            raise ValueError("its centres do not have the shape that its header gives")
        machine.check_room(2 * 8 * k * d, f"reading the {self.kind}")
        centers = np.frombuffer(_member(archive, CENTERS), "<f8").reshape(k, d).astype(np.float64)
        if min(k, d) < 1 or not limits.largest_magnitude(centers) <= limits.LARGEST_VALUE:
            raise ValueError("its centres are not valid")
        return header, centers


def _check_header_size(size: int) -> None:
    if size > LARGEST_HEADER:
        raise ValueError(f"a header may have {LARGEST_HEADER:,} bytes, not {size:,}")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Members are never compressed, so a file cannot ask for more memory than its own size."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed")
    return archive.read(name)
