"""The one rule by which columns are matched by name, for rows and for centres."""

import os
import unicodedata
from collections.abc import Sequence
from typing import Any

from truemeans.io.formats import arrays, forks
from truemeans.io.inputs.converting import needs_unpacking

MOST_LISTED, MOST_COMPARED = 12, 2000


def column_names(X: Any) -> tuple[str, ...] | None:
    """Of a data frame or Parquet data, if they are all text and all differ."""
    if isinstance(X, arrays.SomeColumns):
        return X.names
    if isinstance(X, str | os.PathLike):
        names = tuple(arrays.column_names_at(X))
    elif hasattr(type(X), "collect") and hasattr(type(X), "collect_schema"):
        names = tuple(X.collect_schema().names())
    else:
        is_arrow = hasattr(type(X), "column_names")
        names = tuple(X.column_names if is_arrow else getattr(X, "columns", ()))
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if names and are_names else None


def _loose(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def positions_of(
    wanted: Sequence[str], names: Sequence[str], owner: str = "it", allows_numbers: bool = False
) -> list[int]:
    """A name matches exactly; or else whatever its case, spaces and punctuation, if only one does.

    With `allows_numbers`, "2" can also mean the second column.
    """
    exact, alike = {name: i for i, name in enumerate(names)}, dict[str, list[int]]()
    for position, name in enumerate(names):
        alike.setdefault(_loose(name), []).append(position)
    positions = []
    for name in map(str, wanted):
        if name in exact:
            positions.append(exact[name])
        elif _loose(name) and len(matches := alike.get(_loose(name), [])) == 1:
            positions.append(matches[0])
        elif allows_numbers and name.isdecimal() and 1 <= int(name) <= len(names):
            positions.append(int(name) - 1)
        else:
            import difflib

            close = difflib.get_close_matches(name, names[:MOST_COMPARED], 1)
            listed = ", ".join(map(repr, names[:MOST_LISTED]))
            listed += ", ..." if len(names) > MOST_LISTED else ""
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed}"
            raise ValueError(f"{owner} has no column {name!r}; {hint}")
    if len(set(positions)) < len(positions):
        raise ValueError("a column is named twice")
    return positions


def selected(X: Any, columns: str | Sequence[str] | None, owner: str = "X") -> tuple[Any, Any]:
    """X with just these columns, in this order, or with all; and their names, or None."""
    if columns is None:
        return X, column_names(X)
    if (names := column_names(X)) is None:
        raise ValueError(f"columns= needs {owner} to be a frame or Parquet data with named columns")
    wanted = [columns] if isinstance(columns, str) else list(columns)
    chosen = [names[position] for position in positions_of(wanted, names, owner)]
    if isinstance(X, str | os.PathLike):
        return arrays.SomeColumns(X, tuple(chosen)), tuple(chosen)
    if hasattr(type(X), "get_column"):  # Polars' `select` would hang in a forked child.
        X = type(X)([X.get_column(name) for name in chosen])
    else:
        X = X.select(chosen) if hasattr(type(X), "select") else X[chosen]
    if len(chosen) > 1 and needs_unpacking(X):  # Once they are named, vectors may be joined.
        from truemeans.io.formats import frames

        X = forks.call(frames.as_matrix, X, owner, True)
    return X, tuple(chosen)


def in_order(centers: Any, names: Sequence[str] | None, owner: str) -> Any:
    """Centres with their columns in the order of X's, if both have names."""
    if names is None or (own := column_names(centers)) is None:
        return centers
    positions_of(own, list(names), "X")
    return selected(centers, names, owner)[0]
