"""What each back end provides: a `Backend` for the caller's X, and `Rows` for the algorithms."""

import abc
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.columns import ALL_COLUMNS, Columns
from truemeans.backends.dataset import Dataset, Rules, Stop, Summary
from truemeans.backends.sampling import among_weighted, count_weighted, spread_out
from truemeans.core import arithmetic, limits, machine
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits, Sliceable, Sweep
from truemeans.cpu.blocks import dense_rows
from truemeans.cpu.engine import Batch, CostTracker
from truemeans.io import inputs

if TYPE_CHECKING:
    from truemeans.backends.local.rows import LocalRows


# The least memory for each cell of the centres, by measurement.
BYTES_FOR_LLOYD, BYTES_WITHOUT_LLOYD, BYTES_FOR_SEEDING = 36, 16, 8


class Query(NamedTuple):
    """What is wanted for each row."""

    measure: bool = False  # Distances too.
    top: int | None = None  # So many centres, the nearest first.
    prices: Array | None = None  # To add to the squared distances. It excludes the other two.

    def check(self, k: int) -> None:
        if self.top is not None and self.top > k:
            raise ValueError(f"top is {self.top}, but there are only {k} centres")


LABELS_ONLY = Query()


class Finished(NamedTuple):
    """Lloyd's run, at its end."""

    centers: Any
    summary: Summary
    n_iter: int
    stopped_by: Stop
    sweeps: tuple[Sweep, ...]
    filled: int  # The number of clusters that have weight.


class Table(Protocol):
    """A few rows, where they are quick to measure. Its points are arrays of that place's kind."""

    n: int
    weights: Array | None

    def take(self, ids: Array | slice) -> Any: ...

    def own_squares(self, centers: Any, labels: Array) -> Array:
        """Each row's squared distance to the centre that `labels` gives it."""

    def least_squares(self, centers: Any) -> Array:
        """Each row's squared distance to the nearest centre."""

    def means_of(self, labels: Array, weights: Array, k: int) -> tuple[Any, Array]:
        """Roughly the means of k clusters under other weights, and the clusters' weights."""

    def rivals(self, mass: Array) -> Array:
        """For means of clusters that weigh `mass`: roughly, the cheapest other to merge with."""


class Annealer(abc.ABC):
    """Running means, with batches of their own."""

    centers: Array  # On the host, and perhaps from some steps ago.

    @abc.abstractmethod
    def absorb(self, keep: float) -> None:
        """Keep this share of each cluster's mass, and take in the next batch."""

    @abc.abstractmethod
    def revive(self, idle_share: float, nudge: float) -> None: ...

    @abc.abstractmethod
    def outcome(self) -> tuple[Array, float]:
        """The centres, and a typical row's squared distance to its own."""


class PackingAnnealer(Annealer):
    batches: int  # In a pass.

    @abc.abstractmethod
    def squared_errors(self, ids: Array) -> Array:
        """How far packing has moved these rows."""


class Rows(abc.ABC):
    """Weighted rows under a metric, before any k is fixed. For cosine they have length one."""

    n: int
    d: int
    size: int  # The number of cells that are stored.
    resources: Resources
    is_cosine: bool
    columns_left_out = 0

    @abc.abstractmethod
    def dataset(self, k: int, sweeps: int, sizes: SizeLimits | None = None) -> Dataset:
        """These rows, prepared for about so many sweeps by k centres."""

    @abc.abstractmethod
    def sample(self, count: int, random: "np.random.Generator") -> "ResidentRows":
        """All the rows if they are no more than `count`, or so many of those with weight."""

    @abc.abstractmethod
    def fetched(self, ids: Array) -> "LocalRows":
        """Some rows, in ascending order, where this process's kernels can read them."""

    @abc.abstractmethod
    def digest(self) -> str:
        """Of the rows and their weights."""

    def table(self, ids: Array) -> Table:
        """Some rows, in ascending order."""
        return self.fetched(ids)

    def table_of(self, points: Any) -> Table:
        """Points from the host, or from another of these tables."""
        from truemeans.backends.local.rows import LocalRows

        return LocalRows(points, None, self.resources)

    def checked(self) -> Self:
        """Check all values now, since a fault that was met in a sample could not name its row."""
        return self

    def narrowed(self, k: int, start: Array | None = None) -> tuple[Self, Columns]:
        """Perhaps without the columns that neither they nor the `start` use."""
        return self, ALL_COLUMNS

    def is_small(self) -> bool:
        """Whether these rows are at hand, and so few that searches on them need no kernel."""
        return False

    def expect_fit(self, k: int, searches: bool) -> None:  # noqa: B027
        """A hint, before any work."""

    def projected(self, centers: Array) -> Array:
        """The nearest centres that the metric allows: the same array, if it allows all."""
        if not self.is_cosine:
            return centers
        first_axis = np.broadcast_to(np.eye(1, self.d), centers.shape)
        return cosine.project(centers.copy(), first_axis, self.resources, self.columns_left_out)


