"""Draws batches, and queues the steps that work on them."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from truemeans.core import paging
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.jit import task
from truemeans.cpu.jit.signatures import F64, I32, I64, I32x2
from truemeans.cpu.simd import prefetch
from truemeans.cpu.team import Step

NANOSECONDS_QUEUED = 50e6  # After these, the caller gets its turn to show progress.
PLACES_AHEAD = 16


class Drawn(NamedTuple):
    """For each place in a batch."""

    ids: I64
    weights: F64
    labels: I32

    def part(self, span: Span) -> "Drawn":
        return Drawn._make(each[span[0] : span[1]] for each in self)


def new_batch(size: int) -> Drawn:
    return Drawn(np.empty(size, np.int64), np.ones(size), np.empty(size, np.int32))


class Stretches(NamedTuple):
    """A batch takes one row from every stretch of X, so sorted rows do no harm."""

    length: int  # It is also the number of batches in a pass.
    offsets: I64  # Of the rows in the pass's first batch.
    turn: int

    def ids(self, n: int) -> Array:
        places = (self.offsets + self.turn) % self.length
        ids: Array = np.arange(0, n, self.length) + places
        return ids[: self.size(n)]

    def size(self, n: int) -> int:
        """The last stretch may be short, and have no row for this batch."""
        last, place = len(self.offsets) - 1, (int(self.offsets[-1]) + self.turn) % self.length
        return last + (last * self.length + place < n)


def endless_batches(n: int, length: int, random: np.random.Generator) -> Iterator[Stretches]:
    while True:
        offsets = random.integers(length, size=-(-n // length))
        for turn in range(length):
            yield Stretches(length, offsets, turn)


@task
def draw(
    _: int, span: Span, stretches: Stretches, weights: F64, rivals: I32x2, batch: Drawn
) -> None:
    """The rows of `Stretches.ids`. Each one's label is the first of its rivals."""
    length, offsets, turn = stretches
    for i in range(span[0], span[1]):
        offset = offsets[np.uint64(i)] + turn
        batch.ids[np.uint64(i)] = i * length + (offset if offset < length else offset - length)
    for i in range(span[0], span[1]):
        ahead, row = batch.ids[min(i + PLACES_AHEAD, span[1] - 1)], batch.ids[np.uint64(i)]
        prefetch(rivals, ahead * rivals.shape[1])
        batch.labels[np.uint64(i)] = rivals[np.uint64(row), 0]
        if weights.size:
            batch.weights[np.uint64(i)] = weights[np.uint64(row)]


class Queue:
    """Steps wait here until a result is wanted. Python is slow once kernels have had the cache."""

    def __init__(self, thread_count: int, *reached: Any) -> None:
        """A batch goes evenly through the arrays that are `reached`."""
        self.thread_count, self.reached = thread_count, reached
        self.waiting, self.cost = list[Step](), 0.0
        self.known: dict[Hashable, list[Step]] = {}

    def add(self, *steps: Step) -> None:
        self.waiting += steps
        self.cost += sum(step.cost for step in steps)
        if self.cost > NANOSECONDS_QUEUED or paging.needs_windows():
            self.run()

    def add_for_batch(self, name: Hashable, size: int, make: Callable[[Span], list[Step]]) -> None:
        """`make` gives the steps for some places. Those of each name and size are made once."""
        if paging.needs_windows():
            for window in paging.windows(size, self.reached):
                team.perform(make(window), self.thread_count)
            return
        if (name, size) not in self.known:
            self.known[name, size] = make((0, size))
        self.add(*self.known[name, size])

    def run(self) -> None:
        steps, self.waiting, self.cost = self.waiting, [], 0.0
        team.perform(steps, self.thread_count)
