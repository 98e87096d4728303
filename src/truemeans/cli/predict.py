"""`truemeans predict`."""

import argparse
import contextlib
import re

import numpy as np

from truemeans.api.assign import assign
from truemeans.api.model import Model, load
from truemeans.cli import tabular
from truemeans.cli.outputs import check_outputs
from truemeans.tables.explaining import summary
from truemeans.tables.preparing.features import Request
from truemeans.tables.reading.table import Table, counted


def run(options: argparse.Namespace) -> str:
    check_outputs(options, [options.model, options.file], ["output"])
    model = load(options.model)
    if options.output is None and not options.json:
        options.output = "-"
    with contextlib.ExitStack() as stack:
        table = tabular.opened_input(options, stack)
        features = tabular.read(options.file, table, _request(options, table, model))
        k, d = model.centers.shape
        if len(features.used) != d:
            raise ValueError(
                f"the model has {counted(d, 'column')}, but {len(features.used)} were found"
                f" ({', '.join(features.names[:9])}): name them in order with --columns"
            )
        scaling = tabular.Scaling(model.shift, model.scale)
        labels, distances = assign(
            scaling.applied(features.X, tabular.budget(options)),
            model.centers,
            metric=model.metric,
            return_distances=True,
            threads=options.threads,
            memory=options.memory,
            device=options.device,
        )
        if options.output:
            tabular.write_rows(options.output, features, labels, distances)
    sizes, centers = np.bincount(labels, minlength=k), scaling.undone(model.centers)
    if options.json:
        every = np.full(len(features.is_used), None, object)
        every[features.is_used] = labels.tolist()
        inertia = float(np.square(distances).sum())
        return summary.as_json(
            features, centers=centers, sizes=sizes, inertia=inertia, labels=every
        )
    account = summary.account(tabular.shown_name(options.file), features)
    return "\n".join([*account, "", *summary.cluster_table(features.names, sizes, centers)])


def _request(options: argparse.Namespace, table: Table, model: Model) -> Request:
    """Where either side has no names, the columns of numbers are taken in order."""
    request = tabular.request_for(options, table)
    request = request._replace(
        missing=[*model.missing, *options.missing],
        likely_decimal=model.decimal,
        expected_count=model.centers.shape[1],
    )
    if request.columns is not None or model.columns is None:
        return request
    places = [re.fullmatch(r"column (\d+)", name) for name in model.columns]
    if all(places):  # The model's table had no header.
        fits = (
            table.header is None and max(int(place[1]) for place in places if place) <= table.width
        )
    else:
        fits = table.header is not None
    return request._replace(columns=model.columns, matches_numbers=False) if fits else request
