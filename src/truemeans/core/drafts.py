"""Temporary files and folders that have names, and so must be removed by us."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

_paths: set[Path] = set()


@contextlib.contextmanager
def removed_afterwards(path: Path) -> Iterator[None]:
    _paths.add(path)
    try:
        yield
    finally:
        _remove(path)
        _paths.discard(path)


def remove_all() -> None:
    """For a process that is about to end without unwinding."""
    for path in _paths.copy():
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
