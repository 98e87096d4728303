"""Numbers and columns of text, laid out to be read."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from truemeans.core.types import Array
from truemeans.io.display import printable

WIDEST_TABLE = 100


def rounded(values: Array) -> list[str]:
    """One column's values, with enough digits to tell them apart."""
    if not len(known := values[np.isfinite(values)]):
        return [""] * len(values)
    largest = float(abs(known).max())
    spread = float(known.max() - known.min()) or largest or 1
    typical = float(np.median(abs(known))) or spread
    decimals = max(0, 2 - math.floor(math.log10(max(min(spread, typical), spread / 1000))))
    form = f"z.{decimals}f"
    if decimals > 8 or largest >= 1e12:
        form = f".{min(16, 3 + max(0, math.ceil(math.log10((largest or 1) / spread))))}g"
    return [format(value, form) if np.isfinite(value) else "" for value in values]


def as_degrees(values: Array) -> list[str]:
    return [f"{value:z.4f}" if np.isfinite(value) else "" for value in values]  # To 10 m.


def as_dates(days: Array) -> list[str]:
    return [
        str(np.datetime64(math.floor(day + 1e-6), "D")) if np.isfinite(day) else "" for day in days
    ]


def narrower_way(columns: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row; or for each column, if that is needed to fit."""
    across, down = _aligned(columns), _aligned(list(zip(*columns, strict=True)))
    return across if len(across[0]) <= max(WIDEST_TABLE, len(down[0])) else down


def _width(text: str) -> int:
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def _aligned(columns: Sequence[Sequence[str]]) -> list[str]:
    columns = [[printable(cell) for cell in column] for column in columns]
    widths = [max(map(_width, column)) for column in columns]
    return [
        "  ".join(
            " " * (width - _width(cell)) + cell for cell, width in zip(row, widths, strict=True)
        )
        for row in zip(*columns, strict=True)
    ]
