"""A budget for work on files: what is held in memory, and the pages of the files that are mapped.

Mapped pages cost nothing in the system's cache, but job schedulers and Dask count them against a
process. So each pass goes through the files in *windows*, and hands pages back between two.
"""

import contextlib
import contextvars
import mmap
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from truemeans.core.machine import BYTES_THAT_SURELY_FIT
from truemeans.core.types import Span, UnitMatrix

# Shares of a budget: the most for arrays, and for arrays and pages together. The rest is for what
# does not grow with the rows.
FOR_ARRAYS, FOR_ARRAYS_AND_PAGES = 3 / 8, 3 / 4
WINDOW, RUN = 0.4, 0.25  # Of the room for pages. Work on a window may touch two more runs.
LEAST_ROOM = 2**23  # The system may map 2 MB at a touch.
MOST_IN_A_BLOCK = 2**17  # So that NumPy's temporary arrays stay small.


class ScratchMapping(mmap.mmap):
    """Of a file of our own."""


def _mapping_of(X: Any) -> tuple[mmap.mmap | None, bool]:
    """Also whether its pages may be dropped: they must hold no change that the file lacks."""
    owner, is_shared = X.stored if isinstance(X, UnitMatrix) else X, False
    owner = owner.data if hasattr(owner, "indptr") else owner
    while owner is not None and not isinstance(owner, mmap.mmap):
        is_shared = is_shared or getattr(owner, "mode", None) in ("r+", "w+")
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    if owner is None or not hasattr(mmap, "MADV_DONTNEED"):
        return owner, False
    return owner, is_shared or isinstance(owner, ScratchMapping) or memoryview(owner).readonly


def is_mapped(X: Any) -> bool:
    return _mapping_of(X)[0] is not None


def _arrays_in(thing: Any) -> Iterator[Any]:
    if isinstance(thing, np.ndarray):
        yield thing
    elif isinstance(thing, UnitMatrix):
        yield from (thing.stored, thing.lengths)
    elif hasattr(thing, "indptr"):
        yield from (thing.data, thing.indices, thing.indptr)
    else:  # A task keeps its arguments.
        for part in thing if isinstance(thing, tuple | list) else getattr(thing, "arguments", ()):
            yield from _arrays_in(part)


class Budget:
    """Unless it `has_windows`, all of it is for arrays, and pages stay until they are dropped."""

    def __init__(self, total: int, has_windows: bool = False, folder: str | None = None) -> None:
        self.total, self.has_windows, self.is_in_window = total, has_windows, False
        self.folder = folder  # For scratch files, if not the usual one.
        self.held = 0  # The bytes of arrays.
        # For each file, at least the bytes that are mapped.
        self.touched: weakref.WeakKeyDictionary[mmap.mmap, float] = weakref.WeakKeyDictionary()
        self.other_files = 0  # The bytes of rows elsewhere that want the system's cache too.

    def has_room_for(self, size: int) -> bool:
        return self.held + size <= self.total * (FOR_ARRAYS if self.has_windows else 1)

    def charge(self, owner: object, size: int) -> None:
        """Count so many bytes until the owner is gone."""
        self._add(size)
        if self.has_windows:
            self.make_room({})
        weakref.finalize(owner, self._add, -size)

    def _add(self, size: int) -> None:
        self.held += size

    def room(self) -> int:
        """For pages."""
        return max(LEAST_ROOM, int(self.total * FOR_ARRAYS_AND_PAGES) - self.held)

    def note(self, *things: Any) -> dict[mmap.mmap, int]:
        """From now on, drop the pages of the arrays in these too. Gives the bytes in each file."""
        sizes: dict[mmap.mmap, int] = {}
        for array in _arrays_in(things):
            mapping, is_droppable = _mapping_of(array)
            if mapping is not None and is_droppable:
                spanned = max(array.nbytes, len(array) * abs(array.strides[0]))
                sizes[mapping] = max(sizes.get(mapping, 0), spanned)
                self.touched.setdefault(mapping, 0)
        return sizes

    def make_room(self, sizes: dict[mmap.mmap, int], share: float = 1) -> None:
        """For touching a share of so many bytes in each file. After a share, more may be mapped."""
        wanted = {mapping: share * size for mapping, size in sizes.items()}
        after = dict(self.touched) | {
            mapping: min(len(mapping), self.touched[mapping] + size)
            for mapping, size in wanted.items()
        }
        if share < 1 or sum(after.values()) > self.room():
            self.drop_pages()
            after = wanted if share == 1 else dict(sizes)
        self.touched.update(after)

    def drop_pages(self) -> None:
        for mapping in list(self.touched):
            self.touched[mapping] = 0
            if not mapping.closed:
                mapping.madvise(mmap.MADV_DONTNEED)


_current: contextvars.ContextVar[Budget | None] = contextvars.ContextVar("budget", default=None)
current_budget = _current.get


@contextlib.contextmanager
def under(budget: Budget | None) -> Iterator[None]:
    token = _current.set(budget)
    try:
        yield
    finally:
        _current.reset(token)


def kept_within(memory: int | None) -> contextlib.AbstractContextManager[None]:
    """For the caller's `memory`. A call within another shares its budget."""
    return under(current_budget() or (None if memory is None else Budget(memory, has_windows=True)))


def check_budget(needed: int, what: str, advice: str) -> None:
    """For work that cannot use scratch files."""
    if (budget := current_budget()) and needed > max(budget.total, BYTES_THAT_SURELY_FIT):
        raise MemoryError(
            f"{what} would take {needed / 1e6:,.0f} MB, but memory is {budget.total / 1e6:,.0f} MB:"
            f" {advice}"
        )


def needs_windows() -> bool:
    budget = current_budget()
    return budget is not None and budget.has_windows and not budget.is_in_window


def drop_pages(*things: Any) -> None:
    """For work that cannot be given as windows: of these arrays, and of all that came before."""
    if needs_windows() and (budget := current_budget()):
        budget.note(things)
        budget.drop_pages()


@contextlib.contextmanager
def all_at_once(*things: Any) -> Iterator[None]:
    """For work that cannot go window by window."""
    for _ in windows(1, things):
        yield


def longest_run(row_bytes: int) -> int:
    """The most rows that a pass may take in any order."""
    if (budget := current_budget()) is None or not budget.has_windows:
        return 2**62
    least_room = max(LEAST_ROOM, budget.total * (FOR_ARRAYS_AND_PAGES - FOR_ARRAYS))
    return max(1, int(least_room * RUN / row_bytes))


def windows(count: int, *things: Any, multiple: int = 1) -> Iterator[Span]:
    """Spans of `range(count)`, for work that goes evenly through the arrays in `things`."""
    budget = current_budget()
    if budget is None or not needs_windows() or not count or not (sizes := budget.note(things)):
        yield 0, count
        return
    size, reach = count, sum(sizes.values())
    if reach > budget.room():
        size = max(1, int(count * budget.room() * WINDOW / reach) // multiple) * multiple
    for start in range(0, count, size):
        stop = min(count, start + size)
        budget.make_room(sizes, (stop - start) / count)
        budget.is_in_window = True
        try:
            yield start, stop
        finally:
            budget.is_in_window = False


def blocks(count: int, *things: Any, width: int = 1) -> Iterator[slice]:
    """As `windows`, for NumPy's work on so many numbers for each item."""
    size = max(1, MOST_IN_A_BLOCK // width)
    for first, last in windows(count, *things):
        for start in range(first, last, size):
            yield slice(start, min(last, start + size))
