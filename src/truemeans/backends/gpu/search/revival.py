"""Revival, as `algorithms.search.annealing` has it, but with no count that must reach the host.

A seed pairs the centres off. One of each pair is *free* to leave, and the other stays.
"""

import triton
import triton.language as tl

from truemeans.backends.gpu.matrix import block_places

FREE, STAYING = tl.constexpr(16), tl.constexpr(128)  # Centres compared at once.


@triton.jit
def _of_pairs(pairs, k, seed, stays):
    return (2 * pairs + ((tl.randint(seed, pairs).to(tl.int32) ^ stays) & 1) + seed) % k


@triton.jit(do_not_specialize=["seed"])
def appraise(seed, running, centers, worths, WIDTH: tl.constexpr, STEP: tl.constexpr):
    """For some pairs: the cost of handing on the free centre's rows, and minus the other's cost."""
    count, columns = centers.k // 2, tl.arange(0, STEP)
    pairs, is_real = block_places(tl.program_id(0) * FREE, count, FREE)
    free, least = _of_pairs(pairs, centers.k, seed, 0), tl.full((FREE, STAYING), 1e37, tl.float32)
    for start in range(0, count, STAYING):
        others, _is_real = block_places(start, count, STAYING)
        staying, dots = _of_pairs(others, centers.k, seed, 1), tl.zeros((FREE, STAYING), tl.float32)
        for first in range(0, WIDTH, STEP):
            own = tl.load(centers.halves + free[:, None] * WIDTH + first + columns[None, :])
            theirs = tl.load(centers.halves + staying[None, :] * WIDTH + first + columns[:, None])
            dots = tl.dot(own, theirs, dots)
        # Both are packed times -2.
        least = tl.minimum(least, tl.load(centers.bases + staying)[None, :] - dots / 2)
    gaps = tl.maximum(tl.min(least, 1) + tl.load(centers.bases + free), 0)
    tl.store(worths + pairs, tl.load(running.mass + free) * gaps, is_real)
    partners = _of_pairs(pairs, centers.k, seed, 1)
    costs = tl.load(running.mass + partners) * tl.load(running.row_costs + partners)
    tl.store(worths + count + pairs, -costs, is_real)


@triton.jit(do_not_specialize=["seed"])
def split(seed, worths, pairs, idle_share, nudge, tiles, running, k, STEP: tl.constexpr):
    """With the worths sorted: one of the least useful centres splits one of the costliest."""
    rank, count = tl.program_id(0), k // 2
    use, cost = tl.load(worths + rank), -tl.load(worths + count + rank)
    is_idle = use <= idle_share * tl.load(worths + count // 2)
    if use < cost * tl.where(is_idle, 1 / 2, 1 / 8):
        leaver = _of_pairs(tl.load(pairs + rank).to(tl.int32), k, seed, 0)
        donor = _of_pairs(tl.load(pairs + count + rank).to(tl.int32), k, seed, 1)
        columns = tl.arange(0, STEP)
        exists, member = columns < tiles.WIDTH, tl.load(running.members + donor)
        mean = tl.load(running.means + donor * tiles.WIDTH + columns, exists)
        row = tl.load(tiles.halves + member * tiles.WIDTH + columns, exists).to(tl.float32)
        half = tl.load(running.mass + donor) / 2
        tl.debug_barrier()  # Several threads may hold each cell.
        tl.store(
            running.means + leaver * tiles.WIDTH + columns, mean + nudge * (row - mean), exists
        )
        tl.store(running.means + donor * tiles.WIDTH + columns, mean - nudge * (row - mean), exists)
        tl.store(running.mass + leaver, half)
        tl.store(running.mass + donor, half)
        tl.store(running.row_costs + leaver, tl.load(running.row_costs + donor))
