"""A model that was fitted to a table, and so brings its recipe."""

import os
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from truemeans.api.model import Model
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.tables.preparing.recipe import Recipe, Treatment

if TYPE_CHECKING:
    from truemeans.tables.result import TableResult


@dataclass(frozen=True, eq=False, kw_only=True)
class TableModel(Model):
    """Its `centers` are in the recipe's units. `centers_in_units` are in the table's."""

    recipe: Recipe = field(repr=False)

    @property
    def centers_in_units(self) -> Array:
        return self.recipe.undo(self.centers)

    def predict(self, X: Any) -> Array:
        """A cluster for each row of a file, a frame or an array; or -1, if it lacks too much."""
        from truemeans.tables.reading.table import NoUsableRowsError

        try:
            return self.apply(X).labels
        except NoUsableRowsError as error:
            return np.full(error.rows, -1, np.int32)

    def apply(self, table: Any, **options: Any) -> "TableResult":
        """As `predict`, but with the rows' profile. `options` say how to read the table."""
        from truemeans.tables.fit import apply_model

        return apply_model(self, table, **options)

    def _stored_recipe(self) -> Any:
        return self.recipe.stored()


def with_recipe(model: Model) -> TableModel:
    """One that has none gets the recipe that does only what the model did."""
    if isinstance(model, TableModel):
        return model
    d = model.centers.shape[1]
    names = model.columns or [f"column {i + 1}" for i in range(d)]
    if len(names) == d:
        shifts = [0.0] * d if model.shift is None else model.shift.tolist()
        scales = [1.0] * d if model.scale is None else model.scale.tolist()
        each = zip(names, shifts, scales, strict=True)
        treatments = tuple(Treatment(name, shift=shift, scale=scale) for name, shift, scale in each)
    elif len(names) == 1:
        treatments = (Treatment(names[0], "vector", d),)
    else:
        raise ValueError(
            "the model joins vectors with other columns: apply it in Python, by predict"
        )
    entries = {entry.name: inputs.on_host(getattr(model, entry.name)) for entry in fields(Model)}
    return TableModel(**entries, recipe=Recipe(treatments))


def load(path: "str | os.PathLike[str]") -> Model:
    """Read a saved model. A file that is damaged, or from a newer release, is a ValueError."""
    from truemeans.io.formats import models

    def build(entries: dict[str, Any]) -> Model:
        if (stored := entries.pop("recipe")) is not None:
            recipe = Recipe.from_stored(stored, entries["centers"].shape[1])
            return TableModel(**entries, recipe=recipe)
        return Model(**entries) if entries["shift"] is None else with_recipe(Model(**entries))

    return models.read(path, build)
