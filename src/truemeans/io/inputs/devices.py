"""Arrays that may be on a GPU."""

from typing import Any

import numpy as np

from truemeans.io.inputs.converting import as_array

DLPACK_CUDA = (2, 13)  # Plain and managed memory.


def is_on_gpu(X: Any) -> bool:
    if type(X) is np.ndarray or not hasattr(X, "__dlpack_device__"):
        return False
    try:
        return X.is_cuda if hasattr(X, "is_cuda") else X.__dlpack_device__()[0] in DLPACK_CUDA
    except BufferError:  # It is spread over several devices, from which NumPy can gather it.
        return False


def as_tensor(X: Any) -> Any:
    """A PyTorch view of anything with DLPack."""
    import torch

    if isinstance(X, torch.Tensor):
        return X.detach().resolve_neg()
    if any(stride < 0 for stride in getattr(X, "strides", None) or ()):  # PyTorch would abort.
        raise ValueError("a GPU array with a negative stride cannot be read in place: pass a copy")
    is_managed = X.__dlpack_device__()[0] == DLPACK_CUDA[1]
    return torch.as_tensor(X, device="cuda") if is_managed else torch.from_dlpack(X)


def on_host(given: Any) -> Any:
    """For what is small, such as centres: a tensor or a GPU's array becomes NumPy's."""
    if is_on_gpu(given):
        given = as_tensor(given)
    return as_array(given.cpu(), "a tensor") if hasattr(given, "detach") else given
