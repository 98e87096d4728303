"""Outputs that appear whole or not at all, and if there are several, together."""

import contextlib
import contextvars
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from truemeans.core import drafts
from truemeans.core.scratch import NO_ROOM


class _Pending(NamedTuple):
    drafts: contextlib.ExitStack
    moves: list[tuple[Path, Path]]


_pending: contextvars.ContextVar[_Pending | None] = contextvars.ContextVar("pending", default=None)


@contextlib.contextmanager
def together() -> Iterator[_Pending]:
    """No file that is written within this block takes its place before all have been written."""
    if (outer := _pending.get()) is not None:
        yield outer
        return
    with contextlib.ExitStack() as stack:
        stack.callback(_pending.reset, _pending.set(pending := _Pending(stack, [])))
        yield pending
        for draft, target in pending.moves:
            draft.replace(target)


@contextlib.contextmanager
def replacing(path: "str | os.PathLike[str]") -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target, draft = Path(path).resolve(), None
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device.
            with Path(path).open("wb") as file:
                yield file
            return
        with together() as pending:
            draft = pending.drafts.enter_context(drafts.draft_in(target.parent))
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            pending.moves.append((draft, target))
    except OSError as error:
        if error.filename == str(draft) or (error.filename is None and error.errno in NO_ROOM):
            error.filename = os.fspath(path)
        raise
