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
SMALLEST_FILE = 2**16
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_folder() -> str:
    if (budget := paging.current_budget()) and budget.folder:
        return budget.folder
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
        budget = paging.current_budget()
        setting = "the worker's local directory" if budget and budget.folder else "TMPDIR"
        advice = f"{error.strerror} for scratch files: set {setting} to a folder with more room"
        raise OSError(error.errno, advice, scratch_folder()) from None


def _mapped(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> Array:
    mapping = paging.ScratchMapping(file.fileno(), 0)
    # Where the file system has large pages, this makes writing many times faster.
    with contextlib.suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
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


def zeros(shape: int | tuple[int, ...], dtype: Any, budget: paging.Budget | None = None) -> Array:
    """For what grows with the rows: in memory while any budget lasts, and then in a file."""
    if (budget := budget or paging.current_budget()) is None:
        return np.zeros(shape, dtype)
    shape = (shape,) if isinstance(shape, int) else shape
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > SMALLEST_FILE and not budget.has_room_for(size):
        budget.note(array := on_disk(shape, dtype))
    else:
        budget.charge(array := np.zeros(shape, dtype), size)
    return array


def empty(shape: int | tuple[int, ...], dtype: Any) -> Array:
    return np.empty(shape, dtype) if paging.current_budget() is None else zeros(shape, dtype)


def copy_of(array: Array, dtype: Any = None) -> Array:
    copy = empty(array.shape, dtype or array.dtype)
    for start, stop in paging.windows(len(array), array, copy):
        copy[start:stop] = array[start:stop]
    return copy


def full(count: int, value: float, dtype: Any = np.float64) -> Array:
    return copy_of(np.broadcast_to(np.array(value, dtype), (count,)))


class Spool:
    """Collects blocks of rows whose number is not known: in memory, and past `budget` in a file."""

    def __init__(self, budget: int) -> None:
        self.budget, self.count = budget, 0
        self.buffer: bytearray = bytearray()
        self.file: IO[bytes] | None = None
        self.dtype: np.dtype[Any]

    def append(self, block: Array) -> None:
        """All blocks have one width. A wider dtype widens those that came before."""
        if self.count and not np.can_cast(block.dtype, self.dtype):
            earlier, wider = self.array(), np.result_type(self.dtype, block.dtype)
            self.count, self.buffer, self.file = 0, bytearray(), None
            for span in paging.blocks(len(earlier), earlier, width=earlier[0].size):
                self.append(earlier[span].astype(wider))
        block = block.astype(self.dtype, copy=False) if self.count else block
        self.dtype, self.row_shape, self.count = (
            block.dtype,
            block.shape[1:],
            self.count + len(block),
        )
        cells = np.ascontiguousarray(block).reshape(-1).view(np.uint8).data
        if self.file is None and len(self.buffer) + len(cells) <= max(self.budget, SMALLEST_FILE):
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


def stowed(array: Array) -> Array:
    """A copy in a scratch file."""
    spool = Spool(0)
    spool.append(array)
    return spool.array()


def spool_within(memory: int | None) -> Spool:
    """One that leaves nearly all of a budget for the work."""
    return Spool(machine.free_memory() // 4 if memory is None else memory // 16)
