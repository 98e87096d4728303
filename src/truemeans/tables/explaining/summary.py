"""What the commands print: for people, or as JSON."""

import json
import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from truemeans.core.types import Array
from truemeans.tables.explaining.printable import printable
from truemeans.tables.preparing.features import Features
from truemeans.tables.reading.table import counted

MOST_NAMED = 50
WIDEST_TABLE = 100


def account(name: str, features: Features) -> list[str]:
    """Which rows and columns were used, and why the others were not."""
    used, rows = len(features.X), len(features.is_used)
    share = counted(rows, "row") if used == rows else f"{used:,} of {counted(rows, 'row')}"
    lines = [f"{name}: used {share} and {counted(len(features.used), 'column')}."]
    lines.append(f"Columns: {_listed(features.names)}")
    if features.left_out:
        reasons = [f"{column} ({reason})" for column, reason in features.left_out.items()]
        lines.append(f"Left out: {_listed(reasons)}")
    if features.table.header is None and features.table.array is None:
        lines.append(f"No header was found, so the first {features.table.unit} is data.")
    return [printable(line) for line in lines + features.notes]


def as_json(features: Features, **more: Any) -> str:
    entries = {
        "columns": features.names,
        "left_out": features.left_out,
        "rows": len(features.is_used),
        "rows_used": len(features.X),
        **more,
        "notes": features.notes,
        "warnings": features.warnings,
    }
    return json.dumps(entries, allow_nan=False, default=lambda array: array.tolist())


def _listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - MOST_NAMED:,} more" if len(items) > MOST_NAMED else ""
    return ", ".join(items[:MOST_NAMED]) + more


def rounded(values: Array) -> list[str]:
    """One column's values, with enough digits to tell them apart."""
    largest = float(abs(values).max())
    spread = float(values.max() - values.min()) or largest or 1
    typical = float(np.median(abs(values))) or spread
    decimals = max(0, 2 - math.floor(math.log10(max(min(spread, typical), spread / 1000))))
    if decimals > 8 or largest >= 1e12:
        digits = min(16, 3 + max(0, math.ceil(math.log10((largest or 1) / spread))))
        return [f"{value:.{digits}g}" for value in values]
    return [f"{value:z.{decimals}f}" for value in values]


def cluster_table(names: list[str], sizes: Array, centers: Array) -> list[str]:
    """A line for each cluster; or for each column, if that is the narrower way round."""
    columns = [["cluster", *map(str, range(len(sizes)))], ["rows", *map(str, sizes)]]
    shown = zip(names[:MOST_NAMED], centers.T, strict=False)
    columns += [[printable(name), *rounded(values)] for name, values in shown]
    across, down = _aligned(columns), _aligned(list(zip(*columns, strict=True)))
    lines = across if len(across[0]) <= max(WIDEST_TABLE, len(down[0])) else down
    return [*lines, "--json gives the other columns."] if len(names) > MOST_NAMED else lines


def _width(text: str) -> int:
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def _aligned(columns: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(_width, column)) for column in columns]
    return [
        "  ".join(
            " " * (width - _width(cell)) + cell for cell, width in zip(row, widths, strict=True)
        )
        for row in zip(*columns, strict=True)
    ]
