"""Where Lloyd's loop starts: from given centres, from drawn rows, or from a search."""

from typing import Any

import numpy as np

from truemeans.algorithms.lloyd import Rules
from truemeans.protocols import Array, Dataset, Report
from truemeans.settings import Settings

# Cells times centres. Up to here, a search in NumPy takes less time than loading kernels.
MOST_WORK_WITHOUT_KERNELS = 2**15


def start_for(source: Any, settings: Settings, report: Report) -> tuple[Dataset, Array, Rules]:
    """The dataset, the starting centres, and the rules for Lloyd from there."""
    k, init, rules, sizes = settings.k, settings.init, settings.rules, settings.sizes
    if not isinstance(init, str):
        return source.dataset(k, rules.max_iter + 1, sizes), init, rules
    from truemeans.algorithms import seeding, trials

    random = np.random.default_rng(settings.seed)
    is_tiny = source.stored_cells * k <= MOST_WORK_WITHOUT_KERNELS and source.d > 1
    if (
        settings.avoids_kernels
        and source.known is None
        and is_tiny
        and init == "auto"
        and settings.effort != "best"
    ):
        start = trials.tiny_search(source, k, sizes, settings.effort, random)
        rules = rules._replace(tol=0.0) if settings.picks_tol else rules
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    from truemeans.algorithms import search

    source, level = source.checked(), search.EFFORTS[settings.effort]
    sample = search.stand_in_for(source, k, level, random) or source
    if init != "auto":
        start = seeding.starting_rows(sample, k, init, random, report)
        return source.dataset(k, rules.max_iter + 1, sizes), start, rules
    if sizes is None:
        found = search.search(sample, k, level, random, report)
    else:
        found = search.search_within(
            sample, k, sizes.scaled(sample.n, source.n), level, random, report
        )
    if sample.n < source.n:
        found = search.finished_on(
            sample, found, level, sizes and sizes.scaled(sample.n, source.n), random
        )
    del sample  # Its memory is needed.
    dataset, start, most = search.prepare_lloyd(source, found, level, rules.max_iter, random, sizes)
    if settings.picks_tol:
        rules = rules._replace(tol=0.0, small_shift=found.small_shift)
    return dataset, start, rules._replace(max_iter=most)
