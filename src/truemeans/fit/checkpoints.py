"""Lets a fit go on from where it was killed. Lloyd's whole state is its centres and its count."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from truemeans.backends.base import Rows
from truemeans.backends.columns import Columns
from truemeans.backends.dataset import Rules, Stop
from truemeans.core.types import Array
from truemeans.fit import options
from truemeans.fit.settings import Settings
from truemeans.io.formats.archive import Format

FORMAT = Format("checkpoint", 1)
# Writing takes at most about this share of the time.
SHARE_FOR_WRITING = 0.02


class State(NamedTuple):
    centers: Array
    n_iter: int
    rules: Rules
    stopped_by: Stop | None = None


class Checkpoint:
    def __init__(
        self, path: "str | os.PathLike[str]", rows: Rows, settings: Settings, columns: Columns
    ) -> None:
        """The file has all the columns of `rows`, and a state only these `columns`."""
        self.path, self.due, self.columns = Path(path), 0.0, columns
        self.shape = (settings.k, rows.d)
        self.identity = {"data": rows.digest(), "settings": _what_decides(rows, settings)}

    def read(self) -> State | None:
        if not self.path.exists():
            return None
        identity, state = FORMAT.read(self.path, _parse)
        advice = "delete it to start afresh, or name another file"
        ours: Any = self.identity["settings"]
        if changed := [name for name in ours if identity["settings"].get(name) != ours[name]]:
            raise ValueError(
                f"the checkpoint {self.path} is from other settings ({', '.join(changed)}):"
                f" {advice}"
            )
        if identity["data"] != self.identity["data"]:
            raise ValueError(f"the checkpoint {self.path} is from other data or weights: {advice}")
        if state.centers.shape != self.shape:
            raise ValueError(f"the checkpoint {self.path} is damaged, in its shape: {advice}")
        return state._replace(centers=self.columns.narrowed(state.centers))

    def write(self, state: State) -> None:
        began = time.monotonic()
        entries = {
            "n_iter": state.n_iter,
            "rules": state.rules._asdict(),
            "stopped_by": state.stopped_by,
        }
        FORMAT.write(self.path, self.columns.widened(state.centers), self.identity | entries)
        self.due = began + (time.monotonic() - began) / SHARE_FOR_WRITING

    def write_if_due(self, state: State) -> None:
        if time.monotonic() >= self.due:
            self.write(state)


def _parse(header: dict[str, Any], centers: Array) -> tuple[dict[str, Any], State]:
    if header["stopped_by"] not in (None, *get_args(Stop.__value__)):
        raise ValueError("its stopped_by is not valid")
    identity = {"data": header["data"], "settings": dict(header["settings"])}
    given = Rules(**header["rules"])
    rules = Rules(
        options.whole_number(given.max_iter, "max_iter", 0),
        options.non_negative(given.tol, "tol"),
        bool(given.relocate),
        options.non_negative(given.small_shift, "small_shift"),
    )
    if (n_iter := options.whole_number(header["n_iter"], "n_iter", 0)) > rules.max_iter:
        raise ValueError("its n_iter is beyond its max_iter")
    return identity, State(centers, n_iter, rules, header["stopped_by"])


def _what_decides(rows: Rows, settings: Settings) -> dict[str, Any]:
    """All that the result depends on. Threads and memory may change between runs."""
    init, seed = settings.init, settings.seed
    if isinstance(seed, np.random.Generator):
        state = json.dumps(seed.bit_generator.state, default=lambda array: array.tolist())
        seed = hashlib.sha256(state.encode()).hexdigest()
    is_seeded = isinstance(init, str)
    return {
        "k": settings.k,
        "init": init if isinstance(init, str) else hashlib.sha256(init.tobytes()).hexdigest(),
        "seed": seed if is_seeded else None,
        "effort": settings.effort,
        "metric": "cosine" if rows.is_cosine else "euclidean",
        "max_iter": settings.rules.max_iter,
        "tol": None if settings.picks_tol and is_seeded else settings.rules.tol,
        "empty": "relocate" if settings.rules.relocate else "keep",
    }
