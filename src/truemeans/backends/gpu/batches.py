"""Many problems from given centres, as one. The host waits no more often than for a single one."""

import math

import numpy as np
import torch

from truemeans.backends import cosine
from truemeans.backends.base import Finished
from truemeans.backends.dataset import DISTANCE_ERROR, UNDERFLOW, Rules, Stop, Summary
from truemeans.backends.gpu.engine import GpuSweeper
from truemeans.backends.gpu.launching import ASKS, IS_LAST, RUNS, fetch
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


def _limits_on_shifts(tol: float, means: Array, scatters: Array, totals: Array) -> Array:
    """For each problem, a shift that surely meets rule 5, and one that surely does not."""
    variances = scatters / totals / means.shape[-1]
    # The scatter is about a rounded mean, so it may overstate the variance.
    rounding = np.square(np.spacing(means)).mean(axis=(1, 2))
    least = tol * (variances * (1 - 8 * DISTANCE_ERROR) - rounding) - 2 * UNDERFLOW
    most = tol * (variances * (1 + 8 * DISTANCE_ERROR) + UNDERFLOW) + 2 * UNDERFLOW
    return np.column_stack([least, most]) if tol else np.zeros((len(means), 2))


def fit_together(
    X: DeviceMatrix,
    weights: Array | None,
    starts: Array,
    rules: Rules,
    is_cosine: bool,
    to_host: bool,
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
    turns = fetch(sweeper.label(X.upload(starts)))[None]
    overall = sweeper.overall_means()
    scatters, means = (
        fetch((X.squares(overall, in_order=False) * factors).sum(dim=1)),
        fetch(overall),
    )
    if rules.max_iter:
        totals = np.full(problems, n) if weights is None else weights.sum(axis=1)
        shifts = X.upload(_limits_on_shifts(rules.tol, means, scatters, totals))
        turns = np.concatenate(
            [turns, sweeper.run(rules.max_iter, shifts, rules.relocate, math.inf)]
        )
    # Where nothing moved, the proposal is the same but for the signs of zeros.
    centers, labels = (
        sweeper.proposed if rules.max_iter else sweeper.centers.means,
        sweeper.labels(),
    )
    inertias = fetch((X.squares(centers, labels, in_order=False) * factors).sum(dim=1))
    sizes = X.zeros(problems, k, dtype=torch.int64)
    sizes.scatter_add_(1, labels.long(), torch.ones_like(labels, dtype=torch.int64))
    limbs = sweeper.limbs.sums[..., d].double() * sweeper.limbs.scales[1:, None]
    filled = fetch((limbs.sum(dim=1) > 0).sum(dim=1))
    if to_host:
        centers, labels, sizes = map(fetch, (centers, labels, sizes))
    found = {}
    for problem, own in enumerate(turns.swapaxes(0, 1)):
        if own[:, ASKS.value].any() or np.isnan(scatters[problem]):
            continue
        history = tuple(sweeper.record(turn) for turn in own if turn[RUNS.value])
        stop: Stop = "max_iter" if len(history) > rules.max_iter else "unchanged"
        stop = "tol" if own[:, IS_LAST.value].any() else stop
        scatter = float(scatters[problem])
        scatter = cosine.scatter_on_sphere(scatter, means[problem]) if is_cosine else scatter
        summary = Summary(labels[problem], sizes[problem], float(inertias[problem]), scatter)
        n_iter = len(history) - (stop != "unchanged")
        found[problem] = Finished(
            centers[problem], summary, n_iter, stop, history, int(filled[problem])
        )
    return found
