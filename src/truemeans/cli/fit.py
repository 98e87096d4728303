"""`truemeans fit`."""

import argparse
import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from truemeans.api.kmeans import result_of
from truemeans.api.result import Result
from truemeans.backends.local.backend import LocalBackend
from truemeans.cli import tabular
from truemeans.cli.given_centers import read_with_centers
from truemeans.cli.outputs import check_outputs
from truemeans.cli.tabular import Scaling
from truemeans.core.choices import SEEDINGS
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.fit.options import opened
from truemeans.fit.progress import Monitor
from truemeans.fit.settings import settings_for
from truemeans.io.formats.files import replacing
from truemeans.tables.explaining import summary
from truemeans.tables.preparing.features import Features
from truemeans.tables.reading.table import counted

PASSED_ON = (
    "max_iter",
    "tol",
    "effort",
    "seed",
    "min_size",
    "max_size",
    "empty",
    "checkpoint",
)


def run(options: argparse.Namespace) -> str:
    is_seeded = options.init in SEEDINGS
    if is_seeded and options.k is None:
        raise ValueError("pass -k, the number of clusters; `truemeans choose-k` can suggest one")
    paths = [options.file] if is_seeded else [options.file, options.init]
    check_outputs(options, paths, ["output", "model", "plot", "steps", "report", "checkpoint"])
    with contextlib.ExitStack() as stack:
        table = tabular.opened_input(options, stack)
        request = tabular.request_for(options, table)
        if is_seeded:
            features, init = tabular.read(options.file, table, request), options.init
        else:
            features, init = read_with_centers(options, table, request, stack)
        may_scale = is_seeded and options.metric == "euclidean"
        scaling = tabular.standardize(features, options, may_scale)
        monitor = Monitor(None, None, keeps_steps=options.steps is not None)
        result = _fit(
            options, features, init if is_seeded else scaling.applied(init), scaling, monitor
        )
        _write_outputs(options, features, result, monitor.steps)
    return _summary(options, features, result, scaling)


def _fit(
    options: argparse.Namespace,
    features: Features,
    init: str | Array,
    scaling: Scaling,
    monitor: Monitor,
) -> Result:
    X = features.X
    if isinstance(init, str) and options.k > len(X):
        raise ValueError(f"-k is {options.k}, but only {counted(len(X), 'row')} can be clustered")
    passed = {name: getattr(options, name) for name in PASSED_ON}
    given = (options.metric, options.threads, options.memory, options.device)
    with opened(X, features.weights, *given) as backend:
        result = result_of(backend, settings_for(backend, options.k, init=init, **passed), monitor)
    return dataclasses.replace(
        result,
        columns=tuple(features.names),
        shift=scaling.shift,
        scale=scaling.scale,
        missing=tuple(options.missing),
        decimal=features.decimal,
    )


def _write_outputs(
    options: argparse.Namespace, features: Features, result: Result, steps: list[Array]
) -> None:
    distances = np.empty(0)
    if options.report or (options.output and not options.output.lower().endswith(".npy")):
        distances = LocalBackend(features.X, None, result.metric, Resources()).own_distances(
            result.centers, result.labels
        )
    if options.output:
        tabular.write_rows(options.output, features, result.labels, distances)
    if options.model:
        result.save(options.model)
    if options.plot or options.steps:
        from truemeans.pictures import plots

        if options.plot:
            plots.plot_clusters(features.X, result, options.plot)
        if options.steps:
            plots.plot_steps(
                features.X, steps, options.steps, metric=result.metric, columns=features.names
            )
    if options.steps and options.init == "auto":
        features.notes.append("The steps start from our search, near the end; try --init random.")
    if options.report:
        from truemeans.tables.explaining import report

        name = Path(tabular.shown_name(options.file)).name
        with replacing(options.report) as file:
            file.write(report.page(name, features, result, distances).encode())


def _summary(
    options: argparse.Namespace, features: Features, result: Result, scaling: Scaling
) -> str:
    centers = scaling.undone(result.centers)
    if options.json:
        facts = ("sizes", "inertia", "score", "n_iter", "converged", "metric")
        return summary.as_json(
            features,
            centers=centers,
            **{name: getattr(result, name) for name in facts},
            standardized=scaling.shift is not None,
        )
    lines = [
        *summary.account(tabular.shown_name(options.file), features),
        "",
        *summary.cluster_table(features.names, result.sizes, centers),
        "",
        f"Score: {result.score:.4f}, the share of the variance that the clusters explain.",
    ]
    if not result.converged:
        lines.append(f"The centres were still moving after {counted(result.n_iter, 'iteration')}.")
    return "\n".join(lines)
