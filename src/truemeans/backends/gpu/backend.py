"""The back end for a GPU: from the caller's array to a tensor on the card, and back to its kind."""

from typing import Any

import numpy as np
import torch

from truemeans.backends import cosine
from truemeans.backends.base import Backend, Query, refuse
from truemeans.backends.cosine import NO_ZERO_ROWS, ZeroRows
from truemeans.backends.gpu.engine import GpuLabeller
from truemeans.backends.gpu.launching import device_for, working_on
from truemeans.backends.gpu.matrix import DeviceMatrix, host_tensor
from truemeans.backends.gpu.packing import width_for
from truemeans.backends.gpu.rows import GpuRows
from truemeans.backends.local import planner
from truemeans.backends.local.backend import LocalBackend
from truemeans.core import cores, limits
from truemeans.core.resources import LEAST_DEFAULT_MEMORY, Resources
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask

CELLS_LABELLED_AT_ONCE = 2**28


class GpuBackend(Backend):
    shares_threads = False
    _matrix: DeviceMatrix | None = None

    def matrix(self) -> DeviceMatrix:
        """Data that is on a GPU stays where it is, unless `device` is another GPU."""
        if self._matrix is None:
            tensor, name = _as_tensor(self.given), str(self.device or "cuda")
            device = device_for(str(tensor.device) if tensor.is_cuda and name == "cuda" else name)
            self.hold(working_on(device))
            self._matrix = DeviceMatrix(tensor.to(device))
        return self._matrix

    def shape(self) -> tuple[int, ...]:
        return self.matrix().shape

    def check_options(self, labels_file: Any = None, **given: Any) -> None:
        refuse("on a GPU", "use the CPU", memory=self.resources.memory, **given)

    def rows(self) -> GpuRows:
        weights = inputs.as_weights(self.given_weights, len(self.matrix()))
        X, zeros = self._under_the_metric()
        cosine.check_some_weight(weights := zeros.weightless(weights, len(X)))
        limits.check_scale((known := X.magnitudes()).largest)
        threads = self.resources.threads or cores.usable_threads()
        resources = Resources(threads, LEAST_DEFAULT_MEMORY)
        return GpuRows(X, weights, resources, self.metric == "cosine", known, zeros)

    def _under_the_metric(self) -> tuple[DeviceMatrix, ZeroRows]:
        X = self.matrix()
        if self.metric == "euclidean":
            return X, NO_ZERO_ROWS
        X.magnitudes()
        squares = X.squares_from(np.zeros((1, X.shape[1]))).cpu().numpy()
        lengths, zeros = cosine.row_lengths(X, squares)
        return DeviceMatrix(X.tensor, X.upload(lengths)), zeros

    def assign(self, centers: Any, query: Query) -> tuple[Any, Any]:
        measure, top, prices = query
        if prices is not None:  # They come from size limits, which only the CPU has.
            host = LocalBackend(inputs.on_host(self.given), None, self.metric, self.resources)
            return self._like_given(host.assign(centers, query)[0]), None
        n, d = (X := self.matrix()).shape
        centers = self.known_centers(centers, "centers", d)
        query.check(len(centers))
        each = () if top is None else (top,)
        labels = X.empty(n, *each, dtype=torch.int32)
        distances = X.empty(n if measure else 0, *each)
        if top is not None:
            fellows = planner.several_nearest(centers, centers, top, self.resources, False).labels
        X, zeros = self._under_the_metric() if n else (X, NO_ZERO_ROWS)
        if n:
            limits.check_scale(max(X.magnitudes().largest, limits.largest_magnitude(centers)))
        for start in range(0, n, step := max(1, CELLS_LABELLED_AT_ONCE // width_for(d))):
            labeller = GpuLabeller(X.part(slice(start, start + step)))
            labeller.label(centers)
            if top is None:
                found, squares = labeller.found, labeller.squares() if measure else None
            else:
                found, squares = labeller.several_nearest(X.upload(fellows))
            labels[start : start + step] = found
            if squares is not None and measure:
                distances[start : start + step] = squares.sqrt_()
        return self._like_given(zeros.label(labels)), self._like_given(zeros.overwrite(distances))

    def wrap(self, centers: Array, labels: Any, sizes: Array) -> tuple[Any, Any, Any]:
        return self._like_given(centers), self._like_given(labels), self._like_given(sizes)

    def _like_given(self, answer: Any) -> Any:
        """A tensor on X's device if X was a tensor or on a GPU, and otherwise a NumPy array."""
        if _is_foreign(self.given):
            return torch.as_tensor(answer).to(inputs.as_tensor(self.given).device)
        return inputs.on_host(answer)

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
