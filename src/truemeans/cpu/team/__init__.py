"""Runs work on a team of our own threads, which wait for it in compiled code.

No two spans with the same `worker`, a number below the thread count, overlap in time.
"""

import contextvars
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from truemeans.core import costs, paging
from truemeans.core.arithmetic import has_standard_arithmetic, standard_arithmetic
from truemeans.core.types import Array

if TYPE_CHECKING:
    from truemeans.cpu.jit import Task


# In nanoseconds, as `costs` estimates them.
SHORTEST_SPAN = 4_000
LONGEST_SPAN = 10_000_000  # Between spans, the caller's thread sees Ctrl-C.
WORTH_THE_GIL = 10  # A thread repays Python's work only if that is so many times as long.


class Step(NamedTuple):
    """Work on `count` items, in spans. On each span the tasks run one after another."""

    tasks: "Sequence[Task]"
    count: int = 1  # type: ignore[assignment]
    cost: float = 0.0
    multiple: int = 1  # Spans start at multiples of this,
    most: int = 2**62  # and hold no more than the larger of these two.
    first: int = 0


def worth(thread_count: int, cost: float) -> int:
    """How many of the threads a job of this cost keeps busy."""
    return max(1, min(thread_count, int(cost / costs.WORTH_A_THREAD)))


def perform(steps: Sequence[Step], thread_count: int, halt: Array | None = None) -> None:
    """Each step starts once the last has ended. With `halt`, they repeat until a task sets it."""
    if not has_standard_arithmetic():  # Such as on a Dask worker's thread.
        with standard_arithmetic():
            return perform(steps, thread_count, halt)
    if paging.needs_windows():
        return _perform_in_windows(steps, thread_count, halt)
    return _perform(steps, thread_count, halt)


def _perform_in_windows(steps: Sequence[Step], thread_count: int, halt: Array | None) -> None:
    for step in steps if halt is None else itertools.cycle(steps):
        for start, stop in paging.windows(step.count, step.tasks, multiple=step.multiple):
            cost = step.cost * (stop - start) / max(1, step.count)
            _perform(
                [step._replace(first=start, count=stop - start, cost=cost)], thread_count, None
            )
        if halt is not None and halt[0]:
            break


def _perform(steps: Sequence[Step], thread_count: int, halt: Array | None) -> None:
    longest = LONGEST_SPAN if thread_count == 1 else 2 * costs.WORTH_A_THREAD
    for step in steps:
        if halt is not None or step.count > step.most or step.cost >= longest:
            from truemeans.cpu.team.members import lead

            return lead(steps, thread_count, halt, None)
    for step in steps:
        for task in step.tasks:
            task.run(0, (step.first, step.first + step.count))
    return None


def run(task: "Task", count: int, cost: float, thread_count: int, multiple: int = 1) -> None:
    perform([Step([task], count, cost, multiple)], thread_count)


def map_spans[T](
    work: Callable[[int, int, int], T],
    count: int,
    cost: float,
    thread_count: int,
    multiple: int = 1,
    most: int = 2**62,
) -> list[T]:
    """For work in Python: call `work(worker, start, stop)`, and list the results in order."""
    if not has_standard_arithmetic():
        with standard_arithmetic():
            return map_spans(work, count, cost, thread_count, multiple, most)
    if (thread_count := worth(thread_count, cost / WORTH_THE_GIL)) == 1 or count <= multiple:
        size = min(most, int(count * LONGEST_SPAN / cost)) if cost > LONGEST_SPAN else most
        size = max(1, size // multiple) * multiple if size < count else max(1, count)
        return [work(0, at, min(count, at + size)) for at in range(0, max(1, count), size)]
    from truemeans.cpu.team.members import lead

    results, context = dict[int, T](), contextvars.copy_context()

    def keep(worker: int, start: int, stop: int) -> None:
        results[start] = context.copy().run(work, worker, start, stop)

    lead([Step([], count, cost, multiple, most)], thread_count, None, keep)
    return [results[start] for start in sorted(results)]
