"""How the host and the kernels deal with each other: devices, launches, flags and waits."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl

from truemeans.core import machine
from truemeans.core.types import Array

LEAST_CAPABILITY = (8, 0)
# Triton would otherwise fuse a product with a sum, which rules 1 and 3 forbid.
OPTIONS = {"enable_fp_fusion": False}

# A *turn* is an update and its sweep. For each problem, its kernels share a row of int64, in which
# each leaves what the next needs. So the host can launch many turns without reading any.
TURN_WIDTH = tl.constexpr(16)
# From the means: flags, and the total squared shift in float64.
MOVED, UNSURE, EMPTY, SHIFT = map(tl.constexpr, range(4))
# The verdict: whether the sweep runs, whether it is the last, and whether the host must decide.
RUNS, IS_LAST, ASKS = map(tl.constexpr, range(4, 7))
# The centres' largest relative error in float32; the lengths of the lists of rows; and the number
# of centres that tiles have listed.
RELATIVE, DOUBTS, UNLISTED, MOVES, LISTED = map(tl.constexpr, range(7, 12))
# Copies through pinned memory are several times as fast, but PyTorch never gives that memory back.
MOST_BYTES_PINNED = 2**26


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
                " and about 180 bytes for each row. Pass X from the host, to stream it"
            ) from error


def launch(kernel: Any, grid: tuple[int, int], *arguments: Any, **constants: Any) -> Any:
    """The grid's second axis is that of the problems. On a card, it gives the compiled kernel."""
    return kernel[grid](*arguments, **constants, **OPTIONS) if grid[0] else None


def _as_addresses(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_as_addresses, argument))
    return argument.data_ptr() if isinstance(argument, torch.Tensor) else argument


class Launch:
    """One that is repeated. Triton takes longer to examine arguments than most of our kernels run.

    Each call gives the kernel's first arguments. It must not specialise on any that are integers.
    """

    def __init__(self, kernel: Any, grid: tuple[int, int], *fixed: Any, **constants: Any) -> None:
        self.kernel, self.grid, self.fixed, self.constants = kernel, grid, fixed, constants
        self.repeat: Any = None
        self.rest: tuple[Any, ...] = ()

    def __call__(self, *first: Any) -> None:
        if self.repeat is not None:
            self.repeat(*first, *self.rest)
        elif compiled := launch(self.kernel, self.grid, *first, *self.fixed, **self.constants):
            names = self.kernel.arg_names[len(first) + len(self.fixed) :]
            self.rest = _as_addresses((*self.fixed, *(self.constants[name] for name in names)))
            self.repeat = compiled[(*self.grid, 1)]


class Card(NamedTuple):
    processors: int
    shared_bytes: int  # The most for one program.


@functools.cache
def card_of(device: torch.device) -> Card:
    if device.type != "cuda":
        return Card(1, 2**20)
    found = triton.runtime.driver.active.utils.get_device_properties(device.index)
    return Card(found["multiprocessor_count"], found["max_shared_mem"])


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return machine.free_memory()
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(torch.cuda.mem_get_info(device)[0] + unused)


class Glance:
    """A copy that is on its way to the host. The card goes on with whatever is launched next."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.copy = tensor.to("cpu", non_blocking=True, copy=True)
        self.arrival = torch.cuda.current_stream().record_event() if tensor.is_cuda else None

    def wait(self) -> Array:
        if self.arrival is not None:
            self.arrival.synchronize()
        return self.copy.numpy()


def fetch(tensor: torch.Tensor) -> Array:
    """A copy on the host, for which the card must first finish all its work.

    A forked process cannot read pinned memory, so the caller's results must be copies of this.
    """
    return (
        Glance(tensor).wait()
        if tensor.nbytes <= MOST_BYTES_PINNED
        else tensor.to("cpu", copy=True).numpy()
    )


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A copy on the device."""
    if device.type != "cuda" or tensor.nbytes > MOST_BYTES_PINNED:
        return tensor.to(device, copy=True)
    return torch.empty_like(tensor, pin_memory=True).copy_(tensor).to(device, non_blocking=True)


@triton.jit
def own_turn(turns):
    return turns + tl.program_id(1) * TURN_WIDTH


@triton.jit
def append(items, counter, values, mask):
    """To a list that all programs share. Gives the places."""
    taken = mask.to(tl.int32)
    first = tl.atomic_add(counter, tl.sum(taken).to(tl.int64), sem="relaxed").to(tl.int32)
    places = first + tl.cumsum(taken) - 1
    tl.store(items + places, values, mask)
    return places
