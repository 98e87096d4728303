"""The steps that the commands on tables share."""

import argparse
import contextlib
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from truemeans.cli import process
from truemeans.cli.arguments import column_names
from truemeans.core import paging
from truemeans.core.types import Array
from truemeans.fit.options import memory as parsed_memory
from truemeans.fit.progress import Monitor
from truemeans.io.formats.files import replacing
from truemeans.tables.preparing import scaling
from truemeans.tables.preparing.features import Features, Request, features_of
from truemeans.tables.reading.opening import open_table
from truemeans.tables.reading.table import Reading, Table
from truemeans.tables.writing import rows as writing


class Scaling(NamedTuple):
    shift: Array | None = None
    scale: Array | None = None

    def applied(self, X: Array, memory: int | None = None) -> Array:
        if self.shift is None or self.scale is None:
            return X
        return scaling.standardized(X, self.shift, self.scale, memory)

    def undone(self, X: Array) -> Array:
        return X if self.shift is None else X * self.scale + self.shift


def shown_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextlib.contextmanager
def blaming(path: str) -> Iterator[None]:
    """Put the file's name in front of any fault that is found in it."""
    try:
        yield
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{shown_name(path)}: {error}") from None


def opened(
    path: str, reading: Reading, stack: contextlib.ExitStack, memory: int | None = None
) -> Table:
    if path == "-" and sys.stdin.isatty():
        raise ValueError("name a FILE, or pipe one in")
    process.let_ctrl_c_end_a_read()
    with blaming(path):
        return stack.enter_context(open_table(path, reading, memory))


def budget(options: argparse.Namespace) -> int | None:
    return parsed_memory(options.memory)


def opened_input(options: argparse.Namespace, stack: contextlib.ExitStack) -> Table:
    reading = Reading(**{name: getattr(options, name) for name in Reading._fields})
    stack.enter_context(paging.kept_within(budget(options)))
    return opened(options.file, reading, stack, budget(options))


def request_for(options: argparse.Namespace, table: Table) -> Request:
    columns = column_names(options.columns, table.names)
    return Request(
        columns, options.weights, options.missing, options.decimal, memory=budget(options)
    )


def read(path: str, table: Table, request: Request) -> Features:
    with blaming(path), Monitor(None, None) as monitor:
        features = features_of(table, request, lambda rows: monitor.show("rows read", rows, None))
    for warning in features.warnings:
        warnings.warn(warning, stacklevel=1)
    return features


def standardize(features: Features, options: argparse.Namespace, may_by_default: bool) -> Scaling:
    """Scales `features.X` if asked to, or if its units would mislead, and says so in its notes."""
    wish = options.standardize
    if wish is False or not (wish or (may_by_default and features.table.header is not None)):
        return Scaling()
    spreads = scaling.spreads_of(features.X, features.weights)
    if not wish and spreads.ratio <= scaling.WIDEST_RATIO_UNSCALED:
        return Scaling()
    reason = (
        f", as their spreads differ {spreads.ratio:,.0f}-fold; --no-standardize keeps their units"
    )
    features.notes.append(f"Standardised the columns{'' if wish else reason}.")
    chosen = Scaling(spreads.means, spreads.scale)
    features.X = chosen.applied(features.X, budget(options))
    return chosen


def write_rows(path: str, features: Features, labels: Array, distances: Array) -> None:
    with contextlib.nullcontext(sys.stdout.buffer) if path == "-" else replacing(path) as file:
        writing.write(file, Path(path).suffix.lower(), features, labels, distances)
        file.flush()
