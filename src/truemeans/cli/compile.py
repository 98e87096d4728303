"""`truemeans compile`: fill the cache of kernels ahead of the first fit."""

import argparse

from tqdm import tqdm

from truemeans.cpu.jit import ahead
from truemeans.cpu.jit.kernels import HAS_INTERNALS, can_be_shared
from truemeans.cpu.jit.target import PORTABLE_TARGETS
from truemeans.io.display import someone_is_watching


def run(options: argparse.Namespace) -> str:
    kernels = ahead.kernels_of(ahead.all_modules())
    if HAS_INTERNALS and not can_be_shared():
        raise RuntimeError("no cache can be written: set NUMBA_CACHE_DIR to a folder that can be")
    targets = PORTABLE_TARGETS if options.portable else [None]
    for target in tqdm(targets, "compiling", leave=False, disable=not someone_is_watching()):
        ahead.compile_all(target)
    if HAS_INTERNALS and not ahead.are_ready(ahead.all_modules()):
        raise RuntimeError("the kernels could not all be saved: is the disk full?")
    whom = f"any of {len(targets)} kinds of processor" if len(targets) > 1 else "this processor"
    return f"{len(kernels)} kernels are ready for {whom}."
