"""What a worker does for its parts: shares out its memory, and takes them in turn."""

import asyncio
import contextlib
import functools
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import distributed
from distributed.system import MEMORY_LIMIT

from truemeans.backends.dask.part import Part, Room
from truemeans.core.resources import Resources

# Dask starts to spill at this share of a worker's limit, unless it is told otherwise.
USUAL_TARGET = 0.6
BYTES_FOR_THE_PROCESS = 250 * 10**6  # Python, Dask and our kernels.
COPIES_OF_THE_PART_IN_HAND = 2
LEAST_SHARE = 0.1  # Of the limit.
MOST_OPEN_FILES = 2**20
SECONDS_BETWEEN_LOOKS = 0.01


class Share(NamedTuple):
    """Of the rows, on one worker."""

    keys: list[Any]  # Of the parts that are wanted now.
    rows: int  # In all its parts,
    most_rows: int  # and in the longest.


class Request(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    merge: Callable[[Any, Any], Any]
    resources: Resources  # For each worker.


def attend(key: str) -> None:
    """A task that lasts while a part is here, lest an adaptive cluster take the worker for idle."""
    distributed.secede()
    worker = distributed.get_worker()
    while key in worker.data and worker.status.name in ("running", "paused"):
        time.sleep(SECONDS_BETWEEN_LOOKS)


@functools.cache
def _allow_many_files() -> None:
    """Each array in a scratch file keeps it open, and a worker may have thousands."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _room_for(part: Part, worker: Any, share: Share, resources: Resources) -> Room:
    """Each part gets the worker's budget in proportion to its rows."""
    if (budget := resources.memory) is None:
        manager = worker.memory_manager
        limit = manager.memory_limit or MEMORY_LIMIT
        in_hand = COPIES_OF_THE_PART_IN_HAND * part.stored_bytes * share.most_rows // part.n
        budget = limit * (manager.memory_target_fraction or USUAL_TARGET)
        budget = max(limit * LEAST_SHARE, budget - BYTES_FOR_THE_PROCESS - in_hand)
    threads = resources.threads or worker.state.nthreads
    others = part.stored_bytes * (share.rows - part.n) // part.n
    return Room(int(budget * part.n / share.rows), threads, worker.local_directory, others)


async def answer_for(worker: Any, share: Share, request: Request) -> Any:
    """Parts in memory go first. Then those that Dask has spilled come back, one at a time."""
    data, in_memory = worker.data, getattr(worker.data, "fast", worker.data)
    at_hand = [key for key in share.keys if key in in_memory]
    spilled = [[key] for key in share.keys if key not in in_memory]
    answers: list[Any] = []
    _allow_many_files()

    def work_on(parts: list[Part]) -> None:
        for part in parts:
            with part.given(_room_for(part, worker, share, request.resources)):
                answers.append(request.function(part, *request.arguments))
                answers[:] = [functools.reduce(request.merge, answers)]

    for keys in filter(None, [at_hand, *spilled]):
        parts = [data[key] for key in keys]
        sizes = list(map(sys.getsizeof, parts))
        await asyncio.get_running_loop().run_in_executor(worker.executor, work_on, parts)
        # Dask weighs a value when it is stored. This runs on its loop, so no key goes meanwhile.
        for key, part, size in zip(keys, parts, sizes, strict=True):
            if key in data and (sys.getsizeof(part) != size or key not in in_memory):
                data[key] = part
    return answers[0]
