"""The back end for a GPU: from the caller's array to a tensor on the card, and back to its kind."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from truemeans.backends import cosine
from truemeans.backends.base import Finished, Query, ResidentBackend, ResidentRows, refuse
from truemeans.backends.cosine import NO_ZERO_ROWS, ZeroRows
from truemeans.backends.dataset import Rules
from truemeans.backends.gpu import batches, launching
from truemeans.backends.gpu.engine import GpuLabeller
from truemeans.backends.gpu.launching import device_for, fetch, working_on
from truemeans.backends.gpu.matrix import DeviceMatrix, host_tensor
from truemeans.backends.gpu.packing import PADDING, width_for
from truemeans.backends.gpu.rows import GpuRows
from truemeans.backends.gpu.streaming import StreamedRows
from truemeans.backends.local import planner
from truemeans.backends.local.backend import LocalBackend
from truemeans.core import cores, limits
from truemeans.core.resources import LEAST_DEFAULT_MEMORY, Resources
from truemeans.core.types import Array
from truemeans.cpu.layout import round_up
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask

CELLS_LABELLED_AT_ONCE = 2**28
# Beside a row's own cells: its packed ones, twice over while they are sorted, and its bounds.
BYTES_PER_PACKED_CELL, BYTES_PER_ROW = 10, 180
SHARE_FOR_ROWS = 0.8  # Of the card's free memory.
MOST_ROWS, MOST_PROBLEMS = 2**31 - 2**16, 2**16 - 1  # For 32-bit places, and for an axis of a grid.


class GpuBackend(ResidentBackend):
    fits_together = True
    _tensor: torch.Tensor | None = None
    _matrix: DeviceMatrix | None = None

    def tensor(self) -> torch.Tensor:
        """Where it lies. Data on a GPU is worked on there, unless `device` is another GPU."""
        if self._tensor is None:
            tensor, name = _as_tensor(self.given), str(self.device or "cuda")
            self.card = device_for(
                str(tensor.device) if tensor.is_cuda and name == "cuda" else name
            )
            self.hold(working_on(self.card))
            self._tensor = tensor
        return self._tensor

    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor().shape)

    def check_options(self, labels_file: Any = None, **given: Any) -> None:
        refuse("on a GPU", "use the CPU", memory=self.resources.memory, **given)

    def _rows_that_fit(self) -> int:
        d, size = self.shape()[1], self.tensor().itemsize
        row = (
            d * size * (not self.tensor().is_cuda)
            + BYTES_PER_PACKED_CELL * width_for(d)
            + BYTES_PER_ROW
        )
        return min(MOST_ROWS, max(1, int(SHARE_FOR_ROWS * launching.free_bytes(self.card) / row)))

    def _weights_and_resources(self) -> tuple[Array | None, Resources]:
        weights = inputs.as_weights(self.given_weights, len(self.tensor()))
        return weights, Resources(
            self.resources.threads or cores.usable_threads(), LEAST_DEFAULT_MEMORY
        )

    def host_rows(self) -> StreamedRows:
        X = inputs.as_rows(self.tensor().cpu())
        host = StreamedRows.for_metric(self.metric, X, *self._weights_and_resources())
        cosine.check_some_weight(host.weights)
        return replace(host, device=self.card, block=self._rows_that_fit())

    def labels_and_inertia(self, centers: Array) -> tuple[Array, float]:
        labels, distances = map(inputs.on_host, self.assign(centers, Query(measure=True)))
        weights = self._weights_and_resources()[0]
        return labels, float((distances**2 * (1 if weights is None else weights)).sum())

    def rows(self) -> ResidentRows:
        tensor = self.tensor()
        if len(tensor) > (MOST_ROWS if tensor.is_cuda or self._matrix else self._rows_that_fit()):
            return self.host_rows()
        weights, resources = self._weights_and_resources()
        self._matrix = self._matrix or DeviceMatrix(tensor.to(self.card))
        X, zeros = self._under_the_metric(self._matrix)
        cosine.check_some_weight(weights := zeros.weightless(weights, len(X)))
        limits.check_scale((known := X.magnitudes()).largest)
        return GpuRows(X, weights, resources, self.metric == "cosine", known, zeros)

    def _under_the_metric(self, X: DeviceMatrix) -> tuple[DeviceMatrix, ZeroRows]:
        if self.metric == "euclidean":
            return X, NO_ZERO_ROWS
        X.magnitudes()
        lengths, zeros = cosine.row_lengths(X, fetch(X.squares_from(np.zeros((1, X.shape[1])))))
        return DeviceMatrix(X.tensor, X.upload(lengths)), zeros

    def known_centers(self, given: Any, name: str, d: int) -> Array:
        stored = inputs.as_stored_centers(given, name, d)
        if stored.dtype == np.float16:  # NumPy takes longer to widen these than a sweep does.
            stored = host_tensor(stored).double().numpy()
        return super().known_centers(stored, name, d)

    def fit_together(
        self, Xs: Any, starts: Sequence[Any], weights: Sequence[Any], rules: Rules
    ) -> dict[int, Finished]:
        (n, d), count = self.shape(), len(starts)
        if count > MOST_PROBLEMS or count * round_up(n, PADDING) > self._rows_that_fit():
            return {}
        try:
            own, stacked = [inputs.as_weights(each, n) for each in weights], None
            if any(each is not None for each in own):
                stacked = np.array([np.ones(n) if each is None else each for each in own])
            if not isinstance(Xs, torch.Tensor) or Xs.is_neg():
                tensors = [_as_tensor(X) for X in Xs]
                if len({(each.dtype, each.device) for each in tensors}) > 1:
                    return {}
                Xs = torch.stack(tensors)
            X = DeviceMatrix(Xs.detach().to(self.card))
            if self.metric == "cosine":
                starts = [self.known_centers(each, "init", d) for each in starts]
            stored = np.array([inputs.as_stored_centers(each, "init", d) for each in starts])
            DeviceMatrix(centers := X.upload(stored).double()).magnitudes_of_each()
            return batches.fit_together(
                X, stacked, centers, rules, self.metric == "cosine", self._like_given
            )
        except (ValueError, TypeError, torch.OutOfMemoryError):
            return {}  # Alone, each may fit, or have its fault named.

    def assign(self, centers: Any, query: Query) -> tuple[Any, Any]:
        measure, top, prices = query
        if prices is not None:  # They come from size limits, which only the CPU has.
            return self._like_given(self._on_host().assign(centers, query)[0]), None
        n, d = (tensor := self.tensor()).shape
        centers, each, largest = (
            self.known_centers(centers, "centers", d),
            () if top is None else (top,),
            0.0,
        )
        query.check(len(centers))
        labels = torch.empty((n, *each), dtype=torch.int32, device=tensor.device)
        distances = torch.empty(
            (n if measure else 0, *each), dtype=torch.float64, device=tensor.device
        )
        if top is not None:
            fellows = planner.several_nearest(centers, centers, top, self.resources, False).labels
        step = min(self._rows_that_fit(), max(1, CELLS_LABELLED_AT_ONCE // width_for(d)))
        for start in range(0, n, step):
            span = slice(start, start + step)
            with limits.rows_counted_from(start):
                X, zeros = self._under_the_metric(DeviceMatrix(tensor[span].to(self.card)))
                largest = max(largest, X.magnitudes().largest)
            labeller = GpuLabeller(X, len(centers))
            turn = labeller.label(X.upload(centers))
            if top is None:
                found = labeller.labels()[0]
                squares = X.squares(labeller.centers.means, found) if measure else None
            else:
                found, squares = labeller.several_nearest(turn, X.upload(fellows))
            labels[span] = zeros.label(found)
            if squares is not None and measure:
                distances[span] = zeros.overwrite(squares.sqrt_())
        if n:
            limits.check_scale(max(largest, limits.largest_magnitude(centers)))
        return self._like_given(labels), self._like_given(distances)

    def _on_host(self) -> LocalBackend:
        return LocalBackend(inputs.on_host(self.given), None, self.metric, self.resources)

    def distance_table(self, centers: Array, dtype: type) -> Any:
        return self._on_host().distance_table(centers, dtype)

    def wrap(self, centers: Array, labels: Any, sizes: Array) -> tuple[Any, Any, Any]:
        return self._like_given(centers), self._like_given(labels), self._like_given(sizes)

    def _like_given(self, answer: Any) -> Any:
        """A tensor on X's device if X was a tensor or on a GPU, and otherwise a NumPy array."""
        if _is_foreign(self.given):
            device, may_be_pinned = (
                inputs.as_tensor(self.given).device,
                isinstance(answer, np.ndarray),
            )
            return torch.as_tensor(answer).to(device, copy=may_be_pinned)
        return answer.cpu().numpy() if isinstance(answer, torch.Tensor) else np.array(answer)

    @staticmethod
    def batch_problem(X: Any, name: str) -> Any:
        return X if hasattr(X, "shape") else inputs.as_rows(X, name)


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
        tensor = host_tensor(rows)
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
