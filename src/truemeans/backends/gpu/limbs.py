"""Exact sums on the CPU's grid of bits. They are integers, so atomics in any order agree."""

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.gpu.launching import launch
from truemeans.backends.gpu.matrix import COLUMNS_AT_ONCE, DeviceMatrix, block_places, load_cells
from truemeans.cpu.layout import LANES, round_up
from truemeans.cpu.sums import limbs
from truemeans.cpu.sums.means import Sums

ROUNDER = tl.constexpr(limbs.ROUNDER)
SPLITTER = tl.constexpr(2**27)
# The places in `scales`.
ONE, UNITS = tl.constexpr(0), tl.constexpr(1)
MOVES_AT_ONCE = 16


class GpuSums:
    """Sums that follow the labels, touching only the rows that move."""

    def __init__(self, rows: DeviceMatrix, grid: limbs.Grid, k: int) -> None:
        (n, d), self.rows, self.grid = rows.shape, rows, grid
        self.sums = rows.empty(
            len(grid.units), k, round_up(d + 1, LANES), dtype=torch.int64
        ).zero_()
        self.depth = rows.empty(1, dtype=torch.int32).fill_(1)
        self.summed = rows.empty(n, dtype=torch.int32).fill_(limbs.NO_CLUSTER)
        self.scales = rows.upload(np.append(grid.one, grid.units))
        self.weights = rows.upload(grid.weights * grid.weight_scale) if grid.weights.size else None

    def follow(self, labels: torch.Tensor) -> Sums:
        moved, (levels, k, width) = (labels != self.summed).nonzero()[:, 0], self.sums.shape
        launch(
            move_rows,
            len(moved),
            *self.rows.arguments,
            moved,
            len(moved),
            labels,
            self.summed,
            self.scales if self.weights is None else self.weights,
            self.scales,
            self.sums,
            levels,
            k,
            width,
            self.depth,
            **self.rows.constants,
            WEIGHTED=self.weights is not None,
            BLOCK=MOVES_AT_ONCE,
            COLUMNS=COLUMNS_AT_ONCE,
        )
        self.summed.copy_(labels)
        return Sums.imported(
            self.sums[: int(self.depth)].cpu().numpy(), self.grid, self.rows.shape[1]
        )


@triton.jit
def _halved(values):
    """Two parts of 26 bits each (Veltkamp)."""
    stretched = values * SPLITTER + values
    high = stretched - (stretched - values)
    return high, values - high


@triton.jit
def _product_error(values, weights, product):
    """Dekker's, as the interpreter has no true fused multiply-add."""
    high, low = _halved(values)
    weight_high, weight_low = _halved(weights)
    return (
        ((high * weight_high - product) + high * weight_low) + low * weight_high
    ) + low * weight_low


@triton.jit
def _move_cells(values, sources, targets, has_source, scales, levels, level_step):
    """Returns the number of levels used: most values stop early, however deep the grid is."""
    level = 0
    is_left = tl.max((values != 0).to(tl.int32))
    while (is_left > 0) & (level < levels):
        rounder = tl.load(scales + UNITS + level) * ROUNDER
        shifted = values + rounder
        limb = shifted.to(tl.int64, bitcast=True) - rounder.to(tl.int64, bitcast=True)
        values -= shifted - rounder
        tl.atomic_add(targets + level * level_step, limb, limb != 0, sem="relaxed")
        tl.atomic_add(sources + level * level_step, -limb, (limb != 0) & has_source, sem="relaxed")
        level += 1
        is_left = tl.max((values != 0).to(tl.int32))
    return level


@triton.jit(do_not_specialize=["count", "levels", "k"])
def move_rows(
    cells,
    row_step,
    column_step,
    d,
    lengths,
    ids,
    count,
    labels,
    summed,
    weights,
    scales,
    sums,
    levels,
    k,
    width,
    depth,
    BFLOAT: tl.constexpr,
    SCALED: tl.constexpr,
    WEIGHTED: tl.constexpr,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Move the listed rows from the clusters in `summed` to those in `labels`."""
    places, is_real = block_places(count, BLOCK)
    rows = tl.load(ids + places)[:, None]
    source, target = tl.load(summed + rows).to(tl.int64), tl.load(labels + rows).to(tl.int64)
    level_step = k.to(tl.int64) * width
    used = 0
    for first in range(0, d + 1, COLUMNS):
        columns = (first + tl.arange(0, COLUMNS))[None, :]
        values = load_cells(
            cells, row_step, column_step, lengths, rows, columns, columns < d, BFLOAT, SCALED
        )
        # Each row ends in an extra cell, whose sum gives the cluster's weight.
        values = tl.where(
            is_real[:, None], tl.where(columns == d, tl.load(scales + ONE), values), 0
        )
        sources, targets = sums + source * width + columns, sums + target * width + columns
        if WEIGHTED:
            weight = tl.load(weights + rows)
            errors = _product_error(values, weight, values * weight)
            values *= weight
            used = tl.maximum(
                used, _move_cells(errors, sources, targets, source >= 0, scales, levels, level_step)
            )
        used = tl.maximum(
            used, _move_cells(values, sources, targets, source >= 0, scales, levels, level_step)
        )
    tl.atomic_max(depth, used, sem="relaxed")
