"""The public plots. Each returns its figure, and saves it if `path` ends in .png or .svg."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from truemeans.api.assign import assign
from truemeans.core.types import Array
from truemeans.io import inputs
from truemeans.pictures.canvas import colours, drawing
from truemeans.pictures.view import MOST_DOTS, View

if TYPE_CHECKING:
    from truemeans.api.choose_k import Choice

MOST_DOTS_IN_A_PANEL = 3000
MOST_COORDINATES_SHOWN = 20  # Of centres, in a panel.
MOST_IN_A_LEGEND = 20
MOST_PANELS = 36


def plot_clusters(
    X: Any,
    result: Any,
    path: "str | os.PathLike[str] | None" = None,
    *,
    columns: Sequence[str] | None = None,
) -> Figure:
    """The rows that `result` was fitted to, by cluster: on principal components beyond two columns.

    `result` may also be a fitted estimator. Large data is sampled.
    `columns` names the columns, by default as a data frame does.
    """
    if hasattr(result, "features"):  # A table's result knows its rows, and their recipe.
        return result.plot(path)  # type: ignore[no-any-return]
    is_estimator = hasattr(result, "cluster_centers_")
    if not hasattr(result, "labels_" if is_estimator else "labels"):
        raise ValueError(f"this {type(result).__name__} has no labels: pass the result of a fit")
    found = (
        (result.labels_, result.cluster_centers_)
        if is_estimator
        else (result.labels, result.centers)
    )
    labels, centers = (
        np.asarray(inputs.on_host(each), dtype)
        for each, dtype in zip(found, (np.intp, float), strict=True)
    )
    known = getattr(result, "feature_names_in_" if is_estimator else "columns", None)
    if known is not None and inputs.column_names(X) is not None:
        X = inputs.selected(X, list(known))[0]
    names = (
        known
        if columns is None and known is not None and len(known) in (1, centers.shape[1])
        else columns
    )
    view = View(X, labels, MOST_DOTS, getattr(result, "metric", "euclidean"), names)
    return draw_clusters(view, labels, centers, path)


def draw_clusters(
    view: View, labels: Array, centers: Array, path: "str | os.PathLike[str] | None"
) -> Figure:
    k = len(centers)
    with drawing(9, 6.2 if len(view.titles) == 2 else 3.5, path) as figure:
        axes = figure.subplots()
        view.set_scales(axes)
        view.draw(axes, labels[view.ids], centers)
        shown = f"; {len(view.ids):,} are drawn" if len(view.ids) < view.n else ""
        axes.set_title(f"{k:,} cluster{'s' if k > 1 else ''} of {view.n:,} rows{shown}", loc="left")
        axes.set(**dict(zip(("xlabel", "ylabel"), view.titles, strict=False)))
        if k <= MOST_IN_A_LEGEND:
            marks = [Line2D([], [], marker="o", linestyle="", color=each) for each in colours(k)]
            entries = [
                f"{number}: {size:,}"
                for number, size in enumerate(np.bincount(labels, minlength=k))
            ]
            figure.legend(
                marks, entries, loc="outside right upper", title="cluster: rows", frameon=False
            )
    return figure


def plot_steps(
    X: Any,
    steps: Sequence[Any],
    path: "str | os.PathLike[str] | None" = None,
    *,
    metric: str = "euclidean",
    columns: Sequence[str] | None = None,
) -> Figure:
    """A panel for each of `steps`: the starting centres, and those after each iteration.

    Rows take the colour of their nearest centre, and lines show where the centres came from.
    """
    if not len(steps):
        raise ValueError("steps must hold at least the starting centres")
    view = View(X, None, MOST_DOTS_IN_A_PANEL, metric, columns)
    centers = [inputs.as_centers(step, "steps", view.rows.shape[1]) for step in steps]
    tracks = np.array([view.placed(step) for step in centers])
    shown = _spread_out(len(steps))
    across = min(len(shown), max(3, math.ceil(math.sqrt(len(shown)))))
    down = -(-len(shown) // across)
    height = 2.7 + (0.15 * len(centers[0]) if len(centers[0]) <= MOST_COORDINATES_SHOWN else 0)
    with drawing(max(7, 3 * across), height * down + 0.9, path) as figure:
        panels = figure.subplots(down, across, squeeze=False).ravel()
        everything = np.concatenate([view.points, *tracks])
        low, high = everything.min(axis=0), everything.max(axis=0)
        margin = 0.05 * np.where(high > low, high - low, 1)
        # Five digits that tell the points apart, however far they are from the origin.
        spread, size = float(np.ptp(view.rows, axis=0).max()), float(np.abs(centers).max())
        digits = 5 + (min(10, int(math.log10(size / spread) + 1)) if size > spread > 0 else 0)
        for axes, step in zip(panels, shown, strict=False):
            axes.plot(*tracks[: step + 1].transpose(2, 0, 1), color="black", linewidth=0.8)
            view.draw(
                axes, assign(view.rows, centers[step], metric=metric), centers[step], zoom=0.5
            )
            axes.set(
                xlim=(low[0] - margin[0], high[0] + margin[0]),
                ylim=(low[1] - margin[1], high[1] + margin[1]),
            )
            axes.tick_params(labelsize=7)
            if len(centers[step]) <= MOST_COORDINATES_SHOWN and centers[step].shape[1] <= 3:
                cells = (
                    ", ".join(f"{cell:z.{digits}g}" for cell in each) for each in centers[step]
                )
                axes.set_xlabel(
                    "\n".join(f"centre {i}: ({each})" for i, each in enumerate(cells)), size=8
                )
            axes.set_title(f"iteration {step}" if step else "start", loc="left", size=10)
        for axes in panels[len(shown) :]:
            axes.remove()
        figure.supxlabel(
            "\n".join(
                f"{way}: {', '.join(title.splitlines())}"
                for way, title in zip(("across", "up"), view.titles, strict=False)
            ),
            size=9,
        )
    return figure


def _spread_out(count: int) -> list[int]:
    """All steps; or of too many, the early ones, in which most happens, and some of the rest."""
    if count <= MOST_PANELS:
        return list(range(count))
    early = MOST_PANELS // 2
    return [*range(early), *np.linspace(early, count - 1, early).round().astype(int).tolist()]


def plot_choice(choice: "Choice", path: "str | os.PathLike[str] | None" = None) -> Figure:
    """The inertia and the silhouette for each k, with the candidates marked."""
    curves = {
        "inertia (look for a bend)": choice.inertias,
        "silhouette (higher is better)": choice.silhouettes,
    }
    if choice.stabilities is not None:
        curves["stability of the weakest cluster"] = choice.stabilities
    with drawing(4.5 * len(curves), 4, path) as figure:
        for axes, (title, values) in zip(
            figure.subplots(1, len(curves)), curves.items(), strict=True
        ):
            axes.plot(choice.ks, values, marker="o", markersize=4)
            axes.set(xlabel="k", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            for k in choice.candidates:
                axes.axvline(k, color="grey", linestyle="--" if k == choice.k else ":", zorder=0)
        figure.suptitle(
            f"Suggested k: {choice.k}" if choice.has_clusters else "The data shows no clusters"
        )
    return figure