class ResidentRows(Rows):
    """Rows in this process's memory, files or GPU. Any few are quick to read, as searches need."""

    X: Sliceable
    weights: Array | None
    zero_rows: cosine.ZeroRows

    @abc.abstractmethod
    def subset(self, ids: Array) -> Self: ...

    @abc.abstractmethod
    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        """Blend rows into their nearest running means, which stand for `mass`, in place."""

    @abc.abstractmethod
    def cost_tracker(self, trials: int) -> CostTracker: ...

    def at_hand(self) -> "ResidentRows":
        """These rows; or a copy on the host, if they are too few to keep a device busy."""
        return self

    def annealer(self, start: Array, random: "np.random.Generator") -> PackingAnnealer | None:
        """One that stays on a device."""
        return None

    def take(self, ids: Array | slice) -> Array:
        """A few rows, dense and in float64."""
        return dense_rows(self.X, ids)

    def sample(self, count: int, random: "np.random.Generator") -> Self:
        if count >= self.n:
            return self
        if self.weights is None:
            return self.subset(spread_out(self.n, count, random))
        places = spread_out(count_weighted(self.weights), count, random)
        return self.subset(among_weighted(self.weights, places))

    def digest(self) -> str:
        return self.fetched(np.arange(self.n)).digest()


class Backend(abc.ABC):
    """The caller's X and weights, which are not read until a method needs them."""

    # Whether it fits a batch as one. If not, threads take problems of their own.
    fits_together: ClassVar[bool] = False

    def __init__(
        self, X: Any, weights: Any, metric: str, resources: Resources, device: Any = None
    ) -> None:
        self.given, self.given_weights, self.device = X, weights, device
        self.metric, self.resources = metric, resources
        self._held: contextlib.ExitStack | None = None

    def __enter__(self) -> Self:
        if not arithmetic.has_standard_arithmetic():
            self.hold(arithmetic.standard_arithmetic())
        return self

    def __exit__(self, *error: Any) -> None:
        if self._held is not None:
            self._held.__exit__(*error)

    def hold[T](self, context: contextlib.AbstractContextManager[T]) -> T:
        """Enter a context until this back end is closed."""
        self._held = self._held or contextlib.ExitStack()
        return self._held.enter_context(context)

    @abc.abstractmethod
    def shape(self) -> tuple[int, ...]:
        """This may have to load the rows."""

    @abc.abstractmethod
    def check_options(self, **given: Any) -> None:
        """Refuse by name any option that this back end does not take, unless it is None."""

    @abc.abstractmethod
    def rows(self) -> Rows:
        """For a fit."""

    @abc.abstractmethod
    def assign(self, centers: Any, query: Query) -> tuple[Any, Any]:
        """The labels and the distances, for centres as the caller gave them."""

    def wrap(self, centers: Array, labels: Any, sizes: Array) -> tuple[Any, Any, Any]:
        """A fit's arrays, in the kind that suits X."""
        return centers, labels, sizes

    def fit_together(
        self, Xs: Any, starts: Sequence[Any], weights: Sequence[Any], rules: Rules
    ) -> dict[int, Finished]:
        """For a batch of problems like this one: by their numbers, any that it fits as one."""
        return {}

    def inertia(self, centers: Array) -> float:
        rows = self.rows()
        dataset = rows.dataset(len(centers), 1)
        dataset.sweep(self.known_centers(centers, "centers", rows.d))
        return dataset.summary().inertia

    def distance_table(self, centers: Array, dtype: type) -> Any:
        """(n, k) Euclidean distances."""
        raise ValueError("transform needs X on the host")

    def known_centers(self, given: Any, name: str, d: int) -> Array:
        """The caller's centres, checked and suited to the metric. It may be the caller's array."""
        centers = inputs.as_centers(given, name, d)
        if self.metric == "cosine":
            return cosine.given_centers(centers, name, self.resources)
        return centers

    def check_room(self, k: int, cell_bytes: int) -> None:
        """For what no budget can shrink: the centres with their sums, and the labels."""
        limits.check_cluster_count(k)
        n, d = self.shape()
        if (needed := cell_bytes * k * d + self._bytes_for_rows()) > machine.BYTES_THAT_SURELY_FIT:
            what = f"a fit of {n:,} rows to {k:,} centres of {d:,} columns"
            machine.check_room(needed, what, "use a smaller k or fewer columns, or rows in a file")

    def _bytes_for_rows(self) -> int:
        return 0

    @staticmethod
    def batch_problem(X: Any, name: str) -> Any:
        """One problem of a batch, in a form that has a shape."""
        return inputs.as_rows(X, name)


class ResidentBackend(Backend):
    """For rows that this process holds."""

    @abc.abstractmethod
    def rows(self) -> ResidentRows: ...

    @abc.abstractmethod
    def host_rows(self) -> "LocalRows":
        """For work that reads a few rows at a time. A device still labels them where that pays."""

    @abc.abstractmethod
    def labels_and_inertia(self, centers: Array) -> tuple[Array, float]: ...


def refuse(place: str, advice: str, **given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            raise ValueError(f"{name} does not work {place}: leave it out, or {advice}")
