"""The memory that this process may use."""

import contextlib
import math
import os
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The files of a group's limit and usage, under cgroups v2 and v1.
MEMORY_FILES = (
    ("memory.max", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
)
SWAP_FILES = ("memory.swap.max", "memory.swap.current")
MEMORY_AND_SWAP_FILES = ("memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes")
PAGE_CACHE = ("active_file", "inactive_file")  # It counts as used, but gives way.
BYTES_THAT_SURELY_FIT = 2**27


def _memory_groups() -> list[Path]:
    """This process's cgroup and all above it: Slurm and systemd set their limits on those."""
    groups = [CGROUPS, CGROUPS / "memory"]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own, root = Path(name.lstrip("/")), CGROUPS / "memory" if controllers else CGROUPS
            groups += [root / each for each in (own, *own.parents)]
    return list(dict.fromkeys(groups))


def _room_in(group: Path, files: tuple[str, str]) -> float:
    limit, used = (f"{group}/{name}" for name in files)  # Far quicker than joining paths.
    if not os.access(limit, os.R_OK) or not (allowed := Path(limit).read_bytes().strip()).isdigit():
        return math.inf
    return int(allowed) - int(Path(used).read_bytes())


def free_memory(with_swap: bool = False) -> int:
    """The bytes that the machine, the container or the job can still give."""
    import psutil

    swap: float = 0
    with contextlib.suppress(OSError, RuntimeError):  # Windows may have its counters switched off.
        swap = psutil.swap_memory().free if with_swap else 0
    groups = _memory_groups()
    swap = swap and max(0, min(swap, *(_room_in(group, SWAP_FILES) for group in groups)))
    free = psutil.virtual_memory().available + swap
    for group in groups:
        room = min(_room_in(group, files) for files in MEMORY_FILES) + swap
        if (room := min(room, _room_in(group, MEMORY_AND_SWAP_FILES))) < free:
            counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            cached = (int(counts.get(f"total_{name}", counts.get(name, 0))) for name in PAGE_CACHE)
            free = min(free, room + sum(cached))
    if hasattr(psutil, "RLIMIT_AS"):  # As `ulimit -v` and job schedulers set it.
        process = psutil.Process()
        if (allowed_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free = min(free, allowed_space - process.memory_info().vms)
    return max(0, int(free))


def check_room(needed: int, what: str, advice: str = "") -> None:
    """The system would promise the memory, and kill the process once it was used."""
    if needed > BYTES_THAT_SURELY_FIT and needed > (free := free_memory(with_swap=True)):
        raise MemoryError(
            f"{what} would take {needed / 1e6:,.0f} MB of memory, but {free / 1e6:,.0f} MB is"
            f" free{advice and ': '}{advice}"
        )
