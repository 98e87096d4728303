"""Draws of rows by their cost."""

import numpy as np
import pytest

from truemeans.backends.sampling import PrioritySampler


@pytest.mark.parametrize("n", [9000, 300_000])
@pytest.mark.parametrize("seed", [30_000, 200_000])
def test_a_draw_does_not_depend_on_the_blocks_in_which_costs_arrive(n, seed):
    costs, found = np.random.default_rng(0).exponential(size=n), []
    for size in (n, 4096):
        sampler = PrioritySampler(500, n, seed)
        for start in range(0, n, size):
            sampler.enter(costs[start : start + size], start)
        found.append(np.sort(sampler.winners()[0]))
    np.testing.assert_array_equal(*found)
