"""Numbers as people write them: with decimal commas, thousands marks, and units."""

import re
import string
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from truemeans.tables.reading.table import quoted

MISSING = [
    *("", "na", "n/a", "n.a.", "#n/a", "#null!", "<na>", "nan", "null", "none", "nil", "\\n"),
    *("-", "--", "?", ".", *(f".{letter}" for letter in string.ascii_lowercase)),  # Stata's too.
]
MAGNITUDES = {"k": 1e3, "K": 1e3, "M": 1e6, "Mn": 1e6, "mn": 1e6, "B": 1e9, "bn": 1e9, "Bn": 1e9}
TRUTH_VALUES = {"true": 1.0, "false": 0.0}
CURRENCIES = "$€£¥₹₽₩"
_UNIT = (
    rf"^[-+]?([{CURRENCIES}]?) ?[-+]?[0-9](?:[0-9.,' ]*[0-9])?"
    rf" ?([%°{CURRENCIES}]?[\p{{L}}/]{{0,8}})$"
)
_MAGNITUDE = f" ?({'|'.join(MAGNITUDES)})$"
LEAST_SHARE_WITH_UNIT = 0.6


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}' ][0-9]{{3}})+)"
    return rf"^[-+]?(?:{whole}(?:[{mark}][0-9]+|\.)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


# By decimal mark. Where no cell has shown which it is, a comma is not guessed at.
_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", "."), None: _pattern(".", "")}
_ROUGHLY = re.compile(
    rf"[-+\u2212(]?[{CURRENCIES}]? ?-?(\d[\d'\u00a0\u202f]*([.,]\d{{3}})*([.,]\d+|\.)?"
    rf"|[.,]\d+)([eE][-+]?\d+)?(\s?[%{CURRENCIES})]| [^\W\d_]{{1,3}})?"
)


class Style(NamedTuple):
    decimal: str | None = None
    prefix: str = ""
    suffix: str = ""
    has_magnitudes: bool = False  # As in 51.3K beside 455.
    is_truth: bool = False  # True and false, which are 1 and 0.

    @property
    def unit(self) -> str:
        return self.prefix + self.suffix


def looks_numeric(cell: str) -> bool:
    """In any style. This serves to find the layout, before the styles are known."""
    return _ROUGHLY.fullmatch(cell.strip()) is not None


def looks_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def tidied(cells: pl.Expr) -> pl.Expr:
    """Full-width digits, no-break spaces, and minus as accountants and typesetters write it."""
    plain = cells.fill_null("").str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
    return plain.str.replace_all("\u2212", "-").str.replace(
        r"^\((.*[0-9].*)\)$|^([0-9.,]*[0-9])-$", "-$1$2"
    )


def _bare(cells: pl.Expr, style: Style) -> pl.Expr:
    if style.prefix:
        cells = cells.str.replace(rf"^([-+]?)[{style.prefix}] ?", "$1")
    if style.has_magnitudes:
        return cells.str.replace(_MAGNITUDE, "")
    return cells.str.strip_suffix(style.suffix).str.strip_chars_end() if style.suffix else cells


def parsed(cells: pl.Expr, style: Style) -> pl.Expr:
    """Tidied cells as floats, or null."""
    if style.is_truth:
        return cells.str.to_lowercase().replace_strict(TRUTH_VALUES, default=None)
    bare = _bare(cells, style)
    digits = bare.str.replace_all("[.' ]" if style.decimal == "," else "[,' ]", "")
    number = digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if style.has_magnitudes:
        number *= cells.str.extract(_MAGNITUDE).replace_strict(MAGNITUDES, default=1.0)
    return pl.when(bare.str.contains(_PATTERNS[style.decimal])).then(number)


def in_unit(style: Style, unit: str, name: str) -> Style:
    """For a column that an earlier table had in `unit`. A few rows do not show their own style."""
    if style.suffix in MAGNITUDES and not unit.lstrip(CURRENCIES):
        style = style._replace(suffix="", has_magnitudes=True)
    is_other = style.unit and unit and style.unit.lower() != unit.lower()
    if is_other or (style.has_magnitudes and unit.lstrip(CURRENCIES)):
        own = "K, M or B" if style.has_magnitudes and not is_other else quoted(style.unit)
        raise ValueError(f"column {quoted(name)} is in {own}, but the model's is in {quoted(unit)}")
    return style


