"""The three kinds of compiled function: kernels, tasks and their inline helpers.

Each kernel and task has one signature, which its annotations give.
"""

import contextlib
import ctypes
import functools
import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, cast

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from truemeans import cpu
from truemeans.core.types import Array, Span
from truemeans.cpu.jit.intrinsics import recorder
from truemeans.cpu.jit.signatures import annotations_of, numba_type, suits

# Kernels allocate nothing, so they do without Numba's reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
try:
    from truemeans.cpu.jit import cache, pipeline

    _inline, _OPTIONS["pipeline_class"] = pipeline.inline, pipeline.Compiler
    HAS_INTERNALS = True
except (ImportError, AttributeError):  # A later Numba has moved what they use.
    _inline, HAS_INTERNALS = register_jitable(forceinline=True, **_OPTIONS), False

WORDS_FOR_AN_ARRAY = 5  # And two for each dimension.
TASK_FUNCTION = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)

checks_arguments = bool(numba.config.BOUNDSCHECK)
registry: "dict[str, Compiled]" = {}


@functools.cache
def _sources_digest() -> str:
    """Numba watches only a kernel's own file, but kernels inline code from all over `cpu/`."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def can_be_shared() -> bool:
    """Whether another process can tell which kernels this one has compiled."""
    return HAS_INTERNALS and cache.writable_folder() is not None


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, at no cost. Its Python form stays as `plain`."""
    helper = _inline(function)
    helper.plain = function  # type: ignore[attr-defined]
    return cast(Function, helper)


class Compiled:
    """A function that is compiled, or read from the cache, when it is first needed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"{function.__module__}.{function.__name__}"
        registry[self.name] = self

    @functools.cached_property
    def parameters(self) -> tuple[Any, ...]:
        return tuple(map(numba_type, annotations_of(self.function)))

    def outermost(self, digest: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """What Python calls, and its signature. Numba's own cache sees `digest` in the closure."""
        raise NotImplementedError

    @functools.cached_property
    def dispatcher(self) -> Any:
        function, self.signature = self.outermost(_sources_digest())
        function.__qualname__ = self.name.removeprefix("truemeans.cpu.")
        dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
        if HAS_INTERNALS:
            dispatcher._cache = cache.KernelCache(function.__qualname__, _sources_digest())
        else:
            with contextlib.suppress(RuntimeError):  # No folder is writable.
                dispatcher.enable_caching()
        return dispatcher

    def is_ready(self) -> bool:
        """Whether it is known to need no compiling."""
        is_loaded = bool(self.dispatcher.signatures)
        return is_loaded or (HAS_INTERNALS and self.dispatcher._cache.content() is not None)

    def load(self) -> Any:
        collects = gc.isenabled()
        gc.disable()  # Compiling makes so many objects that collecting would take a tenth longer.
        try:
            return self.dispatcher.compile(self.signature)
        finally:
            if collects:
                gc.enable()

    @functools.cached_property
    def entry(self) -> Callable[..., Any]:
        """It skips Numba's look at the arguments' types, which takes longer than a small sweep."""
        if not self.is_ready():
            from truemeans.cpu.jit import ahead

            ahead.announce()
            ahead.compile_together(list(cpu.expected))
        return self.load()  # type: ignore[no-any-return]

    def check(self, arguments: tuple[Any, ...]) -> None:
        kinds = self.parameters[len(self.parameters) - len(arguments) :]
        for value, kind in zip(arguments, kinds, strict=True):
            if not suits(value, kind):
                raise TypeError(f"{self.name} takes {kind}, not {numba.typeof(value)}")


class Kernel[**P, T](Compiled):
    """Called from Python, it runs on the caller's thread and without the GIL."""

    def __init__(self, function: Callable[P, T]) -> None:
        super().__init__(function)

    def outermost(self, digest: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        body, version = inline(self.function), int(digest[:15], 16)

        def call(arguments: Any) -> Any:
            _ = version
            return body(*arguments)

        return call, (types.BaseTuple.from_types(self.parameters),)

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> T:
        if checks_arguments:
            self.check(arguments)
        return self.entry(arguments)  # type: ignore[no-any-return]


class Task(int):
    """A kernel with its arguments, for any thread to run on any span. It is a record's address."""

    record: Array
    arguments: tuple[Any, ...]  # The record does not keep them alive.

    def run(self, worker: int, span: Span) -> None:
        _function_at(self.record.item(0))(self, worker, *span)


_function_at = functools.cache(TASK_FUNCTION)


class TaskKernel[**P](Compiled):
    """A function of `(worker, span, ...)`. Calling it with the other arguments gives a `Task`."""

    def __init__(self, function: Callable[Concatenate[int, Span, P], None]) -> None:
        super().__init__(function)

    def outermost(self, digest: str) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        write_record, version = recorder(inline(self.function)), int(digest[:15], 16)

        def bind(record: Any, arguments: Any) -> Any:
            _ = version
            return write_record(record, arguments)

        return bind, (types.int64[::1], types.BaseTuple.from_types(self.parameters[2:]))

    @functools.cached_property
    def words(self) -> int:
        return sum(map(_words_for, self.parameters))

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> Task:
        if checks_arguments:
            self.check(arguments)
        record = np.empty(self.words, np.int64)
        bound = Task(self.entry(record, arguments))
        bound.record, bound.arguments = record, arguments
        return bound


def _words_for(kind: Any) -> int:
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words_for, kind))
    return WORDS_FOR_AN_ARRAY + 2 * kind.ndim if isinstance(kind, types.Array) else 1


kernel, task = Kernel, TaskKernel
