"""How many clusters the data holds."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truemeans import inputs, limits, machine, options
from truemeans.algorithms import search
from truemeans.algorithms.effort import EFFORTS, Effort
from truemeans.algorithms.lloyd import Rules, lloyd
from truemeans.algorithms.silhouette import Sample
from truemeans.protocols import Array, Source, Summary
from truemeans.resources import Resources, check_room_for_fit
from truemeans.result import score
from truemeans.source import LocalSource, source_for

PEAKS_TESTED = 3
# A silhouette must beat that of structureless rows by this, plus its sampling noise.
MARGIN = 0.03
LARGEST_SHARE = 0.99
MOST_UPDATES = 100


@dataclass(frozen=True, eq=False)
class Choice:
    """A table with an entry for each k that was tried, and a suggestion. Print it to see both.

    Attributes:
        k: The suggested number of clusters; 1 if the data shows none.
        ks: The numbers that were tried, ascending.
        inertias, scores: As in `Result`.
        silhouettes: From -1 to 1, on a sample of 2,000 to 4,000 rows; NaN for one cluster.
        centers: The (k, d) centres for each k, to pass to `kmeans` as `init`.
    """

    k: int
    ks: Array
    inertias: Array
    scores: Array
    silhouettes: Array
    centers: dict[int, Array] = field(repr=False)

    @property
    def has_clusters(self) -> bool:
        return self.k > 1

    def __str__(self) -> str:
        table = zip(self.ks, self.inertias, self.scores, self.silhouettes, strict=True)
        lines = [f"{k:6}{cost:14.6g}{share:9.4f}{width:12.4f}" for k, cost, share, width in table]
        verdict = f"Suggested k: {self.k}"
        if not self.has_clusters:
            verdict = "The data shows no clusters: no k separates it better than uniform noise."
        return "\n".join(
            [f"{'k':>6}{'inertia':>14}{'score':>9}{'silhouette':>12}", *lines, verdict]
        )


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    effort: str = "balanced",
    seed: int | np.random.Generator | None = 0,
    weights: Any = None,
    metric: str = "euclidean",
    threads: int | None = None,
    memory: int | str | None = None,
) -> Choice:
    """Cluster X for each k in `ks`, and suggest the one whose clusters stand furthest apart.

    The other arguments are those of `kmeans`.
    """
    level = EFFORTS[options.one_of(effort, "effort", *EFFORTS)]
    random, resources = (
        np.random.default_rng(options.seed(seed)),
        options.resources(threads, memory),
    )
    rows = inputs.as_rows(X, memory=resources.memory)
    if not isinstance(ks, Iterable):
        raise TypeError(
            f"ks must list the numbers of clusters to try, such as range(2, 11), not {ks!r}"
        )
    if len(listed := list(itertools.islice(ks, limits.MOST_KS_TRIED + 1))) > limits.MOST_KS_TRIED:
        raise ValueError(f"up to {limits.MOST_KS_TRIED:,} values of k can be tried at once")
    counts = sorted({options.cluster_count(k, rows.shape[0]) for k in listed})
    if not counts or counts[-1] < 2:
        raise ValueError("ks must hold at least one k of 2 or more")
    check_room_for_fit(rows, counts[-1])
    machine.check_room(8 * sum(counts) * rows.shape[1], "the centres for every k", "try fewer")
    row_weights = inputs.as_weights(weights, rows.shape[0])
    source = source_for(rows, row_weights, options.metric(metric), resources)[0].checked()
    sample = Sample(source, counts[-1], random)
    table, centers = [], {}
    for k, (found, summary) in zip(counts, _fits(source, counts, level, random), strict=True):
        centers[k] = found
        explained = score(summary.inertia, summary.scatter)
        table.append((summary.inertia, explained, *sample.silhouette(summary.labels)))
    inertias, scores, silhouettes, largest_shares = np.array(table).T
    # Setting a few strays apart gives a silhouette near 1, whatever the rest looks like.
    eligible = np.where(largest_shares <= LARGEST_SHARE, silhouettes, np.nan)
    suggested = _suggest(counts, eligible, sample, resources, random)
    if suggested not in centers:
        centers[1] = next(_fits(source, [1], level, random))[0]
    return Choice(suggested, np.array(counts), inertias, scores, silhouettes, centers)


def _fits(
    source: Source, ks: list[int], effort: Effort, random: np.random.Generator
) -> Iterator[tuple[Array, Summary]]:
    for start in search.search_each(source, ks, effort, random):
        dataset, centers, most = search.prepare_lloyd(source, start, effort, MOST_UPDATES, random)
        rules = Rules(most, relocate=True, small_shift=start.small_shift)
        yield lloyd(dataset, centers, rules).centers, dataset.summary()


def _suggest(
    ks: list[int],
    silhouettes: Array,
    sample: Sample,
    resources: Resources,
    random: np.random.Generator,
) -> int:
    """The highest peak of the silhouette that uniform rows of the same spread do not match."""
    heights = np.r_[-1, np.nan_to_num(silhouettes, nan=-1), -1]
    inner = heights[1:-1]
    peaks = np.flatnonzero((inner > heights[:-2]) & (inner >= heights[2:]) & (inner > 0))
    if not len(peaks):
        return 1
    noise = LocalSource(sample.structureless(random), None, resources).checked()
    noise_sample = Sample(noise, ks[-1], random)
    for peak in peaks[np.argsort(-inner[peaks], kind="stable")][:PEAKS_TESTED]:
        _, summary = next(_fits(noise, [min(ks[peak], noise.n)], EFFORTS["balanced"], random))
        if inner[peak] > noise_sample.silhouette(summary.labels)[0] + MARGIN + 0.5 / math.sqrt(
            noise.n
        ):
            return ks[peak]  # type: ignore[no-any-return]
    return 1
