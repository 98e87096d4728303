"""From the caller's array to a tensor on the card, and from the answers back to its kind."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from truemeans import directions, inputs, limits
from truemeans.formats.dask_chunks import is_dask
from truemeans.gpu.engine import Labeller
from truemeans.gpu.launching import device_for, working_on
from truemeans.gpu.packing import width_for
from truemeans.gpu.rows import GpuRows, host_tensor
from truemeans.protocols import Array

CELLS_LABELLED_AT_ONCE = 2**28


@contextlib.contextmanager
def on_card(X: Any, name: str | None) -> Iterator[GpuRows]:
    """Data that is on a GPU stays where it is, unless `name` is another GPU."""
    tensor = _as_tensor(X)
    stays = tensor.is_cuda and name in (None, "cuda")
    device = device_for(str(tensor.device) if stays else name or "cuda")
    with working_on(device):
        yield GpuRows(tensor.to(device))


def _is_foreign(X: Any) -> bool:
    """Whether X is a tensor, or only DLPack can read it."""
    is_closed = hasattr(X, "__dlpack__") and not hasattr(X, "__array__")
    return isinstance(X, torch.Tensor) or inputs.is_on_gpu(X) or is_closed


def _as_tensor(X: Any) -> torch.Tensor:
    if is_dask(X):
        raise ValueError("a GPU does not take Dask input: pass X.compute()")
    if _is_foreign(X):
        tensor = inputs.as_tensor(X)
    else:
        rows = inputs.as_rows(X)
        if not isinstance(rows, np.ndarray):
            raise ValueError("a GPU does not take sparse input: pass X.toarray(), or use the CPU")
        is_known = rows.dtype.kind != "u" or rows.itemsize == 1
        tensor = host_tensor(rows if is_known else rows.astype(np.float64))
    if tensor.layout != torch.strided:
        raise ValueError("a GPU does not take sparse input: pass X.to_dense()")
    if tensor.is_complex() or (tensor.is_floating_point() and tensor.itemsize == 1):
        raise TypeError(f"X must hold real numbers of 16 bits or more, not {tensor.dtype}")
    tensor = tensor[:, None] if tensor.ndim == 1 else tensor
    if tensor.ndim != 2 or not 0 < tensor.shape[1] <= limits.MOST_GPU_COLUMNS:
        raise ValueError(
            f"on a GPU, X must have one row per point and 1 to {limits.MOST_GPU_COLUMNS:,} columns,"
            f" but its shape is {tuple(tensor.shape)}"
        )
    return tensor


def like(X: Any, answer: Any) -> Any:
    """A tensor on X's device if X was a tensor or on a GPU, and otherwise a NumPy array."""
    if _is_foreign(X):
        return torch.as_tensor(answer).to(inputs.as_tensor(X).device)
    return inputs.on_host(answer)


def unit_rows(rows: GpuRows) -> tuple[GpuRows, Array]:
    """The rows at length one; and those of zeros."""
    rows.magnitudes()
    squares = rows.squares_from(np.zeros((1, rows.shape[1]))).cpu().numpy()
    lengths, zeros = directions.row_lengths(rows, squares)
    return GpuRows(rows.tensor, rows.upload(lengths)), zeros


def nearest(
    rows: GpuRows, centers: Array, metric: str, measure: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """Labels, and if `measure`, distances. Cosine's centres have been scaled already."""
    n, d = rows.shape
    labels, distances = rows.empty(n, dtype=torch.int32), rows.empty(n * measure)
    if not n:
        return labels, distances
    rows, zeros = unit_rows(rows) if metric == "cosine" else (rows, np.empty(0, np.intp))
    limits.check_scale(max(rows.magnitudes().largest, limits.largest_magnitude(centers)))
    step = max(1, CELLS_LABELLED_AT_ONCE // width_for(d))
    for start in range(0, n, step):
        labeller = Labeller(rows.part(slice(start, start + step)))
        labeller.label(centers)
        labels[start : start + step] = labeller.found
        if measure:
            distances[start : start + step] = labeller.squares().sqrt_()
    for answer in (labels, distances)[: 1 + measure]:
        answer[rows.upload(zeros)] = 0
    return labels, distances
