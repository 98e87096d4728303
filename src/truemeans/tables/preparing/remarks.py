"""What the user is told about the rows and cells that were not plain numbers."""

from typing import TYPE_CHECKING

import numpy as np

from truemeans.core.types import Array
from truemeans.tables.preparing.columns import FAULTS_KEPT, Column, Fault
from truemeans.tables.reading.table import Table, counted, listed, quoted

if TYPE_CHECKING:
    from truemeans.tables.preparing.features import Features


def on_totals(table: Table, lines: Array) -> list[str]:
    if not len(lines):
        return []
    places = listed([str(line) for line in lines], FAULTS_KEPT)
    return [f"No cluster for {counted(len(lines), 'row')} of totals ({table.unit} {places})."]


def account_for_gaps(features: "Features", needed: list[Column], rows: int) -> None:
    table = features.table

    def places(faults: list[Fault], total: int) -> str:
        shown = sorted({fault.line: fault for fault in sorted(faults, reverse=True)}.values())[
            :FAULTS_KEPT
        ]
        texts = [
            f"{table.unit} {line}, column {quoted(table.names[at])}: {quoted(cell)}"
            for line, at, cell in shown
        ]
        return "; ".join([*texts, "..."] if total > len(shown) else texts)

    if bad := sum(column.bad for column in needed):
        faults = [fault for column in needed for fault in column.first_bad]
        features.warnings.append(
            f"{counted(bad, 'cell')} could not be read as a number, and counted as missing"
            f" ({places(faults, bad)})"
        )
    coded = [column for column in features.columns if column.code is not None and column.missing]
    for code in sorted({column.code for column in coded if column.code is not None}):
        names = listed([column.name for column in coded if column.code == code])
        features.warnings.append(
            f"{code:.10g} stands far from the other values of {names}, and was taken to mean"
            ' "missing";'
            " if it is a true value, pass --recipe no-codes"
        )
    faults = [fault for column in needed for fault in column.first_missing]
    missing = sum(column.missing for column in needed)
    if unused := rows - len(features.X):
        features.notes.append(
            f"No cluster for {counted(unused, 'row')} with too many missing values."
        )
    if len(features.filled):
        names = listed([column.name for column in features.used if column.missing or column.bad])
        features.notes.append(
            f"Filled gaps in {counted(int(np.count_nonzero(features.filled)), 'row')} with the"
            " usual"
            f" value of {names}; the output counts each row's in the column 'filled'."
        )
    if faults:
        features.notes.append(f"Missing: {places(faults, missing)}")
