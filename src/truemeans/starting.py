"""Where Lloyd's loop starts: from given centres, from drawn rows, or from a search."""

from typing import NamedTuple

import numpy as np

from truemeans.algorithms.lloyd import Rules
from truemeans.protocols import Array, Dataset, Population, Report
from truemeans.settings import Settings

# Cells times centres. Up to here, a search in NumPy takes less time than loading kernels.
MOST_WORK_WITHOUT_KERNELS = 2**15


class Beginning(NamedTuple):
    dataset: Dataset
    centers: Array
    rules: Rules


def start_for(source: Population, settings: Settings, report: Report) -> Beginning:
    k, init, rules = settings.k, settings.init, settings.rules
    if not isinstance(init, str):
        return Beginning(source.dataset(k, rules.max_iter + 1, settings.sizes), init, rules)
    from truemeans.algorithms import seeding, trials

    random = np.random.default_rng(settings.seed)
    if _is_for_numpy(source, settings):
        everyone = source.sample(source.n, random)
        centers = trials.tiny_search(everyone, k, settings.sizes, settings.effort, random)
        rules = rules._replace(tol=0.0) if settings.picks_tol else rules
    elif init == "auto":
        return _searched(source.checked(), settings, random, report)
    else:
        from truemeans.algorithms import effort

        source = source.checked()
        sample = effort.rows_to_search(source, k, effort.EFFORTS[settings.effort], random)
        centers = seeding.starting_rows(sample, k, init, random, report)
    return Beginning(source.dataset(k, rules.max_iter + 1, settings.sizes), centers, rules)


def _is_for_numpy(source: Population, settings: Settings) -> bool:
    is_tiny = source.stored_cells * settings.k <= MOST_WORK_WITHOUT_KERNELS and source.d > 1
    return (
        is_tiny
        and settings.avoids_kernels
        and settings.init == "auto"
        and settings.effort != "best"
    )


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
        found = search.finished_on(sample, found, level, sample_sizes, random)
    del sample  # Its memory is needed.
    dataset, centers, most = search.prepare_lloyd(
        source, found, level, rules.max_iter, random, sizes
    )
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return Beginning(dataset, centers, rules._replace(max_iter=most))
