"""Rows with their current centres and totals. Lloyd's loop only asks them to advance."""

import abc
import time
from collections import Counter
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.sampling import Candidates, Draw, drawn
from truemeans.core.resources import Resources
from truemeans.core.types import Array, Sweep
from truemeans.cpu.engine import Totals, Watch

type Stop = Literal["unchanged", "tol", "max_iter", "callback"]

SECONDS_AT_ONCE = 0.05  # After these, the loop gets its turn to show progress or to save.
# Far above the error of a float64 sum of squares.
DISTANCE_ERROR, UNDERFLOW = 1e-9, 1e-250
# The keys of `exact_moments` beside the columns' own, which hold their weighted sums.
WEIGHT, SQUARES = -1, -2
NO_CENTERS = np.empty((0, 0))


class Rules(NamedTuple):
    max_iter: int
    tol: float = 0.0
    relocate: bool = False
    small_shift: float = 0.0  # A tolerance in the data's own units.


class Summary(NamedTuple):
    labels: Any  # They may stay where the rows are.
    sizes: Array
    inertia: float
    scatter: float  # The inertia of one centre at the overall mean.


class Dataset(abc.ABC):
    """A *sweep* labels every row and sums the clusters. Other methods speak of the last sweep."""

    totals: Totals
    projects_centers = False  # Whether `_run_on` can follow the cosine metric.

    def __init__(self, is_cosine: bool, resources: Resources, columns_left_out: int = 0) -> None:
        self.is_cosine, self.resources, self.left_out = is_cosine, resources, columns_left_out
        self.history: list[Sweep] = []
        self.centers = self.swept_centers = (
            NO_CENTERS  # They differ from an update to the next sweep.
        )
        self._variance_range: tuple[float, float] | None = None

    def sweep(self, centers: Array) -> None:
        """Sweeping the same array twice in a row costs nothing."""
        self.centers = centers
        if centers is not self.swept_centers:
            self.totals, record = self._sweep(centers)
            self.swept_centers = centers
            self.history.append(record)

    def advance(self, rules: Rules, most_updates: int) -> tuple[int, Stop | None]:
        """Make at least one of Lloyd's updates. Gives their number, and any reason to stop."""
        due = time.monotonic() + SECONDS_AT_ONCE
        updates = 0
        while updates < most_updates:
            self.sweep(self.centers)
            if (self.projects_centers or not self.is_cosine) and most_updates - updates > 1:
                watch = Watch(self._least_safe_shift(rules), rules.relocate)
                updates += self._run_on(most_updates - updates, watch)
                if updates == most_updates:
                    break
            before, updates = self.centers, updates + 1
            after, moved = self._updated(rules.relocate)
            if not moved:
                np.copyto(before, after)  # The last sweep still holds, but -0.0 may now be 0.0.
                return updates, "unchanged"
            self.centers = after
            if (rules.tol or rules.small_shift) and self._shift_is_within(before, after, rules):
                return updates, "tol"
            if time.monotonic() > due:
                break
        return updates, None

    def _run_on(self, most: int, watch: Watch) -> int:
        """Perhaps make some updates that need no decision, each with its sweep, and count them."""
        return 0

    def _least_safe_shift(self, rules: Rules) -> float:
        """One that rule 5 surely lets pass."""
        limit = rules.tol * self.variance_range()[1] if rules.tol else rules.small_shift
        return (limit + UNDERFLOW) * (1 + 4 * DISTANCE_ERROR) if rules.tol or limit else 0.0

    def expect(self, labels: Array | None) -> None:  # noqa: B027
        """A hint before any sweep: the centres will be nearly settled, with about these labels."""

    def means(self) -> Array:
        """Even under cosine, the plain means. An empty cluster has its centre."""
        return self.totals.means(self.swept_centers)[0]

    def mass(self) -> Array:
        """The weight of each cluster."""
        return self.totals.weights()

    def prices(self) -> Array | None:
        """Under size limits: each row has the least sum of its squared distance and this."""
        return None

    def summary(self) -> Summary:
        summary = self.summary_about(mean := self.totals.overall_mean())
        if self.is_cosine:
            return summary._replace(scatter=cosine.scatter_on_sphere(summary.scatter, mean))
        return summary

    def draw_costly(self, count: int, random: "np.random.Generator") -> Draw:
        """Up to `count` different rows, each drawn in proportion to its share of the inertia."""
        seed = int(random.integers(2**62))
        return drawn(self.costly(count + 1, seed, self.totals.overall_mean()), count)

    def variance_range(self) -> tuple[float, float]:
        """Close bounds on the mean weighted variance of the columns."""
        if self._variance_range is None:
            mean, weight = self.totals.overall_mean(), self.mass().sum()
            variance = self.scatter(mean) / weight / (d := mean.size + self.left_out)
            # Measuring from a rounded mean adds the square of that rounding, which may matter.
            coarse = np.flatnonzero(np.spacing(mean[0]) ** 2 > variance * DISTANCE_ERROR / 8)
            if len(coarse):
                rounding = self.residuals(mean, coarse) / weight
                variance -= float(rounding @ rounding) / d
            doubt = 4 * DISTANCE_ERROR * variance
            self._variance_range = variance - doubt, variance + doubt + UNDERFLOW
        return self._variance_range

    def exact_variance(self) -> Fraction:
        sums: Any = self.exact_moments()
        weight, squares = sums.pop(WEIGHT), sums.pop(SQUARES, 0)
        spread = squares - sum(value**2 for value in sums.values()) / weight
        return Fraction(spread / weight / (self.swept_centers.shape[1] + self.left_out))

    def _updated(self, relocate: bool) -> tuple[Array, bool]:
        """Rules 3 and 4: the next centres, and whether any has moved."""
        centers, moved = self.totals.means(self.swept_centers)
        if self.is_cosine:
            centers = cosine.project(centers, self.swept_centers, self.resources, self.left_out)
            moved = any(
                (new != old).any() for new, old in zip(centers, self.swept_centers, strict=True)
            )
        if relocate and len(empty := self.totals.empty_clusters()):
            rows = self.farthest_rows(len(empty))
            centers[empty[: len(rows)]] = rows
            moved = moved or len(rows) > 0
        return centers, moved

    def _shift_is_within(self, before: Array, after: Array, rules: Rules) -> bool:
        """Rule 5 in real numbers, so that no order of addition can tip it."""
        moves = (after - before).ravel()
        shift = float(np.einsum("i,i", moves, moves))
        if not (tol := rules.tol):
            return shift <= rules.small_shift
        least, most = self.variance_range()
        if shift * (1 + DISTANCE_ERROR) + UNDERFLOW < tol * least:
            return True
        if shift * (1 - DISTANCE_ERROR) - UNDERFLOW > tol * most:
            return False
        changed = before != after
        pairs = zip(before[changed].tolist(), after[changed].tolist(), strict=True)
        exact_shift = sum((Fraction(new) - Fraction(old)) ** 2 for old, new in pairs)
        return exact_shift <= Fraction(tol) * self.exact_variance()

    @abc.abstractmethod
    def _sweep(self, centers: Array) -> tuple[Totals, Sweep]: ...

    @abc.abstractmethod
    def labels(self) -> Array:
        """Brought to this process's memory."""

    @abc.abstractmethod
    def cluster_costs(self) -> Array:
        """Each cluster's share of the inertia."""

    @abc.abstractmethod
    def farthest_rows(self, count: int) -> Array:
        """Up to `count` distinct rows with weight, each at a positive distance from its centre."""

    @abc.abstractmethod
    def scatter(self, mean: Array) -> float:
        """The inertia of this one centre."""

    @abc.abstractmethod
    def residuals(self, mean: Array, columns: Array) -> Array:
        """For some columns, the weighted sum of the offsets from `mean`."""

    @abc.abstractmethod
    def exact_moments(self) -> "Counter[int]": ...

    @abc.abstractmethod
    def summary_about(self, mean: Array) -> Summary: ...

    @abc.abstractmethod
    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        """Candidates for a draw by cost: see `sampling`. May also find the scatter about `mean`."""
