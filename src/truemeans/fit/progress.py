"""Follows a fit: shows a bar once it has proved long, calls back, and keeps the latest centres."""

import time
from collections.abc import Callable
from typing import Any

from truemeans.algorithms.lloyd import Step, Watcher
from truemeans.backends.columns import ALL_COLUMNS
from truemeans.core.types import Array
from truemeans.io.display import someone_is_watching

QUIET_SECONDS = 1.0


class Monitor:
    def __init__(
        self,
        progress: bool | None,
        callback: Callable[[Step], object] | None,
        keeps_steps: bool = False,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r}")
        self.callback = callback
        self.shows_bar = someone_is_watching() if progress is None else progress
        self.due = time.monotonic() + (0 if progress else QUIET_SECONDS)
        self.bar: Any = None
        self.centers: Array | None = None
        self.n_iter, self.columns = 0, ALL_COLUMNS  # The fit's centres have only these.
        self.keeps_steps, self.steps = keeps_steps, list[Array]()

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.bar is not None:
            self.bar.close()
        if isinstance(error, KeyboardInterrupt):
            centers = None if self.centers is None else self._copy_of(self.centers)
            vars(error).update(centers=centers, n_iter=self.n_iter)
            if self.centers is not None:
                error.add_note("The centres so far are in this exception's attribute `centers`.")

    def _copy_of(self, centers: Array) -> Array:
        return self.columns.widened(centers).copy()

    def searched(self, done: int, total: int, centers: Array) -> None:
        self.centers = centers
        self.show("k-means search", done, total)

    def watcher(self, start: Array) -> Watcher:
        """For Lloyd's loop, which is about to run from `start`."""
        self.reached(start)
        return Watcher(self.updated, None, self.callback is not None or self.keeps_steps)

    def reached(self, centers: Array) -> None:
        """Lloyd's start, or one of its steps."""
        self.centers = centers
        if self.keeps_steps:
            self.steps.append(self._copy_of(centers))

    def updated(self, step: Step, most: int) -> object:
        self.n_iter = step.n_iter
        self.reached(step.centers)
        self.show("k-means", step.n_iter, most)
        return self.callback is not None and self.callback(
            Step(step.n_iter, self._copy_of(step.centers))
        )

    def show(self, stage: str, done: int, total: int | None) -> None:
        if not self.shows_bar or time.monotonic() < self.due:
            return
        if self.bar is None or self.bar.desc != stage:
            from tqdm import tqdm

            if self.bar is not None:
                self.bar.close()
            self.bar = tqdm(desc=stage, total=total, initial=done, leave=False)
        self.bar.update(done - self.bar.n)
