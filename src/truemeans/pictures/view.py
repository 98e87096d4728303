"""A sample of the rows, laid out on a plane."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from truemeans.backends import cosine
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.cpu.blocks import dense_rows
from truemeans.io import inputs
from truemeans.io.display import within_half_a_turn
from truemeans.pictures.canvas import colours, label

MOST_DOTS, MOST_CELLS = 30_000, 2**23
LABEL_SIZE = 19  # In points.
TINY_SHARE = 1e-9
LEAST_FROM_A_CLUSTER = 30
MOST_NUMBERED = 40
POWER_STEPS = 12


class View:
    values_of: Callable[[Array], Array] | None = None
    logs: Sequence[bool] = ()
    is_map = False

    def __init__(
        self,
        X: Any,
        labels: Array | None,
        most_rows: int,
        metric: str,
        columns: Sequence[str] | None,
    ) -> None:
        """With `labels`, even the smallest cluster is in the sample."""
        names = inputs.column_names(X) if columns is None else list(columns)
        X = inputs.as_rows(X)
        if names is not None and len(names) == 1:  # One column of vectors.
            names = [names[0]] * X.shape[1]
        (self.n, d), random = X.shape, np.random.default_rng(0)
        if labels is not None and len(labels) != self.n:
            raise ValueError(f"X has {self.n} rows, but the result has {len(labels)} labels")
        self.names = (
            [f"column {i + 1}" for i in range(d)] if names is None else list(map(label, names))
        )
        if len(self.names) != d:
            raise ValueError(f"X has {d} columns, but {len(self.names)} are named")
        chances = np.full(1, max(100, min(most_rows, MOST_CELLS // d)) / self.n)
        if labels is not None:
            sizes = np.maximum(1, np.bincount(labels))
            floor = min(LEAST_FROM_A_CLUSTER, chances[0] * self.n / len(sizes))
            chances = np.maximum(chances, floor / sizes)[labels]
        # In random order, so that no cluster is drawn over the others.
        self.ids = random.permutation(np.flatnonzero(random.random(self.n) < chances))
        self.rows = dense_rows(X, self.ids)
        self.is_cosine = metric == "cosine"
        if self.is_cosine:
            self.rows = cosine.unit_rows(self.rows, Resources())[0][:]
        self.origin, self.axes, self.titles = np.zeros(d), np.eye(d, min(d, 2)), self.names[:2]
        if d > 2:
            self._find_principal_axes(random)
        self.points = self.placed(self.rows)
        if d == 1:
            self.points[:, 1] = random.uniform(-1, 1, len(self.ids))

    def _find_principal_axes(self, random: np.random.Generator) -> None:
        self.origin = self.rows.mean(axis=0)
        centred = self.rows - self.origin
        centred /= np.abs(centred).max() or 1
        basis = random.normal(size=(centred.shape[1], min(10, centred.shape[1])))
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
        projected = centred @ basis
        variances, turn = np.linalg.eigh(projected.T @ projected)
        axes, total = basis @ turn[:, :-3:-1], np.square(centred).sum() or 1
        strongest = np.abs(axes).argmax(axis=0)
        self.axes = axes * np.sign(axes[strongest, [0, 1]])
        self.titles = [
            f"principal component {i + 1}: {abs(variances[-1 - i]) / total:.0%} of the variance"
            + (f"\nled by {self.names[strongest[i]]}" if len(set(self.names)) > 1 else "")
            for i in range(2)
        ]

    def show_columns(
        self, values_of: Callable[[Array], Array], names: list[str], logs: list[bool], is_map: bool
    ) -> None:
        """Show one or two values of each row, in place of the row's own cells."""
        self.names = self.titles = list(map(label, names))
        self.values_of, self.logs, self.is_map = values_of, logs, is_map
        east = np.radians(values_of(self.rows)[:, 0])
        self.meridian = float(np.degrees(np.arctan2(np.sin(east).mean(), np.cos(east).mean())))
        self.points[:, : len(names)] = self.placed(self.rows)[:, : len(names)]

    def placed(self, rows: Array) -> Array:
        values = (
            (rows - self.origin) @ self.axes if self.values_of is None else self.values_of(rows)
        )
        points = np.zeros((len(rows), 2))
        points[:, : values.shape[1]] = values
        if self.is_map:  # So that places on both sides of the 180th meridian stay together.
            points[:, 0] = within_half_a_turn(points[:, 0], self.meridian)
        return points

    def set_scales(self, axes: Axes) -> None:
        for is_logged, cells, set_scale in zip(
            self.logs, self.points.T, (axes.set_xscale, axes.set_yscale), strict=False
        ):
            if is_logged and (cells > TINY_SHARE * cells.max()).all():
                set_scale("log")
            elif is_logged:
                set_scale(
                    "symlog",
                    linthresh=float(np.quantile(cells[cells > TINY_SHARE * cells.max()], 0.05)),
                )
        for axis, is_logged in zip((axes.xaxis, axes.yaxis), self.logs, strict=False):
            if is_logged:  # Matplotlib's own labels are TeX, which is switched off.
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
        if self.is_map:
            axes.set_aspect(1 / max(0.1, np.cos(np.radians(self.points[:, 1].mean()))), "datalim")
            axes.xaxis.set_major_formatter(lambda east, _: f"{(east + 180) % 360 - 180:g}")

    def draw(self, axes: Axes, labels: Array, centers: Array, zoom: float = 1.0) -> None:
        k, count = len(centers), len(self.points)
        axes.scatter(
            self.points[:, 0],
            self.points[:, 1],
            c=colours(k)[labels],
            s=zoom * np.clip(9000 / count, 2.5, 36),
            alpha=0.8 if count < 3000 else 0.55,
            linewidths=0,
            rasterized=count > 2000,
        )
        places, halo = self.placed(centers), [withStroke(linewidth=3, foreground="white")]
        if self.is_cosine and zoom == 1:  # A centre of length one lies outside its rows.
            sizes = np.bincount(labels, minlength=k)[:, None]
            sums = np.column_stack([np.bincount(labels, each, k) for each in self.points.T])
            places = np.where(sizes > 0, sums / np.maximum(sizes, 1), places)
        if k > MOST_NUMBERED or zoom < 1:
            size = 10 if k > MOST_NUMBERED else 60
            axes.scatter(
                places[:, 0],
                places[:, 1],
                c="black",
                marker="X",
                s=size,
                edgecolors="white",
                linewidths=size / 80,
            )
        else:
            axes.update_datalim(places)
            axes.autoscale_view()
            style: dict[str, Any] = {
                "ha": "center",
                "va": "center",
                "weight": "bold",
                "size": 13,
                "path_effects": halo,
            }
            for number, (place, offset) in enumerate(
                zip(places, _apart(axes, places), strict=True)
            ):
                line = {"arrowstyle": "-", "linewidth": 0.6, "shrinkB": 0} if offset.any() else None
                axes.annotate(
                    str(number),
                    place,
                    tuple(offset),
                    textcoords="offset points",
                    arrowprops=line,
                    **style,
                )
        if len(self.names) == 1:
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)


def _apart(axes: Axes, places: Array) -> list[Array]:
    """For each label, the least offset in points at which it covers none of those before it."""
    axes.apply_aspect()
    spots = axes.transData.transform(places) * 72 / axes.figure.dpi
    turns = np.arange(200) * 2.4  # The golden angle fills a spiral evenly.
    spiral = (
        LABEL_SIZE
        / 2
        * np.sqrt(np.arange(200))[:, None]
        * np.column_stack([np.cos(turns), np.sin(turns)])
    )
    offsets: list[Array] = []
    for number, spot in enumerate(spots):
        taken = spots[:number] + np.reshape(offsets, (number, 2))
        is_free = (np.abs(spot + spiral[:, None] - taken).max(axis=2) >= LABEL_SIZE).all(axis=1)
        offsets.append(spiral[is_free.argmax()])
    return offsets
