"""Picks a table's columns: by the user's names, or by what they hold."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.tables.preparing import judging
from truemeans.tables.preparing.columns import Column
from truemeans.tables.reading.table import Table, quoted

MOST_CELLS_JUDGED = 2**21


def head_of(values: Array) -> Array:
    return values[: max(1000, MOST_CELLS_JUDGED // max(1, values.shape[1]))]


def measurements(
    table: Table,
    columns: list[Column],
    values: Array,
    offered: Sequence[str] | None,
    expected_count: int | None,
) -> tuple[list[Column], dict[str, str]]:
    """The columns to cluster, and by name the reason for leaving out each other one."""
    reasons: dict[str, str] = {}
    head = head_of(values)
    for column in columns:
        cells = None if column.slot is None else np.ascontiguousarray(head[:, column.slot])
        heading = None if table.header is None else table.header[column.position]
        if reason := judging.why_left_out(column, cells, len(values), heading, table.unit):
            reasons[column.name] = reason
    reasons |= dict.fromkeys(table.index, "the index")
    reasons |= dict.fromkeys(table.in_folders, "a folder's name")
    for pair in itertools.pairwise(table.names):
        if re.fullmatch(r"cluster(_\d+)? distance(_\d+)?", " ".join(pair)):
            reasons.update(dict.fromkeys(pair, "from an earlier run"))
            later = table.names[table.names.index(pair[1]) + 1 :][:1]
            reasons |= {
                name: reasons[pair[1]] for name in later if re.fullmatch(r"filled(_\d+)?", name)
            }
    if offered is not None:
        positions = set(inputs.positions_of(offered, table.names))
        # Centres with fewer columns than the table were written with just these in mind.
        overruled = ("constant", "dates") if len(positions) < len(columns) else ("constant",)
        for column in columns:
            if column.position not in positions:
                reasons.setdefault(column.name, "not among the centres")
            elif column.slot is not None and reasons.get(column.name) in overruled:
                del reasons[column.name]
    used = [column for column in columns if column.name not in reasons]
    whole = [
        column for column in columns if column.slot is not None and not column.missing + column.bad
    ]
    if offered is None and len(used) != expected_count == len(whole):
        used = whole
    if not used:
        listed = ", ".join(
            f"{quoted(name)} ({reason})" for name, reason in list(reasons.items())[:6]
        )
        raise ValueError(
            f"it has no column of measurements, only {listed}{', ...' if len(reasons) > 6 else ''}:"
            " name some with --columns, or check --separator"
        )

    def is_worth_naming(column: Column) -> bool:
        is_unnamed = table.header is None or not table.header[column.position].strip(" ,;")
        is_filler = reasons[column.name] == "empty" or (column.slot is None and column.is_filler)
        return not (is_unnamed and is_filler)

    kept = {column.position for column in used}
    rest = [column for column in columns if column.position not in kept]
    return used, {column.name: reasons[column.name] for column in rest if is_worth_naming(column)}
