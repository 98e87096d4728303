"""How kernels read the caller's tensor in place, and what they can tell from it exactly."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.gpu.launching import fetch, launch, send
from truemeans.core import limits
from truemeans.core.types import Array
from truemeans.cpu.magnitudes import Magnitudes

NO_SIGN = tl.constexpr(2**63 - 1)
ROWS_AT_ONCE, COLUMNS_AT_ONCE, PAIRS_AT_ONCE = 32, 32, 128


def host_tensor(array: Array) -> torch.Tensor:
    if array.dtype.kind == "u" and array.itemsize > 1:  # PyTorch can do little with these.
        array = array.astype(np.float64)
    # Flattening also tidies the stride of an axis of length one, which PyTorch may refuse.
    cells = array.flatten() if array.size == 1 else array.ravel()
    with warnings.catch_warnings(action="ignore"):  # About read-only arrays: we write to none.
        return torch.from_numpy(cells).view(array.shape)


class View(NamedTuple):
    cells: Any
    problem_step: int
    row_step: int
    column_step: int
    lengths: Any
    n: int
    D: Any
    BFLOAT: Any
    SCALED: Any


class DeviceMatrix:
    """(n, d), or (problems, n, d). With `lengths`, each row is divided by its own as it is read."""

    def __init__(self, tensor: torch.Tensor, lengths: torch.Tensor | None = None) -> None:
        self.tensor, self.lengths, self.device = tensor, lengths, tensor.device
        stack = tensor if tensor.ndim == 3 else tensor[None]
        self.problems, n, d = stack.shape
        self.shape, self.size = (n, d), n * d
        # The interpreter gets subnormal bfloat16 wrong, so its bits are widened by hand.
        is_bfloat = tensor.dtype == torch.bfloat16
        cells = stack.view(torch.int16) if is_bfloat else stack
        cells = cells.view(torch.uint8) if cells.dtype == torch.bool else cells
        self.view = View(
            cells,
            cells.stride(0),
            cells.stride(1),
            cells.stride(2),
            cells if lengths is None else lengths,
            n,
            tl.constexpr(d),
            tl.constexpr(is_bfloat),
            tl.constexpr(lengths is not None),
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Array:
        """Some rows of each problem, in float64 and on the host."""
        return fetch(self.part(key).doubles())

    def doubles(self) -> torch.Tensor:
        rows = self.tensor.double().contiguous()
        return rows if self.lengths is None else rows / self.lengths[..., None]

    def part(self, key: Any) -> "DeviceMatrix":
        key = self.upload(key) if isinstance(key, np.ndarray) else key
        lengths = None if self.lengths is None else self.lengths[..., key].contiguous()
        return DeviceMatrix(self.tensor[..., key, :], lengths)

    def upload(self, array: Array) -> torch.Tensor:
        return send(host_tensor(array), self.device)

    def empty(self, *shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float64) -> torch.Tensor:
        return torch.zeros(shape, dtype=dtype, device=self.device)

    def magnitudes_of_each(self) -> list[Magnitudes]:
        """Also checks the values."""
        blocks = triton.cdiv(len(self), ROWS_AT_ONCE)
        found = self.empty(self.problems, blocks, 2, dtype=torch.int64)
        launch(scan, (blocks, self.problems), self.view, found, ROWS_AT_ONCE, COLUMNS_AT_ONCE)
        patterns = torch.stack([found[..., 0].amax(1), found[..., 1].amin(1) + 1], 1)
        each = [Magnitudes(*pair) for pair in fetch(patterns.view(torch.float64)).tolist()]
        for problem, (largest, _) in enumerate(each):
            if not largest <= limits.LARGEST_VALUE:
                peaks = fetch(found[problem, :, 0]).view(np.float64)
                start = int(np.argmin(peaks <= limits.LARGEST_VALUE)) * ROWS_AT_ONCE
                rows = self[start : start + ROWS_AT_ONCE]
                with limits.rows_counted_from(limits.first_row("X") + start):
                    limits.check_range(rows[problem] if rows.ndim == 3 else rows, "X", largest)
        return each

    def magnitudes(self) -> Magnitudes:
        return self.magnitudes_of_each()[0]

    def squares(
        self,
        centers: torch.Tensor,
        labels: torch.Tensor | None = None,
        ids: torch.Tensor | None = None,
        in_order: bool = True,
    ) -> torch.Tensor:
        """From the rows `ids`, or all, to the centres `labels`, or the first.

        This is rule 1, unless the columns need not be added `in_order`, which is quicker.
        """
        count = len(self) if ids is None else len(ids)
        found = self.empty(*self.tensor.shape[:-2], count)
        block, step = (PAIRS_AT_ONCE, 1) if in_order else (ROWS_AT_ONCE, COLUMNS_AT_ONCE)
        grid = (triton.cdiv(count, block), self.problems)
        launch(
            measure,
            grid,
            self.view,
            ids,
            centers,
            centers.shape[-2],
            labels,
            count,
            found,
            block,
            step,
        )
        return found

    def squares_from(self, center: Array) -> torch.Tensor:
        """From every row to one (1, d) centre."""
        return self.squares(self.upload(center))


@triton.jit
def load_cells(X, rows, columns, mask):
    """Of this program's problem, in float64, with zeros where `mask` is false. Rows must exist."""
    problem, rows = tl.program_id(1).to(tl.int64), rows.to(tl.int64)
    places = problem * X.problem_step + rows * X.row_step + columns.to(tl.int64) * X.column_step
    stored = tl.load(X.cells + places, mask & (columns < X.D), other=0)
    if X.BFLOAT:
        values = (stored.to(tl.int32) << 16).to(tl.float32, bitcast=True).to(tl.float64)
    else:
        values = stored.to(tl.float64)
    if X.SCALED:
        values = values / tl.load(X.lengths + problem * X.n + rows)
    return values


