"""Outputs that must not spoil an input."""

import os
import sys
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from truemeans.core import paging
from truemeans.core.types import Array
from truemeans.io.formats.arrays import SUFFIXES, mapped_npy
from truemeans.io.formats.files import replacing


def write_npy(file: BinaryIO, labels: Array) -> None:
    """`np.save` goes round Python's file, and can miss that the disk is full."""
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(labels))
    for start, stop in paging.windows(len(labels), labels):
        file.write(np.ascontiguousarray(labels[start:stop]).data)


def write_labels(path: "str | os.PathLike[str]", labels: Any) -> Array:
    """Save them as .npy, and give them back from that file."""
    array: Array = labels.cpu().numpy() if hasattr(labels, "cpu") else labels
    with replacing(path) as file:
        write_npy(file, array)
    # Windows cannot replace a file that is mapped, as the next fit would have to.
    return array if sys.platform == "win32" else mapped_npy(Path(path))


def check_apart(output: Any, name: str, *inputs: Any) -> None:
    """Refuse, before any work, an output that has no folder or would spoil an input.

    An input is a path, a file descriptor, or anything else that may be read from a file.
    """
    if output is None:
        return
    path = Path(output).resolve()
    if path.is_dir() or not path.parent.is_dir():
        fault = "that is a folder" if path.is_dir() else "its folder does not exist"
        raise ValueError(f"{name} {output}: {fault}")
    for origin in map(_file_behind, inputs):
        if origin is not None and _is_same_file(path, origin):
            raise ValueError(f"{name} {output} would replace the input: give it another name")
        is_path = isinstance(origin, str | os.PathLike)
        if (
            is_path
            and path.suffix.lower() in SUFFIXES
            and path.is_relative_to(Path(origin).resolve())
        ):
            raise ValueError(f"{name} {output} would become part of the input folder {origin}")


def _is_same_file(path: Path, origin: Any) -> bool:
    if path.exists() and os.path.exists(origin):  # noqa: PTH110
        return path.is_file() and os.path.samestat(path.stat(), os.stat(origin))  # noqa: PTH116
    return not isinstance(origin, int) and path == Path(origin).resolve()


def _file_behind(given: Any) -> Any:
    """The path that something is, or that a memory map or an HDF5 array reads from."""
    while isinstance(given, np.ndarray) and not getattr(given, "filename", None):
        given = given.base
    owner = given.file if hasattr(given, "id") and hasattr(given, "chunks") else given
    origin = getattr(owner, "filename", owner)
    return origin if isinstance(origin, str | os.PathLike | int) else None
