"""Predicts the speed-up on many cores, by running each span on one and giving it a virtual core.

Python's share of a span counts as holding the GIL, even where NumPy would release it. Memory is
taken to keep up, which the job `threads` can check on the cores at hand.
"""

import heapq
import time
from functools import partial
from unittest import mock

import numpy as np

from benchmarks.measure import best_time, in_new_process
from benchmarks.workloads import WORKLOADS

CORES = 16
# In seconds: a step's cost on a team that is waiting, as measured on 16 Xeon cores; and on one that
# has been idle so long that it sleeps.
HANDOVER, WAKING, IDLE_UNTIL_SLEEP = 12e-6, 100e-6, 300e-6
LLOYD = ["line", "plane", "pixels", "table", "customers", "noise", "embeddings", "sift", "tenfold"]
SEARCH = ["pixels", "table", "embeddings", "sift"]


class Machine:
    """Its clock is the real one, less what the virtual cores have saved."""

    def __init__(self):
        self.saved = self.in_steps = self.without_gil = self.last_step = 0.0
        self.longest = {}  # For each kind of step: its total time, and its longest span.

    def now(self):
        return time.perf_counter() - self.saved

    def free_of_gil(self, call):
        def timed(*arguments):
            began = time.perf_counter()
            answer = call(*arguments)
            self.without_gil += time.perf_counter() - began
            return answer

        return timed

    def lead(self, steps, thread_count, halt, work):
        from truemeans.cpu.team import members

        rows = [members.row_of(step, thread_count) for step in steps]
        while True:
            for step, row in zip(steps, rows, strict=True):
                self._step(step.tasks, row, work)
                if halt is not None and halt[0]:
                    return
            if halt is None:
                return

    def _step(self, tasks, row, work):
        from truemeans.cpu.team import board

        count, unit, most, threads = row[board.COUNT : board.THREADS + 1]
        units, began, in_steps = -(-count // unit), self.now(), self.in_steps
        stretches = [[units * i // threads, units * (i + 1) // threads] for i in range(threads)]
        cores, held, spans, end = [(0.0, worker) for worker in range(threads)], 0.0, [0.0], 0.0
        while cores:
            clock, worker = heapq.heappop(cores)
            end = max(end, clock)
            turn = stretches[worker:] + stretches[:worker]
            if (stretch := next((each for each in turn if each[0] < each[1]), None)) is None:
                continue
            size = min(
                most, -(-(stretch[1] - stretch[0]) // (board.SHARE_TAKEN if threads > 1 else 1))
            )
            first = stretch[0] if stretch is turn[0] else stretch[1] - size
            stretch[:] = (first + size, stretch[1]) if stretch is turn[0] else (stretch[0], first)
            span = (first * unit, min(count, (first + size) * unit))
            started = self.now()
            free = self.without_gil
            saved = self.saved
            for task in tasks:
                task.run(worker, span)
            if not tasks:
                work(worker, *span)
            spans.append(self.now() - started)
            held += 0 if tasks else spans[-1] + (self.saved - saved) - (self.without_gil - free)
            heapq.heappush(cores, (clock + spans[-1], worker))
        if threads > 1:
            end = max(end, held) + (
                WAKING if began - self.last_step > IDLE_UNTIL_SLEEP else HANDOVER
            )
            self.in_steps, self.last_step = in_steps + max(0.0, end - held), began + end
            name = "+".join(task.name for task in tasks) or "Python"
            total, longest = self.longest.get(name, (0, 0))
            self.longest[name] = total + end, max(longest, *spans)
        self.saved += self.now() - (began + end)


def _predict(name, searches):
    from truemeans import kmeans
    from truemeans.cpu.jit import kernels
    from truemeans.cpu.team import members

    X, start = WORKLOADS[name].load()
    fit = (
        partial(kmeans, X, len(start)) if searches else partial(kmeans, X, init=start, max_iter=25)
    )
    alone, runs, bind = best_time(partial(fit, threads=1), 0.5)[0], [], kernels.TaskKernel.__call__

    def named(kernel, *arguments):
        task = bind(kernel, *arguments)
        task.name = kernel.function.__name__.lstrip("_")
        return task

    for _ in range(2):
        machine = Machine()
        with (
            mock.patch.object(members, "lead", machine.lead),
            mock.patch.object(kernels.TaskKernel, "__call__", named),
            mock.patch.object(kernels.Task, "run", machine.free_of_gil(kernels.Task.run)),
            mock.patch.object(
                kernels.Kernel, "__call__", machine.free_of_gil(kernels.Kernel.__call__)
            ),
        ):
            began = machine.now()
            fit(threads=CORES)
            runs.append((machine.now() - began, machine.in_steps, machine.longest))
    return alone, *min(runs, key=lambda run: run[0])


def report(names):
    print(f"Predictions for {CORES} cores. Each step has its total time, and its longest span.")
    for searches, usual in ((False, [*LLOYD, "hashed"]), (True, SEARCH)):
        for name in names or usual:
            alone, predicted, in_steps, steps = in_new_process(_predict, name, searches)
            print(
                f"{'search' if searches else 'lloyd':7}{name:11}"
                f"{alone * 1e3:8.0f} ms on one thread,"
                f"{(predicted - in_steps) / alone:6.1%} of it serial or with the GIL:"
                f"{alone / predicted:5.1f}x"
            )
            for step, (total, longest) in sorted(steps.items(), key=lambda each: -each[1][0])[:5]:
                print(f"    {step:48}{total * 1e3:8.2f} ms{longest * 1e3:8.3f} ms", flush=True)


def plain_read(thread_count):
    """The seconds that so many threads take to read 400 MB, which no fit can beat."""
    from concurrent.futures import ThreadPoolExecutor

    parts = np.array_split(np.ones(10**8, np.int32), thread_count)
    with ThreadPoolExecutor(thread_count) as readers:
        return best_time(lambda: list(readers.map(np.max, parts)), 0.5)[0]
