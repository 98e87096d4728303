"""All launching policy: the device, and the options that exactness needs."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import torch
import triton

LEAST_CAPABILITY = (8, 0)
# Triton would otherwise fuse a product with a sum, which rules 1 and 3 forbid.
OPTIONS = {"enable_fp_fusion": False}


def device_for(name: str) -> torch.device:
    if os.environ.get("TRITON_INTERPRET") == "1":  # Triton's interpreter runs kernels in NumPy.
        return torch.device("cpu")
    if not torch.cuda.is_available() or torch.version.cuda is None:
        cause = "finds no NVIDIA GPU" if torch.version.cuda else "was built without CUDA"
        raise RuntimeError(f"device={name!r} needs a GPU, but PyTorch {cause}")
    index = torch.device(name).index
    index = torch.cuda.current_device() if index is None else index
    if index >= torch.cuda.device_count():
        raise ValueError(f"there is no {name}: PyTorch finds {torch.cuda.device_count()} GPU(s)")
    if torch.cuda.get_device_capability(index) < LEAST_CAPABILITY:
        raise RuntimeError(f"{torch.cuda.get_device_name(index)} is too old: Ampere is the least")
    return torch.device("cuda", index)


@contextlib.contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    with torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext():
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(
                f"the data is too large for {device}: beside X, a fit needs a 16-bit copy of it,"
                " and about 100 bytes for each row. Pass fewer rows, or fit on the CPU"
            ) from error


def launch(kernel: Any, count: int, *arguments: Any, BLOCK: int, **constants: Any) -> None:
    """One program for each `BLOCK` of `count` items."""
    if count:
        kernel[(triton.cdiv(count, BLOCK),)](*arguments, BLOCK=BLOCK, **constants, **OPTIONS)
