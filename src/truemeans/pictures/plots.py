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
from truemeans.api.result import Result
from truemeans.io import inputs
from truemeans.pictures.canvas import colours, drawing
from truemeans.pictures.view import View

if TYPE_CHECKING:
    from truemeans.api.choose_k import Choice

MOST_DOTS, MOST_DOTS_IN_A_PANEL = 30_000, 3000
MOST_IN_A_LEGEND = 20
MOST_PANELS = 36


def plot_clusters(
    X: Any,
    result: Result,
    path: "str | os.PathLike[str] | None" = None,
    *,
    columns: Sequence[str] | None = None,
) -> Figure:
    """The rows that `result` was fitted to, by cluster: on principal components beyond two columns.

    Large data is sampled. `columns` names the columns, by default as a data frame does.
    """
    labels, centers = (np.asarray(inputs.on_host(each)) for each in (result.labels, result.centers))
    view, k = (
        View(X, labels, MOST_DOTS, result.metric, columns or result.columns),
        len(result.centers),
    )
    if result.shift is not None and result.scale is not None:
        view.use_units(result.shift, result.scale)
    with drawing(9, 6.2 if len(view.titles) == 2 else 3.5, path) as figure:
        axes = figure.subplots()
        view.draw(axes, labels[view.ids], centers)
        shown = f"; {len(view.ids):,} are drawn" if len(view.ids) < view.n else ""
        axes.set_title(f"{k:,} cluster{'s' if k > 1 else ''} of {view.n:,} rows{shown}", loc="left")
        axes.set(**dict(zip(("xlabel", "ylabel"), view.titles, strict=False)))
        if k <= MOST_IN_A_LEGEND:
            marks = [Line2D([], [], marker="o", linestyle="", color=each) for each in colours(k)]
            entries = [f"{number}: {size:,}" for number, size in enumerate(result.sizes.tolist())]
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
    with drawing(max(7, 3 * across), 2.6 * down + 0.9, path) as figure:
        panels = figure.subplots(down, across, squeeze=False).ravel()
        everything = np.concatenate([view.points, *tracks])
        low, high = everything.min(axis=0), everything.max(axis=0)
        margin = 0.05 * np.where(high > low, high - low, 1)
        for axes, step in zip(panels, shown, strict=False):
            axes.plot(*tracks[: step + 1].transpose(2, 0, 1), color="black", linewidth=0.8)
            view.draw(
                axes, assign(view.rows, centers[step], metric=metric), centers[step], zoom=0.5
            )
            axes.set(
                xticks=[],
                yticks=[],
                xlim=(low[0] - margin[0], high[0] + margin[0]),
                ylim=(low[1] - margin[1], high[1] + margin[1]),
            )
            axes.set_title(f"iteration {step}" if step else "start", loc="left", size=10)
        for axes in panels[len(shown) :]:
            axes.remove()
        figure.supxlabel(
            "\n".join(
                f"{way}: {title}" for way, title in zip(("across", "up"), view.titles, strict=False)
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
    with drawing(10, 4, path) as figure:
        for axes, (title, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
            axes.plot(choice.ks, values, marker="o", markersize=4)
            axes.set(xlabel="k", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            for k in choice.candidates:
                axes.axvline(k, color="grey", linestyle="--" if k == choice.k else ":", zorder=0)
        figure.suptitle(
            f"Suggested k: {choice.k}" if choice.has_clusters else "The data shows no clusters"
        )
    return figure
