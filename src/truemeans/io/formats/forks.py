"""Polars in a forked child, where it would wait for ever for threads that only the parent has.

Its work is then done in a new process. This module does not import it.
"""

import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

FORKED_WITHOUT_EXEC = 0x40  # Among the flags of a process, in Linux.
SECONDS_FOR_AN_ANSWER = 3


def _began_by_a_fork() -> bool:
    with contextlib.suppress(OSError):
        flags = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6]
        return bool(int(flags) & FORKED_WITHOUT_EXEC)
    return False


def _note_fork() -> None:
    global polars_may_hang  # noqa: PLW0603
    polars_may_hang = "polars" in sys.modules
    _polars_answers.cache_clear()


polars_may_hang = "polars" in sys.modules and _began_by_a_fork()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def stream[T](function: Callable[..., Iterator[T]], *arguments: Any) -> Iterator[T]:
    """`function(*arguments)`, where Polars works."""
    if not polars_may_hang:
        yield from function(*arguments)
        return
    import subprocess

    command = [sys.executable, "-P", "-c", f"import {__name__} as forks; forks.serve()"]
    paths = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | paths) as helper:
        assert helper.stdin is not None
        assert helper.stdout is not None
        try:
            with helper.stdin:
                pickle.dump((function, arguments), helper.stdin, pickle.HIGHEST_PROTOCOL)
            while not isinstance(item := pickle.load(helper.stdout), StopIteration):
                if isinstance(item, Exception):
                    raise item
                yield item
        except (EOFError, pickle.UnpicklingError, BrokenPipeError):
            raise RuntimeError("the process that reads for this forked one has died") from None
        finally:
            helper.kill()


def _once[T](function: Callable[..., T], *arguments: Any) -> Iterator[T]:
    yield function(*arguments)


def call[T](function: Callable[..., T], *arguments: Any) -> T:
    answers: list[T] = list(stream(_once, function, *arguments))
    return answers[0]


def serve() -> None:
    """What the new process runs."""
    send = functools.partial(pickle.dump, file=sys.stdout.buffer, protocol=pickle.HIGHEST_PROTOCOL)
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
        for item in function(*arguments):
            send(item)
        send(StopIteration())
    except Exception as error:
        send(error)


@functools.cache
def _polars_answers() -> bool:
    import polars as pl

    trial = threading.Thread(target=pl.DataFrame({"a": [1], "b": [2]}).cast, args=[pl.Int8])
    trial.daemon = True
    trial.start()
    trial.join(SECONDS_FOR_AN_ANSWER)
    return not trial.is_alive()


def check_polars() -> None:
    """For work whose results go on using Polars, and so cannot be done elsewhere."""
    if polars_may_hang and not _polars_answers():
        raise RuntimeError(
            "Polars, which reads tables, does not work in a process that was forked after using it:"
            ' start the processes with multiprocessing.get_context("spawn")'
        )
