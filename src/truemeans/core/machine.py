"""What this process may use: cores and memory."""

import functools
import os
from pathlib import Path

# The limit and the usage of a container, under cgroups v2 and v1.
CONTAINER_MEMORY_FILES = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)
CGROUPS = Path("/sys/fs/cgroup")
PAGE_CACHE = ("active_file", "inactive_file")  # It counts as used, but gives way.
BYTES_THAT_SURELY_FIT = 2**27


@functools.cache
def _cores(_affinity: int) -> int:
    import joblib

    return int(joblib.cpu_count())


def usable_threads() -> int:
    """The cores that affinity and container limits allow, capped by OMP_NUM_THREADS."""
    cores = _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(cap) or cores) if cap.isdecimal() else cores


def free_memory(with_swap: bool = False) -> int:
    """The bytes that the machine, or the container, can still give."""
    import psutil

    swap = psutil.swap_memory().free if with_swap else 0
    free = psutil.virtual_memory().available + swap
    for names in CONTAINER_MEMORY_FILES:
        limit, used = (CGROUPS / name for name in names)
        if limit.exists() and (allowed := limit.read_text().strip()).isdecimal():
            counts = dict(map(str.split, (limit.parent / "memory.stat").read_text().splitlines()))
            cached = sum(
                int(counts.get(f"total_{name}", counts.get(name, 0))) for name in PAGE_CACHE
            )
            free = min(free, int(allowed) - int(used.read_text()) + cached + swap)
    if hasattr(psutil, "RLIMIT_AS"):  # As `ulimit -v` and job schedulers set it.
        process = psutil.Process()
        if (allowed_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, allowed_space - process.memory_info().vms)
    return max(0, free)


def check_room(needed: int, what: str, advice: str = "") -> None:
    """The system would promise the memory, and kill the process once it was used."""
    if needed > BYTES_THAT_SURELY_FIT and needed > (free := free_memory(with_swap=True)):
        raise MemoryError(
            f"{what} would take {needed / 1e6:,.0f} MB of memory, but {free / 1e6:,.0f} MB is"
            f" free{advice and ': '}{advice}"
        )
