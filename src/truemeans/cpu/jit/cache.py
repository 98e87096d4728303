"""Compiled kernels on disk. This uses Numba's internals, and `kernels` can do without it."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching

from truemeans.cpu.jit.target import HOST, PORTABLE_HOST, Target

DIGEST_BYTES = hashlib.sha256().digest_size
THIS_PROCESSOR = HOST._replace(cpu=HOST.cpu or binding.get_host_cpu_name())


class _FilePerTarget(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Numba's shared index can pair a key with the wrong code when two processes save at once."""

    def _path(self, key: str, target: Target) -> Path:
        digest = hashlib.sha256(repr((key, target)).encode()).hexdigest()
        return Path(self._data_path(f"{self._index_name[:-4]}.{digest[:24]}.nbc"))

    def find(self, key: str) -> bytes | None:
        """A damaged file counts as none, so that the kernel is compiled again."""
        for target in (THIS_PROCESSOR, PORTABLE_HOST):
            with contextlib.suppress(OSError):
                stored = self._path(key, target).read_bytes()
                if hashlib.sha256(stored[DIGEST_BYTES:]).digest() == stored[:DIGEST_BYTES]:
                    return stored[DIGEST_BYTES:]
        return None

    def save(self, key: str, data: Any) -> None:
        content = self._dump(data)
        with self._open_for_write(str(self._path(key, THIS_PROCESSOR))) as file:
            file.write(hashlib.sha256(content).digest() + content)

    def load(self, key: str) -> Any:
        return pickle.loads(content) if (content := self.find(key)) else None


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], sources_digest: str) -> None:
        super().__init__(function)
        self._cache_file = _FilePerTarget(self._cache_path, self._impl.filename_base, None)
        self.key = repr((sources_digest, numba.config.BOUNDSCHECK, numba.__version__))

    def is_filled(self) -> bool:
        return self._cache_file.find(self.key) is not None

    def _index_key(self, *_: Any) -> str:
        return self.key

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports its whole library, which loading does not need.
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk must not fail the fit.
            self._save_overload(signature, data)
