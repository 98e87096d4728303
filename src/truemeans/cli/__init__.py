"""The command line. Each command's module imports NumPy only when it runs."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from truemeans import __version__
from truemeans.cli import contest

INTERRUPTED = 130
PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="truemeans", description="Exact, fast k-means.")
    parser.add_argument("--version", action="version", version=f"truemeans {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    contest.add_to(commands)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings(record=True) as caught:
            print(options.run(options), flush=True)
        for warning in caught:
            print(f"truemeans: warning: {warning.message}", file=sys.stderr)
    except BrokenPipeError:
        # Python would report the closed pipe again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except (OSError, ValueError) as error:
        print(f"truemeans: error: {error}", file=sys.stderr)
        return 1
    return 0
