"""The signals and standard streams of a process that runs a command."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import NoReturn

from truemeans.core import drafts

OBJECTS_BETWEEN_COLLECTIONS = 200_000
KILLED = 128  # Plus the signal's number.


def set_up() -> None:
    # Imports make many objects and no garbage, and the last collection could free nothing of use.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    # Python leaves a closed stream as None, and the next file to be opened would take its number.
    for name, mode, access in (
        ("stdin", "r", os.O_RDONLY),
        ("stdout", "w", os.O_RDONLY),  # So that what is printed fails, and is not silently lost.
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _end)


def _end(number: int, _: object) -> NoReturn:
    """Not by an exception: if Polars has called Python, that would make it panic."""
    drafts.remove_all()
    os._exit(KILLED + number)


def let_ctrl_c_end_a_read() -> None:
    """Polars, once imported, has the system take up an interrupted read again."""
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def drop_what_cannot_be_written() -> None:
    """Python would otherwise meet the same fault again when it flushes at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
