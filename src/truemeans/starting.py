"""Where Lloyd's loop starts: from given centres, from drawn rows, or from a search."""

from typing import NamedTuple

import numpy as np

from truemeans.algorithms.lloyd import Rules
from truemeans.protocols import Array, Dataset, Population, Report
from truemeans.settings import Settings


class Beginning(NamedTuple):
    dataset: Dataset
    centers: Array
    rules: Rules


def start_for(source: Population, settings: Settings, report: Report) -> Beginning:
    k, init, rules = settings.k, settings.init, settings.rules
    if not isinstance(init, str):
        return Beginning(source.dataset(k, rules.max_iter + 1, settings.sizes), init, rules)
    source, random = source.checked(), np.random.default_rng(settings.seed)
    if init == "auto":
        return _searched(source, settings, random, report)
    from truemeans.algorithms import effort, seeding

    sample = effort.rows_to_search(source, k, effort.EFFORTS[settings.effort], random)
    centers = seeding.starting_rows(sample, k, init, random, report)
    return Beginning(source.dataset(k, rules.max_iter + 1, settings.sizes), centers, rules)


def _searched(
    source: Population, settings: Settings, random: "np.random.Generator", report: Report
) -> Beginning:
    from truemeans.algorithms import effort, search

    k, rules, sizes = settings.k, settings.rules, settings.sizes
    level = effort.EFFORTS[settings.effort]
    sample = effort.rows_to_search(source, k, level, random)
    sample_sizes = sizes and sizes.scaled(sample.n, source.n)
    if sample_sizes is None:
        found = search.search(sample, k, level, random, report)
    else:
        found = search.search_within(sample, k, sample_sizes, level, random, report)
    if sample.n < source.n:
        found = search.finished_on(sample, found, level, sample_sizes, random, report)
    del sample  # Its memory is needed.
    dataset, centers, most = search.prepare_lloyd(
        source, found, level, rules.max_iter, random, report, sizes
    )
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return Beginning(dataset, centers, rules._replace(max_iter=most))
