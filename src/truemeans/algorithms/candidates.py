"""Picks the values of k that the data supports, from how the silhouette and the inertia vary."""

import functools
import math
from collections.abc import Callable

import numpy as np

from truemeans.algorithms.silhouette import Silhouette

MOST_CANDIDATES = 3
MOST_COMPARED = 12  # With noise, for the suggestion. Each comparison takes a fit.
# A silhouette must beat that of structureless rows by this, plus its sampling error. In many
# columns all silhouettes are small, so below the usual one the margin shrinks with them.
MARGIN, ERROR_FOR_ONE_ROW, USUAL_SILHOUETTE = 0.04, 0.5, 0.15
# Kaufman and Rousseeuw (1990) find no substantial structure below the first, and a reasonable one
# above the second.
WEAK, REASONABLE = 0.25, 0.5
NEARLY_AS_HIGH = 0.8
# How many times as fast the inertia falls before a k as after it.
BEND, SHARP_BEND = 2, 5


def candidates_among(
    inertias: dict[int, float],
    silhouettes: dict[int, Silhouette],
    silhouette_of_noise: Callable[[int], float],
    rows_sampled: int,
) -> dict[int, str]:
    """Up to three values of k with their reasons, the best first; or none, for no clusters.

    Both tables ascend, and `inertias` starts from k=1.
    """
    heights = {k: found.separation for k, found in silhouettes.items() if found.separation > 0}
    noise = functools.cache(silhouette_of_noise)

    def beats_noise(k: int, strictness: float = 1) -> bool:
        margin = strictness * (MARGIN + ERROR_FOR_ONE_ROW / math.sqrt(rows_sampled))
        return heights[k] > noise(k) + margin * min(1, noise(k) / USUAL_SILHOUETTE)

    peaks, bends = _peaks(heights), _bends(inertias)
    others = [k for k in reversed(heights) if k not in peaks]
    # Where clusters overlap, they show best against noise at the larger values of k.
    compared = [*peaks[: MOST_COMPARED // 2], *others][:MOST_COMPARED]
    if not any(map(beats_noise, compared)):
        return {}
    # Once the data is known to have clusters, less evidence will do for a higher peak.
    best = next(k for k in compared if beats_noise(k, strictness=0.5))
    verdict = "its clusters stand furthest apart"
    if heights[best] < WEAK:
        verdict = "the data has structure, but its clusters overlap, so other k may serve as well"
    found = {
        best: f"{verdict} (silhouette {heights[best]:.3f}; uniform noise has {noise(best):.3f})"
    }
    high_enough = max(WEAK, min(REASONABLE, NEARLY_AS_HIGH * heights[best]))
    levels = [
        k
        for k in sorted(heights, key=lambda k: -heights[k])
        if bends.get(k, 0) >= SHARP_BEND
        or (heights[k] >= high_enough and (k in peaks or bends.get(k, 0) >= BEND))
    ]
    for k in levels[:MOST_COMPARED]:
        if len(found) < MOST_CANDIDATES and k != best and beats_noise(k):
            signs = ["the silhouette peaks again"] if k in peaks else []
            signs += ["the inertia bends"] if bends.get(k, 0) >= BEND else []
            level = "finer" if k > best else "coarser"
            found[k] = f"a {level} level, where {' and '.join(signs)} (silhouette {heights[k]:.3f})"
    return found


def _peaks(heights: dict[int, float]) -> list[int]:
    """The highest first."""
    padded = [-1.0, *heights.values(), -1.0]
    peaks = [k for i, k in enumerate(heights) if padded[i] < heights[k] >= padded[i + 2]]
    return sorted(peaks, key=lambda k: -heights[k])


def _bends(inertias: dict[int, float]) -> dict[int, float]:
    ks = list(inertias)
    falls = -np.diff(list(inertias.values())) / np.diff(ks)
    return {
        k: before / after if after > 0 else math.inf
        for k, before, after in zip(ks[1:], falls.tolist(), falls[1:].tolist(), strict=False)
        if before > 0
    }
