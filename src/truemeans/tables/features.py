"""From a table to the rows and columns that are clustered, with an account of the rest."""

import difflib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from truemeans.protocols import Array
from truemeans.tables import judging
from truemeans.tables.columns import (
    FAULTS_KEPT,
    Column,
    Fault,
    Markers,
    Numbers,
    are_usable,
    markers_for,
    read_numbers,
)
from truemeans.tables.table import Table, counted, quoted

CELLS_AT_ONCE = 2**16


class Request(NamedTuple):
    columns: Sequence[str] | None = None  # None leaves the choice to us.
    weights: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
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
    columns: list[Column]
    left_out: dict[str, str] = field(default_factory=dict)  # The reason, by name.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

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
        return Features(table, table.array, None, np.ones(len(table.array), bool), columns, columns)
    wanted = None if chosen is None else chosen + weighing
    numbers = read_numbers(table, wanted, request.decimal, markers, watch)
    notes, values = list(table.notes), numbers.values
    if (
        table.header is not None
        and not request.is_strict
        and judging.ends_with_totals(values, numbers.last_row)
    ):
        notes.append(
            f"The last {table.unit}, {numbers.lines[-1]}, holds totals and has no cluster."
        )
        values = values[:-1]
    others = [column for column in numbers.columns if column.position not in weighing]
    if chosen is None:
        used, left_out = _choose(table, others, values, request)
    else:
        used = [numbers.columns[position] for position in chosen]
        left_out = {column.name: "not asked for" for column in others if column.slot is None}
    needed = used + [numbers.columns[position] for position in weighing]
    is_used = _complete_rows(numbers, len(values), needed, table)
    weights = _weights(numbers, needed[-1], is_used, table) if weighing else None
    X = _compacted(numbers.values, is_used, [column.slot or 0 for column in used])
    features = Features(table, X, weights, is_used, used, numbers.columns, left_out, notes)
    _account_for_gaps(features, needed, len(values))
    if not request.is_strict:
        _point_out_codes(features)
    elif len(X) < len(is_used):
        raise ValueError(f"{table.unit} {numbers.lines[is_used.argmin()]} lacks a number")
    return features


def positions_of(names: Sequence[str], table: Table, matches_numbers: bool = True) -> list[int]:
    """A name matches whatever its case, spaces and punctuation. Otherwise it may be a number."""

    def loose(name: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))

    exact, alike = {name: i for i, name in enumerate(table.names)}, dict[str, list[int]]()
    for position, name in enumerate(table.names):
        alike.setdefault(loose(name), []).append(position)
    positions = []
    for name in names:
        if name in exact:
            positions.append(exact[name])
        elif loose(name) and len(matches := alike.get(loose(name), [])) == 1:
            positions.append(matches[0])
        elif matches_numbers and name.isdecimal() and 1 <= int(name) <= table.width:
            positions.append(int(name) - 1)
        else:
            close = difflib.get_close_matches(name, table.names[:2000], 1)
            listed = ", ".join(map(quoted, table.names[:12])) + ", ..." * (table.width > 12)
            hint = f"did you mean {quoted(close[0])}?" if close else f"it has {listed}"
            raise ValueError(f"it has no column {quoted(name)}; {hint}")
    if len(set(positions)) < len(positions):
        raise ValueError("a column is named twice")
    return positions


def _is_clean(X: Array, markers: Markers) -> bool:
    step = max(1, CELLS_AT_ONCE // X.shape[1])
    blocks = (X[start : start + step].astype(np.float64) for start in range(0, len(X), step))
    return all(are_usable(block, markers).all() for block in blocks)


def _choose(
    table: Table, columns: list[Column], values: Array, request: Request
) -> tuple[list[Column], dict[str, str]]:
    reasons: dict[str, str] = {}
    for column in columns:
        cells = None if column.slot is None else np.ascontiguousarray(values[:, column.slot])
        heading = None if table.header is None else table.header[column.position]
        if reason := judging.why_left_out(column, cells, heading, table.unit):
            reasons[column.name] = reason
    if table.names[-2:] == ["cluster", "distance"]:
        reasons.update(dict.fromkeys(table.names[-2:], "from an earlier run"))
    if request.offered is not None:
        offered = set(positions_of(request.offered, table))
        absent = (column.name for column in columns if column.position not in offered)
        reasons = {**dict.fromkeys(absent, "not among the centres"), **reasons}
    used = [column for column in columns if column.name not in reasons]
    whole = [
        column for column in columns if column.slot is not None and not column.missing + column.bad
    ]
    if request.offered is None and len(used) != request.expected_count == len(whole):
        used = whole
    if not used:
        listed = ", ".join(
            f"{quoted(name)} ({reason})" for name, reason in list(reasons.items())[:6]
        )
        raise ValueError(
            f"it has no column of measurements, only {listed}{', ...' * (len(reasons) > 6)}:"
            " name some with --columns, or check --separator"
        )

    def is_worth_naming(column: Column) -> bool:
        is_unnamed = table.header is None or not table.header[column.position].strip(" ,;")
        is_filler = reasons[column.name] == "empty" or (column.slot is None and column.is_filler)
        return not (is_unnamed and is_filler)

    kept = {column.position for column in used}
    rest = [column for column in columns if column.position not in kept]
    return used, {column.name: reasons[column.name] for column in rest if is_worth_naming(column)}


def _complete_rows(numbers: Numbers, count: int, needed: list[Column], table: Table) -> Array:
    """Which of the first `count` rows have a number in every needed column."""
    is_used = np.arange(len(numbers.values)) < count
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


def _account_for_gaps(features: Features, needed: list[Column], rows: int) -> None:
    def listed(faults: list[Fault], total: int) -> str:
        by_line = {fault.line: fault for fault in sorted(faults, reverse=True)}
        shown = sorted(by_line.values())[:FAULTS_KEPT]
        table = features.table
        places = "; ".join(
            f"{table.unit} {line}, column {quoted(table.names[position])}: {quoted(cell)}"
            for line, position, cell in shown
        )
        return places + "; ..." * (total > len(shown))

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
        cause = " or ".join(["missing"] * bool(missing) + ["unreadable"] * bool(bad))
        places = f" ({listed(missing, unused)})" if missing else ""
        features.notes.append(
            f"No cluster for {counted(unused, 'row')} with {cause} values{places}."
        )


def _point_out_codes(features: Features) -> None:
    X = features.X
    sample = np.asfortranarray(X[:: 1 + X.size // 2**22])
    codes = {code for cells in sample.T if (code := judging.code_for_missing(cells)) is not None}
    for code in sorted(codes)[:3]:
        found = np.equal(X, code)
        rows, columns = int(found.any(axis=1).sum()), np.flatnonzero(found.any(axis=0))
        more = f" and {counted(len(columns) - 1, 'more column')}" * (len(columns) > 1)
        features.warnings.append(
            f"{code:.10g} stands far from the other values, in {counted(rows, 'row')} of"
            f" {quoted(features.names[columns[0]])}{more}. It was clustered as a number; if it"
            f' means "missing", pass --missing={code:.10g}'
        )
