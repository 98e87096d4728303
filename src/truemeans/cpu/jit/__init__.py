"""All compilation policy: the target, signatures, the compiler's options, and the cache on disk."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from truemeans import cpu
from truemeans.cpu.jit.intrinsics import invoke, own
from truemeans.cpu.jit.kernels import Task, inline, kernel, task
from truemeans.cpu.jit.target import ACCUMULATORS, FEATURES, HAS_VNNI

__all__ = [
    "ACCUMULATORS",
    "FEATURES",
    "HAS_VNNI",
    "Task",
    "as_index",
    "as_int",
    "inline",
    "invoke",
    "kernel",
    "own",
    "task",
]

if numba.config.DISABLE_JIT:
    raise RuntimeError("truemeans's kernels cannot run uncompiled: unset NUMBA_DISABLE_JIT")
cpu.kernels_are_loaded = True

# Conversions inside kernels. An unsigned index skips the check for a negative one.
as_int = cast(Callable[[Any], int], np.int64)
as_index = cast(Callable[[Any], int], np.uint32)