@triton.jit
def block_places(start, count, BLOCK: tl.constexpr):
    """Places from `start`, with the last repeated to fill the block; and which are real."""
    places = start + tl.arange(0, BLOCK)
    return tl.minimum(places, count - 1), places < count


@triton.jit
def squared_distances(X, rows, centers, is_live, STEP: tl.constexpr):
    """With STEP 1 this is rule 1. Wider steps add in another order, and read whole lines."""
    total = tl.zeros((rows.shape[0], STEP), tl.float64)
    for first in range(0, X.D, STEP):
        columns = (first + tl.arange(0, STEP))[None, :]
        own = tl.load(centers[:, None] + columns, is_live[:, None] & (columns < X.D), other=0)
        difference = load_cells(X, rows[:, None], columns, is_live[:, None]) - own
        total += difference * difference
    return tl.sum(total, 1)


@triton.jit()
def scan(X, found, BLOCK: tl.constexpr, STEP: tl.constexpr):
    """As integers, magnitudes keep their order, and NaN is above them all."""
    rows, is_real = block_places(tl.program_id(0) * BLOCK, X.n, BLOCK)
    most = tl.zeros((BLOCK, STEP), tl.int64)
    least = most + (NO_SIGN - 1)
    for first in range(0, X.D, STEP):
        columns = (first + tl.arange(0, STEP))[None, :]
        values = load_cells(X, rows[:, None], columns, is_real[:, None])
        pattern = values.to(tl.int64, bitcast=True) & NO_SIGN
        without_last = (pattern & (pattern - 1)).to(tl.float64, bitcast=True)
        last_bit = pattern.to(tl.float64, bitcast=True) - without_last
        most = tl.maximum(most, pattern)
        least = tl.minimum(least, (last_bit.to(tl.int64, bitcast=True) - 1) & NO_SIGN)
    own = found + 2 * (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0))
    tl.store(own, tl.max(most))
    tl.store(own + 1, tl.min(least))


@triton.jit(do_not_specialize=["k", "count"])
def measure(X, ids, centers, k, labels, count, squares, BLOCK: tl.constexpr, STEP: tl.constexpr):
    problem = tl.program_id(1).to(tl.int64)
    places, is_real = block_places(tl.program_id(0) * BLOCK, count, BLOCK)
    rows = places
    if ids is not None:
        rows = tl.load(ids + places)
    chosen = problem * k + tl.zeros((BLOCK,), tl.int64)
    if labels is not None:
        chosen += tl.load(labels + problem * count + places)
    found = squared_distances(X, rows, centers + chosen * X.D, is_real, STEP)
    tl.store(squares + problem * count + places, found, is_real)
