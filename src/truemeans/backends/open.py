"""The one place that picks a back end."""

import importlib.util
import re
from typing import Any

import numpy as np

from truemeans.backends.base import Backend
from truemeans.backends.local.backend import LocalBackend
from truemeans.core.resources import Resources
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask


def wants_gpu(X: Any, device: Any) -> bool:
    return inputs.is_on_gpu(X) if device is None else str(device) != "cpu"


def backend_for(X: Any, device: Any = None) -> type[Backend]:
    if type(X) is np.ndarray and device is None:
        return LocalBackend
    if device is not None and not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise ValueError(f"device must be 'cpu', 'cuda' or one such as 'cuda:1', not {device!r}")
    if wants_gpu(X, device):
        if absent := [name for name in ("torch", "triton") if not importlib.util.find_spec(name)]:
            advice = "run pip install '.[gpu]' in the clone of truemeans"
            raise ImportError(f"a GPU needs {' and '.join(absent)}: {advice}")
        from truemeans.backends.gpu.backend import GpuBackend

        return GpuBackend
    if is_dask(X):
        from truemeans.backends.dask.backend import DaskBackend

        return DaskBackend
    return LocalBackend


def open_backend(
    X: Any, weights: Any, metric: str, resources: Resources, device: Any = None
) -> Backend:
    """Use it in a `with` block, which frees whatever it comes to hold."""
    return backend_for(X, device)(X, weights, metric, resources, device)
