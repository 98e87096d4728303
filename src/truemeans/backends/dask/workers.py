"""Runs a function on each worker's share of some futures."""

import functools
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any

import distributed

BRANCHES = 8  # Of the tree in which answers are merged. Its root is the client.
MOST_WORKERS_CALLED_DIRECTLY = BRANCHES


def release(futures: Sequence[Any]) -> None:
    for future in futures:
        future.release()


def results(client: Any, futures: list[Any]) -> list[Any]:
    try:
        return list(client.gather(futures))
    finally:
        release(futures)


def by_worker(client: Any, futures: list[Any]) -> dict[str, list[Any]]:
    """Where each is held. It waits for any that a death has sent back to be computed."""
    while True:
        distributed.wait(futures)
        for future in futures:
            if future.status in ("error", "cancelled"):
                future.result()
        holders = client.who_has(futures)
        if all(holders.get(future.key) for future in futures):
            break
        time.sleep(0.01)  # The news of the death is on its way.
    groups: dict[str, list[Any]] = {}
    for future in futures:
        worker = min(holders[future.key], key=lambda address: len(groups.get(address, ())))
        groups.setdefault(worker, []).append(future)
    return groups


def near(worker: str) -> dict[str, Any]:
    """Options for a task that Dask would otherwise be free to drag its rows after."""
    return {"workers": [worker], "allow_other_workers": True, "pure": False}


def _merged(merge: Callable[[Any, Any], Any], *answers: Any) -> Any:
    return functools.reduce(merge, answers)


def _reduced(function: Any, merge: Any, arguments: Sequence[Any], *held: Any) -> Any:
    return functools.reduce(merge, (function(each, *arguments) for each in held))


class _DirectCaller:
    """An actor without state: a way to call a worker that passes by the scheduler's queues."""

    def call(self, function: Any, merge: Any, keys: list[Any], *arguments: Any) -> Any:
        data = distributed.get_worker().data
        return _reduced(function, merge, arguments, *(data[key] for key in keys))


class WorkerGroup:
    """The workers that hold some futures."""

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures
        self.groups = by_worker(client, futures)
        self.held: list[Any] = []
        self.callers: list[Any] = []

    def reduce(self, function: Any, merge: Callable[[Any, Any], Any], *arguments: Any) -> Any:
        """`function(value, *arguments)` for all the futures, merged in no fixed order."""
        if len(self.groups) <= MOST_WORKERS_CALLED_DIRECTLY:
            try:
                return self._call(function, merge, arguments)
            except Exception:  # A worker or a value has gone. Any fault of ours will recur below.
                self.close()
        return self._run_tree(function, merge, arguments)

    def close(self) -> None:
        self.client.cancel(self.held)  # An actor has a future of its own, which releasing misses.
        self.held, self.callers = [], []

    def _call(self, function: Any, merge: Any, arguments: Sequence[Any]) -> Any:
        """A task spends 10 ms in the scheduler's queues, which is more than many a sweep takes."""
        if not self.callers:
            self.held = [
                self.client.submit(_DirectCaller, actor=True, **near(worker))
                for worker in self.groups
            ]
            self.callers = self.client.gather(self.held)
        calls = [
            caller.call(function, merge, [future.key for future in group], *arguments)
            for caller, group in zip(self.callers, self.groups.values(), strict=True)
        ]
        return _merged(merge, *(call.result() for call in calls))

    def _run_tree(self, function: Any, merge: Any, arguments: Sequence[Any]) -> Any:
        """As tasks, which Dask runs again if their worker dies."""
        submit, self.groups = self.client.submit, by_worker(self.client, self.futures)
        # The arguments are a task too: sent once, and unlike scattered data, safe from a death.
        sent = submit(functools.partial(tuple, arguments), pure=False)
        level = [
            submit(_reduced, function, merge, sent, *group, **near(worker))
            for worker, group in self.groups.items()
        ]
        sent.release()
        while len(level) > BRANCHES:
            groups = (level[at : at + BRANCHES] for at in range(0, len(level), BRANCHES))
            below, level = level, [submit(_merged, merge, *group, pure=False) for group in groups]
            release(below)
        return _merged(merge, *results(self.client, level))

    def each(self, function: Any, *arguments: Any) -> list[Any]:
        """The answers for parts, in the order of their rows."""
        listed = self.reduce(_tagged, operator.add, function, *arguments)
        return [answer for _, answer in sorted(listed, key=lambda entry: entry[0])]


def _tagged(part: Any, function: Any, *arguments: Any) -> list[tuple[int, Any]]:
    return [(part.first_row, function(part, *arguments))]
