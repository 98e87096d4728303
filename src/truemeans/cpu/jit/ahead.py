"""Compiles many kernels at once. Numba uses one thread, so other processes help, by the cache."""

import contextlib
import functools
import gc
import importlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from truemeans.core import cores
from truemeans.cpu.jit.kernels import Compiled, can_be_shared, registry
from truemeans.cpu.jit.target import Target
from truemeans.io.display import someone_is_watching

NOTICE = "truemeans: compiling for this processor, once. `truemeans compile` does it ahead."
MOST_HELPERS, KERNELS_FOR_A_HELPER = 7, 2
SECONDS_BETWEEN_LOOKS = 0.02
PACKAGE = Path(__file__).parents[1]


@functools.cache
def announce() -> None:
    if someone_is_watching():
        print(NOTICE, file=sys.stderr, flush=True)


def all_modules() -> list[str]:
    paths = sorted(PACKAGE.rglob("[!_]*.py"), key=lambda path: -path.stat().st_size)
    return [".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in paths]


def kernels_of(modules: Iterable[str]) -> list[Compiled]:
    loaded = [importlib.import_module(f"truemeans.cpu.{name}").__name__ for name in modules]
    return [
        each
        for name in loaded
        for each in list(registry.values())
        if each.function.__module__ == name
    ]


def are_ready(modules: Iterable[str]) -> bool:
    return all(each.is_ready() for each in kernels_of(modules))


def _compile_unclaimed(kernels: Sequence[Compiled], claims: Path) -> None:
    for kernel in kernels:
        with contextlib.suppress(FileExistsError):
            (claims / kernel.name).touch(exist_ok=False)
            kernel.load()


def help_with(claims: str, *modules: str) -> None:
    """What a helper runs."""
    gc.disable()
    _compile_unclaimed([each for each in kernels_of(modules) if not each.is_ready()], Path(claims))


@contextlib.contextmanager
def _helpers(
    count: int, modules: Sequence[str], target: Target | None = None
) -> Iterator[tuple[Path, "list[subprocess.Popen[bytes]]"]]:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "OPENBLAS_NUM_THREADS": "1",
    }
    if target:
        environment |= {"NUMBA_CPU_NAME": target.cpu, "NUMBA_CPU_FEATURES": target.features}
    script = f"import sys, {__name__} as ahead; ahead.help_with(*sys.argv[1:])"
    with (
        tempfile.TemporaryDirectory(prefix="truemeans-") as claims,
        contextlib.ExitStack() as stack,
    ):
        command = [sys.executable, "-P", "-c", script, claims, *modules]
        quiet = subprocess.DEVNULL
        started = []
        for _ in range(count):
            helper = subprocess.Popen(
                command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet
            )
            started.append(stack.enter_context(helper))
            stack.callback(helper.kill)
        yield Path(claims), started


def compile_together(modules: Sequence[str]) -> None:
    """Whatever goes wrong here, a kernel is still compiled when it is needed."""
    missing = [each for each in kernels_of(modules) if not each.is_ready()]
    count = min(cores.usable_threads() - 1, len(missing) // KERNELS_FOR_A_HELPER, MOST_HELPERS)
    # In a frozen or embedding program, the executable is that program.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if not count or not is_python or not can_be_shared():
        return
    with contextlib.suppress(OSError), _helpers(count, modules) as (claims, helpers):
        _compile_unclaimed(missing, claims)
        while any(helper.poll() is None for helper in helpers):
            if all(each.is_ready() for each in missing):
                break
            time.sleep(SECONDS_BETWEEN_LOOKS)


def compile_all(target: Target | None = None) -> None:
    """For this processor, or else for all of a kind."""
    if target is None:
        compile_together(all_modules())
        for kernel in kernels_of(all_modules()):
            kernel.load()
        return
    with _helpers(min(cores.usable_threads(), MOST_HELPERS), all_modules(), target) as (_, helpers):
        if any(helper.wait() for helper in helpers):
            raise RuntimeError(f"compiling for {target.features} failed")
