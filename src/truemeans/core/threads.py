"""Runs serial, GIL-free work on a pool of our own threads, in standard arithmetic."""

import contextlib
import contextvars
import functools
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

from truemeans.core.types import Span

T = TypeVar("T")

# In nanoseconds, as `costs` estimates them.
WORTH_A_THREAD = 60_000
SHORTEST_TASK = 80_000
LONGEST_TASK = 10_000_000  # Between tasks, the caller's thread sees Ctrl-C.

# Not written into the test below, where Python would work out the answers once, when compiling.
_SMALLEST, _ONE, _UNDER_HALF_A_STEP = 5e-324, 1.0, 2.0**-55
BYTES_FOR_AN_ENVIRONMENT = 128  # More than any C library's fenv_t.


def has_standard_arithmetic() -> bool:
    return _SMALLEST * _ONE > 0 and _ONE + _UNDER_HALF_A_STEP == _ONE - _UNDER_HALF_A_STEP


@contextlib.contextmanager
def standard_arithmetic() -> Iterator[None]:
    """Hold this thread to rounding to nearest and to tiny numbers, which our sums and bounds need.

    PyTorch, and anything built with -ffast-math, can tell the processor to flush those to zero.
    """
    if has_standard_arithmetic():
        yield
        return
    import ctypes

    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    library.fegetenv(callers := ctypes.create_string_buffer(BYTES_FOR_AN_ENVIRONMENT))
    # C's FE_DFL_ENV is a macro, which each system spells in its own way.
    if sys.platform == "darwin":
        library.fesetenv(ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")))
    elif sys.platform == "win32":
        library._fpreset()
    else:
        library.fesetenv(ctypes.c_void_p(-1))
    try:
        yield
    finally:
        library.fesetenv(callers)


class _Job:
    """One pool thread's share of a call. It is skipped if the caller finishes before it starts."""

    def __init__(self, drain: Callable[[int], None], worker: int) -> None:
        self.drain: Callable[[int], None] | None = drain
        self.worker, self.context = worker, contextvars.copy_context()
        self.claim = threading.Lock()
        self.error: BaseException | None = None

    def run(self) -> None:
        with self.claim:
            try:
                if self.drain is not None:
                    self.context.run(self.drain, self.worker)
            except BaseException as error:
                self.error = error

    def finish(self) -> None:
        with self.claim:
            self.drain = None


class _Pool:
    # Not concurrent.futures: it refuses work from threads that outlive the main one.
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.size = 0

    def submit(self, job: _Job) -> None:
        if self.size < job.worker:
            self.size += 1
            threading.Thread(target=self._serve, name="truemeans", daemon=True).start()
        self.jobs.put(job)

    def _serve(self) -> None:
        with standard_arithmetic():  # A thread starts with the settings of the one that made it.
            while True:
                self.jobs.get().run()


_pool = functools.cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def worth(threads: int, cost: float) -> int:
    """How many of `threads` a job of this cost keeps busy."""
    return max(1, min(threads, int(cost / WORTH_A_THREAD)))


def _shares(count: int, cost: float, threads: int, step: int, most: int) -> list[deque[Span]]:
    """A stretch for each thread, the same on each sweep so that its cache stays warm.

    The tasks of a stretch shrink towards its end, from where idle threads take them.
    """
    longest = min(most, int(count * LONGEST_TASK / cost))
    shortest = count if threads == 1 else int(count * SHORTEST_TASK / cost)
    steps, shares = -(-count // step), []
    for worker in range(threads):
        start, end = (min(count, steps * edge // threads * step) for edge in (worker, worker + 1))
        tasks: deque[Span] = deque()
        while start < end:
            left = end - start
            size = min(longest, (left if left < 2 * shortest else left * 2 // 3) + step - 1)
            tasks.append((start, start := min(end, start + max(step, size // step * step))))
        shares.append(tasks)
    return shares


def run(
    work: Callable[[int, int, int], T],
    count: int,
    cost: float,
    threads: int,
    step: int = 1,
    most: int = 2**62,
) -> list[T]:
    """Call `work(worker, start, stop)` over `range(count)`, and list the results in order.

    Ranges start at multiples of `step` and hold no more than `max(step, most)` items. No two calls
    with the same `worker`, a number below `threads`, overlap in time.
    """
    if not has_standard_arithmetic():  # Such as a Dask worker's thread.
        with standard_arithmetic():
            return run(work, count, cost, threads, step, most)
    if count <= most and cost < (LONGEST_TASK if threads == 1 else 2 * WORTH_A_THREAD):
        return [work(0, 0, count)]
    shares = _shares(count, cost, min(worth(threads, cost), -(-count // step)), step, most)
    results: dict[Span, T] = {}

    def drain(worker: int) -> None:
        for tasks in shares[worker:] + shares[:worker]:
            while tasks:
                try:
                    span = tasks.popleft() if tasks is shares[worker] else tasks.pop()
                except IndexError:  # Another thread took the last.
                    break
                results[span] = work(worker, *span)

    jobs = [_Job(drain, worker) for worker in range(1, len(shares))]
    try:
        for job in jobs:
            _pool().submit(job)
        drain(0)
    finally:
        for tasks in shares:
            tasks.clear()
        for job in jobs:
            job.finish()
    for job in jobs:
        if job.error is not None:
            raise job.error
    return [results[span] for span in sorted(results)]
