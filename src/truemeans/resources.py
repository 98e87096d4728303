"""The threads and the memory that a job gets."""

from typing import NamedTuple

from truemeans import limits, machine, paging
from truemeans.cpu import threads
from truemeans.matrices import is_dense
from truemeans.protocols import Matrix

LEAST_DEFAULT_MEMORY = 512 * 10**6
# Smaller jobs do not ask how much memory is free.
CELLS_THAT_SURELY_FIT = 2**18
# The least for each cell of the centres, by measurement.
BYTES_FOR_LLOYD, BYTES_WITHOUT_LLOYD, BYTES_FOR_SEEDING = 36, 16, 8
BYTES_PER_SPARSE_COLUMN, BYTES_FOR_LABELS = 64, 8


class Resources(NamedTuple):
    threads: int | None = None
    memory: int | None = None


def thread_count_for(resources: Resources, X: Matrix, k: int) -> int:
    if X.size * (k + 16) < threads.WORTH_A_THREAD * 20:
        return 1
    return resources.threads or machine.usable_threads()


def budget_for(resources: Resources, X: Matrix) -> int:
    if resources.memory is not None:
        return resources.memory
    wanted = max(
        LEAST_DEFAULT_MEMORY, X.nbytes if is_dense(X) else X.data.nbytes + X.indices.nbytes
    )
    return wanted if X.size < CELLS_THAT_SURELY_FIT else min(wanted, machine.free_memory() * 3 // 4)


def settled(resources: Resources, X: Matrix) -> Resources:
    """With the defaults filled in, for a job that will make many datasets."""
    return Resources(resources.threads or machine.usable_threads(), budget_for(resources, X))


def check_room_for_fit(X: Matrix, k: int, cell_bytes: int = BYTES_FOR_LLOYD) -> None:
    """For what no budget can shrink: the centres with their sums, and the labels."""
    limits.check_cluster_count(k)
    (n, d), is_sparse = X.shape, hasattr(X, "nnz")
    needed = cell_bytes * k * d + is_sparse * BYTES_PER_SPARSE_COLUMN * d
    if is_sparse or (is_dense(X) and X.size > CELLS_THAT_SURELY_FIT and not paging.is_mapped(X)):
        needed += BYTES_FOR_LABELS * n
    if needed > machine.BYTES_THAT_SURELY_FIT:
        what = f"a fit of {n:,} rows to {k:,} centres of {d:,} columns"
        machine.check_room(needed, what, "use a smaller k or fewer columns, or rows in a file")
