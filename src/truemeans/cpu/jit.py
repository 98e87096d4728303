"""All compilation policy: options, the target's features, and the cache on disk."""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import (
    caching,
    codegen,
    compiler,
    compiler_machinery,
    config,
    lowering,
    typed_passes,
)
from numba.extending import register_jitable

from truemeans import cpu

if config.DISABLE_JIT:
    raise RuntimeError("truemeans's kernels cannot run uncompiled: unset NUMBA_DISABLE_JIT")
cpu.kernels_are_loaded = True
DIGEST_BYTES = hashlib.sha256().digest_size

Function = TypeVar("Function", bound=Callable[..., Any])

# Conversions inside kernels. An unsigned index skips the check for a negative one.
as_int = cast(Callable[[Any], int], np.int64)
as_index = cast(Callable[[Any], int], np.uint32)

_features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FEATURES = frozenset(name[1:] for name in _features.split(",") if name.startswith("+"))
# The vectors of 16 float32 that a kernel can accumulate in registers.
ACCUMULATORS = 8 if "avx512bw" in FEATURES else 4


class _LowerAsWritten(lowering.Lower):  # type: ignore[misc]
    """Kernels are vectorised by hand. Unrolling their short loops slows them, and the compiler."""

    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "truemeans_lowering"
    lowering_class = _LowerAsWritten


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        for i, (step, description) in enumerate(pipeline.passes):
            if step is typed_passes.NativeLowering:
                pipeline.passes[i] = (_Lowering, description)
        pipeline.finalize()
        return [pipeline]


# Kernels allocate nothing, so they do without Numba's reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "pipeline_class": _Compiler}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to be called from Python without the GIL."""
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher._cache = _KernelCache(function)
    dispatcher._compiler.compile = _announced(dispatcher._compiler.compile)
    return cast(Function, dispatcher)


def frequent(function: Function) -> Function:
    """A kernel that runs in every sweep, however small.

    Finding the types of named tuples takes Numba longer than such a sweep, so that is done once.
    Only the dtype of the first argument's `cells` may vary, or else whether the last argument is
    None. Bounds checking verifies that.
    """
    dispatcher: Any = kernel(function)
    entries: dict[Any, Any] = {}

    def entry_for(arguments: tuple[Any, ...]) -> Any:
        return dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments)))

    def call(*arguments: Any) -> Any:
        key = arguments[0].cells.dtype if hasattr(arguments[0], "cells") else arguments[-1] is None
        if (entry := entries.get(key)) is None:
            entry = entries[key] = entry_for(arguments)
        if is_checking and entry != entry_for(arguments):
            raise TypeError(f"{function.__name__} was called with other types than before")
        return entry(*arguments)

    is_checking = config.BOUNDSCHECK
    return cast(Function, call)


def inline(function: Function) -> Function:
    """Make `function` callable from kernels, at no cost."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def _announced(compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def announce_and_compile(*arguments: Any) -> Any:
        _announce()
        return compile_kernel(*arguments)

    return announce_and_compile


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("truemeans: compiling kernels for this processor (a few seconds)", file=sys.stderr)


@functools.cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _FilePerKey(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Numba's shared index can pair a key with the wrong code when two processes save at once."""

    def _file_name(self, key: str) -> str:
        return f"{self._index_name[:-4]}.{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"

    def save(self, key: str, data: Any) -> None:
        content = self._dump(data)
        with self._open_for_write(self._data_path(self._file_name(key))) as file:
            file.write(hashlib.sha256(content).digest() + content)

    def load(self, key: str) -> Any:
        """None for a damaged file, so that the kernel is compiled again."""
        stored = Path(self._data_path(self._file_name(key))).read_bytes()
        digest, content = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
        return pickle.loads(content) if hashlib.sha256(content).digest() == digest else None


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _FilePerKey(self._cache_path, self._impl.filename_base, None)

    def _index_key(self, signature: Any, generator: Any) -> str:
        # Numba watches only the kernel's own file, but kernels inline code from the others. A test
        # makes sure that they use nothing from outside this folder.
        target = (generator.magic_tuple(), config.BOUNDSCHECK, numba.__version__)
        return repr((signature, target, _sources_digest()))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports its whole library, which loading does not need.
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk must not fail the fit.
            self._save_overload(signature, data)
