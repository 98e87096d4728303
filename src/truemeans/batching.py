"""Many problems of one shape in one call."""

import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from truemeans import fitting, inputs
from truemeans.api import kmeans
from truemeans.cpu import threads as pool
from truemeans.options import gpu_wanted
from truemeans.progress import Monitor
from truemeans.protocols import Array, Matrix
from truemeans.resources import Resources, settled
from truemeans.result import Result
from truemeans.settings import Settings, settings_for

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
        problems = _as_problems(Xs, _is_for_gpu(Xs, None))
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
    device: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> BatchResult:
    """Cluster each of B problems. The result equals that of B calls of `kmeans`, in order.

    Args:
        Xs: (B, n, d), or a list of B matrices of one shape.
        k: The number of clusters in each problem.
        init: As for `kmeans`, or (B, k, d) to give each problem its own centres.
        weights: (n,) for all problems, or (B, n).
        device, progress: As for `kmeans`. The bar counts problems.
        **options: The other arguments of `kmeans`, except `callback` and the two files.
    """
    if unknown := set(options) - (set(settings_for.__kwdefaults__ or ()) - {"checkpoint"}):
        raise TypeError(f"kmeans_batch() does not take {min(unknown)!r}")
    on_gpu = _is_for_gpu(Xs, device)
    problems = _as_problems(Xs, on_gpu)
    count, n = len(problems), len(problems[0]) if on_gpu else problems[0].shape[0]
    starts = _for_each(init, "init", 3, count)
    if on_gpu:
        each = zip(problems, starts, _for_each(weights, "weights", 2, count), strict=True)
        options |= {"device": device, "progress": progress}
        return BatchResult(
            [kmeans(X, k, init=start, weights=own, **options) for X, start, own in each]
        )
    jobs = [
        (X, inputs.as_weights(row_weights, n), settings_for(X, k, init=start, **options))
        for X, start, row_weights in zip(
            problems, starts, _for_each(weights, "weights", 2, count), strict=True
        )
    ]
    workers, share = _share_out(jobs[0][2], problems)
    cancelled, results = threading.Event(), dict[int, Result]()

    def solve(worker: int, index: int, _: int) -> None:
        X, row_weights, settings = jobs[index]
        if isinstance(X, np.ndarray) and 4 * X.nbytes <= (share.memory or 0):
            X = np.ascontiguousarray(X)  # A slice of wider rows would waste most of each read.
        try:
            settings = settings._replace(resources=share)
            if not cancelled.is_set():
                results[index] = fitting.fit(X, row_weights, settings, _Cancellable(cancelled))
            if worker == 0:
                monitor.show("k-means", len(results), count)
        except _CancelledError:
            pass
        except BaseException as error:
            cancelled.set()
            if isinstance(error, ValueError):
                raise ValueError(f"problem {index}: {error}") from None
            raise

    with Monitor(progress, None) as monitor:
        try:
            pool.run(solve, count, count * pool.LONGEST_TASK, workers, most=1)
        finally:
            cancelled.set()
    for index, (_, row_weights, _) in enumerate(jobs):
        fitting.warn_if_unfilled(results[index], row_weights)
    return BatchResult([results[index] for index in range(count)])


def _is_for_gpu(Xs: Any, device: Any) -> bool:
    return gpu_wanted(Xs[0] if isinstance(Xs, list | tuple) and Xs else Xs, device)


def _as_problems(Xs: Any, on_gpu: bool) -> list[Matrix]:
    if getattr(Xs, "ndim", 3) != 3:
        raise ValueError(f"Xs must have shape (B, n, d), but its shape is {tuple(Xs.shape)}")
    problems = [
        X if on_gpu and hasattr(X, "shape") else inputs.as_rows(X, f"Xs[{index}]")
        for index, X in enumerate(Xs)
    ]
    if not problems:
        raise ValueError("Xs holds no problems")
    for index, X in enumerate(problems):
        if X.shape != problems[0].shape:
            raise ValueError(f"Xs[{index}] has shape {X.shape}, but Xs[0] has {problems[0].shape}")
    return problems


def _for_each(given: Any, name: str, batched_ndim: int, count: int) -> Sequence[Any]:
    given = inputs.on_host(given)
    is_list = isinstance(given, list) and len(given) > 0
    if (1 + np.ndim(given[0]) if is_list else np.ndim(given)) != batched_ndim:
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} is for {len(given)} problems, but Xs holds {count}")
    return given  # type: ignore[no-any-return]


def _share_out(settings: Settings, problems: list[Matrix]) -> tuple[int, Resources]:
    """How many problems run at once, and the resources of each."""
    threads, memory = settled(settings.resources, problems[0])
    in_order = isinstance(settings.seed, np.random.Generator)  # Each fit draws where the last left.
    is_small = problems[0].size * settings.k < LEAST_WORK_FOR_A_THREAD
    workers = 1 if in_order or is_small or len(problems) < 2 * (threads or 1) else threads or 1
    return workers, Resources((threads or 1) // workers, (memory or 0) // workers)
