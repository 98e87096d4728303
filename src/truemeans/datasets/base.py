"""What any dataset can work out from a few sums over its rows, wherever those are."""

import abc
import functools
from collections import Counter
from fractions import Fraction
from typing import Any

import numpy as np

from truemeans.datasets.drawing import Candidates, drawn
from truemeans.protocols import Array, Draw, Summary, Sweep, Totals

DISTANCE_ERROR = 1e-9
# The keys of `exact_moments` beside the columns' own, which hold their weighted sums.
WEIGHT, SQUARES = -1, -2


class BaseDataset(abc.ABC):
    totals: Totals
    history: list[Sweep]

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
        """The rows of the highest priority. The same read finds the scatter about `mean`."""

    def summary(self) -> Summary:
        return self.summary_about(self.totals.overall_mean())

    def draw_costly(self, count: int, random: "np.random.Generator") -> Draw:
        seed = int(random.integers(2**62))
        return drawn(self.costly(count + 1, seed, self.totals.overall_mean()), count)

    def variance_range(self) -> tuple[float, float]:
        return self._variance_range

    @functools.cached_property
    def _variance_range(self) -> tuple[float, float]:
        mean, weight = self.totals.overall_mean(), self.totals.weights().sum()
        variance = self.scatter(mean) / weight / mean.size
        # Measuring from a rounded mean adds the square of that rounding, which may matter.
        coarse = np.flatnonzero(np.spacing(mean[0]) ** 2 > variance * DISTANCE_ERROR / 8)
        if len(coarse):
            rounding = self.residuals(mean, coarse) / weight
            variance -= float(rounding @ rounding) / mean.size
        return variance * (1 - 4 * DISTANCE_ERROR), variance * (1 + 4 * DISTANCE_ERROR) + 1e-250

    def exact_variance(self) -> Fraction:
        sums: Any = self.exact_moments()
        weight, squares = sums.pop(WEIGHT), sums.pop(SQUARES, 0)
        spread = squares - sum(value**2 for value in sums.values()) / weight
        return Fraction(spread / weight / self.totals.overall_mean().size)
