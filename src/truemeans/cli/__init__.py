"""The command line. A command's `run` gives the text to print."""

import argparse
import contextlib
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from truemeans import __version__
from truemeans.cli import commands, process
from truemeans.io.display import printable

BAD_USAGE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
MOST_WARNINGS = 5


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _say(f"error: {message}; see {self.prog} --help")
        sys.exit(BAD_USAGE)


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, the command has the process to itself."""
    if arguments is None:
        process.set_up()
    try:
        try:
            _run(arguments)
        finally:
            sys.stdout.flush()  # Also after --help.
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:  # Readers and writers each have their own kinds.
        _say(f"error: {_explained(error)}")
        return 1
    finally:
        process.drop_what_cannot_be_written()
    return 0


def _run(arguments: Sequence[str] | None) -> None:
    parser = _Parser(prog="truemeans", description="Exact, fast k-means.")
    parser.add_argument("--version", action="version", version=f"truemeans {__version__}")
    commands.add_all(parser.add_subparsers(required=True, metavar="COMMAND", prog="truemeans"))
    options = parser.parse_args(arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # Those are for libraries' authors.
        text = importlib.import_module(f"{__name__}.{options.module}").run(options)
    # Standard output may be taken by the rows.
    print(text, file=sys.stderr if vars(options).get("output") == "-" else sys.stdout, flush=True)
    for message in list(dict.fromkeys(str(each.message) for each in caught))[:MOST_WARNINGS]:
        _say(f"warning: {message}")


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return str(error) or "there is not enough memory for this"
    message = str(error).partition("\n\n")[0]
    return (
        message
        if isinstance(error, ValueError | RuntimeError | ImportError)
        else f"{type(error).__name__}: {message}"
    )


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"truemeans: {printable(message)}", file=sys.stderr)
