"""Runs a function on every part, where it lies, and merges the answers in a tree of workers.

A task spends 10 ms in the scheduler's queues, which is more than many a sweep takes. So these are
calls of Dask's `run`, which pass by the queues and leave nothing that could pin a worker.
"""

import asyncio
import contextlib
import functools
import operator
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import distributed
from distributed.protocol.pickle import dumps

from truemeans.backends.dask.hosting import Request, Share, answer_for, attend

BRANCHES = 8  # Of the tree, whose root is the client.
MOST_ATTEMPTS = 12  # At one call. A part that kills each worker that it reaches must not go on.
SECONDS_TO_LEAVE, SECONDS_BETWEEN_ROLL_CALLS = 0.5, 0.2
SECONDS_FOR_NEWS = 0.02  # Of a death, to reach the scheduler.

# For each worker's address: its share, and the workers that it calls in turn.
type Tree = dict[str, tuple[Share, "Tree"]]


class Failure(NamedTuple):
    error: BaseException
    is_passing: bool  # A worker or a part has gone, so it is worth asking again.


def release(futures: Sequence[Any]) -> None:
    for future in futures:
        future.release()


def results(client: Any, futures: list[Any]) -> list[Any]:
    try:
        return list(client.gather(futures))
    finally:
        release(futures)


def _tree_of(shares: list[tuple[str, Share]]) -> Tree:
    return {
        address: (share, _tree_of(shares[BRANCHES + place :: BRANCHES]))
        for place, (address, share) in enumerate(shares[:BRANCHES])
    }


def _merged(merge: Callable[[Any, Any], Any], answers: Iterable[Any]) -> Any:
    """An exception among the answers comes from the call, and not from the work."""
    answers = [
        Failure(each, isinstance(each, OSError)) if isinstance(each, BaseException) else each
        for each in answers
    ]
    if failures := [each for each in answers if isinstance(each, Failure)]:
        return min(failures, key=lambda failure: failure.is_passing)
    return functools.reduce(merge, answers)


async def _own_answer(worker: Any, share: Share, request: Request) -> Any:
    try:
        return await answer_for(worker, share, request)
    except Exception as error:
        has_gone = any(key not in worker.data for key in share.keys)
        return Failure(error, has_gone or worker.status.name in ("closing", "closed"))


async def _called(caller: Any, tree: Tree, request: Request) -> list[Any]:
    """The answers of the workers at the top of a tree, for a client or a worker."""

    async def call(address: str) -> Any:
        given = {"function": _serve, "args": ({address: tree[address]}, request), "kwargs": {}}
        reply = await caller.rpc(address).run(**{name: dumps(each) for name, each in given.items()})
        return reply["result"]

    return await asyncio.gather(*map(call, tree), return_exceptions=True)


async def _serve(tree: Tree, request: Request, dask_worker: Any) -> Any:
    share, below = tree[dask_worker.contact_address]
    own, others = await asyncio.gather(
        _own_answer(dask_worker, share, request), _called(dask_worker, below, request)
    )
    return _merged(request.merge, [own, *others])


async def _relayed(client: Any, tree: Tree, request: Request) -> list[Any]:
    """As `_called`, by way of the scheduler."""
    answers = await client.run(_serve, tree, request, workers=list(tree), on_error="return")
    return list(answers.values())


def _reaches_workers(client: Any) -> bool:
    """Otherwise the scheduler passes each call on, which doubles the traffic."""
    if client.direct_to_workers is not None:
        return bool(client.direct_to_workers)
    return isinstance(client.cluster, distributed.LocalCluster)


class WorkerGroup:
    """The workers that hold the parts. `sizes` gives the parts' numbers of rows."""

    def __init__(self, client: Any, parts: list[Any], sizes: list[int], resources: Any) -> None:
        self.client, self.parts, self.sizes, self.resources = client, parts, sizes, resources
        self.places: dict[str, list[int]] = {}  # The numbers of the parts on each worker.
        self.attending: list[Any] = []

    def close(self) -> None:
        release(self.parts)
        # A worker warns of any task that it must cut short.
        with contextlib.suppress(TimeoutError):
            distributed.wait(self.attending, SECONDS_TO_LEAVE)
        release(self.attending)

    def _locate(self) -> None:
        """It waits for any part that a death has sent back to be computed."""
        while True:
            distributed.wait(self.parts)
            for future in self.parts:
                if future.status in ("error", "cancelled"):
                    future.result()
            holders = self.client.who_has(self.parts)
            if all(holders.get(future.key) for future in self.parts):
                break
            time.sleep(SECONDS_FOR_NEWS)
        self.places = {}
        for number, future in enumerate(self.parts):
            address = min(holders[future.key], key=lambda each: len(self.places.get(each, ())))
            self.places.setdefault(address, []).append(number)
        release(self.attending)
        self.attending = [
            self.client.submit(attend, str(self.parts[own[0]].key), workers=[address], pure=False)
            for address, own in self.places.items()
        ]

    def _shares(self, wanted: Any) -> list[tuple[str, Share]]:
        shares = []
        for address, own in self.places.items():
            sizes = [self.sizes[number] for number in own]
            keys = [self.parts[number].key for number in own if number in wanted]
            shares += [(address, Share(keys, sum(sizes), max(sizes)))] if keys else []
        return shares

    async def _answers(self, tree: Tree, request: Request) -> Any:
        """This runs on the client's loop, where the client's methods are awaited."""
        ask = _called if _reaches_workers(self.client) else _relayed
        asking = asyncio.ensure_future(ask(self.client, tree, request))
        # A call to a worker that has left would wait long for its connection.
        while not (await asyncio.wait([asking], timeout=SECONDS_BETWEEN_ROLL_CALLS))[0]:
            if gone := self.places.keys() - (await self.client.nthreads()).keys():
                asking.cancel()
                return [ConnectionError(f"{min(gone)} has left")]
        return asking.result()

    def reduce(
        self, function: Any, merge: Callable[[Any, Any], Any], *arguments: Any, only: Any = None
    ) -> Any:
        """`function(part, *arguments)` for all parts or `only` some, merged in no fixed order."""
        request = Request(function, arguments, merge, self.resources)
        for attempt in range(MOST_ATTEMPTS):
            if attempt or not self.places:
                self._locate()
            tree = _tree_of(self._shares(range(len(self.parts)) if only is None else only))
            answer = _merged(merge, self.client.sync(self._answers, tree, request))
            if not isinstance(answer, Failure):
                return answer
            if not answer.is_passing:
                raise answer.error
            time.sleep(SECONDS_FOR_NEWS * 2 ** min(attempt, 7))
        raise RuntimeError(
            f"Dask's workers kept going away, {MOST_ATTEMPTS} times in one pass: if they ran out"
            " of memory, use smaller chunks"
        ) from answer.error

    def each(self, function: Any, *arguments: Any, only: Any = None) -> list[Any]:
        """The parts' answers, in the order of their rows."""
        listed = self.reduce(_tagged, operator.add, function, *arguments, only=only)
        return [answer for _, answer in sorted(listed, key=lambda entry: entry[0])]


def _tagged(part: Any, function: Any, *arguments: Any) -> list[tuple[int, Any]]:
    return [(part.first_row, function(part, *arguments))]
