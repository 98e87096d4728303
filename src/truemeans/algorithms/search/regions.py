"""Groups of neighbouring clusters, for searches whose cost grows faster than their number."""

from collections.abc import Iterator

import numpy as np

from truemeans.core.types import Array

LARGEST_REGION = 128  # In clusters.
ROUNDS = 3  # Each draws the regions' borders afresh.


def regions(centers: Array, clusters: Array, random: np.random.Generator) -> Iterator[Array]:
    """Halve `clusters` along the line between two far centres, until each part is small enough."""
    if len(clusters) <= LARGEST_REGION:
        yield clusters
        return
    offsets = centers[clusters] - centers[random.choice(clusters)]
    farthest = offsets[np.einsum("ij,ij->i", offsets, offsets).argmax()]
    in_line = clusters[np.argsort(np.einsum("ij,j->i", offsets, farthest), kind="stable")]
    count = -(-len(clusters) // LARGEST_REGION)
    for half in np.split(in_line, [len(clusters) * (count // 2) // count]):
        yield from regions(centers, half, random)
