"""`fit_table`: from a table as it is to its clusters. The commands only call what is here."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from truemeans.api.assign import assign
from truemeans.api.choose_k import Choice, choose_k
from truemeans.api.kmeans import kmeans, result_of
from truemeans.api.model import Model
from truemeans.api.result import Result
from truemeans.api.stability import is_cheap
from truemeans.backends.base import Query
from truemeans.backends.local.backend import LocalBackend
from truemeans.core import paging
from truemeans.core.choices import SEEDINGS
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.cpu.blocks import label_counts
from truemeans.fit import options
from truemeans.fit.progress import Monitor
from truemeans.fit.settings import settings_for
from truemeans.io.formats.outputs import check_apart
from truemeans.tables import starts
from truemeans.tables.explaining import drift
from truemeans.tables.model import TableModel
from truemeans.tables.preparing.features import Features, features_of
from truemeans.tables.preparing.learning import learn
from truemeans.tables.preparing.recipe import Recipe
from truemeans.tables.preparing.request import Overrides, Request
from truemeans.tables.reading.opening import blaming, table_from
from truemeans.tables.reading.table import Reading, Table, counted
from truemeans.tables.result import TableResult

LIMITS = ("min_size", "max_size", "min_weight", "max_weight")
COLUMNS_FOR_TIES = 8  # Clusters of one size are ordered by their centres.


def fit_table(
    table: Any,
    k: int | None = None,
    *,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    weights: str | None = None,
    missing: Sequence[Any] = (),
    standardize: bool | None = None,
    recipe: Mapping[str, str] | str | None = None,
    init: Any = "auto",
    metric: str = "euclidean",
    stability: bool | None = None,
    keep_steps: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    progress: bool | None = None,
    **others: Any,
) -> TableResult:
    """Cluster a table by a recipe that is learnt from it. Print the result to see both.

    Args:
        table: A pandas or Polars frame; or the path of any file that `truemeans fit` reads.
        columns: The columns to use. By default all measurements, or the vectors if there are any.
            Categories and dates are used only if they are named.
        exclude: Columns to leave out.
        weights: The column that says how much each row counts.
        missing: More cells that mean "missing", beside blanks, NA and the like.
        standardize: True scales every column. False keeps the table's own units.
        recipe: Steps to switch on or off, such as {"income": "no-log"}, or "no-fill" for all.
        init: As for `kmeans`; or a table of centres in the table's units; or a model or its path,
            whose recipe, centres and numbers are then carried on.
        stability: Whether to measure it now. By default, if that is quick.
        keep_steps: Whether to keep each iteration's centres, for `plot_steps`.
        **others: `separator`, `decimal`, `header`, `skip`, `sheet` and `encoding`, as for the
            command; and the arguments of `kmeans` from `max_iter` to `checkpoint`.
    """
    reading, budget = _reading_in(others), options.memory(memory)
    if unknown := set(others) - set(settings_for.__kwdefaults__ or ()):
        raise TypeError(f"fit_table() does not take {min(unknown)!r}")
    limits = [name for name in LIMITS if others.get(name) is not None]
    check_apart(others.get("checkpoint"), "checkpoint", table)
    is_seeded = isinstance(init, str) and init in SEEDINGS
    if is_seeded and k is None:
        raise ValueError("pass -k, the number of clusters; `truemeans choose-k` can suggest one")
    request = _request(table, columns, exclude, weights, missing, recipe, reading, budget)
    with paging.kept_within(budget):
        opened, earlier = table_from(table, reading, budget), starts.model_in(init)
        if earlier is not None:
            has_recipe = bool(recipe) or standardize is not None
            starts.check_carrying_on(earlier, has_recipe, metric, has_limits=bool(limits))
            request = request._replace(weights=weights or earlier.weight_column)
            features, learnt = _read_for(earlier, opened, request), earlier.recipe
            features.X = _applied(earlier, features, features.X, request)
            init, metric = earlier.centers, earlier.metric
        elif is_seeded:
            features, learnt = _by_learning(opened, request, standardize, metric == "euclidean")
        else:
            features, init = starts.read_with_centers(opened, request, init)
            learnt = _learnt_and_applied(features, request, standardize, False)
            init = learnt.apply(init)
        if request.weights is None and any(name.endswith("weight") for name in limits):
            raise ValueError("limits on weight need a column of weights: name it with --weights")
        if k is not None and k > len(features.X):
            raise ValueError(
                f"-k is {k}, but only {counted(len(features.X), 'row')} can be clustered"
            )
        monitor = Monitor(progress, None, keep_steps)
        with options.opened(
            features.X, features.weights, metric, threads, budget, device
        ) as backend:
            settings = settings_for(backend, k, init=init, **others)
            found = result_of(backend, settings, monitor)
        steps = monitor.steps
        if is_seeded and (settings.sizes is None or settings.sizes.are_uniform):
            order = np.lexsort((*found.centers[:, :COLUMNS_FOR_TIES].T[::-1], -found.sizes))
            found, steps = (
                _renumbered(found, order, features, threads),
                [step[order] for step in steps],
            )
        # A search is repeated from scratch. Any other fit can only be repeated from where it ended.
        refit: dict[str, Any] = {"init": found.centers}
        if is_seeded and settings.sizes is None:
            refit = {"init": init, "effort": "fast" if settings.effort == "fast" else "balanced"}
        refit |= {"threads": threads, "sizes": settings.sizes}
        result = _result(found, features, learnt, request, steps=steps, refit=refit)
        if stability is None:
            stability = opened.photo is None and is_cheap(features.X, settings.k)
        if stability:
            _ = result.stability  # Once it is known, it is shown.
    _warn(features)
    return result


def apply_model(
    model: TableModel,
    table: Any,
    *,
    columns: Sequence[str] | None = None,
    weights: str | None = None,
    missing: Sequence[Any] = (),
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    **others: Any,
) -> TableResult:
    reading, budget = _reading_in(others), options.memory(memory)
    if others:
        raise TypeError(f"apply() does not take {min(others)!r}")
    request = _request(table, columns, (), weights, missing, None, reading, budget)
    with paging.kept_within(budget):
        features = _read_for(model, table_from(table, reading, budget), request)
        values = features.X.view()
        values.flags.writeable = False  # So that the recipe leaves them for `own_means`.
        features.X = _applied(model, features, values, request)
        given = {"metric": model.metric, "threads": threads, "memory": budget, "device": device}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "only .* can be filled")  # A few rows need not.
            found = kmeans(features.X, init=model.centers, max_iter=0, **given)
    if model.prices is not None:
        backend = LocalBackend(features.X, None, model.metric, Resources(threads))
        labels = backend.assign(model.centers, Query(prices=model.prices))[0]
        inertia = float(np.square(backend.own_distances(model.centers, labels)).sum())
        sizes = np.bincount(labels, minlength=len(model.centers))
        found = replace(found, labels=labels, sizes=sizes, inertia=inertia, prices=model.prices)
    if note := drift.of_distances(model, found, features):
        features.warnings.append(note)
    _warn(features)
    more = {"earlier": model, "values": values, "refit": {"init": model.centers}}
    return _result(found, features, model.recipe, request, **more)


def choose_k_for(
    table: Any, least: int, most: int, *, standardize: bool | None, **others: Any
) -> tuple[Choice, Features, Recipe]:
    """`choose_k` on the numbers that `fit_table` would cluster."""
    reading, budget = _reading_in(others), options.memory(others.get("memory"))
    named = (others.pop(name) for name in ("columns", "exclude", "weights", "missing", "recipe"))
    request = _request(table, *named, reading, budget)  # type: ignore[call-arg]
    with paging.kept_within(budget):
        opened = table_from(table, reading, budget)
        features, recipe = _by_learning(
            opened, request, standardize, others["metric"] == "euclidean"
        )
    if (most := min(most, len(features.X) - 1)) < max(2, least):
        raise ValueError(
            f"there is no k to try: it must be from {max(2, least)} up to --max-k, and"
            f" below the {counted(len(features.X), 'row')}"
        )
    stability = is_cheap(features.X, most * (most + 1 - least) // 2)
    choice = choose_k(
        features.X, range(least, most + 1), weights=features.weights, stability=stability, **others
    )
    _warn(features)
    return choice, features, recipe


def _reading_in(given: dict[str, Any]) -> Reading:
    """Takes its own options out."""
    return Reading(**{name: given.pop(name) for name in Reading._fields if name in given})


def _request(
    table: Any,
    columns: Any,
    exclude: Any,
    weights: Any,
    missing: Any,
    recipe: Any,
    reading: Reading,
    budget: int | None,
) -> Request:
    def names(given: Any) -> list[str]:
        is_one = isinstance(given, str) or not isinstance(given, Iterable)
        return [
            each if isinstance(each, str) else str(each) for each in ([given] if is_one else given)
        ]

    def labels(given: Any) -> list[str]:
        """A frame whose columns are 0, 1 and so on counts as having no names."""
        own = list(map(str, table.columns)) if hasattr(table, "iloc") and table.ndim == 2 else []
        places = {str(i): f"column {i + 1}" for i in range(len(own))}
        return [places.get(n, n) if own == list(places) else n for n in names(given)]

    if not isinstance(weights, str | None):
        raise TypeError("weights must be the name of a column of the table")
    chosen = None if columns is None else labels(columns)
    return Request(
        chosen, labels(exclude), weights, names(missing), reading.decimal, recipe, budget
    )


def _by_learning(
    table: Table, request: Request, standardize: bool | None, is_euclidean: bool
) -> tuple[Features, Recipe]:
    with blaming(table.name):
        features = features_of(table, request)
    # Columns without names are most often coordinates, whose units are meant.
    has_names = table.header is not None and table.photo is None
    return features, _learnt_and_applied(features, request, standardize, has_names and is_euclidean)


def _learnt_and_applied(
    features: Features, request: Request, standardize: bool | None, may_change: bool
) -> Recipe:
    with blaming(features.table.name):
        recipe = learn(
            features, Overrides(request.overrides, features.table.names), standardize, may_change
        )
    features.X = recipe.apply(features.X, len(features.filled) > 0, request.memory)
    return recipe


def _read_for(model: TableModel, table: Table, request: Request) -> Features:
    with blaming(table.name):
        features = features_of(table, starts.request_for(model, table, request))
        features.warnings += drift.of_columns(model, features)
    return features


def _applied(model: TableModel, features: Features, values: Array, request: Request) -> Array:
    with blaming(features.table.name):
        return model.recipe.apply(values, len(features.filled) > 0, request.memory)


def _renumbered(found: Result, order: Array, features: Features, threads: int | None) -> Result:
    centers = found.centers[order]
    if found.prices is not None:
        labels = np.argsort(order).astype(np.int32)[found.labels]
        return replace(
            found,
            centers=centers,
            labels=labels,
            sizes=found.sizes[order],
            prices=found.prices[order],
        )
    # A tie goes to the lower number, so the rows are labelled again, as `predict` would.
    labels = assign(features.X, centers, metric=found.metric, threads=threads)
    return replace(found, centers=centers, labels=labels, sizes=label_counts(labels, len(order)))


def _result(
    found: Result, features: Features, recipe: Recipe, request: Request, **more: Any
) -> TableResult:
    entries = {entry.name: getattr(found, entry.name) for entry in fields(Model)}
    entries |= {
        "columns": tuple(features.names),
        "decimal": features.decimal,
        "missing": tuple(request.missing),
        "weight_column": features.weight_column,
    }
    if recipe.is_linear and recipe.changes_units:
        entries |= {"shift": recipe.of_each("shift", 0), "scale": recipe.of_each("scale", 1)}
    return TableResult(
        **entries, recipe=recipe, features=features, used_labels=found.labels, **more
    )


def _warn(features: Features) -> None:
    for warning in features.warnings:
        warnings.warn(warning, stacklevel=3)
