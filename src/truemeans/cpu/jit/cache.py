"""Compiled kernels on disk. This uses Numba's internals, and `kernels` can do without it.

Numba's own cache ignores a folder that it cannot write to, as in many a container. And its shared
index can pair a key with the wrong code when two processes save at once.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from truemeans.cpu.jit.target import HOST, PORTABLE_HOST, Target

DIGEST_BYTES = hashlib.sha256().digest_size
THIS_PROCESSOR = HOST._replace(cpu=HOST.cpu or binding.get_host_cpu_name())
FOLDER = Path(numba.config.CACHE_DIR or Path(__file__).with_name("__pycache__"), "truemeans")
USERS_FOLDER = Path(user_cache_dir("numba", False), "truemeans")  # If the first is read-only.
_reduce, _rebuild = CompileResult._reduce, CompileResult._rebuild


@functools.cache
def writable_folder() -> Path | None:
    for folder in (FOLDER, USERS_FOLDER):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


class KernelCache(NullCache):  # type: ignore[misc]
    """One kernel's. It has a file for each target."""

    def __init__(self, name: str, sources_digest: str) -> None:
        versions = (numba.__version__, sys.implementation.cache_tag)
        self.name, self.key = name, (sources_digest, numba.config.BOUNDSCHECK, versions)

    def _file_name(self, target: Target) -> str:
        digest = hashlib.sha256(repr((self.key, target)).encode()).hexdigest()
        return f"{self.name}.{digest[:24]}.nbc"

    def content(self) -> bytes | None:
        """A damaged file counts as none, so that the kernel is compiled again."""
        for folder in (FOLDER, writable_folder() or FOLDER):
            for target in (THIS_PROCESSOR, PORTABLE_HOST):
                with contextlib.suppress(OSError):
                    stored = (folder / self._file_name(target)).read_bytes()
                    if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
                        return stored[DIGEST_BYTES:]
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        return _rebuild(context, *pickle.loads(content)) if (content := self.content()) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if folder := writable_folder():
            content, path = dumps(_reduce(compiled)), folder / self._file_name(THIS_PROCESSOR)
            # A full disk must not fail the fit. A file that is half written has the wrong digest.
            with contextlib.suppress(OSError):
                path.write_bytes(hashlib.sha256(content).digest() + content)
