"""What every way of finding the nearest centres offers. Importing this loads no kernel."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from truemeans.core.types import Array, Sweep

type Labelling = tuple[Array, Array | None]  # Centres, and each row's label.
type CostTaker = Callable[[Array, int], None]  # It gets the costs of rows from a given one.


class Nearest(NamedTuple):
    labels: Array
    squares: Array  # The squared distances, or none if they were not asked for.
    # The largest magnitude in the rows, where the same pass found it. If it is NaN or beyond the
    # limits, the labels mean nothing. Raising the error is the planner's job.
    largest: float = 0.0


class Batch(NamedTuple):
    """What a mini-batch brought to each cluster."""

    labels: Array
    weights: Array
    costs: Array  # Roughly, as the means move while it is measured.


class SwapBudget(NamedTuple):
    """Work and trials are for each chain. A unit of work is about one processor cycle."""

    chains: int
    work: float
    trials: int
    leniency: float = 0.0  # In mean clusters' inertias, at the start. It falls to zero.


class Labeller(Protocol):
    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        """The labels last until the next call."""

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        """Squared distances from the rows at `start` and after to the centres in `labels`."""


class Totals(Protocol):
    """Exact weighted sums of each cluster's rows. They last until the next sweep."""

    def means(self, centers: Array) -> tuple[Array, bool]:
        """The clusters' means, and whether any differs from `centers`, which empty ones keep."""

    def weights(self) -> Array:
        """The weight of each cluster."""

    def empty_clusters(self) -> Array:
        """Those without weight. Ask after `means`."""

    def overall_mean(self) -> Array:
        """The mean of all rows, with shape (1, d)."""


class Watch(NamedTuple):
    """Beside centres that stay put, what Lloyd's loop must be asked about."""

    least_shift: float  # A total squared shift below this.
    minds_empty: bool  # An empty cluster.


class Engine(Protocol):
    """A labeller that also sums the clusters, and keeps what can speed up its next sweep.

    Compiled ones also have `run_on`, and those for dense rows have `block_costs`.
    """

    def sweep(self, centers: Array) -> tuple[Totals, Sweep]: ...

    def labels(self) -> Array:
        """Those of the last sweep."""

    def distances(self, centers: Array, labels: Array, start: int) -> Array: ...


class CostTracker(Protocol):
    """Keeps each row's squared distance to the nearest of a growing set of centres."""

    costs: Array
    block: int

    def gains(self, candidates: Array) -> Array:
        """How far each candidate would lower the inertia, give or take a constant."""

    def commit(self, index: int) -> Array:
        """Add one of the last candidates. Gives the inertia of each `block` rows."""
