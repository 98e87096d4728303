"""What the compiled engines share: a sweep as a list of steps, and many sweeps in one call."""

import abc
from typing import NamedTuple

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array, Span, Sweep
from truemeans.cpu import team
from truemeans.cpu.blocks import copy_rows
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import CostTaker, Labelling, Watch
from truemeans.cpu.jit import task
from truemeans.cpu.jit.signatures import I64, F64x2
from truemeans.cpu.layout import EMPTY, MOVED, REFEREED, SCORED, SHIFT, UNSURE, total_of
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.team import Step

NANOSECONDS_AT_ONCE = 50e6  # After these, the loop gets its turn to show progress or to save.
COPIES_AT_ONCE = 200  # Or as long as copying the centres so often, as each turn needs fresh pages.
FEWEST_SWEEPS_AT_ONCE = 3
SWEEPS_OF_REST = 4  # After a run that met an event at once.
HALT, SWEEPS = range(2)


class Log(NamedTuple):
    state: I64
    sweeps: F64x2  # The pairs scored and the rows refereed in each. No more are made than fit.
    least_shift: float
    minds_empty: bool


@task
def _review(_: int, __: Span, tally: F64x2, log: Log, has_swept: bool) -> None:
    """After the means or after a sweep: halt if Python has anything to decide."""
    for worker in range(1, len(tally)):
        for field in range(SHIFT + 1):
            tally[0, field] += tally[worker, field]
            tally[worker, field] = 0
    totals, done = tally[0], log.state[SWEEPS]
    if has_swept:
        log.sweeps[done, 0], log.sweeps[done, 1] = totals[SCORED], totals[REFEREED]
        log.state[SWEEPS], log.state[HALT] = done + 1, done + 1 == len(log.sweeps)
    else:
        may_stop = not totals[MOVED] or totals[SHIFT] < log.least_shift
        log.state[HALT] = may_stop or totals[UNSURE] > 0 or (log.minds_empty and totals[EMPTY] > 0)
    for field in range(SHIFT + 1):
        totals[field] = 0


class CompiledEngine(abc.ABC):
    sums: Sums
    tally: Array
    centers: Array | None = None  # Of the last sweep.
    resting = 0

    @abc.abstractmethod
    def steps(self, centers: Array, before: Array) -> list[Step]:
        """Of a sweep. The one before was of `before`, unless it is the same array."""

    @abc.abstractmethod
    def record(self, scored: float, refereed: float) -> Sweep:
        """Take note of a sweep, from its tally."""

    def steady_sweeps(self) -> int:
        """How many may follow with the same steps."""
        return 2**62

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        steps = self.steps(centers, centers if self.centers is None else self.centers)
        self.tally.fill(0)
        team.perform(steps, len(self.tally))
        self.centers = centers
        return self.sums, self.record(total_of(self.tally, SCORED), total_of(self.tally, REFEREED))

    def run_on(self, most: int, watch: Watch) -> tuple[Array, list[Sweep]]:
        """Make up to `most` uneventful updates, each with its sweep, and all without Python."""
        assert self.centers is not None
        self.resting, most = self.resting - 1, min(most, self.steady_sweeps())
        if self.resting >= 0 or most < FEWEST_SWEEPS_AT_ONCE:
            return self.centers, []
        # The centres of odd and of even updates. The caller may still hold those that it gave.
        thread_count = len(self.tally)
        with paging.under(None):  # Centres never go to scratch files.
            latest = copy_rows(self.centers, np.arange(len(self.centers)), thread_count)
        pair = (np.empty(latest.shape), latest)
        sweeps = [self.steps(*pair), self.steps(*pair[::-1])]
        duration = sum(step.cost / team.worth(thread_count, step.cost) for step in sweeps[0])
        allowed = max(NANOSECONDS_AT_ONCE, COPIES_AT_ONCE * costs.COPY.of(*latest.shape))
        most = min(most, FEWEST_SWEEPS_AT_ONCE + int(allowed / (duration + 1000)))
        log = Log(np.zeros(2, np.int64), np.empty((most, 2)), *watch)
        first, last = (Step([_review(self.tally, log, has_swept)]) for has_swept in (False, True))
        program: list[Step] = []
        for (after, before), steps in zip((pair, pair[::-1]), sweeps, strict=True):
            dividing = self.sums.dividing(before, after, self.tally, watch.least_shift > 0)
            program += [dividing, first, *steps, last]
        self.tally.fill(0)
        team.perform(program, thread_count, log.state)
        if done := int(log.state[SWEEPS]):
            self.centers = pair[(done - 1) % 2]
        else:
            self.resting = SWEEPS_OF_REST
        return self.centers, [self.record(*counts) for counts in log.sweeps[:done].tolist()]


class DenseEngine(CompiledEngine):
    dense: DenseReader

    def block_costs(
        self, weights: Array | None, labellings: list[Labelling], take: CostTaker | None
    ) -> Array:
        return self.dense.block_costs(weights, labellings, take)
