"""The starts that a table can be given: a table of centres, or an earlier model."""

import os
import re
import zipfile
from typing import Any

import numpy as np

from truemeans.api.model import Model
from truemeans.core.choices import SEEDINGS
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.tables.model import TableModel, load, with_recipe
from truemeans.tables.preparing.features import Features, features_of
from truemeans.tables.preparing.request import Request, positions_in
from truemeans.tables.reading.numerals import looks_numeric
from truemeans.tables.reading.opening import blaming, table_from
from truemeans.tables.reading.table import Reading, Table, counted, listed, quoted


def model_in(init: Any) -> TableModel | None:
    if isinstance(init, str | os.PathLike) and init not in SEEDINGS and zipfile.is_zipfile(init):
        with zipfile.ZipFile(init) as archive:
            init = load(init) if "model.json" in archive.namelist() else init
    return with_recipe(init) if isinstance(init, Model) else None


def check_carrying_on(model: TableModel, has_recipe: bool, metric: str, has_limits: bool) -> None:
    """Whether the other arguments of a fit suit the model that it starts from."""
    if has_recipe:
        raise ValueError("a model brings its own recipe, so leave out --recipe and --standardize")
    if metric not in ("euclidean", model.metric):
        raise ValueError(f"the model's metric is {model.metric}, so leave out --metric")
    if model.prices is not None and not has_limits:
        raise ValueError(
            "the model was fitted under limits, which depend on the table: pass those for this"
            " one, such as --max-size or --max-weight; or --min-size 0, to do without"
        )


def request_for(model: TableModel, table: Table, request: Request) -> Request:
    """For a table that is to get a model's recipe. Without names, columns are taken in order."""
    request = request._replace(
        missing=[*model.missing, *request.missing],
        likely_decimal=model.decimal,
        expected_count=len(model.recipe.treatments),
        recipe=model.recipe,
    )
    if request.columns is not None:
        return request._replace(
            columns=[table.names[i] for i in positions_in(table, request.columns)]
        )
    if model.columns is None:
        return request
    places = [re.fullmatch(r"column (\d+)", name) for name in model.columns]
    if all(places):  # The model's table had no header.
        fits = (
            table.header is None and max(int(place[1]) for place in places if place) <= table.width
        )
    else:
        fits = table.header is not None
    return request._replace(columns=model.columns) if fits else request


def read_with_centers(table: Table, request: Request, init: Any) -> tuple[Features, Array]:
    """Columns are matched by name if both tables have names, and otherwise in order."""
    init = init.reset_index(drop=True) if hasattr(init, "iloc") else init
    given, shared = table_from(init, Reading()), None
    given.name = given.name if isinstance(init, str | os.PathLike) else "init"
    if given.header is not None and table.header is not None:
        shared = [name for name in given.names if _has_column(table, name)]
        _refuse_strangers(given, shared)
    request = request._replace(expected_count=given.width)
    if shared and request.columns is None:
        request = request._replace(offered=shared)
    with blaming(table.name):
        features = features_of(table, request)
    if any(column.kind not in ("number", "vector") for column in features.used):
        raise ValueError(
            "given centres cannot have categories or dates: start from a model instead"
        )
    if not shared and given.width not in (len(features.used), features.X.shape[1]):
        raise ValueError(
            f"{given.name} has {counted(given.width, 'column')}, but {features.X.shape[1]} are"
            f" clustered ({listed(features.names)}): pick them with --columns"
        )
    strict = Request(
        features.names if shared else given.names, decimal=request.decimal, is_strict=True
    )
    with blaming(given.name):
        return features, np.array(features_of(given, strict).X, np.float64)


def _refuse_strangers(centers: Table, shared: list[str]) -> None:
    """A column of numbers that the data lacks is more likely misspelt than meant to be ignored."""
    first = next((piece.cells.row(0) for piece in centers.pieces() if len(piece.lines)), ())
    for name, cell in zip(centers.names, first, strict=False):
        is_label = name.lower() in ("cluster", "rows", "size", "id", "column 1")
        if name not in shared and not is_label and looks_numeric(str(cell)):
            raise ValueError(f"{centers.name} has the column {quoted(name)}, which the data lacks")


def _has_column(table: Table, name: str) -> bool:
    try:
        return bool(inputs.positions_of([name], table.names))
    except ValueError:
        return False
