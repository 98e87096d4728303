"""The command line. A command's `run` gives the text to print."""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from truemeans import __version__
from truemeans.cli import commands
from truemeans.cli.terminal import printable

BAD_USAGE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
MOST_WARNINGS = 5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say(f"error: {message}; see {self.prog} --help")
        sys.exit(BAD_USAGE)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="truemeans", description="Exact, fast k-means.")
    parser.add_argument("--version", action="version", version=f"truemeans {__version__}")
    commands.add_all(parser.add_subparsers(required=True, metavar="COMMAND", prog="truemeans"))
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            text = importlib.import_module(f"{__name__}.{options.module}").run(options)
        # Standard output may be taken by the rows.
        print(
            text, file=sys.stderr if vars(options).get("output") == "-" else sys.stdout, flush=True
        )
        for message in list(dict.fromkeys(str(each.message) for each in caught))[:MOST_WARNINGS]:
            _say(f"warning: {message}")
    except BrokenPipeError:
        _drop_output()
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:  # Readers and writers each have their own kinds.
        _say(f"error: {_explained(error)}")
        if isinstance(error, OSError) and error.filename is None:
            _drop_output()
        return 1
    return 0


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: " * (error.filename is not None) + error.strerror
    if isinstance(error, MemoryError):
        return str(error) or "there is not enough memory for this"
    message = str(error).partition("\n\n")[0]
    return (
        message
        if isinstance(error, ValueError | RuntimeError | ImportError)
        else f"{type(error).__name__}: {message}"
    )


def _say(message: str) -> None:
    print(f"truemeans: {printable(message)}", file=sys.stderr)


def _drop_output() -> None:
    """Python would otherwise meet the same fault again when it flushes at exit."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