class Hints(NamedTuple):
    """What is known of the decimal mark beside the cells themselves."""

    given: str | None
    likely: str | None  # Settles only what the cells leave open.
    separator: str | None


def styles_for(sample: pl.DataFrame, names: Sequence[str], hints: Hints) -> dict[str, Style]:
    """For each text column. One that does not show its decimal mark takes that of the others."""
    text = sample.select(pl.col(pl.String))
    styles, doubtful, padded = dict.fromkeys(text.columns, Style()), {}, {}
    for cells in _telling_columns(text):
        style = _unit_of(cells)
        bare = cells.to_frame().select(_bare(pl.first(), style)).to_series()
        as_point, as_comma = (bare.str.contains(_PATTERNS[mark]) for mark in ".,")
        points, commas = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
        if 2 * (as_point | as_comma).sum() > len(cells):
            if points or commas or style.prefix in ("$", "£"):
                style = style._replace(decimal="." if points >= commas else ",")
            elif cell := _doubtful_cell(bare.filter(as_point), hints.separator):
                doubtful[cells.name] = cell
                padded[cells.name] = [mark for mark in ".," if _is_padded(bare, mark)]
        styles[cells.name] = style
    shown = {style.decimal for style in styles.values()} - {None}
    common = next(iter(shown)) if len(shown) == 1 else hints.likely
    if common:  # It settles all but the columns that speak against it.
        doubtful = {key: cell for key, cell in doubtful.items() if common in padded[key] and shown}
    if doubtful and not hints.given:
        key, cell = next(iter(doubtful.items()))
        raise ValueError(
            f"in column {quoted(names[int(key)])}, the mark in {quoted(cell)} may be for decimals"
            " or for thousands: name the decimal mark with --decimal point or --decimal comma"
        )
    return {
        key: style._replace(decimal=hints.given or style.decimal or common)
        for key, style in styles.items()
    }


def _is_padded(cells: pl.Series, mark: str) -> bool:
    """Whoever wrote 950 would not write 12.400 for 12.4."""
    ends_in_zero = cells.str.contains(f"[{mark}][0-9]{{2}}0$").any()
    return ends_in_zero and not cells.str.contains(mark, literal=True).all()


def _doubtful_cell(cells: pl.Series, separator: str | None) -> str | None:
    """Of numbers that could be read either way, one that cannot be left to the usual reading."""
    # Among semicolons, 1.234 may well mean 1234.
    # So may 51.101 beside 903, unless commas separate, as they do only where points are decimal.
    is_mixed = separator not in (",", None) and not cells.str.contains(".", literal=True).all()
    has_doubtful_points = separator == ";" or is_mixed or _is_padded(cells, ".")
    marked = cells.filter(cells.str.contains("[,.]" if has_doubtful_points else ","))
    return str(marked[0]) if len(marked) else None


def _telling_columns(text: pl.DataFrame) -> Iterator[pl.Series]:
    """Tidied, and without missing cells. Columns of whole numbers say nothing of the style."""
    if not text.width:
        return
    is_whole = text.select(pl.all().str.contains("^-?[0-9]*$").all()).row(0)
    keys = [key for key, whole in zip(text.columns, is_whole, strict=True) if not whole]
    for cells in text.select(tidied(pl.col(keys))):
        yield cells.filter(~cells.str.to_lowercase().is_in(MISSING))


def _unit_of(cells: pl.Series) -> Style:
    """The currency and the unit that most cells carry."""
    found = (
        cells.str.extract_groups(_UNIT).struct.rename_fields(["prefix", "suffix"]).struct.unnest()
    )
    found, enough = found.drop_nulls(), max(min(2, len(cells)), LEAST_SHARE_WITH_UNIT * len(cells))
    prefix, suffix = (
        next((mark for mark, count in marks.value_counts().iter_rows() if count >= enough), "")
        for marks in found
    )
    suffixes = set(found["suffix"])
    if len(suffixes) > 1 and suffixes <= {"", *MAGNITUDES}:
        return Style(None, prefix, has_magnitudes=True)
    # A few percentages among fractions are no stray cells: both are numbers, in two notations.
    return Style(None, prefix, suffix or ("%" if (found["suffix"] == "%").sum() > 1 else ""))
