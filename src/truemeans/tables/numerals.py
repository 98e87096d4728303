"""Numbers as people write them: with decimal commas, thousands marks, and units."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from truemeans.tables.table import quoted

MISSING = [
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "nil",
    "-",
    "--",
    "?",
    ".",
]
_CURRENCY = "$€£¥₹₽₩"
_UNIT = (
    rf"^[-+]?([{_CURRENCY}]?) ?[-+]?[0-9](?:[0-9.,' ]*[0-9])? ?([%°{_CURRENCY}]?[\p{{L}}/]{{0,8}})$"
)
LEAST_SHARE_WITH_UNIT = 0.6


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+)"
    return rf"^[-+]?(?:{whole}(?:[{mark}][0-9]+|\.)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


# By decimal mark. Where no cell has shown which it is, a comma is not guessed at.
_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", "."), None: _pattern(".", "")}
_ROUGHLY = re.compile(
    rf"[-+\u2212(]?[{_CURRENCY}]? ?-?(\d[\d'\u00a0\u202f]*([.,]\d{{3}})*([.,]\d+|\.)?"
    rf"|[.,]\d+)([eE][-+]?\d+)?(\s?[%{_CURRENCY})]| [^\W\d_]{{1,3}})?"
)


class Style(NamedTuple):
    decimal: str | None = None
    prefix: str = ""
    suffix: str = ""


def looks_numeric(cell: str) -> bool:
    """In any style. This serves to find the layout, before the styles are known."""
    return _ROUGHLY.fullmatch(cell.strip()) is not None


def looks_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def tidied(cells: pl.Expr) -> pl.Expr:
    """Full-width digits, no-break spaces, typeset minus signs and accountants' brackets."""
    plain = cells.fill_null("").str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
    return plain.str.replace_all("\u2212", "-").str.replace(r"^\((.*[0-9].*)\)$", "-$1")


def _bare(cells: pl.Expr, style: Style) -> pl.Expr:
    if style.prefix:
        cells = cells.str.replace(rf"^([-+]?)[{style.prefix}] ?", "$1")
    return cells.str.strip_suffix(style.suffix).str.strip_chars_end() if style.suffix else cells


def parsed(cells: pl.Expr, style: Style) -> pl.Expr:
    """Tidied cells as floats, or null."""
    bare = _bare(cells, style)
    digits = bare.str.replace_all("[.' ]" if style.decimal == "," else "[,' ]", "")
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return pl.when(bare.str.contains(_PATTERNS[style.decimal])).then(number)


def styles_for(
    sample: pl.DataFrame, names: Sequence[str], decimal: str | None, separator: str | None
) -> dict[str, Style]:
    """For each text column. One that does not show its decimal mark takes that of the others."""
    styles, votes, doubtful = {}, {".": 0, ",": 0}, {}
    for key, cells in _unplain(sample, decimal, separator).items():
        style = _unit_of(cells)
        bare = cells.to_frame().select(_bare(pl.first(), style)).to_series()
        as_point, as_comma = (bare.str.contains(_PATTERNS[mark]) for mark in ".,")
        points, commas = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
        if 2 * (as_point | as_comma).sum() > len(cells):
            if points or commas:
                style = style._replace(decimal="." if points >= commas else ",")
                votes[style.decimal or ""] += 1
            # With semicolons, 1.234 is as likely to come from a country that means 1234.
            either = as_point & as_comma & bare.str.contains("[,.]" if separator == ";" else ",")
            if not style.decimal and either.any():
                doubtful[key] = bare.filter(either)[0]
        styles[key] = style
    common = decimal or next(
        (mark for mark in votes if votes[mark] == sum(votes.values()) > 0), None
    )
    if common is None and doubtful:
        key, cell = next(iter(doubtful.items()))
        raise ValueError(
            f"in column {quoted(names[int(key)])}, the mark in {quoted(cell)} may be for decimals"
            " or for thousands: name the decimal mark with --decimal point or --decimal comma"
        )
    return {
        key: styles.get(key, Style())._replace(
            decimal=decimal or styles.get(key, Style()).decimal or common
        )
        for key in sample.select(pl.col(pl.String)).columns
    }


def _unplain(
    sample: pl.DataFrame, decimal: str | None, separator: str | None
) -> dict[str, pl.Series]:
    """The tidied cells that are not missing, of the columns that may have a say in the styles."""
    text = sample.select(pl.col(pl.String))
    failures = text.cast(pl.Float64, strict=False).null_count().row(0) if text.width else ()
    keys = [key for key, failed in zip(text.columns, failures, strict=True) if failed]
    has_commas = keys and any(
        text.select(pl.col(keys).str.contains(",", literal=True).any()).row(0)
    )
    if decimal is None and (has_commas or separator == ";"):
        keys = text.columns
    columns = text.select(tidied(pl.col(keys))) if keys else pl.DataFrame()
    return {cells.name: cells.filter(~cells.str.to_lowercase().is_in(MISSING)) for cells in columns}


def _unit_of(cells: pl.Series) -> Style:
    """The currency or unit that most cells carry."""
    units = cells.str.extract_groups(_UNIT).alias("unit").value_counts(sort=True)
    if len(units) and units[0, 1] >= max(2, LEAST_SHARE_WITH_UNIT * len(cells)):
        prefix, suffix = units[0, 0].values()
        return Style(None, prefix or "", suffix or "")
    return Style()
