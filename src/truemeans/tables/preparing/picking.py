"""Picks a table's columns: by the user's names, or by what they hold."""

import difflib
import itertools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from truemeans.core.types import Array
from truemeans.tables.preparing import judging
from truemeans.tables.preparing.columns import Column
from truemeans.tables.reading.table import Table, quoted

MOST_CELLS_JUDGED = 2**23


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
            listed = ", ".join(map(quoted, table.names[:12])) + (
                ", ..." if table.width > 12 else ""
            )
            hint = f"did you mean {quoted(close[0])}?" if close else f"it has {listed}"
            raise ValueError(f"it has no column {quoted(name)}; {hint}")
    if len(set(positions)) < len(positions):
        raise ValueError("a column is named twice")
    return positions


def measurements(
    table: Table,
    columns: list[Column],
    values: Array,
    count: int,
    offered: Sequence[str] | None,
    expected_count: int | None,
) -> tuple[list[Column], dict[str, str]]:
    """The columns to cluster, and by name the reason for leaving out each other one."""
    reasons: dict[str, str] = {}
    head = values[: max(1000, MOST_CELLS_JUDGED // max(1, values.shape[1]))]
    for column in columns:
        cells = None if column.slot is None else np.ascontiguousarray(head[:, column.slot])
        heading = None if table.header is None else table.header[column.position]
        if reason := judging.why_left_out(column, cells, count, heading, table.unit):
            reasons[column.name] = reason
    for pair in itertools.pairwise(table.names):
        if re.fullmatch(r"cluster(_\d+)? distance(_\d+)?", " ".join(pair)):
            reasons.update(dict.fromkeys(pair, "from an earlier run"))
    if offered is not None:
        positions = set(positions_of(offered, table))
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
