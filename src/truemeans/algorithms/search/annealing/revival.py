"""Uses centres that a neighbour could stand in for to split the costliest clusters."""

from collections.abc import Callable

import numpy as np

from truemeans.core.types import Array


def _least(values: Array, count: int) -> Array:
    """The places of so many, in stable order. It is quicker than sorting all."""
    places = (values <= np.partition(values, count - 1)[count - 1]).nonzero()[0]
    return places[values[places].argsort(kind="stable")[:count]]  # type: ignore[no-any-return]


def revive(
    gaps: Callable[[Array, Array], Array],
    mass: Array,
    totals: Array,
    idle_share: float,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """Gives the centres that are to leave and the donors that they join, and shares the mass out.

    A random half of the centres is free to leave, so any number may, as their stand-ins stay.
    `gaps(free, staying)` gives the squared distance from each free centre to its stand-in, and
    brings `mass` and `totals` up to date. The totals are the last batch's weights and costs.
    """
    shuffled, half = random.permutation(len(mass)), (len(mass) + 1) // 2
    free = shuffled[:half]
    uses = gaps(free, shuffled[half:]) * mass[free]
    bar = idle_share * np.partition(uses, half // 2)[half // 2]
    order = _least(uses, max(1, int(np.count_nonzero(uses <= bar))))
    idle, uses = free[order], uses[order]
    # A cluster's mean cost is known well from one batch, and its mass from many.
    costs = totals[1] * mass / np.where(totals[0] > 0, totals[0], 1)
    costs[idle] = 0
    donors = _least(-costs, len(idle))
    # Even where none is idle, the least useful centre leaves if the gain is plain.
    pays = uses < costs[donors] * np.where(uses <= bar, 1 / 2, 1 / 8)
    idle, donors = idle[pays], donors[pays]
    mass[idle] = mass[donors] = mass[donors] / 2
    return idle, donors


def typical_cost(totals: Array) -> float:
    """A row's, in the median cluster."""
    weights, costs = totals[:, totals[0] > 0]
    return float(np.median(costs / weights)) if len(weights) else 0.0
