"""Temporary files and folders that have names, and so must be removed by us."""

import contextlib
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

_paths: set[Path] = set()


@contextlib.contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A free name, which is removed afterwards. What killed runs left in the folder goes first."""
    import platform

    import psutil

    # A process's number means something only on its own host.
    prefix = f".truemeans-{zlib.crc32(platform.node().encode()):08x}-"
    for left in folder.glob(f"{prefix}*-*.part"):
        number = left.name.removeprefix(prefix).partition("-")[0]
        if number.isdecimal() and not psutil.pid_exists(int(number)):
            _remove(left)
    _paths.add(path := folder / f"{prefix}{os.getpid()}-{os.urandom(6).hex()}.part")
    try:
        yield path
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
