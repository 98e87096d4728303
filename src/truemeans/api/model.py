"""Centres, with what is needed to apply them to other rows."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from truemeans.api.assign import assign
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.io.formats.arrays import SomeColumns


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What `save` writes and `load` reads: a clustering without its labels.

    Attributes:
        centers: (k, d) float64.
        metric: "euclidean" or "cosine".
        columns: The names of the d columns, if they had any.
        shift, scale: (d,) each, if the centres belong to `(X - shift) / scale`.
        missing: The cells that stood for a missing value in the table.
        decimal: The table's decimal mark, if it showed one.
        sizes, inertia, score, n_iter, stopped_by: As in `Result`, where known.
    """

    centers: Array = field(repr=False)
    metric: str = "euclidean"
    columns: tuple[str, ...] | None = field(default=None, repr=False)
    shift: Array | None = field(default=None, repr=False)
    scale: Array | None = field(default=None, repr=False)
    missing: tuple[str, ...] = field(default=(), repr=False)
    decimal: str | None = field(default=None, repr=False)
    sizes: Array | None = None
    inertia: float | None = None
    score: float | None = None
    n_iter: int | None = None
    stopped_by: str | None = None

    def predict(self, X: Any) -> Array:
        """The nearest centre of other rows.

        A data frame's columns are picked by name, unless it has none of the names in `columns`.
        """
        if self.columns is not None and (names := inputs.column_names(X)) is not None:
            absent = sorted(set(self.columns) - set(names))
            if not absent:
                is_path = isinstance(X, str | os.PathLike)
                X = SomeColumns(X, self.columns) if is_path else X[list(self.columns)]
            elif len(absent) < len(self.columns) or len(names) != len(self.columns):
                raise ValueError(f"X lacks the model's column(s) {', '.join(map(repr, absent))}")
        if self.shift is not None:
            X = inputs.as_rows(X)
            if X.shape[1] != len(self.shift):
                raise ValueError(f"X has {X.shape[1]} column(s), not {len(self.shift)}")
            X = np.asarray(X[:] - self.shift) / self.scale
        return assign(X, self.centers, metric=self.metric)

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the model to a file for `load`. It appears whole, or not at all."""
        from truemeans.io.formats import models

        models.write(
            path, {entry.name: inputs.on_host(getattr(self, entry.name)) for entry in fields(Model)}
        )


def load(path: "str | os.PathLike[str]") -> Model:
    """Read a saved model. A file that is damaged, or from a newer release, is a ValueError."""
    from truemeans.io.formats import models

    return Model(**models.read(path))
