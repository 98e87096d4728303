"""A sample of the rows, laid out on a plane."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from truemeans.backends import cosine
from truemeans.core.blocks import dense_rows
from truemeans.core.resources import Resources
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.pictures.canvas import colours, label

MOST_CELLS = 2**23
LEAST_FROM_A_CLUSTER = 30
MOST_NUMBERED = 40
POWER_STEPS = 12


class View:
    def __init__(
        self,
        X: Any,
        labels: Array | None,
        most_rows: int,
        metric: str,
        columns: Sequence[str] | None,
    ) -> None:
        """With `labels`, even the smallest cluster is in the sample."""
        names = getattr(X, "columns", None) if columns is None else columns
        X = inputs.as_rows(X)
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
        if metric == "cosine":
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
            f"principal component {i + 1}: {abs(variances[-1 - i]) / total:.0%} of the variance,"
            f" led by {self.names[strongest[i]]}"
            for i in range(2)
        ]

    def use_units(self, shift: Array, scale: Array) -> None:
        """Show one or two standardised columns as they were."""
        if len(shift) <= 2:
            self.origin, self.axes = -shift / scale, np.diag(scale)
            self.points[:, : len(shift)] = self.placed(self.rows)[:, : len(shift)]

    def placed(self, rows: Array) -> Array:
        points = np.zeros((len(rows), 2))
        points[:, : self.axes.shape[1]] = (rows - self.origin) @ self.axes
        return points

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
            for number, (x, y) in enumerate(places):
                axes.text(
                    x,
                    y,
                    str(number),
                    ha="center",
                    va="center",
                    weight="bold",
                    size=13,
                    path_effects=halo,
                )
        if len(self.names) == 1:
            axes.set_yticks([])
            axes.spines["left"].set_visible(False)
