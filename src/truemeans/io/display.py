"""Showing users' values: their text is made harmless for a terminal or a page."""

import sys
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np

from truemeans.core.types import Array

LONGEST_CELL = 300
NO_TEX = "tex2jax_ignore mathjax_ignore"  # Or a notebook would typeset text between dollar signs.


def printable(text: str) -> str:
    """With control characters, line breaks and changes of direction spelled out."""
    return "".join(
        each if each.isprintable() or each in "\u00a0\u3000\u200c\u200d" else ascii(each)[1:-1]
        for each in text
    )


def markup(text: object) -> str:
    return escape(printable(str(text)))


def cell(text: object, tag: str = "td") -> str:
    shown = str(text) if len(str(text)) <= LONGEST_CELL else str(text)[:LONGEST_CELL] + "…"
    wraps = ' class="text"' if len(shown) > LONGEST_CELL // 10 else ""
    return f"<{tag}{wraps}><bdi>{markup(shown)}</bdi></{tag}>"


def html_table(heads: Sequence[object], rows: Iterable[str | Sequence[object]]) -> str:
    """A row is its cells, or else markup that is ready."""
    head = "".join(cell(name, "th") for name in heads)
    body = "".join(
        f"<tr>{row if isinstance(row, str) else ''.join(map(cell, row))}</tr>" for row in rows
    )
    return f'<div class="wide {NO_TEX}"><table><tr>{head}</tr>{body}</table></div>'


def within_half_a_turn(degrees: Array, middle: float) -> Array:
    """Longitudes, numbered so that those near `middle` are not parted by the 180th meridian."""
    return np.asarray((degrees - middle + 180) % 360 + middle - 180)


def someone_is_watching() -> bool:
    """Whether standard error is a terminal or a notebook."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
