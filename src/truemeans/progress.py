"""A progress bar that appears only once a fit has proved long."""

import sys
import time
from typing import Any

QUIET_SECONDS = 1.0


def someone_is_watching() -> bool:
    in_notebook = "ipykernel" in sys.modules
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    def __init__(self, total: int, at_once: bool) -> None:
        self.total = total
        self.due = time.monotonic() + (0 if at_once else QUIET_SECONDS)
        self.bar: Any = None

    def reach(self, done: int) -> None:
        if self.bar is not None:
            self.bar.update(done - self.bar.n)
        elif time.monotonic() >= self.due:
            from tqdm import tqdm

            self.bar = tqdm(desc="k-means", total=self.total, initial=done, leave=False)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
