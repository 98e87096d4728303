"""Rounds rows and centres to float16, and records how far that moved them.

Points are shifted and scaled into the same frame as on the CPU. Each then gets a step of its own, a
power of two, so that an outlier costs no other point any precision.
"""

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.gpu.launching import launch
from truemeans.backends.gpu.matrix import (
    COLUMNS_AT_ONCE,
    ROWS_AT_ONCE,
    DeviceMatrix,
    block_places,
    load_cells,
)
from truemeans.cpu.screen import packing

FAR = tl.constexpr(packing.FAR)
# A point's largest coordinate is packed between 2**13 and 2**14, unless it is below this.
LEAST_LARGEST = tl.constexpr(2.0**-46)
PACKED_TOP = tl.constexpr(2.0**-13)
# Smaller halves become zero, so that nothing rests on how tensor cores treat subnormals.
LEAST_HALF = tl.constexpr(2.0**-14)
EXPONENT = tl.constexpr(0x7FF << 52)
WIDEST_AT_ONCE, COLUMNS_IN_A_STEP = 128, 64


class PackedHalves(NamedTuple):
    halves: torch.Tensor  # (n, width) float16, padded with zeros. A point is step * halves.
    steps: torch.Tensor  # float32
    squared_norms: torch.Tensor  # float64, as are the errors.
    errors: torch.Tensor


def width_for(d: int) -> int:
    if d <= WIDEST_AT_ONCE:
        return max(COLUMNS_AT_ONCE, int(triton.next_power_of_2(d)))
    return int(triton.cdiv(d, COLUMNS_IN_A_STEP)) * COLUMNS_IN_A_STEP


def frame_for(rows: DeviceMatrix) -> torch.Tensor:
    """The scale, and then the origin. Triton would round a Python float to float32."""
    origin, scale, _ = packing.frame_for(rows[:: len(rows) // packing.SAMPLED_ROWS + 1])
    return rows.upload(np.append(scale, origin))


def packed(rows: DeviceMatrix, frame: torch.Tensor) -> PackedHalves:
    n, width = len(rows), width_for(rows.shape[1])
    found = PackedHalves(
        rows.empty(n, width, dtype=torch.float16),
        rows.empty(n, dtype=torch.float32),
        rows.empty(n),
        rows.empty(n),
    )
    launch(
        pack,
        n,
        *rows.arguments,
        n,
        frame,
        width,
        *found,
        **rows.constants,
        BLOCK=ROWS_AT_ONCE,
        COLUMNS=COLUMNS_AT_ONCE,
    )
    return found


@triton.jit
def _in_frame(values, frame, columns, d):
    """Clamping to a cube brings no two points further apart."""
    origin = tl.load(frame + 1 + columns, columns < d, other=0)
    return tl.minimum(tl.maximum((values - origin) * tl.load(frame), -FAR), FAR)


@triton.jit(do_not_specialize=["count"])
def pack(
    cells,
    row_step,
    column_step,
    d,
    lengths,
    count,
    frame,
    width,
    halves,
    steps,
    squared_norms,
    errors,
    BFLOAT: tl.constexpr,
    SCALED: tl.constexpr,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    rows, is_real = block_places(count, BLOCK)
    largest = tl.zeros((BLOCK,), tl.float64) + LEAST_LARGEST
    for first in range(0, width, COLUMNS):
        columns = (first + tl.arange(0, COLUMNS))[None, :]
        values = load_cells(
            cells,
            row_step,
            column_step,
            lengths,
            rows[:, None],
            columns,
            columns < d,
            BFLOAT,
            SCALED,
        )
        largest = tl.maximum(largest, tl.max(tl.abs(_in_frame(values, frame, columns, d)), 1))
    power = (largest.to(tl.int64, bitcast=True) & EXPONENT).to(tl.float64, bitcast=True)
    step = power * PACKED_TOP
    inverse = 1 / step
    norm = tl.zeros((BLOCK,), tl.float64)
    lost = tl.zeros((BLOCK,), tl.float64)
    for first in range(0, width, COLUMNS):
        columns = (first + tl.arange(0, COLUMNS))[None, :]
        values = load_cells(
            cells,
            row_step,
            column_step,
            lengths,
            rows[:, None],
            columns,
            columns < d,
            BFLOAT,
            SCALED,
        )
        exact = _in_frame(values, frame, columns, d) * inverse[:, None]
        half = tl.where(tl.abs(exact) < LEAST_HALF, 0, exact).to(tl.float32).to(tl.float16)
        tl.store(halves + rows[:, None] * width + columns, half, is_real[:, None])
        kept = half.to(tl.float32).to(tl.float64)
        norm += tl.sum(kept * kept, 1)
        lost += tl.sum((exact - kept) * (exact - kept), 1)
    tl.store(steps + rows, step.to(tl.float32), is_real)
    tl.store(squared_norms + rows, norm * step * step, is_real)
    # The shift into the frame rounded too, by 2**-53 of the point's length.
    error = tl.sqrt(lost) * (1 + 2.0**-20) + (tl.sqrt(norm) + 1) * 2.0**-40
    tl.store(errors + rows, error * step, is_real)
