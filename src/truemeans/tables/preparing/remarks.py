"""What the user is told about the cells that were not plain numbers."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from truemeans.core.blocks import over_blocks
from truemeans.core.types import Array
from truemeans.tables.preparing import judging
from truemeans.tables.preparing.columns import FAULTS_KEPT, Column, Fault
from truemeans.tables.reading.table import counted, quoted

if TYPE_CHECKING:
    from truemeans.tables.preparing.features import Features

MOST_CELLS_SAMPLED = 2**22


def account_for_gaps(features: "Features", needed: list[Column], rows: int) -> None:
    def listed(faults: list[Fault], total: int) -> str:
        by_line = {fault.line: fault for fault in sorted(faults, reverse=True)}
        shown = sorted(by_line.values())[:FAULTS_KEPT]
        table = features.table
        places = "; ".join(
            f"{table.unit} {line}, column {quoted(table.names[position])}: {quoted(cell)}"
            for line, position, cell in shown
        )
        return f"{places}; ..." if total > len(shown) else places

    unused = rows - len(features.X)
    missing = [fault for column in needed for fault in column.first_missing]
    bad = [fault for column in needed for fault in column.first_bad]
    if bad:
        count = sum(column.bad for column in needed)
        features.warnings.append(
            f"{counted(count, 'cell')} could not be read as a number, and"
            f" {'its row has' if count == 1 else 'their rows have'} no cluster"
            f" ({listed(bad, count)})"
        )
    if unused:
        cause = " or ".join(
            word for word, count in (("missing", missing), ("unreadable", bad)) if count
        )
        places = f" ({listed(missing, unused)})" if missing else ""
        features.notes.append(
            f"No cluster for {counted(unused, 'row')} with {cause} values{places}."
        )


def point_out_codes(features: "Features") -> None:
    X = features.X
    sample = np.asfortranarray(X[:: 1 + X.size // MOST_CELLS_SAMPLED])
    codes = {code for cells in sample.T if (code := judging.code_for_missing(cells)) is not None}
    for code in sorted(codes)[:3]:
        found = over_blocks(functools.partial(_count_of, code, X), X, 1)
        rows = sum(count for count, _ in found)
        columns = np.flatnonzero(np.any([places for _, places in found], axis=0))
        more = f" and {counted(len(columns) - 1, 'more column')}" if len(columns) > 1 else ""
        features.warnings.append(
            f"{code:.10g} stands far from the other values, in {counted(rows, 'row')} of"
            f" {quoted(features.names[columns[0]])}{more}. It was clustered as a number; if it"
            f' means "missing", pass --missing={code:.10g}'
        )


def _count_of(code: float, X: Array, start: int, stop: int) -> tuple[int, Array]:
    found = np.equal(X[start:stop], code)
    return int(found.any(axis=1).sum()), np.any(found, axis=0)
