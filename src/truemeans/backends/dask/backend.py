"""The back end for Dask collections. Without a client, a fit runs in this process."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from truemeans.backends.base import LABELS_ONLY, Backend, Query, Rows, refuse
from truemeans.backends.dask import lazy
from truemeans.backends.local.backend import LocalBackend
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import client_for, is_dask_array

if TYPE_CHECKING:
    from truemeans.backends.dask.chunks import HeldChunks


def assign_chunk(
    chunk: Any, centers: Array, metric: str, resources: Resources, query: Query
) -> Array:
    """Labels; or if distances are wanted too, the columns of both."""
    with LocalBackend(chunk, None, metric, resources) as backend:
        labels, distances = backend.assign(centers, query)
    return np.column_stack([labels, distances]) if query.measure else labels


def _table_for_chunk(chunk: Any, centers: Array, metric: str, threads: int, dtype: type) -> Array:
    return LocalBackend(chunk, None, metric, Resources(threads)).distance_table(centers, dtype)


class DaskBackend(Backend):
    _loaded: "HeldChunks | LocalBackend | None" = None
    _rows: Rows | None = None

    def _load(self) -> "HeldChunks | LocalBackend":
        if self._loaded is None:
            X, weights = self.given, self.given_weights
            if (client := client_for(X)) is None:
                self._loaded = self.hold(LocalBackend(X, weights, self.metric, self.resources))
            else:
                from truemeans.backends.dask.chunks import on_workers

                self._loaded = self.hold(on_workers(X, weights, client))
        return self._loaded

    def shape(self) -> tuple[int, ...]:
        return self._load().shape()

    def check_options(self, labels_file: Any = None, checkpoint: Any = None, **sizes: Any) -> None:
        refuse("with Dask input", "store the labels with Dask", labels_file=labels_file)
        if client_for(self.given) is not None:
            refuse("on a Dask cluster", "pass a dense array", **sizes)
        elif any(size is not None for size in sizes.values()):
            self._load().check_options(**sizes)  # type: ignore[union-attr]

    def rows(self) -> Rows:
        if isinstance(loaded := self._load(), LocalBackend):
            return loaded.rows()
        from truemeans.backends.dask.rows import DaskRows

        self._rows = self._rows or DaskRows(loaded, self.metric, self.resources)
        return self._rows

    def wrap(self, centers: Array, labels: Any, sizes: Array) -> tuple[Any, Any, Any]:
        if isinstance(loaded := self._load(), LocalBackend):
            return centers, lazy.chunked_like(self.given, labels), sizes
        # By rule 6 the labels follow from the centres, so the workers need keep nothing.
        label = self._assigner(centers, LABELS_ONLY)
        return (
            centers,
            lazy.for_each_chunk(self.given, label, np.int32, None, loaded.lengths),
            sizes,
        )

    def assign(self, centers: Any, query: Query) -> tuple[Any, Any]:
        X = self.given
        d = X.shape[1] if X.ndim == 2 else 1
        dtypes = [] if is_dask_array(X) else X.dtypes if X.ndim == 2 else [X.dtype]
        if any(each.kind not in "biuf" for each in dtypes) and np.ndim(centers) == 2:
            d = np.shape(centers)[1]  # A frame's column may hold vectors, so each chunk is checked.
        query.check(len(centers := inputs.as_centers(centers, "centers", d)))
        label = self._assigner(centers, query)
        if not query.measure:
            return lazy.for_each_chunk(X, label, np.int32, query.top), None
        both = lazy.for_each_chunk(X, label, float, 2 * (query.top or 1))
        labels, distances = (
            (0, 1) if query.top is None else (slice(query.top), slice(query.top, None))
        )
        return both[:, labels].astype(np.int32), both[:, distances]

    def distance_table(self, centers: Array, dtype: type) -> Any:
        given = {"metric": self.metric, "threads": self.resources.threads or 1, "dtype": dtype}
        measure = functools.partial(_table_for_chunk, centers=centers.copy(), **given)  # type: ignore[arg-type]
        return lazy.for_each_chunk(self.given, measure, dtype, len(centers))

    def _assigner(self, centers: Array, query: Query) -> Any:
        return functools.partial(
            assign_chunk,
            centers=centers.copy(),
            metric=self.metric,
            resources=self.resources._replace(threads=self.resources.threads or 1),
            query=query,
        )
