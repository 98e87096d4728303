"""Keeps the pages of mapped files from piling up in the process."""

import contextlib
import mmap
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from truemeans.core.types import Matrix, UnitMatrix

SECONDS_BETWEEN_LOOKS = 0.004
DROP_AT = 0.55  # Of the budget: a scan maps hundreds of megabytes between two looks.
_droppable: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


def _mapping_of(X: Matrix) -> mmap.mmap | None:
    owner: object = X.stored if isinstance(X, UnitMatrix) else X
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def is_mapped(X: Matrix) -> bool:
    return _mapping_of(X) is not None


def allow_dropping(mapping: mmap.mmap) -> None:
    _droppable.add(mapping)


def note_mapping(X: Matrix) -> None:
    """Let `kept_within` drop X's pages, unless they may hold changes that its file does not."""
    is_shared = False
    owner: object = X
    while isinstance(owner, np.ndarray):
        is_shared, owner = is_shared or getattr(owner, "mode", None) in ("r+", "w+"), owner.base
    if (mapping := _mapping_of(X)) is not None and (is_shared or memoryview(mapping).readonly):
        allow_dropping(mapping)


@contextlib.contextmanager
def kept_within(budget: int | None) -> Iterator[None]:
    """Hand mapped pages back to the system's cache whenever they take the process past a budget.

    They cost nothing there, but job schedulers count them against a process that has them mapped.
    """
    if budget is None or not hasattr(mmap, "MADV_DONTNEED"):
        yield
        return
    import psutil

    process, done = psutil.Process(), threading.Event()
    ceiling = process.memory_info().rss + budget * DROP_AT

    def watch() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            if _droppable and process.memory_info().rss > ceiling:
                for mapping in _droppable.copy():
                    with contextlib.suppress(ValueError):  # Its owner has closed it.
                        mapping.madvise(mmap.MADV_DONTNEED)

    threading.Thread(target=watch, name="truemeans memory", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def drop_pages(X: Matrix) -> None:
    """At once, for a caller that touches pages faster than `kept_within` can follow."""
    if (mapping := _mapping_of(X)) in _droppable and mapping and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
