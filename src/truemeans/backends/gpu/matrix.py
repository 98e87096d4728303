"""How kernels read the caller's tensor in place, and what they can tell from it exactly."""

import warnings
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.gpu.launching import launch
from truemeans.core import limits
from truemeans.core.types import Array
from truemeans.cpu.magnitudes import Magnitudes

NO_SIGN = tl.constexpr(2**63 - 1)
ROWS_AT_ONCE, COLUMNS_AT_ONCE, PAIRS_AT_ONCE = 32, 32, 128


def host_tensor(array: Array) -> torch.Tensor:
    # Flattening also tidies the stride of an axis of length one, which PyTorch may refuse.
    cells = array.flatten() if array.size == 1 else array.ravel()
    with warnings.catch_warnings(action="ignore"):  # About read-only arrays: we write to none.
        return torch.from_numpy(cells).view(array.shape)


class DeviceMatrix:
    """With `lengths`, each row is divided by its own as it is read."""

    def __init__(self, tensor: torch.Tensor, lengths: torch.Tensor | None = None) -> None:
        self.tensor, self.lengths, self.device = tensor, lengths, tensor.device
        self.shape, self.size = (tensor.shape[0], tensor.shape[1]), tensor.numel()
        # The interpreter gets subnormal bfloat16 wrong, so its bits are widened by hand.
        is_bfloat = tensor.dtype == torch.bfloat16
        cells = tensor.view(torch.int16) if is_bfloat else tensor
        cells = cells.view(torch.uint8) if cells.dtype == torch.bool else cells
        self.arguments = (
            cells,
            *tensor.stride(),
            self.shape[1],
            cells if lengths is None else lengths,
        )
        self.constants = {"BFLOAT": is_bfloat, "SCALED": lengths is not None}

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        """Some rows, in float64 and on the host."""
        part = self.part(key)
        rows = part.tensor.cpu().double().numpy()
        return rows if part.lengths is None else rows / part.lengths.cpu().numpy()[:, None]

    def part(self, key: Any) -> "DeviceMatrix":
        key = self.upload(key) if isinstance(key, np.ndarray) else key
        return DeviceMatrix(self.tensor[key], None if self.lengths is None else self.lengths[key])

    def upload(self, array: Array) -> torch.Tensor:
        return host_tensor(array).to(self.device)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def magnitudes(self, name: str = "X") -> Magnitudes:
        """Also checks the values."""
        found = self.empty(2, triton.cdiv(len(self), ROWS_AT_ONCE), dtype=torch.int64)
        launch(
            scan,
            len(self),
            *self.arguments,
            len(self),
            found[0],
            found[1],
            **self.constants,
            BLOCK=ROWS_AT_ONCE,
            COLUMNS=COLUMNS_AT_ONCE,
        )
        patterns = torch.stack([found[0].max(), found[1].min() + 1])
        largest, finest = patterns.view(torch.float64).tolist()
        if not largest <= limits.LARGEST_VALUE:
            bad = found[0].view(torch.float64).le(limits.LARGEST_VALUE).logical_not().nonzero()
            start = int(bad[0]) * ROWS_AT_ONCE
            with limits.rows_counted_from(start):
                limits.check_range(self[start : start + ROWS_AT_ONCE], name, largest)
        return Magnitudes(largest, finest)

    def squares(
        self, ids: torch.Tensor | None, centers: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        """Rule 1 for pairs of a row and a centre. Without `ids`, the rows are all, in order."""
        found = self.empty(len(labels))
        launch(
            measure,
            len(labels),
            *self.arguments,
            labels if ids is None else ids,
            centers,
            labels,
            len(labels),
            found,
            **self.constants,
            LISTED=ids is not None,
            BLOCK=PAIRS_AT_ONCE,
        )
        return found

    def squares_from(self, center: Array) -> torch.Tensor:
        """From every row to one (1, d) centre."""
        return self.squares(
            None, self.upload(center), self.empty(len(self), dtype=torch.int32).zero_()
        )


@triton.jit
def load_cells(
    cells,
    row_step,
    column_step,
    lengths,
    rows,
    columns,
    mask,
    BFLOAT: tl.constexpr,
    SCALED: tl.constexpr,
):
    """In float64, with zeros where `mask` is false. Every row must exist."""
    stored = tl.load(cells + rows * row_step + columns.to(tl.int64) * column_step, mask, other=0)
    if BFLOAT:
        values = (stored.to(tl.int32) << 16).to(tl.float32, bitcast=True).to(tl.float64)
    else:
        values = stored.to(tl.float64)
    if SCALED:
        values = values / tl.load(lengths + rows)
    return values


@triton.jit
def block_places(count, BLOCK: tl.constexpr):
    """This program's places, with the last repeated to fill the block; and which are real."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    return tl.minimum(places, count - 1), places < count


@triton.jit(do_not_specialize=["count"])
def scan(
    cells,
    row_step,
    column_step,
    d,
    lengths,
    count,
    largest,
    finest,
    BFLOAT: tl.constexpr,
    SCALED: tl.constexpr,
    BLOCK: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """As integers, magnitudes keep their order, and NaN is above them all."""
    rows, _ = block_places(count, BLOCK)
    most = tl.zeros((BLOCK, COLUMNS), tl.int64)
    least = most + (NO_SIGN - 1)
    for first in range(0, d, COLUMNS):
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
        pattern = values.to(tl.int64, bitcast=True) & NO_SIGN
        without_last = (pattern & (pattern - 1)).to(tl.float64, bitcast=True)
        last_bit = pattern.to(tl.float64, bitcast=True) - without_last
        most = tl.maximum(most, pattern)
        least = tl.minimum(least, (last_bit.to(tl.int64, bitcast=True) - 1) & NO_SIGN)
    tl.store(largest + tl.program_id(0), tl.max(most))
    tl.store(finest + tl.program_id(0), tl.min(least))


@triton.jit(do_not_specialize=["count"])
def measure(
    cells,
    row_step,
    column_step,
    d,
    lengths,
    ids,
    centers,
    labels,
    count,
    squares,
    BFLOAT: tl.constexpr,
    SCALED: tl.constexpr,
    LISTED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Rule 1. Each thread holds one pair, so every sum runs left to right."""
    places, is_real = block_places(count, BLOCK)
    rows = places
    if LISTED:
        rows = tl.load(ids + places)
    own = centers + tl.load(labels + places).to(tl.int64) * d
    total = tl.zeros((BLOCK,), tl.float64)
    for column in range(0, d):
        columns = tl.zeros((BLOCK,), tl.int32) + column
        values = load_cells(
            cells, row_step, column_step, lengths, rows, columns, is_real, BFLOAT, SCALED
        )
        difference = values - tl.load(own + column)
        total += difference * difference
    tl.store(squares + places, total, is_real)
