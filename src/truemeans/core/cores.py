"""The cores that this process may use."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterator
from typing import Any

# These limit BLAS alone, so they say nothing about us.
BLAS_SETTINGS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")
MOST_BLAS_THREADS = 64  # OpenBLAS stops there by itself.

_blas_lock = functools.cache(threading.Lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_lock.cache_clear)


@functools.cache
def _counts(_affinity: int) -> tuple[int, int]:
    import joblib
    import psutil

    allowed = int(joblib.cpu_count())
    return allowed, min(allowed, psutil.cpu_count(logical=False) or allowed)


def allowed_and_physical() -> tuple[int, int]:
    """The processors that affinity and quotas allow; and no more than there are real cores."""
    return _counts(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@functools.lru_cache(maxsize=1)
def _pools(_modules: int) -> tuple[Any, Any]:
    """Those of OpenMP and of BLAS. They are looked for again after any import."""
    from threadpoolctl import ThreadpoolController

    loaded = ThreadpoolController()
    return loaded.select(user_api="openmp"), loaded.select(user_api="blas")


def _limit_of_other_pools() -> int:
    """What `threadpoolctl.threadpool_limits` has set, or 0.

    As for scikit-learn, OpenMP's limit is ours. Where no OpenMP is loaded, only BLAS shows it.
    """
    openmp, blas = _pools(len(sys.modules))
    if openmp.lib_controllers:
        return max(pool.num_threads or 0 for pool in openmp.lib_controllers)
    if any(name in os.environ for name in BLAS_SETTINGS):
        return 0
    with _blas_lock():
        limit = max((pool.num_threads or 0 for pool in blas.lib_controllers), default=0)
    return limit if limit < MOST_BLAS_THREADS else 0


def usable_threads() -> int:
    """The physical cores that are allowed, capped by OMP_NUM_THREADS and by threadpoolctl."""
    cores = allowed_and_physical()[1]
    cap = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    caps = (int(cap) if cap.isdecimal() else 0, _limit_of_other_pools())
    return min(cores, *(each or cores for each in caps))


@contextlib.contextmanager
def blas_on_one_thread() -> Iterator[None]:
    """BLAS's own threads would go on spinning afterwards, on the cores that ours need."""
    with _blas_lock(), _pools(len(sys.modules))[1].limit(limits=1):
        yield
