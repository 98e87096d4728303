"""What `fit_table` returns."""

import contextlib
import functools
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from truemeans.api.stability import stability_of
from truemeans.backends.local.backend import LocalBackend
from truemeans.core.choices import PHOTOS
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.io.formats.files import replacing
from truemeans.io.formats.outputs import check_apart, write_npy
from truemeans.tables.explaining import means, summary
from truemeans.tables.model import TableModel
from truemeans.tables.preparing.features import Features
from truemeans.tables.preparing.recipe import EARTH_RADIUS, TINY
from truemeans.tables.reading.opening import STANDARD_INPUT
from truemeans.tables.writing import rows as writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from truemeans.tables.explaining.profile import Profile


@dataclass(frozen=True, eq=False, kw_only=True)
class TableResult(TableModel):
    """A table's clusters, numbered from the largest. Print it for the recipe and the centres.

    Attributes:
        labels: For each row of the table, its cluster, or -1 for none.
        table: The table with `cluster`, `distance` and, if any row had gaps, `filled`.
        profile: A frame of what sets each cluster apart, in every column, the most telling first.
        stability: For each cluster, from 0 to 1, how well it comes back when rows are resampled.
        centers_in_units, sizes, inertia, score, recipe: As in `TableModel`.
    """

    sizes: Array
    features: Features = field(repr=False)
    used_labels: Array = field(repr=False)  # Of the rows that were clustered.
    steps: list[Array] = field(default_factory=list, repr=False)  # Lloyd's, if they were kept.
    earlier: TableModel | None = field(default=None, repr=False)  # If it was only applied.
    values: Array | None = field(default=None, repr=False)  # Then the rows before the recipe.
    refit: dict[str, Any] = field(default_factory=dict, repr=False)  # Options, for `stability`.

    @property
    def converged(self) -> bool:
        return self.stopped_by in ("unchanged", "tol")

    @functools.cached_property
    def labels(self) -> Array:
        return writing.with_gaps(self.used_labels, self.features.is_used)

    @functools.cached_property
    def distances(self) -> Array:
        """Of the rows that were clustered, in the recipe's units."""
        backend = LocalBackend(self.features.X, None, self.metric, Resources())
        chords = backend.own_distances(self.centers, self.used_labels)
        if self.recipe.is_in_km and len(self.recipe.treatments) == 2:
            # Along the ground to the place above the centre, which lies inside the Earth.
            lengths = np.maximum(np.linalg.norm(self.centers, axis=1, keepdims=True), TINY)
            chords = backend.own_distances(
                self.centers * (EARTH_RADIUS / lengths), self.used_labels
            )
            return 2 * EARTH_RADIUS * np.arcsin(np.minimum(1, chords / (2 * EARTH_RADIUS)))
        return chords

    @functools.cached_property
    def own_means(self) -> Array:
        """Of rows that a model was applied to."""
        assert self.values is not None
        return means.own_means(self, self.values, self.used_labels, self.features.weights)

    @functools.cached_property
    def table(self) -> Any:
        return writing.as_frame(self.features, self.used_labels, self.distances)

    @functools.cached_property
    def stability(self) -> Array:
        features, k = self.features, len(self.centers)
        return stability_of(
            features.X, features.weights, self.used_labels, k, metric=self.metric, **self.refit
        )

    @property
    def known_stability(self) -> Array | None:
        return vars(self).get("stability")

    @functools.cached_property
    def description(self) -> "Profile":
        from truemeans.tables.explaining.profile import Profile

        return Profile(self)

    @property
    def profile(self) -> Any:
        frame = self.description.as_frame()
        if hasattr(self.features.table.frame, "iloc"):
            return sys.modules["pandas"].DataFrame(frame.to_dict(as_series=False))
        return frame

    def write(self, path: "str | os.PathLike[str]") -> None:
        """Write `table` as .csv, .tsv, .xlsx or .parquet; the labels as .npy; or a photograph."""
        features, suffix = self.features, Path(path).suffix.lower()
        if path != STANDARD_INPUT:
            check_apart(path, "the output", features.table.path)
        if suffix in PHOTOS and features.table.photo is None:
            raise ValueError(f"-o {path}: rows can be written as .csv, .tsv, .xlsx or .parquet")
        with contextlib.nullcontext(sys.stdout.buffer) if path == "-" else replacing(path) as file:
            if suffix == ".npy":
                write_npy(file, self.labels)
            elif suffix in PHOTOS and features.table.photo is not None:
                from truemeans.tables.writing.photo import write_photo

                write_photo(
                    file, PHOTOS[suffix], features.table.photo, summary.palette(self), self.labels
                )
            else:
                writing.write(file, suffix, features, self.used_labels, self.distances)
            file.flush()

    def save(self, path: "str | os.PathLike[str]") -> None:
        """Write the model, with its recipe, for `truemeans.load`."""
        check_apart(path, "the model", self.features.table.path)
        super().save(path)

    def report(self, path: "str | os.PathLike[str]") -> None:
        """Write one page of HTML that describes each cluster."""
        from truemeans.tables.explaining import report

        check_apart(path, "the report", self.features.table.path)
        with replacing(path) as file:
            file.write(report.page(self).encode())

    def plot(self, path: "str | os.PathLike[str] | None" = None) -> "Figure":
        """The rows by cluster: up to two columns in their own units, and places as on a map."""
        from truemeans.pictures.plots import draw_clusters

        return draw_clusters(self._view(), self.used_labels, self.centers, path)

    def plot_steps(self, path: "str | os.PathLike[str] | None" = None) -> "Figure":
        """The start and each of Lloyd's iterations, after a fit with `keep_steps=True`."""
        from truemeans.pictures.plots import plot_steps

        names = self.recipe.feature_names()
        return plot_steps(self.features.X, self.steps, path, metric=self.metric, columns=names)

    def _view(self) -> Any:
        from truemeans.pictures.view import MOST_DOTS, View

        recipe = self.recipe
        view = View(
            self.features.X, self.used_labels, MOST_DOTS, self.metric, recipe.feature_names()
        )
        kinds = [each.kind for each in recipe.treatments]
        if self.metric == "cosine" or not (
            kinds in (["number"], ["number"] * 2) or "latitude" in kinds
        ):
            return view
        starts = {
            each.kind: (each.name, span.start) for each, span in reversed(list(recipe.spans()))
        }
        shown = (
            [starts["longitude"], starts["latitude"]]
            if "latitude" in kinds
            else list(zip(recipe.names, range(2), strict=False))
        )
        names, places = [name for name, _ in shown], [place for _, place in shown]
        logs = [each.offset is not None for each in recipe.treatments if each.name in names]
        view.show_columns(
            lambda rows: recipe.undo(rows)[:, places], names, logs, "latitude" in kinds
        )
        return view

    def __str__(self) -> str:
        return "\n".join(summary.lines_for(self))

    def _repr_html_(self) -> str:
        from truemeans.tables.explaining import report

        return report.for_a_notebook(self)
