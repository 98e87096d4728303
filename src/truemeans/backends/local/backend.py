"""The back end for arrays, frames and files."""

from typing import Any

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.base import Backend, refuse
from truemeans.backends.local import planner
from truemeans.backends.local.rows import LocalRows
from truemeans.core import limits, paging, scratch
from truemeans.core.resources import CELLS_THAT_SURELY_FIT
from truemeans.core.types import Array, Stored, is_dense
from truemeans.io import inputs
from truemeans.io.formats import arrays

BYTES_PER_SPARSE_COLUMN, BYTES_FOR_LABELS = 64, 8


class LocalBackend(Backend):
    _matrix: Stored | None = None

    def matrix(self) -> Stored:
        if self._matrix is None:
            X, memory = self.given, self.resources.memory
            if memory is not None and (arrays.is_stored(X) or paging.is_mapped(X)):
                self.hold(paging.kept_within(memory))
            self._matrix = inputs.as_rows(X, memory=memory)
        return self._matrix

    def shape(self) -> tuple[int, ...]:
        return self.matrix().shape

    def check_options(self, min_size: Any = None, max_size: Any = None, **_: Any) -> None:
        if (min_size is not None or max_size is not None) and not is_dense(self.matrix()):
            refuse("on sparse input", "pass a dense array", min_size=min_size, max_size=max_size)

    def _bytes_for_rows(self) -> int:
        n, d = (X := self.matrix()).shape
        if not is_dense(X):
            return BYTES_PER_SPARSE_COLUMN * d + BYTES_FOR_LABELS * n
        return 0 if X.size <= CELLS_THAT_SURELY_FIT or paging.is_mapped(X) else BYTES_FOR_LABELS * n

    def rows(self) -> LocalRows:
        X = self.matrix()
        weights = inputs.as_weights(self.given_weights, X.shape[0])
        rows = LocalRows.under(self.metric, X, weights, self.resources)
        if rows.is_cosine:
            cosine.check_some_weight(rows.weights)
        return rows

    def assign(self, centers: Any, measure: bool) -> tuple[Array, Array]:
        X, memory = self.given, self.resources.memory
        is_array = isinstance(X, np.ndarray) and X.ndim > 0
        if not (memory is not None if is_array else arrays.is_stored(X)):
            labels, squares = self.nearest(self.matrix(), centers, measure)
            return labels, np.sqrt(squares, out=squares) if measure else squares
        self.hold(paging.kept_within(memory))
        all_labels, distances = scratch.spool_within(memory), scratch.spool_within(memory)
        all_labels.append(np.empty(0, np.int32))
        distances.append(np.empty(0))
        whole = arrays.whole_file(X)
        for block in inputs.row_blocks(X if whole is None else whole, "X", memory):
            with limits.rows_counted_from(all_labels.count):
                labels, squares = self.nearest(block, centers, measure)
            all_labels.append(labels)
            distances.append(np.sqrt(squares if measure else squares[:0]))
        return all_labels.array(), distances.array()

    def nearest(self, X: Stored, centers: Any, measure: bool) -> tuple[Array, Array]:
        """The labels of a block of rows, and if `measure` their squared distances."""
        centers = inputs.as_stored_centers(centers, "centers", X.shape[1])
        if self.metric == "cosine" or (found := planner.nearest_for_few(X, centers)) is None:
            centers = self.known_centers(centers, "centers", X.shape[1])
            if not X.shape[0]:
                return np.empty(0, np.int32), np.empty(0)
            if self.metric == "cosine":
                unit, zeros = cosine.unit_rows(X, self.resources)
                labels, squares, _ = planner.nearest(unit, centers, self.resources, measure)
                return zeros.settle(labels), zeros.settle(squares)
            found = planner.nearest(X, centers, self.resources, measure)
        if found.largest < limits.SMALLEST_SCALE:
            limits.check_scale(max(found.largest, limits.largest_magnitude(centers)))
        return found.labels, found.squares

    def labels_and_inertia(self, centers: Array) -> tuple[Array, float]:
        labels, squares = self.nearest(self.matrix(), centers, measure=True)
        weights = inputs.as_weights(self.given_weights, len(labels))
        return labels, float((squares if weights is None else squares * weights).sum())

    def inertia(self, centers: Array) -> float:
        return self.labels_and_inertia(centers)[1]

    def own_distances(self, centers: Array, labels: Array) -> Array:
        """To the centres that the rows are labelled with, which under size limits may be far."""
        rows = LocalRows.under(self.metric, self.matrix(), None, self.resources)
        squares = rows.zero_rows.settle(rows.own_squares(centers, labels))
        return np.sqrt(squares, out=squares)

    def distance_table(self, centers: Array, dtype: type) -> Array:
        rows = LocalRows.under(self.metric, self.matrix(), None, self.resources)
        centers = self.known_centers(centers, "centers", rows.d)
        table = planner.distance_table(rows.X, centers, dtype, self.resources)
        return rows.zero_rows.settle(table, 1)
