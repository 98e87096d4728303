"""Arrays that live in files, for what does not fit in the memory budget.

The system caches their pages while it has room, and drops them when it has none. Scratch files have
no name, so they vanish with the process, however it ends.
"""

import contextlib
import errno
import math
import mmap
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from truemeans.core import drafts, machine, paging
from truemeans.core.types import Array

# On many systems /tmp is itself in memory.
DISK_FOLDER = "/var/tmp"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_folder() -> str:
    if "TMPDIR" not in os.environ and os.access(DISK_FOLDER, os.W_OK):
        return DISK_FOLDER
    import tempfile

    return tempfile.gettempdir()


def free_disk() -> int:
    import shutil

    return shutil.disk_usage(scratch_folder()).free


def scratch_file() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(dir=scratch_folder())


@contextlib.contextmanager
def scratch_subfolder() -> Iterator[Path]:
    """For libraries that want paths. After a SIGKILL, it stays until the next one is made."""
    with drafts.draft_in(Path(scratch_folder())) as folder:
        folder.mkdir(0o700)
        yield folder


@contextlib.contextmanager
def blaming_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        advice = f"{error.strerror} for scratch files: set TMPDIR to a folder with more room"
        raise OSError(error.errno, advice, scratch_folder()) from None


def _mapped(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> Array:
    mapping = mmap.mmap(file.fileno(), 0)
    # Where the file system has large pages, this makes writing many times faster.
    with contextlib.suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    paging.allow_dropping(mapping)
    return np.ndarray(shape, dtype, mapping)


def on_disk(shape: tuple[int, ...], dtype: Any) -> Array:
    size = max(1, math.prod(shape) * np.dtype(dtype).itemsize)
    with scratch_file() as file:
        with blaming_scratch():
            file.truncate(size)
            # Otherwise a full disk would kill the process at some later write.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
        return _mapped(file, shape, dtype)


class Allocator:
    """Hands out memory while a budget lasts, and scratch files after that."""

    def __init__(self, budget: int) -> None:
        self.left = budget

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        shape = (shape,) if isinstance(shape, int) else shape
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > max(self.left, 2**16):
            return on_disk(shape, dtype)
        array = np.zeros(shape, dtype)
        self._add(-size)
        weakref.finalize(array, self._add, size)
        return array

    def _add(self, size: int) -> None:
        self.left += size


class Spool:
    """Collects blocks of rows whose number is not known: in memory, and past `budget` in a file."""

    def __init__(self, budget: int) -> None:
        self.budget, self.count = budget, 0
        self.buffer: bytearray = bytearray()
        self.file: IO[bytes] | None = None

    def append(self, block: Array) -> None:
        """All blocks have the same dtype and width."""
        self.dtype, self.row_shape, self.count = (
            block.dtype,
            block.shape[1:],
            self.count + len(block),
        )
        cells = np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
        if self.file is None and len(self.buffer) + len(cells) <= max(self.budget, 2**16):
            self.buffer += cells
            return
        with blaming_scratch():
            if self.file is None:
                self.file = scratch_file()
                weakref.finalize(self, self.file.close)
                self.file.write(self.buffer)
                self.buffer = bytearray()
            self.file.write(cells)
            self.file.flush()

    def array(self) -> Array:
        shape = (self.count, *self.row_shape)
        if self.file is None:
            return np.ndarray(shape, self.dtype, self.buffer)
        return _mapped(self.file, shape, self.dtype)


def spool_within(memory: int | None) -> Spool:
    """One that leaves nearly all of a budget for the work."""
    return Spool(machine.free_memory() // 4 if memory is None else memory // 16)
