"""A team's threads. Each caller borrows a team, and no more helpers than there are free cores."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truemeans.core import cores
from truemeans.core.arithmetic import standard_arithmetic
from truemeans.core.types import Array
from truemeans.cpu import team
from truemeans.cpu.team import board
from truemeans.cpu.team.board import take_part

type Work = Callable[[int, int, int], None]

ENDLESS = 2**62
NO_HALT, NO_PROGRAM = np.empty(0, np.int64), np.empty((0, board.FIELDS), np.int64)
SECONDS_OF_A_NAP = 1e-4  # For a leader that waits long for a helper.

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Team:
    def __init__(self) -> None:
        self.board = np.zeros(board.MEMBERS + board.MOST_THREADS * board.MEMBER, np.int64)
        if sys.platform == "win32":
            self.board[board.YIELD] = _address(ctypes.windll.kernel32.SwitchToThread)
        else:
            self.board[board.YIELD] = _address(ctypes.CDLL(None).sched_yield)
        # Python's own locks work everywhere, and need no GIL.
        self.board[board.ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        self.board[board.RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        self.size = 1
        self.work: Work | None = None
        self.errors: list[BaseException] = []

    def grow_to(self, size: int) -> None:
        while self.size < size:
            bell = _new_lock()
            ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(bell), 0)
            self.board[board.MEMBERS + self.size * board.MEMBER + board.BELL] = bell
            self.size += 1
            threading.Thread(None, self._help, "truemeans", [self.size - 1], daemon=True).start()

    def _help(self, worker: int) -> None:
        first = last = 0
        with standard_arithmetic():  # A thread starts with the settings of the one that made it.
            while True:
                done = last - first
                first, last = take_part(self.board, worker, done, NO_PROGRAM, NO_HALT, ENDLESS)
                try:
                    self._work_on(worker, first, last)
                except BaseException as error:
                    self.errors.append(error)

    def _work_on(self, worker: int, first: int, last: int) -> None:
        origin, count, unit, most = self.board[board.FIRST : board.THREADS].tolist()
        for at in range(first, last, most):
            if (work := self.work) is not None and not self.errors:
                work(worker, origin + at * unit, origin + min(min(at + most, last) * unit, count))

    def lead(self, program: Array, halt: Array) -> None:
        self.board[board.NEXT_STEP], first, last = 0, 0, 0
        while first != board.FINISHED:
            done = last - first if first >= 0 else 0
            first, last = take_part(self.board, 0, done, program, halt, team.LONGEST_SPAN)
            if first >= 0:
                self._work_on(0, first, last)
            elif first == board.WAITING:
                time.sleep(SECONDS_OF_A_NAP)

    def abandon(self) -> None:
        """Wait until no helper is using what the caller is about to free."""
        members = self.board[board.MEMBERS :].reshape(-1, board.MEMBER)[: self.size]
        self.work, members[:, board.STRETCH] = None, 0
        while True:
            # A second Ctrl-C must not cut this short. The nap also lets all threads see the zeros.
            with contextlib.suppress(KeyboardInterrupt):
                time.sleep(SECONDS_OF_A_NAP)
                if not members[1:, board.IS_BUSY].any():
                    break
        self.board[board.UNITS_LEFT] = 0


class _Teams:
    def __init__(self) -> None:
        self.lock, self.idle, self.helpers_at_work = threading.Lock(), list[_Team](), 0


_teams = functools.cache(_Teams)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_teams.cache_clear)


def most_threads() -> int:
    return cores.allowed_and_physical()[0]


def row_of(step: team.Step, thread_count: int) -> tuple[int, ...]:
    """A step as the board takes it."""
    tasks, count, cost, multiple, most, first = step
    cost_of_one = max(cost, 1.0) / max(count, 1)
    shortest = team.SHORTEST_SPAN * (1 if tasks else team.WORTH_THE_GIL)
    unit = max(min(int(shortest / cost_of_one), most, count), count >> board.UNIT_BITS - 1)
    unit = max(1, unit // multiple) * multiple
    most_units = max(1, min(most, int(team.LONGEST_SPAN / cost_of_one)) // unit)
    threads = min(team.worth(thread_count, cost), max(1, -(-count // unit)))
    padding = (0,) * (board.MOST_TASKS - len(tasks))
    return *tasks, *padding, first, count, unit, most_units, threads, int(unit * cost_of_one) + 1


def lead(
    steps: Sequence[team.Step], thread_count: int, halt: Array | None, work: Work | None
) -> None:
    teams, most = _teams(), most_threads() if thread_count > 1 else 1
    with teams.lock:
        helpers = max(0, min(thread_count, most - teams.helpers_at_work, board.MOST_THREADS) - 1)
        teams.helpers_at_work += helpers
        own = teams.idle.pop() if teams.idle else _Team()
    try:
        rows = [row_of(step, helpers + 1) for step in steps]
        own.work, errors = work, own.errors
        _ = take_part.entry  # Before any helper would compile it.
        own.grow_to(max(row[board.THREADS] for row in rows))
        own.lead(np.array(rows, np.int64), NO_HALT if halt is None else halt)
    except BaseException:
        own.abandon()
        raise
    finally:
        own.work, own.errors = None, []
        with teams.lock:
            teams.helpers_at_work -= helpers
            teams.idle.append(own)
    if errors:
        raise errors[0]
