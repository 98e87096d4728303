"""From a table to the rows and columns that are clustered, with an account of the rest."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from truemeans.core import limits, paging, scratch
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.cpu.blocks import over_blocks
from truemeans.io.formats import frames
from truemeans.tables.preparing import judging, kinds, remarks, totals
from truemeans.tables.preparing.columns import (
    Column,
    Markers,
    Numbers,
    markers_for,
    read_numbers,
    share_of_numbers,
)
from truemeans.tables.preparing.picking import head_of, measurements
from truemeans.tables.preparing.recipe import PLACE, Treatment
from truemeans.tables.preparing.request import ALL_COLUMNS, Overrides, Request, positions_in
from truemeans.tables.reading import numerals
from truemeans.tables.reading.numerals import Hints
from truemeans.tables.reading.table import NoUsableRowsError, Table, counted, quoted

NARROWEST_EMBEDDING = 16


@dataclass(eq=False)
class Features:
    table: Table
    X: Array  # In the file's units, with NaN in the gaps, until a recipe is applied.
    weights: Array | None
    is_used: Array  # For each row of the table.
    columns: list[Column]
    used: list[Column]
    filled: Array = field(default_factory=lambda: np.empty(0))  # Each row's gaps, if any has one.
    left_out: dict[str, str] = field(default_factory=dict)  # The reason, by name.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    weight_column: str | None = None

    @property
    def decimal(self) -> str | None:
        marks = {column.style.decimal for column in self.used if column.style}
        return "," if "," in marks else "." if "." in marks else None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.used]


def features_of(table: Table, request: Request) -> Features:
    find = functools.partial(positions_in, table)
    weighing = find([] if request.weights is None else [request.weights])
    excluded = find(request.exclude)
    chosen = (
        None
        if request.columns is None
        else find(request.columns, allows_numbers=not request.recipe)
    )
    if chosen is None and table.array is not None:
        chosen = [i for i in range(table.width) if i not in weighing]
    if chosen is not None and not (chosen := [i for i in chosen if i not in excluded]):
        raise ValueError("every column is excluded")
    if chosen is not None and set(chosen) & set(weighing):
        raise ValueError(
            f"column {quoted(request.weights)} cannot be both clustered and the weights"
        )
    markers, overrides = markers_for(request.missing), Overrides(request.overrides, table.names)
    is_whole = table.array is not None and chosen == list(range(table.width))
    if is_whole and not overrides.words and (features := _as_it_is(table, markers)):
        return features

    def settle_kinds(sample: pl.DataFrame, columns: list[Column]) -> list[int] | None:
        if chosen is None:
            return _vectors_alone(sample, columns, excluded, weighing, markers)
        known = [None] * len(chosen) if request.recipe is None else request.recipe.treatments
        for position, treatment in zip(chosen, known, strict=False):
            _settle_kind(sample, columns[position], treatment, markers, overrides)
        return None

    wanted = None if chosen is None else chosen + weighing
    hints = Hints(request.decimal, request.likely_decimal, table.separator)
    numbers = read_numbers(table, wanted, excluded, hints, markers, request.memory, settle_kinds)
    notes, is_data = list(table.notes), np.ones(len(numbers.values), bool)
    if table.header is not None and table.array is None and not request.is_strict:
        summaries = totals.summary_rows(numbers.values, numbers.summaries)
        numbers.values[summaries], is_data[summaries] = np.nan, False
        notes += remarks.on_totals(table, numbers.lines[summaries])
        if request.recipe is None:
            _blank_codes(numbers, weighing, overrides)
    used, left_out = _picked(table, numbers, request, chosen, excluded, weighing)
    for name in sorted(set(overrides.words) - {ALL_COLUMNS, *(each.name for each in used)}):
        raise ValueError(
            f"the recipe names {quoted(name)}, which is not clustered: name it in --columns too"
        )
    treatments = request.recipe.treatments if request.recipe else [None] * len(used)
    if len(treatments) != len(used):
        raise ValueError(
            f"the model has {counted(len(treatments), 'column')}, but {len(used)} were found"
            f" ({', '.join(each.name for each in used[:9])}): name them in order with --columns"
        )
    may_fill = []
    for column, known in zip(used, treatments, strict=True):
        if known is not None and known.code is not None:
            _blank(numbers, column, known.code)
        wishes_to = overrides.wants(
            column.name, "fill", not request.is_strict and column.kind != "vector"
        )
        may_fill.append(wishes_to if known is None else known.can_fill)
    needed = used + [numbers.columns[position] for position in weighing]
    is_used, gaps = _usable_rows(numbers, is_data, needed, may_fill, request.recipe is None)
    if request.is_strict and not is_used.all():
        raise ValueError(f"{table.unit} {numbers.lines[is_used.argmin()]} lacks a number")
    weights = _weights(numbers, needed[-1], is_used, table) if weighing else None
    filled = gaps[is_used] if gaps.any(where=is_used) else gaps[:0].copy()
    X = _matrix(numbers.values, is_used, used)
    features = Features(table, X, weights, is_used, numbers.columns, used, filled, left_out, notes)
    features.weight_column = needed[-1].name if weighing else None
    remarks.account_for_gaps(features, needed, int(is_data.sum()))
    return features


def _as_it_is(table: Table, markers: Markers) -> Features | None:
    """An array with no gaps is used where it lies."""
    X = table.array
    assert X is not None

    def is_clean(start: int, stop: int) -> bool:
        block = X[start:stop]
        has_markers = any((block == number).any() for number in markers.numbers)
        return not has_markers and limits.largest_magnitude(block) <= limits.LARGEST_VALUE

    if not all(over_blocks(is_clean, X, Resources().threads_for(X, 1))):
        return None
    columns = [Column(i, name, None, slot=i) for i, name in enumerate(table.names)]
    if table.photo is None or table.photo.alpha is None:
        return Features(table, X, None, np.ones(len(X), bool), columns, columns)
    is_seen = table.photo.alpha.ravel() > 0
    return Features(table, X[is_seen], None, is_seen, columns, columns)


def _vectors_alone(
    sample: pl.DataFrame,
    columns: list[Column],
    excluded: list[int],
    weighing: list[int],
    markers: Markers,
) -> list[int] | None:
    """A table is about its longest vectors, unless they are short beside its other numbers."""
    considered = [each for each in columns if each.position not in excluded + weighing]
    widths = {each: kinds.vector_width(sample[:, each.position], each.name) for each in considered}
    if not any(widths.values()):
        return None
    for column in filter(widths.get, widths):
        column.holds = "short vectors"
    longest = max(widths, key=widths.__getitem__)
    numeric = sum(share_of_numbers(sample, each, markers) > 0.5 for each in considered)
    if widths[longest] < NARROWEST_EMBEDDING and widths[longest] <= numeric:
        return None
    longest.kind = "vector"
    return [longest.position, *weighing]


def _settle_kind(
    sample: pl.DataFrame,
    column: Column,
    known: Treatment | None,
    markers: Markers,
    overrides: Overrides,
) -> None:
    cells = sample[:, column.position]
    if column.style is not None:
        words = set(cells.drop_nulls().str.strip_chars().str.to_lowercase().unique().head(99))
        if (words := words - set(markers.words)) and words <= set(numerals.TRUTH_VALUES):
            column.style = numerals.Style(is_truth=True)
    if known is not None:
        column.kind = "number" if known.kind in PLACE else known.kind
        column.categories = {name: code for code, name in enumerate(known.categories)}
        column.date_format = known.date_format if column.kind == "date" else None
        if column.kind == "date" and np.isnan(kinds.days_of(cells, known.date_format)).all():
            column.date_format = kinds.date_format_of(cells, column.name)
        if column.style is not None and known.unit is not None:
            column.style = numerals.in_unit(column.style, known.unit, column.name)
    elif overrides.wants(column.name, "category"):
        column.kind = "category"
    elif kinds.vector_width(cells, column.name) or frames.holds_vectors(cells.dtype):
        column.kind = "vector"
    elif column.has_dates or _are_packed_dates(cells):
        said = [form for form in ("day-first", "month-first") if overrides.wants(column.name, form)]
        column.kind = "date"
        column.date_format = said[0] if said else kinds.date_format_of(cells, column.name)
    elif column.holds == "text" and share_of_numbers(sample, column, markers) < 0.5:
        # Texts that seldom repeat are names or notes, and are refused as not being numbers.
        column.kind = "category" if cells.n_unique() <= max(5, len(cells) / 2) else "number"


def _are_packed_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_numpy()
    return len(numbers) >= judging.FEWEST_ROWS_TO_SPOT_A_COUNTER and judging.are_packed_dates(
        numbers
    )


def _blank_codes(numbers: Numbers, weighing: list[int], overrides: Overrides) -> None:
    head = head_of(numbers.values)
    for column in numbers.columns:
        is_measured = column.slot is not None and column.kind == "number"
        if (
            is_measured
            and column.position not in weighing
            and overrides.wants(column.name, "codes", True)
        ):
            cells = head[:, column.slot]
            if (code := judging.code_for_missing(cells[~np.isnan(cells)])) is not None:
                _blank(numbers, column, code)


def _blank(numbers: Numbers, column: Column, code: float) -> None:
    column.code, column.low, column.high = code, np.nan, np.nan
    for block in paging.blocks(len(numbers.values), numbers.values, numbers.lines):
        cells = numbers.values[block, column.slot]
        rows = np.flatnonzero(cells == code)
        column.note_gaps(cells, numbers.lines[block], rows, rows[:0])
        cells[rows] = np.nan
        column.low = np.fmin.reduce(cells, initial=column.low)
        column.high = np.fmax.reduce(cells, initial=column.high)


def _picked(
    table: Table,
    numbers: Numbers,
    request: Request,
    chosen: list[int] | None,
    excluded: list[int],
    weighing: list[int],
) -> tuple[list[Column], dict[str, str]]:
    """The columns to cluster, and by name the reason for leaving out each other one."""
    others = [each for each in numbers.columns if each.position not in weighing + excluded]
    left_out = {table.names[position]: "excluded" for position in excluded}
    if chosen is not None:
        used = [numbers.columns[position] for position in chosen]
        reason = "not asked for" if request.recipe is None else "not in the model"
    elif used := [each for each in others if each.kind == "vector"]:
        reason = "beside vectors"
    else:
        used, reasons = measurements(
            table, others, numbers.values, request.offered, request.expected_count
        )
        return used, reasons | left_out
    return used, {each.name: reason for each in others if each.slot is None} | left_out


def _usable_rows(
    numbers: Numbers, is_data: Array, needed: list[Column], may_fill: list[bool], is_fit: bool
) -> tuple[Array, Array]:
    """The rows that lack under half their cells, and only such as can be filled; and the gaps."""
    is_used, gaps = is_data.copy(), np.zeros(len(is_data), np.min_scalar_type(2 * len(needed)))
    with_gaps = []
    for place, column in enumerate(needed):
        fills = place < len(may_fill) and may_fill[place]
        is_empty = column.slot is None or column.missing + column.bad == len(is_used)
        if is_empty and (is_fit or column.bad or column.slot is None):
            example = (
                f", only text such as {quoted(column.first_bad[0].cell)}" if column.bad else ""
            )
            raise ValueError(f"column {quoted(column.name)} holds no numbers{example}")
        if column.missing or column.bad:
            with_gaps.append((column.slot, fills))
    for block in paging.blocks(len(is_used), numbers.values):
        for slot, fills in with_gaps:
            is_gap = np.isnan(numbers.values[block, slot])
            gaps[block] += is_gap
            is_used[block] &= fills | ~is_gap
        is_used[block] &= 2 * gaps[block] < len(may_fill)
    if not is_used.any():
        if is_fit:
            raise ValueError("every row lacks too many of its numbers: pick fewer with --columns")
        raise NoUsableRowsError(len(is_used))
    return is_used, gaps


def _used_rows(cells: Array, is_used: Array) -> Iterator[tuple[slice, Array]]:
    """Block by block: their places among the used rows, and the rows."""
    end = 0
    for block in paging.blocks(len(cells), cells, width=cells[:1].size or 1):
        rows = cells[block][is_used[block]]
        yield slice(end, end := end + len(rows)), rows


def _weights(numbers: Numbers, column: Column, is_used: Array, table: Table) -> Array:
    weights = scratch.empty(int(np.count_nonzero(is_used)), np.float64)
    for span, some in _used_rows(numbers.values[:, column.slot], is_used):
        weights[span] = some
        if (some < 0).any():
            line = numbers.lines[is_used][span.start + np.argmax(some < 0)]
            raise ValueError(f"{table.unit} {line} has a negative weight in {quoted(column.name)}")
    return weights


def _matrix(values: Array, is_used: Array, used: list[Column]) -> Array:
    """The used rows and columns, written over `values`, with any vectors put in their places."""
    slots, n = [column.slot or 0 for column in used], int(np.count_nonzero(is_used))
    if n < len(values) or slots != list(range(values.shape[1])):
        kept = values.reshape(-1)[: n * len(slots)].reshape(n, len(slots))
        for span, rows in _used_rows(values, is_used):
            kept[span] = rows.take(slots, axis=1)
        values = kept
    vectors = [column.vectors for column in used if column.vectors is not None]
    if not vectors:
        return values
    if len(used) == 1 and n == len(is_used):
        return vectors[0]
    dtype = np.result_type(*vectors, *([values] if len(vectors) < len(used) else []))
    widths = [1 if each.vectors is None else each.vectors.shape[1] for each in used]
    X = scratch.empty((n, sum(widths)), dtype)
    for i, (column, end) in enumerate(zip(used, np.cumsum(widths), strict=True)):
        if column.vectors is None:
            for block in paging.blocks(n, values, X):
                X[block, end - 1] = values[block, i]
        else:
            for span, rows in _used_rows(column.vectors, is_used):
                X[span, end - widths[i] : end] = rows
    return X
