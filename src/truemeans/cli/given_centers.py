"""The table of starting centres that `fit --init FILE` names."""

import argparse
import contextlib

import numpy as np

from truemeans.cli import tabular
from truemeans.core.types import Array
from truemeans.tables.preparing.features import Features, Request
from truemeans.tables.preparing.picking import positions_of
from truemeans.tables.reading.numerals import looks_numeric
from truemeans.tables.reading.table import Reading, Table, counted, quoted


def read_with_centers(
    options: argparse.Namespace, table: Table, request: Request, stack: contextlib.ExitStack
) -> tuple[Features, Array]:
    """Columns are matched by name if both tables have names, and otherwise in order."""
    given, shared = tabular.opened(options.init, Reading(), stack), None
    if given.header is not None and table.header is not None:
        shared = [name for name in given.names if _has_column(table, name)] or None
        _refuse_strangers(options.init, given, shared or given.names)
    request = request._replace(expected_count=given.width)
    if shared is not None and request.columns is None:
        request = request._replace(offered=shared)
    features = tabular.read(options.file, table, request)
    d = len(features.used)
    if shared is None and given.width != d:
        raise ValueError(
            f"{options.init} has {counted(given.width, 'column')}, but {d} are clustered"
            f" ({', '.join(features.names[:9])}): pick them with --columns"
        )
    names = given.names if shared is None else features.names
    centers = tabular.read(
        options.init, given, Request(names, decimal=options.decimal, is_strict=True)
    )
    return features, np.array(centers.X, np.float64)


def _refuse_strangers(path: str, centers: Table, shared: list[str]) -> None:
    """A column of numbers that the data lacks is more likely misspelt than meant to be ignored."""
    first = next((piece.cells.row(0) for piece in centers.pieces() if len(piece.lines)), ())
    for name, cell in zip(centers.names, first, strict=False):
        is_label = name.lower() in ("cluster", "rows", "size", "id", "column 1")
        if name not in shared and not is_label and looks_numeric(str(cell)):
            raise ValueError(f"{path} has the column {quoted(name)}, which the data lacks")


def _has_column(table: Table, name: str) -> bool:
    try:
        return bool(positions_of([name], table, matches_numbers=False))
    except ValueError:
        return False
