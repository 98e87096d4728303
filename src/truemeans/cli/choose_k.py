"""`truemeans choose-k`."""

import argparse
import math

from truemeans.cli.arguments import table_options
from truemeans.cli.outputs import check_outputs
from truemeans.tables.explaining import summary
from truemeans.tables.fit import choose_k_for

USUAL_RANGE = 8
PASSED_ON = ("weights", "standardize", "effort", "seed", "metric", "threads")


def run(options: argparse.Namespace) -> str:
    check_outputs(options, [options.file], ["plot"])
    passed = {name: getattr(options, name) for name in PASSED_ON} | table_options(options)
    most = options.max_k or options.min_k + USUAL_RANGE
    choice, features, recipe = choose_k_for(options.file, options.min_k, most, **passed)
    if options.plot:
        from truemeans.pictures.plots import plot_choice

        plot_choice(choice, options.plot)
    if not options.json:
        return "\n".join([*summary.account(features, recipe), "", str(choice)])
    return summary.as_json(
        features,
        recipe,
        k=choice.k,
        has_clusters=choice.has_clusters,
        candidates=[{"k": k, "reason": reason} for k, reason in choice.candidates.items()],
        ks=choice.ks,
        inertias=choice.inertias,
        scores=choice.scores,
        silhouettes=[None if math.isnan(each) else each for each in choice.silhouettes],
        stabilities=choice.stabilities,
    )
