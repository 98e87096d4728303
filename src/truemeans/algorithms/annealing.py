"""Mini-batch passes whose memory lengthens as they go, for many centres or many columns.

A short memory keeps the centres loose, so that they can slide past each other; idle centres are
moved into costly clusters meanwhile. Both ideas are from e-means (Bessa et al., 2026).
"""

import math
from collections.abc import Iterator

import numpy as np

from truemeans.algorithms.seeding import random_rows
from truemeans.protocols import Array, Source

T = dict(batch=6, memory=12, revive=0.3, every=2, until=0.75, least=2048, power=1.0)
HALVINGS = 2
NUDGE = 0.02


def _batches(n: int, size: int, count: int, random: np.random.Generator) -> Iterator[Array]:
    """Each pass deals the rows out anew, a run at a time, so that nothing is kept for each row."""
    hands = max(1, n // size)
    for step in range(count):
        if step % hands == 0:
            offsets = random.integers(hands, size=-(-n // hands))
        ids = np.arange(len(offsets)) * hands + (offsets + step) % hands
        yield ids[ids < n]


def anneal(source: Source, k: int, passes: float, random: np.random.Generator) -> Array:
    size = min(source.n // 2 + 1, max(T["least"], int(T["batch"] * k)))
    steps = max(4, round(passes * source.n / size))
    centers, mass, costs = random_rows(source, k, random), np.zeros(k), np.zeros(k)
    forgetting = min(1.0, size / (k * T["memory"] * max(1, source.n / k / 200) ** 0.5))
    for step, ids in enumerate(_batches(source.n, size, steps, random)):
        batch = source.subset(ids).dataset(k, 1)
        totals = batch.sweep(centers)
        means, arrived = totals.means(centers)[0], totals.weights()
        kept = 1 - forgetting * ((1 + math.cos(math.pi * step / steps)) / 2) ** T["power"]
        mass = kept * mass + arrived
        # In place, as each is k x d: centers + (means - centers) * arrived / mass.
        means -= centers
        means *= (arrived / np.where(mass > 0, mass, 1))[:, None]
        means += centers
        centers = means
        if step < T["until"] * steps and k > 2:
            costs = kept * costs + batch.cluster_costs()
            if step % T["every"] == T["every"] - 1:
                _revive(source, centers, mass, costs, ids, batch.labels(), random)
    return centers


def _gaps(source: Source, centers: Array, random: np.random.Generator) -> Array:
    """Each centre's squared distance to a near neighbour: the nearest in some random halves."""
    gaps = np.full(len(centers), np.inf)
    for _ in range(HALVINGS):
        halves = np.array_split(random.permutation(len(centers)), 2)
        for own, other in (halves, halves[::-1]):
            gaps[own] = np.minimum(gaps[own], source.nearest_distances(centers[own], centers[other]))
    return gaps


def _revive(
    source: Source,
    centers: Array,
    mass: Array,
    costs: Array,
    ids: Array,
    labels: Array,
    random: np.random.Generator,
) -> None:
    """Move the centres that their neighbours could best stand in for into the costliest clusters."""
    uses = mass * _gaps(source, centers, random)
    idle = np.argsort(uses, kind="stable")[: 1 + len(centers) // 16]
    idle = idle[uses[idle] <= T["revive"] * np.median(uses)]
    members = np.full(len(centers), -1)
    members[labels] = ids
    members[idle] = -1
    donors = np.argsort(np.where(members < 0, np.inf, -costs), kind="stable")[: len(idle)]
    pays = (members[donors] >= 0) & (uses[idle] < costs[donors] / 2)
    idle, donors = idle[pays], donors[pays]
    nudge = NUDGE * (source.take(members[donors]) - centers[donors])
    centers[idle] = centers[donors] + nudge
    for shared in (mass, costs):
        shared[idle] = shared[donors] = shared[donors] / 2
