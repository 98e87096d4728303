"""What the layers promise each other. The loop hands centres to a dataset and gets totals."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

if TYPE_CHECKING:
    from numpy.random import Generator

Array: TypeAlias = NDArray[Any]
Span: TypeAlias = tuple[int, ...]  # A start and a stop.
Matrix: TypeAlias = Any  # A 2-D array of real numbers, a canonical CSR matrix, or UnitRows.
# Told of the steps done, the steps in all, and the centres so far.
Report: TypeAlias = Callable[[int, int, Array], None]


class Sweep(NamedTuple):
    """A record of one pass that labelled every row."""

    method: str
    computed: float = 1.0  # The share of the n x k pairs whose distance was estimated.
    refereed: float = 0.0  # The share of rows that the estimates left undecided.


class Sizes(NamedTuple):
    """The fewest and the most rows that a cluster may have."""

    least: int
    most: int

    def scaled(self, part: int, whole: int) -> "Sizes":
        """For a sample of the rows, rounded outwards so that it stays feasible."""
        return Sizes(self.least * part // whole, -(-self.most * part // whole))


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


class Engine(Protocol):
    """One way of finding the nearest centres for rows in memory."""

    def sweep(self, centers: Array) -> tuple[Totals, Sweep]: ...

    def labels(self) -> Array:
        """The labels of the last sweep."""

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        """Squared distances from the rows at `start` and after to the centres in `labels`."""


class Summary(NamedTuple):
    labels: Array
    sizes: Array
    inertia: float
    scatter: float  # The inertia of one centre at the overall mean.


class Draw(NamedTuple):
    """Rows that were drawn by their cost, in ascending order."""

    ids: Array
    labels: Array
    chances: Array  # That each had of being drawn.
    costs: Array  # Of the rows that each stands for, itself included.
    inertia: float  # Of all rows.


class Dataset(Protocol):
    """Rows and their weights. All methods but `sweep` speak of the last sweep."""

    totals: Totals
    history: list[Sweep]

    def sweep(self, centers: Array) -> Totals:
        """Label the rows. Sweeping the same array twice in a row costs nothing."""

    def farthest_rows(self, count: int) -> Array:
        """Up to `count` distinct rows with weight, each at a positive distance from its centre."""

    def variance_range(self) -> tuple[float, float]:
        """Close bounds on the mean weighted variance of the columns."""

    def exact_variance(self) -> Fraction: ...

    def summary(self) -> Summary: ...

    def labels(self) -> Array: ...

    def cluster_costs(self) -> Array:
        """Each cluster's share of the inertia."""

    def draw_costly(self, count: int, random: "Generator") -> Draw:
        """Up to `count` different rows, each drawn in proportion to its share of the inertia."""


class CostTracker(Protocol):
    """Keeps each row's squared distance to the nearest of a growing set of centres."""

    costs: Array
    block: int

    def gains(self, candidates: Array) -> Array:
        """How far each candidate would lower the inertia, give or take a constant."""

    def commit(self, index: int) -> Array:
        """Add one of the last candidates. Gives the inertia of each `block` rows."""


class Batch(NamedTuple):
    """What a mini-batch brought to each cluster."""

    labels: Array
    weights: Array
    costs: Array  # Roughly, as the means move while it is measured.


class Population(Protocol):
    """Rows that may be too many, or too far away, to search."""

    n: int
    d: int
    stored_cells: int
    is_remote: bool

    def dataset(self, k: int, sweeps: int, sizes: Sizes | None = None) -> Dataset: ...

    def admissible(self, centers: Array) -> Array:
        """The nearest centres that the metric allows: the same array, if it allows all."""

    def checked(self) -> "Population":
        """The same rows, once their values have been checked, as they must be for a search."""

    def digest(self) -> str:
        """Of the rows and their weights."""

    def sample(self, count: int, random: "Generator") -> "Source":
        """Up to `count` rows, drawn uniformly from those that have weight; or else all."""

    def fetched(self, ids: Array) -> "Source":
        """Some rows, in ascending order, copied to this machine's memory."""

    def gaps(self, points: Array, centers: Array, labels: Array) -> Array:
        """The squared distance from each of some points to the centre that `labels` gives it."""

    def merging_partners(self, centers: Array, mass: Array) -> Array:
        """For each cluster, the other that it could be merged with most cheaply."""

    def nearest_distances(self, points: Array, centers: Array) -> Array:
        """Squared distances between other points, such as centres, with the same resources."""


class Source(Population, Protocol):
    """Rows at hand, from which a search makes the datasets that it needs."""

    weights: Array | None
    thread_count: int

    def subset(self, ids: Array) -> "Source": ...

    def narrowed(self) -> tuple["Source", Array]:
        """For sparse rows: without the columns that none of them uses; and the columns kept."""

    def take(self, ids: Array) -> Array:
        """A few rows, dense and in float64."""

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        """Blend rows into their nearest running means, which stand for `mass`, in place."""

    def own_distances(self, centers: Array, labels: Array) -> Array:
        """Each row's squared distance to the centre that `labels` gives it."""

    def means_of(self, labels: Array, weights: Array, k: int) -> tuple[Array, Array]:
        """Roughly the means of k clusters under other weights, and the clusters' weights."""

    def move_rows_singly(self, labels: Array, means: Array, mass: Array) -> float:
        """One pass of Hartigan's method, in place. Gives the fall in inertia."""

    def cost_tracker(self, trials: int) -> CostTracker: ...

    def inner_products(self) -> Array:
        """Of every pair of rows, about any origin."""

    def distinct_values(self) -> tuple[Array, Array]:
        """Of the only column: the ascending values that have weight, and that weight."""
