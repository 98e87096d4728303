"""From a table to the rows and columns that are clustered, with an account of the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from truemeans.core import limits
from truemeans.core.blocks import over_blocks
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.tables.preparing import judging, remarks
from truemeans.tables.preparing.columns import Column, Markers, Numbers, markers_for, read_numbers
from truemeans.tables.preparing.picking import measurements, positions_of
from truemeans.tables.reading.numerals import Hints
from truemeans.tables.reading.table import Table, quoted

CELLS_AT_ONCE = 2**16


class Request(NamedTuple):
    columns: Sequence[str] | None = None  # None leaves the choice to us.
    weights: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    likely_decimal: str | None = None
    memory: int | None = None
    expected_count: int | None = None  # Of columns. If just so many are numbers, all are used.
    offered: Sequence[str] | None = None  # The only columns to choose from.
    matches_numbers: bool = True  # Whether "2" may mean the second column.
    is_strict: bool = False  # Whether a row without a number is an error.


@dataclass
class Features:
    table: Table
    X: Array
    weights: Array | None
    is_used: Array  # For each row of the table.
    used: list[Column]
    left_out: dict[str, str] = field(default_factory=dict)  # The reason, by name.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def decimal(self) -> str | None:
        marks = {column.style.decimal for column in self.used if column.style}
        return "," if "," in marks else "." if "." in marks else None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.used]


def features_of(table: Table, request: Request, watch: Callable[[int], None]) -> Features:
    weighing = [] if request.weights is None else positions_of([request.weights], table)
    chosen = (
        None
        if request.columns is None
        else positions_of(request.columns, table, request.matches_numbers)
    )
    if chosen is None and table.array is not None:
        chosen = [i for i in range(table.width) if i not in weighing]
    if chosen is not None and set(chosen) & set(weighing):
        raise ValueError(
            f"column {quoted(request.weights)} cannot be both clustered and the weights"
        )
    markers = markers_for(request.missing)
    if (
        table.array is not None
        and not weighing
        and request.columns is None
        and _is_clean(table.array, markers)
    ):
        columns = [Column(i, name, None, slot=i) for i, name in enumerate(table.names)]
        return Features(table, table.array, None, np.ones(len(table.array), bool), columns)
    wanted = None if chosen is None else chosen + weighing
    hints = Hints(request.decimal, request.likely_decimal, table.separator)
    numbers = read_numbers(table, wanted, hints, markers, request.memory, watch)
    notes, values = list(table.notes), numbers.values
    if table.header is not None and not request.is_strict:
        values = values[: judging.first_row_of_totals(values, numbers.last_rows)]
        if len(values) < len(numbers.values):
            line = numbers.lines[len(values)]
            notes.append(f"The totals from {table.unit} {line} on have no cluster.")
    others = [column for column in numbers.columns if column.position not in weighing]
    if chosen is None:
        used, left_out = measurements(
            table, others, values, len(numbers.values), request.offered, request.expected_count
        )
    else:
        used = [numbers.columns[position] for position in chosen]
        left_out = {column.name: "not asked for" for column in others if column.slot is None}
    needed = used + [numbers.columns[position] for position in weighing]
    is_used = _complete_rows(numbers, len(values), needed, table)
    weights = _weights(numbers, needed[-1], is_used, table) if weighing else None
    X = _compacted(numbers.values, is_used, [column.slot or 0 for column in used])
    features = Features(table, X, weights, is_used, used, left_out, notes)
    remarks.account_for_gaps(features, needed, len(values))
    if not request.is_strict:
        remarks.point_out_codes(features)
    elif len(X) < len(is_used):
        raise ValueError(f"{table.unit} {numbers.lines[is_used.argmin()]} lacks a number")
    return features


def _is_clean(X: Array, markers: Markers) -> bool:
    def is_clean(start: int, stop: int) -> bool:
        block = X[start:stop]
        has_markers = any((block == number).any() for number in markers.numbers)
        return not has_markers and limits.largest_magnitude(block) <= limits.LARGEST_VALUE

    return all(over_blocks(is_clean, X, Resources().threads_for(X, 1)))


def _complete_rows(numbers: Numbers, count: int, needed: list[Column], table: Table) -> Array:
    """Which of the first `count` rows have a number in every needed column."""
    is_used = np.ones(len(numbers.values), bool)
    is_used[count:] = False
    for column in needed:
        if column.slot is None or column.missing + column.bad == len(is_used):
            example = (
                f", only text such as {quoted(column.first_bad[0].cell)}" if column.bad else ""
            )
            raise ValueError(f"column {quoted(column.name)} holds no numbers{example}")
        if column.missing or column.bad:
            is_used &= ~np.isnan(numbers.values[:, column.slot])
    if not is_used.any():
        raise ValueError(
            f"every {table.unit} lacks a number in some column: pick fewer with --columns"
        )
    return is_used


def _weights(numbers: Numbers, column: Column, is_used: Array, table: Table) -> Array:
    weights: Array = numbers.values[is_used, column.slot]
    if weights.min() < 0:
        line = numbers.lines[is_used][np.argmax(weights < 0)]
        raise ValueError(f"{table.unit} {line} has a negative weight in {quoted(column.name)}")
    return weights


def _compacted(values: Array, is_used: Array, slots: list[int]) -> Array:
    """`values[is_used][:, slots]`, written over `values`."""
    if is_used.all() and slots == list(range(values.shape[1])):
        return values
    flat, end, step = values.reshape(-1), 0, max(1, CELLS_AT_ONCE // values.shape[1])
    for start in range(0, len(values), step):
        block = values[start : start + step][is_used[start : start + step]].take(slots, axis=1)
        flat[end : (end := end + block.size)] = block.ravel()
    return flat[:end].reshape(-1, len(slots))
