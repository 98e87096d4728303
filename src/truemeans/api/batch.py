"""Many problems of one shape in one call."""

import contextlib
import math
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from truemeans.algorithms.seeding import no_report
from truemeans.api.kmeans import as_result, warn_if_unfilled
from truemeans.api.result import Result
from truemeans.backends.base import Backend
from truemeans.backends.open import backend_for
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.cpu import team
from truemeans.fit import options
from truemeans.fit.progress import Monitor
from truemeans.fit.run import Clustering, clustering_of, drawn_start, fit
from truemeans.fit.settings import settings_for
from truemeans.io import inputs

# Cells times centres. A smaller fit is mostly Python, which threads would only queue for.
LEAST_WORK_FOR_A_THREAD = 2**19


def _stacked(arrays: list[Any]) -> Any:
    return (
        np.array(arrays)
        if isinstance(arrays[0], np.ndarray)
        else sys.modules["torch"].stack(arrays)
    )


class BatchResult:
    """The attributes of `Result`, each with a leading axis of problems. `[i]` gives a `Result`."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.centers = _stacked([result.centers for result in results])
        self.labels = _stacked([result.labels for result in results])
        self.sizes = _stacked([result.sizes for result in results])
        self.inertia = np.array([result.inertia for result in results])
        self.score = np.array([result.score for result in results])
        self.n_iter = np.array([result.n_iter for result in results])
        self.stopped_by = np.array([result.stopped_by for result in results])
        self.converged = np.array([result.converged for result in results])
        self._results = [
            Result(**{**vars(result), "centers": self.centers[i], "labels": self.labels[i]})
            for i, result in enumerate(results)
        ]

    def __len__(self) -> int:
        return len(self._results)

    def __getitem__(self, index: int) -> Result:
        return self._results[index]

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __repr__(self) -> str:
        problems, k, d = self.centers.shape
        return f"BatchResult({problems} problems, k={k}, d={d}, inertia={self.inertia.sum()})"

    def predict(self, Xs: Any) -> Array:
        """(B, m) labels for (B, m, d) other rows."""
        problems = _as_problems(Xs, None)[1]
        if len(problems) != len(self):
            raise ValueError(f"Xs holds {len(problems)} problems, but the fit had {len(self)}")
        return _stacked([result.predict(X) for result, X in zip(self, problems, strict=True)])  # type: ignore[no-any-return]


class _CancelledError(Exception):
    pass


class _Cancellable(Monitor):
    """Lets one thread's error, or Ctrl-C, end the fits on the others."""

    def __init__(self, cancelled: threading.Event) -> None:
        super().__init__(progress=False, callback=None)
        self.cancelled = cancelled

    def show(self, stage: str, done: int, total: int | None) -> None:
        if self.cancelled.is_set():
            raise _CancelledError


