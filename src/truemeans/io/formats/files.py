"""Outputs that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from truemeans.core import drafts
from truemeans.core.scratch import NO_ROOM


@contextlib.contextmanager
def replacing(path: "str | os.PathLike[str]") -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        if Path(path).exists() and not Path(path).is_file():  # A pipe or a device.
            with Path(path).open("wb") as file:
                yield file
            return
        with drafts.removed_afterwards(draft):
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        if error.filename == str(draft) or (error.filename is None and error.errno in NO_ROOM):
            error.filename = os.fspath(path)
        raise
