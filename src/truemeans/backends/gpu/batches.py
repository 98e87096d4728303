"""Many problems from given centres, as one. The host waits no more often than for a single one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from truemeans.backends import cosine
from truemeans.backends.base import Finished
from truemeans.backends.dataset import DISTANCE_ERROR, UNDERFLOW, Rules, Stop, Summary
from truemeans.backends.gpu.engine import GpuSweeper
from truemeans.backends.gpu.launching import ASKS, IS_LAST, Glance, fetch
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.core import limits
from truemeans.core.types import Array
from truemeans.cpu.magnitudes import joined
from truemeans.cpu.sums.limbs import grid_for, range_of


def _on_the_sphere(X: DeviceMatrix) -> DeviceMatrix | None:
    """None if any row has no direction."""
    squares = fetch(X.squares(X.zeros(X.problems, 1, X.shape[1])))
    lengths = cosine.snapped(squares, X.shape[1])
    return (
        DeviceMatrix(X.tensor, X.upload(lengths)) if lengths.min() >= cosine.SHORTEST_ROW else None
    )


def _limits_on_shifts(tol: float, scatters: Array, means: Array, totals: Array) -> Array:
    """For each problem, a shift that surely meets rule 5, and one that surely does not."""
    variances = scatters / totals / means.shape[-1]
    # The scatter is about a rounded mean, so it may overstate the variance.
    rounding = np.square(np.spacing(means)).mean(axis=(1, 2))
    least = tol * (variances * (1 - 8 * DISTANCE_ERROR) - rounding) - 2 * UNDERFLOW
    most = tol * (variances * (1 + 8 * DISTANCE_ERROR) + UNDERFLOW) + 2 * UNDERFLOW
    return np.column_stack([least, most])


def fit_together(
    X: DeviceMatrix,
    weights: Array | None,
    starts: torch.Tensor,
    rules: Rules,
    is_cosine: bool,
    wrap: Callable[[torch.Tensor], Any],
) -> dict[int, Finished]:
    """By their numbers. Problems that meet a rare event are left out, to be fitted alone."""
    (problems, k, d), n, known = starts.shape, len(X), X.magnitudes_of_each()
    if is_cosine:
        if (unit := _on_the_sphere(X)) is None:
            return {}
        X, known = unit, unit.magnitudes_of_each()
    for each in known:
        limits.check_scale(each.largest)
    flat = None if weights is None else weights.ravel()
    if (grid := grid_for(range_of(joined(known), n, flat, 1), flat)) is None:
        return {}
    sweeper, factors = (
        GpuSweeper(X, grid, k, rules.max_iter, is_cosine),
        1.0 if weights is None else X.upload(weights),
    )
    first = Glance(sweeper.label(starts)[None])
    overall = sweeper.overall_means()
    moments = Glance((X.squares(overall, in_order=False) * factors).sum(dim=1)), Glance(overall)
    shifts = sweeper.no_shifts
    if rules.tol:
        totals = np.full(problems, n) if weights is None else weights.sum(axis=1)
        shifts = X.upload(
            _limits_on_shifts(rules.tol, moments[0].wait(), moments[1].wait(), totals)
        )
    later = (
        [sweeper.run(rules.max_iter, shifts, rules.relocate, math.inf)] if rules.max_iter else []
    )
    turns, (scatters, means) = (
        np.concatenate([first.wait(), *later]),
        (each.wait() for each in moments),
    )
    # Where nothing moved, the proposal is the same but for the signs of zeros.
    centers, labels = (
        sweeper.proposed if rules.max_iter else sweeper.centers.means,
        sweeper.labels(),
    )
    inertias = Glance((X.squares(centers, labels, in_order=False) * factors).sum(dim=1))
    limbs = sweeper.limbs.sums[..., d].double() * sweeper.limbs.scales[1:, None]
    filled, sizes = Glance((limbs.sum(dim=1) > 0).sum(dim=1)), sweeper.sizes(labels)
    needs_host = turns[..., ASKS.value].any(axis=0) | np.isnan(scatters)
    if is_cosine:
        scatters = np.array(list(map(cosine.scatter_on_sphere, scatters, means)))
    columns = zip(
        sweeper.histories(turns),
        turns[..., IS_LAST.value].max(axis=0).tolist(),
        *map(wrap, (centers, labels, sizes)),
        *(each.tolist() for each in (inertias.wait(), filled.wait(), scatters)),
        strict=True,
    )
    found = {}
    for problem, (history, is_within_tol, own, *arrays, inertia, count, scatter) in enumerate(
        columns
    ):
        if not needs_host[problem]:
            stop: Stop = "max_iter" if len(history) > rules.max_iter else "unchanged"
            stop = "tol" if is_within_tol else stop
            summary, n_iter = (
                Summary._make([*arrays, inertia, scatter]),
                len(history) - (stop != "unchanged"),
            )
            found[problem] = Finished(own, summary, n_iter, stop, tuple(history), count)
    return found
