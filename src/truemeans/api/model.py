"""Centres, with what is needed to apply them to other rows."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from truemeans.backends.base import Query
from truemeans.core.types import Array
from truemeans.fit import options
from truemeans.io import inputs


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """What `save` writes and `load` reads: a clustering without its labels.

    Attributes:
        centers: (k, d) float64.
        metric: "euclidean" or "cosine".
        columns: The names of the columns, if they had any. A column of vectors has one.
        shift, scale: (d,) each, if the centres belong to `(X - shift) / scale`.
        missing: The cells that stood for a missing value in the table.
        decimal: The table's decimal mark, if it showed one.
        weight_column: The name of the table's column of weights, if it had one.
        prices: (k,), after a fit under limits: what `predict` adds to each squared distance.
        sizes, inertia, score, n_iter, stopped_by: As in `Result`, where known.
    """

    centers: Array = field(repr=False)
    metric: str = "euclidean"
    columns: tuple[str, ...] | None = field(default=None, repr=False)
    shift: Array | None = field(default=None, repr=False)
    scale: Array | None = field(default=None, repr=False)
    missing: tuple[str, ...] = field(default=(), repr=False)
    decimal: str | None = field(default=None, repr=False)
    weight_column: str | None = field(default=None, repr=False)
    prices: Array | None = field(default=None, repr=False)
    sizes: Array | None = None
    inertia: float | None = None
    score: float | None = None
    n_iter: int | None = None
    stopped_by: str | None = None

    def predict(self, X: Any) -> Array:
        """The nearest centre of other rows. If they and the model have names, those are matched."""
        has_names = self.columns is not None and inputs.column_names(X) is not None
        X = inputs.selected(X, self.columns)[0] if has_names else X
        if self.shift is not None:
            X = (inputs.as_rows(X)[:] - self.shift) / self.scale
        with options.opened(X, None, self.metric, None, None) as backend:
            return backend.assign(self.centers, Query(prices=self.prices))[0]  # type: ignore[no-any-return]

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the model to a file for `load`. It appears whole, or not at all."""
        from truemeans.io.formats import models

        entries = {entry.name: inputs.on_host(getattr(self, entry.name)) for entry in fields(Model)}
        models.write(path, entries | {"recipe": self._stored_recipe()})

    def _stored_recipe(self) -> Any:
        return None
