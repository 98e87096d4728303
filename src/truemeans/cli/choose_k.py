"""`truemeans choose-k`."""

import argparse
import contextlib
import math

from truemeans.api.choose_k import choose_k
from truemeans.cli import tabular
from truemeans.cli.outputs import check_outputs
from truemeans.tables.explaining import summary
from truemeans.tables.preparing.features import Features
from truemeans.tables.reading.table import counted

USUAL_RANGE = 8
PASSED_ON = ("effort", "seed", "metric", "threads", "memory")


def run(options: argparse.Namespace) -> str:
    check_outputs(options, [options.file], ["plot"])
    with contextlib.ExitStack() as stack:
        table = tabular.opened_input(options, stack)
        return _choose(
            options, tabular.read(options.file, table, tabular.request_for(options, table))
        )


def _choose(options: argparse.Namespace, features: Features) -> str:
    tabular.standardize(features, options, options.metric == "euclidean")
    most = min(options.max_k or options.min_k + USUAL_RANGE, len(features.X) - 1)
    if most < max(2, options.min_k):
        raise ValueError(
            f"there is no k to try: it must be from {max(2, options.min_k)} up to --max-k, and"
            f" below the {counted(len(features.X), 'row')}"
        )
    passed = {name: getattr(options, name) for name in PASSED_ON}
    choice = choose_k(
        features.X, range(options.min_k, most + 1), weights=features.weights, **passed
    )
    if options.plot:
        from truemeans.pictures.plots import plot_choice

        plot_choice(choice, options.plot)
    if options.json:
        return summary.as_json(
            features,
            k=choice.k,
            has_clusters=choice.has_clusters,
            candidates=[{"k": k, "reason": reason} for k, reason in choice.candidates.items()],
            ks=choice.ks,
            inertias=choice.inertias,
            scores=choice.scores,
            silhouettes=[None if math.isnan(each) else each for each in choice.silhouettes],
        )
    return "\n".join(
        [*summary.account(tabular.shown_name(options.file), features), "", str(choice)]
    )
