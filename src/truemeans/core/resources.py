"""The threads and the memory that a job gets."""

from typing import NamedTuple

from truemeans.core import cores, costs, machine, paging
from truemeans.core.types import Matrix, is_dense

LEAST_DEFAULT_MEMORY = 512 * 10**6
# Smaller jobs do not ask how much memory is free.
CELLS_THAT_SURELY_FIT = 2**18
LEAST_WORK_FOR_THREADS = 60_000  # In nanoseconds for a pass.


def stored_bytes(X: Matrix) -> int:
    return X.nbytes if is_dense(X) else X.data.nbytes + X.indices.nbytes


class Resources(NamedTuple):
    """None stands for the default, which is looked up only when a job is large enough to care."""

    threads: int | None = None
    memory: int | None = None

    def threads_for(self, X: Matrix, k: int) -> int:
        if costs.ANY_PASS.of(1, X.size, k) < LEAST_WORK_FOR_THREADS:
            return 1
        return self.threads or cores.usable_threads()

    def memory_for(self, X: Matrix) -> int:
        if self.memory is not None:
            return self.memory
        wanted = max(LEAST_DEFAULT_MEMORY, stored_bytes(X))
        if X.size < CELLS_THAT_SURELY_FIT:
            return wanted
        return min(wanted, machine.free_memory() * 3 // 4)

    def budget_for(self, X: Matrix) -> paging.Budget:
        """For arrays that may go to scratch files. A file's own pages need room too."""
        return paging.Budget(self.memory_for(X) // (3 if paging.is_mapped(X) else 1))

    def settled(self, X: Matrix) -> "Resources":
        """With the defaults filled in, for a job that will make many datasets."""
        return Resources(self.threads or cores.usable_threads(), self.memory_for(X))
