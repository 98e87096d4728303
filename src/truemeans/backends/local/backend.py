"""The back end for arrays, frames and files."""

from typing import Any

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.base import Query, ResidentBackend, refuse
from truemeans.backends.cosine import NO_ZERO_ROWS
from truemeans.backends.local import planner, waiting
from truemeans.backends.local.rows import LocalRows
from truemeans.core import limits, paging, scratch
from truemeans.core.resources import CELLS_THAT_SURELY_FIT
from truemeans.core.types import Array, Stored, is_dense
from truemeans.io import inputs
from truemeans.io.formats import arrays

BYTES_PER_SPARSE_COLUMN, BYTES_FOR_LABELS = 64, 8
MOST_CELLS_MADE_DENSE = waiting.MOST_SMALL_CELLS  # NumPy can then serve, with no kernel.


def _no_answers(query: Query) -> tuple[Array, Array]:
    shape = (0,) if query.top is None else (0, query.top)
    return np.empty(shape, np.int32), np.empty(shape)


class LocalBackend(ResidentBackend):
    _matrix: Stored | None = None

    def matrix(self) -> Stored:
        if self._matrix is None:
            X, memory = self.given, self.resources.memory
            if memory is not None and (arrays.is_stored(X) or paging.is_mapped(X)):
                self.hold(paging.kept_within(memory))
            self._matrix = stored = inputs.as_rows(X, memory=memory)
            self._is_sparse = not is_dense(stored)
            if self._is_sparse and stored.shape[0] * stored.shape[1] <= MOST_CELLS_MADE_DENSE:
                self._matrix = stored[:].toarray()  # type: ignore[union-attr]
        return self._matrix

    def shape(self) -> tuple[int, ...]:
        return self.matrix().shape

    def check_options(self, labels_file: Any = None, checkpoint: Any = None, **sizes: Any) -> None:
        if any(size is not None for size in sizes.values()) and self.shape() and self._is_sparse:
            refuse("on sparse input", "pass a dense array", **sizes)

    def _bytes_for_rows(self) -> int:
        n, d = (X := self.matrix()).shape
        if not is_dense(X):
            return BYTES_PER_SPARSE_COLUMN * d + BYTES_FOR_LABELS * n
        return 0 if X.size <= CELLS_THAT_SURELY_FIT or paging.is_mapped(X) else BYTES_FOR_LABELS * n

    def rows(self) -> LocalRows:
        X = self.matrix()
        weights = inputs.as_weights(self.given_weights, X.shape[0])
        rows = LocalRows.for_metric(self.metric, X, weights, self.resources)
        if rows.is_cosine:
            cosine.check_some_weight(rows.weights)
        return rows

    host_rows = rows

    def assign(self, centers: Any, query: Query) -> tuple[Array, Array]:
        X, memory = self.given, self.resources.memory
        is_array = isinstance(X, np.ndarray) and X.ndim > 0
        if not (memory is not None if is_array else arrays.is_stored(X)):
            labels, squares = self.nearest(self.matrix(), centers, query)
            return labels, np.sqrt(squares, out=squares) if query.measure else squares
        self.hold(paging.kept_within(memory))
        all_labels, distances = scratch.spool_within(memory), scratch.spool_within(memory)
        for spool, empty in zip((all_labels, distances), _no_answers(query), strict=True):
            spool.append(empty)
        whole = arrays.whole_file(X)
        for block in inputs.row_blocks(X if whole is None else whole, "X", memory):
            with limits.rows_counted_from(all_labels.count):
                labels, squares = self.nearest(block, centers, query)
            all_labels.append(labels)
            distances.append(np.sqrt(squares if query.measure else squares[:0]))
        return all_labels.array(), distances.array()

    def nearest(self, X: Stored, centers: Any, query: Query) -> tuple[Array, Array]:
        """The labels of a block of rows, and perhaps their squared distances."""
        centers, zeros = inputs.as_stored_centers(centers, "centers", X.shape[1]), NO_ZERO_ROWS
        (measure, top, prices), resources = query, self.resources
        is_simple = self.metric == "euclidean" and top is None and prices is None
        if not is_simple or (found := planner.nearest_for_few(X, centers)) is None:
            query.check(len(centers))
            centers = self.known_centers(centers, "centers", X.shape[1])
            if not X.shape[0]:
                return _no_answers(query)
            rows, zeros = cosine.unit_rows(X, resources) if self.metric == "cosine" else (X, zeros)
            if prices is not None:
                return planner.nearest_at_prices(rows, centers, prices, resources), np.empty(0)
            if top is None:
                found = planner.nearest(rows, centers, resources, measure)
            else:
                found = planner.several_nearest(rows, centers, top, resources, measure)
        if found.largest < limits.SMALLEST_SCALE:
            limits.check_scale(max(found.largest, limits.largest_magnitude(centers)))
        if zeros is NO_ZERO_ROWS:
            return found.labels, found.squares
        return zeros.label(found.labels), zeros.overwrite(found.squares)

    def labels_and_inertia(self, centers: Array) -> tuple[Array, float]:
        labels, squares = self.nearest(self.matrix(), centers, Query(measure=True))
        weights = inputs.as_weights(self.given_weights, len(labels))
        return labels, float((squares if weights is None else squares * weights).sum())

    def inertia(self, centers: Array) -> float:
        return self.labels_and_inertia(centers)[1]

    def own_distances(self, centers: Array, labels: Array) -> Array:
        """To the centres that the rows are labelled with, which under size limits may be far."""
        rows = LocalRows.for_metric(self.metric, self.matrix(), None, self.resources)
        squares = rows.zero_rows.overwrite(rows.own_squares(centers, labels))
        for block in paging.blocks(len(squares), squares):
            np.sqrt(squares[block], out=squares[block])
        return squares

    def distance_table(self, centers: Array, dtype: type) -> Array:
        rows = LocalRows.for_metric(self.metric, self.matrix(), None, self.resources)
        centers = self.known_centers(centers, "centers", rows.d)
        table = planner.distance_table(rows.X, centers, dtype, self.resources)
        return rows.zero_rows.overwrite(table, 1)