def kmeans_batch(
    Xs: Any,
    k: int | None = None,
    *,
    init: Any = "auto",
    weights: Any = None,
    metric: str = "euclidean",
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    progress: bool | None = None,
    **others: Any,
) -> BatchResult:
    """Cluster each of B problems. The result equals that of B calls of `kmeans`, in order.

    Args:
        Xs: (B, n, d), or a list of B matrices of one shape.
        k: The number of clusters in each problem.
        init: As for `kmeans`, or (B, k, d) to give each problem its own centres.
        weights: (n,) for all problems, or (B, n).
        metric, threads, memory, device, progress: As for `kmeans`. The bar counts problems.
        **others: The other arguments of `kmeans`, except `callback` and the two files.
    """
    if unknown := set(others) - (set(settings_for.__kwdefaults__ or ()) - {"checkpoint"}):
        raise TypeError(f"kmeans_batch() does not take {min(unknown)!r}")
    kind, problems = _as_problems(Xs, device)
    count, cancelled, results = len(problems), threading.Event(), dict[int, Clustering]()
    starts, own_weights = _for_each(init, "init", 3, count), _for_each(weights, "weights", 2, count)
    workers, share = 1, options.resources(threads, memory)

    def check(index: int) -> None:
        with _blaming(index):
            n, d = problems[index].shape[0], math.prod(problems[index].shape[1:])
            if own_weights[index] is not weights:
                inputs.as_weights(own_weights[index], n)
            if starts[index] is not init:
                inputs.as_centers(starts[index], "init", d)

    def drawn(index: int) -> Array:
        opened = options.opened(problems[index], own_weights[index], metric, *share, device)
        with _blaming(index), opened as own:
            return drawn_start(own.rows().checked(), first, no_report)

    check(0)
    # With a generator as the seed, each fit must draw where the one before it left off.
    draws_in_turn = isinstance(others.get("seed"), np.random.Generator)
    with options.opened(problems[0], own_weights[0], metric, *share, device) as backend:
        first = settings_for(backend, k, init=starts[0], **others)
        k, draws = first.k, isinstance(first.init, str)
        if kind.fits_together and not (draws and (draws_in_turn or first.init == "auto")):
            given = list(map(drawn, range(count))) if draws else starts
            whole = Xs if hasattr(Xs, "ndim") else problems
            for index, each in backend.fit_together(whole, given, own_weights, first.rules).items():
                if not draws or each.filled == k:  # Alone, its empty clusters would be filled.
                    results[index] = clustering_of(each)
    # A fault in the last problem should not wait for the others' fits.
    for index in range(1, count):
        if index not in results:
            check(index)
    if not kind.fits_together and not draws_in_turn:
        workers, share = _shared_out(share, problems, k)
    # A budget that nobody asked for needs no watching, so a lone worker is left to its own.
    budget = None if memory is None and workers == 1 else share.memory

    def solve(worker: int, index: int, _: int) -> None:
        if index in results:
            return
        X = problems[index]
        if isinstance(X, np.ndarray) and 4 * X.nbytes <= (share.memory or 0):
            X = np.ascontiguousarray(X)  # A slice of wider rows would waste most of each read.
        try:
            opened = options.opened(X, own_weights[index], metric, share.threads, budget, device)
            with _blaming(index), opened as backend:
                settings = settings_for(backend, k, init=starts[index], **others)
                if not cancelled.is_set():
                    results[index] = fit(backend, settings, _Cancellable(cancelled))
            if worker == 0:
                monitor.show("k-means", len(results), count)
        except _CancelledError:
            pass
        except BaseException:
            cancelled.set()
            raise

    with Monitor(progress, None) as monitor:
        try:
            team.map_spans(solve, count, count * team.LONGEST_SPAN, workers, most=1)
        finally:
            cancelled.set()
    for _, found in sorted(results.items()):
        warn_if_unfilled(found, stacklevel=3)
    return BatchResult([as_result(results[index], metric) for index in range(count)])


@contextlib.contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"problem {index}: {error}") from None


def _as_problems(Xs: Any, device: Any) -> tuple[type[Backend], list[Any]]:
    if getattr(Xs, "ndim", 3) != 3:
        raise ValueError(f"Xs must have shape (B, n, d), but its shape is {tuple(Xs.shape)}")
    kind = backend_for(Xs[0] if isinstance(Xs, list | tuple) and Xs else Xs, device)
    problems = [kind.batch_problem(X, f"Xs[{index}]") for index, X in enumerate(Xs)]
    if not problems:
        raise ValueError("Xs holds no problems")
    for index, X in enumerate(problems):
        if X.shape != problems[0].shape:
            raise ValueError(f"Xs[{index}] has shape {X.shape}, but Xs[0] has {problems[0].shape}")
    return kind, problems


def _for_each(given: Any, name: str, batched_ndim: int, count: int) -> Sequence[Any]:
    given = inputs.on_host(given)
    is_list = isinstance(given, list) and len(given) > 0
    if (1 + np.ndim(given[0]) if is_list else np.ndim(given)) != batched_ndim:
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} is for {len(given)} problems, but Xs holds {count}")
    return given  # type: ignore[no-any-return]


def _shared_out(resources: Resources, problems: list[Any], k: int) -> tuple[int, Resources]:
    """How many problems run at once, and the resources of each."""
    threads, memory = resources.settled(problems[0])
    is_small = problems[0].size * k < LEAST_WORK_FOR_A_THREAD
    workers = 1 if is_small or len(problems) < 2 * (threads or 1) else threads or 1
    return workers, Resources((threads or 1) // workers, (memory or 0) // workers)
