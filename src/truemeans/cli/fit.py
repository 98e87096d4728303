"""`truemeans fit`."""

import argparse

from truemeans.cli.arguments import table_options
from truemeans.cli.outputs import check_outputs, write_outputs
from truemeans.core.choices import SEEDINGS
from truemeans.tables.explaining import summary
from truemeans.tables.fit import fit_table
from truemeans.tables.result import TableResult

PASSED_ON = (
    *("init", "max_iter", "tol", "min_size", "max_size", "empty", "checkpoint", "device"),
    *("min_weight", "max_weight"),
    *("weights", "standardize", "metric", "effort", "seed", "threads", "stability"),
)


def run(options: argparse.Namespace) -> str:
    paths = [options.file] if options.init in SEEDINGS else [options.file, options.init]
    check_outputs(options, paths, ["output", "model", "plot", "steps", "report", "checkpoint"])
    passed = {name: getattr(options, name) for name in PASSED_ON} | table_options(options)
    result = fit_table(options.file, options.k, keep_steps=options.steps is not None, **passed)
    if options.steps and options.init == "auto":
        result.features.notes.append(
            "The steps start from our search, near the end; try --init random."
        )
    text = _as_json(result) if options.json else str(result)
    write_outputs(options, result)
    return text


def _as_json(result: TableResult) -> str:
    facts = ("sizes", "inertia", "score", "n_iter", "converged", "metric")
    return summary.as_json(
        result.features,
        result.recipe,
        centers=summary.centers_for_json(result),
        **{name: getattr(result, name) for name in facts},
        stability=result.known_stability,
        standardized=any(each.scale != 1 for each in result.recipe.treatments),
    )
