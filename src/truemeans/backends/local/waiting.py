"""Keeps jobs from waiting for kernels: NumPy does small ones, and large ones name their needs."""

from truemeans import cpu
from truemeans.core import costs
from truemeans.core.types import Matrix, is_dense

# Searches and mini-batches have methods of their own for tables up to this, which need no kernel.
# That steers results, so it depends on the shape alone.
MOST_SMALL_ROWS, MOST_SMALL_CELLS = 2560, 2**16
WIDEST_FOR_BOXES, WIDEST_FOR_SWAPS, USUAL_FOR_SWAPS = 4, 20, range(13, 129)
NARROWEST_FOR_LOOKS, FEWEST_CENTERS_FOR_LOOKS = 24, 48

# Modules of `cpu`, those that take longest to compile first.
SUMS = ("sums.means", "team.board", "magnitudes", "sums.sweeps", "shortlists")
DENSE = ("exact.distances", "sums.limbs", "sorting")
SMALL_FIT, DESCENT = ("exact.distances", "sums.limbs", *SUMS), ("small.descent",)
SCREEN = ("screen.packing", "screen.tile_loop", "screen.referee")
LOOKS = ("looks.sifting", "looks.coarse", "looks.sketches")
BOXES = ("boxes.engine", "boxes.tree", "boxes.z_order")
SPARSE = ("sparse.screen", "sparse.exact")
SEARCH = ("screen.packing", "search.rivals", "search.blending", "sorting")
LIMITS = ("sizes.flow", "sizes.transfers")

_plain_nanoseconds_spent = 0.0
_kernels_in_use: set[tuple[str, ...]] = set()  # For their jobs, NumPy has no advantage.


def is_small(X: Matrix) -> bool:
    return X.shape[0] <= MOST_SMALL_ROWS and X.shape[0] * X.shape[1] <= MOST_SMALL_CELLS


def plain_serves(
    nanoseconds: float, foreseen: float = 0.0, kernels: tuple[str, ...] = SMALL_FIT
) -> bool:
    """Whether NumPy should do this much more work; if so, it is counted as done.

    It serves until it has taken about as long as loading the kernels would; or for small jobs, as
    compiling them would, if they are not in the cache.
    """
    global _plain_nanoseconds_spent  # noqa: PLW0603
    if kernels in _kernels_in_use:
        return False
    job, loading = nanoseconds + foreseen, costs.LOADING_KERNELS.call
    if job > loading:
        return False
    if cpu.kernels_are_loaded or _plain_nanoseconds_spent + job > loading:
        from truemeans.cpu.jit import ahead

        if ahead.are_ready(kernels) or _plain_nanoseconds_spent > costs.COMPILING_KERNELS.call:
            cpu.expect(*kernels, *SMALL_FIT)
            _kernels_in_use.add(kernels)
            return False
    _plain_nanoseconds_spent += nanoseconds
    return True


def expect_screen(d: int, k: int) -> None:
    may_look = d >= NARROWEST_FOR_LOOKS and k >= FEWEST_CENTERS_FOR_LOOKS
    cpu.expect(*SCREEN, *(LOOKS if may_look else ()), "team.board", "magnitudes", "shortlists")


def expect_search(X: Matrix, k: int) -> None:
    """Even for sparse rows, it takes many small steps on the dense centres."""
    if is_dense(X) and k in USUAL_FOR_SWAPS and X.shape[1] <= WIDEST_FOR_SWAPS:
        cpu.expect("search.swaps")
    cpu.expect(*SEARCH, "exact.distances")
    _kernels_in_use.add(SMALL_FIT)


def expect_priced_trials(X: Matrix, k: int) -> None:
    cpu.expect("sizes.trials")
    expect_fit(X, k, has_limits=True)


def expect_fit(X: Matrix, k: int, has_limits: bool = False) -> None:
    if not is_dense(X):
        cpu.expect(*SPARSE, *SUMS)
        return
    if has_limits:
        cpu.expect(*LIMITS)
    elif X.shape[1] <= WIDEST_FOR_BOXES and not is_small(X):
        cpu.expect(*BOXES)
    elif not is_small(X):
        expect_screen(X.shape[1], k)
        cpu.expect("screen.bounds")
    cpu.expect(*DENSE, *SUMS)
    _kernels_in_use.add(SMALL_FIT)
