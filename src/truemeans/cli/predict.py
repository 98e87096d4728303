"""`truemeans predict`."""

import argparse

import numpy as np

from truemeans.cli.arguments import table_options
from truemeans.cli.outputs import check_outputs, write_outputs
from truemeans.tables.explaining import summary
from truemeans.tables.model import load, with_recipe
from truemeans.tables.result import TableResult


def run(options: argparse.Namespace) -> str:
    check_outputs(options, [options.model, options.file], ["output", "report"])
    model = with_recipe(load(options.model))
    if not (options.output or options.json or options.report):
        options.output = "-"
    passed = {"threads": options.threads, "device": options.device, "weights": options.weights}
    result = model.apply(options.file, **passed, **table_options(options))
    text = _as_json(result) if options.json else str(result)
    write_outputs(argparse.Namespace(**vars(options) | {"model": None}), result)
    return text


def _as_json(result: TableResult) -> str:
    means = result.own_means
    return summary.as_json(
        result.features,
        result.recipe,
        centers=summary.centers_for_json(result),
        means=np.where(np.isnan(means), None, means),  # type: ignore[call-overload]
        sizes=result.sizes,
        inertia=result.inertia,
        labels=[None if label < 0 else label for label in result.labels.tolist()],
    )
