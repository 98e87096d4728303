"""The page that `--report` writes. It holds its own picture, and runs no script."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

import numpy as np

from truemeans.api.result import Result
from truemeans.core.types import Array
from truemeans.pictures import canvas
from truemeans.pictures.plots import plot_clusters
from truemeans.tables.explaining import summary
from truemeans.tables.explaining.printable import printable
from truemeans.tables.preparing import scaling
from truemeans.tables.preparing.features import Features
from truemeans.tables.reading.table import counted, rows_at

MOST_CLUSTERS = 100
MOST_COLUMNS = 30
LONGEST_CELL = 120
TRAITS, EXAMPLES = 5, 3
LEAST_TRAIT = 0.25  # In standard deviations.
RED, BLUE = "214,96,77", "67,147,195"
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(name: str, features: Features, result: Result, distances: Array) -> str:
    k = len(result.centers)
    title = f"{counted(k, 'cluster')} in {name}"
    picture = io.BytesIO()
    canvas.save(plot_clusters(features.X, result), picture, "png")
    largest = np.sort(np.argsort(-result.sizes, kind="stable")[:MOST_CLUSTERS])
    profile = _Profile(features, result, distances, largest[result.sizes[largest] > 0].tolist())
    style = resources.files(__package__).joinpath("report.css").read_text()
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{_text(title)}</title>
<style>{style}</style>
<h1>{_text(title)}</h1>
<p class="lead">The clusters explain {result.score:.0%} of the variance.</p>
{"".join(f'<p class="warning">{_text(warning)}</p>' for warning in features.warnings)}
<img alt="The rows, coloured by cluster"
 src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">
<h2>The clusters at a glance</h2>
<p>Each cluster's mean: red above the mean of all rows, blue below it.
{f"Only the {MOST_CLUSTERS} largest are shown." if k > MOST_CLUSTERS else ""}</p>
{profile.overview()}
{"".join(map(profile.section, profile.clusters))}
<h2>What was clustered</h2>
<ul>{"".join(f"<li>{_text(line)}" for line in summary.account(name, features))}</ul>
</html>
"""


def _text(text: str) -> str:
    return escape(printable(text))


def _cell(text: str, tag: str = "td") -> str:
    shown = text if len(text) <= LONGEST_CELL else text[:LONGEST_CELL] + "…"
    return f"<{tag}><bdi>{_text(shown)}</bdi></{tag}>"


def _table(heads: Sequence[str], rows: Iterable[str]) -> str:
    head = "".join(_cell(name, "th") for name in heads)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="wide"><table><tr>{head}</tr>{body}</table></div>'


class _Profile:
    def __init__(
        self, features: Features, result: Result, distances: Array, clusters: list[int]
    ) -> None:
        self.features, self.result, self.distances, self.clusters = (
            features,
            result,
            distances,
            clusters,
        )
        X, weights = features.X, features.weights
        self.colours = [
            "#" + bytes(row).hex()
            for row in (255 * canvas.colours(len(result.centers))).astype(np.uint8)
        ]
        order = np.argsort(result.labels, kind="stable")
        members = np.split(order, np.cumsum(result.sizes)[:-1])
        overall = scaling.spreads_of(X, weights)
        # Under cosine, a centre is a direction and not the mean of the cells.
        means = np.array([overall.means, *result.centers])
        if result.metric == "cosine":
            for cluster in clusters:
                own = (
                    None
                    if weights is None or not weights[members[cluster]].any()
                    else weights[members[cluster]]
                )
                means[cluster + 1] = scaling.spreads_of(X[members[cluster]], own).means
        self.deviations = (means[1:] - overall.means) / overall.scale
        means = means if result.shift is None else means * result.scale + result.shift
        self.overall, *self.means = zip(*map(summary.rounded, means.T), strict=True)
        self.ranked = {}
        for cluster in clusters:
            ids = members[cluster][np.argsort(distances[members[cluster]], kind="stable")]
            self.ranked[cluster] = ids[:EXAMPLES], ids[EXAMPLES:][::-1][:EXAMPLES]
        self.places = np.flatnonzero(features.is_used)
        wanted = np.concatenate([ids for pair in self.ranked.values() for ids in pair])
        self.rows = rows_at(features.table, self.places[wanted])

    def _badge(self, cluster: int) -> str:
        return f'<span class="dot" style="background:{self.colours[cluster]}"></span>'

    def overview(self) -> str:
        telling = np.sort(
            np.argsort(-self.deviations[self.clusters].std(axis=0), kind="stable")[:MOST_COLUMNS]
        )

        def shaded(cluster: int, column: int) -> str:
            deviation = self.deviations[cluster, column]
            hue, depth = RED if deviation > 0 else BLUE, min(0.75, abs(deviation) / 2.5)
            return (
                f'<td style="background:rgba({hue},{depth:.2f})">{self.means[cluster][column]}</td>'
            )

        rows = [
            f'<th><a href="#cluster-{cluster}">{self._badge(cluster)}{cluster}</a></th>'
            f"<td>{self.result.sizes[cluster]:,}</td>"
            + "".join(shaded(cluster, column) for column in telling)
            for cluster in self.clusters
        ]
        everyone = "".join(f"<td>{self.overall[column]}</td>" for column in telling)
        rows.append(f"<th>all</th><td>{len(self.features.X):,}</td>{everyone}")
        names = self.features.names
        return _table(["cluster", "rows", *(names[column] for column in telling)], rows)

    def section(self, cluster: int) -> str:
        size, deviations, names = (
            self.result.sizes[cluster],
            self.deviations[cluster],
            self.features.names,
        )
        traits = [
            f"<li><b>{'High' if deviations[column] > 0 else 'Low'}"
            f" <bdi>{_text(names[column])}</bdi></b>: {self.means[cluster][column]} against"
            f" {self.overall[column]} overall ({deviations[column]:+.1f} standard deviations)"
            for column in np.argsort(-abs(deviations), kind="stable")[:TRAITS]
            if abs(deviations[column]) >= LEAST_TRAIT
        ]
        table = self.features.table
        rows = [
            f"<th>{kind}</th><td>{line}</td><td>{self.distances[row]:.3g}</td>"
            + "".join(map(_cell, cells[:MOST_COLUMNS]))
            for kind, ids in zip(("typical", "unusual"), self.ranked[cluster], strict=True)
            for row in ids
            for line, cells in [self.rows[self.places[row]]]
        ]
        return (
            f'<h2 id="cluster-{cluster}">{self._badge(cluster)}Cluster {cluster}'
            f" <small>{counted(size, 'row')}, {size / len(self.features.X):.0%}</small></h2>"
            f"<ul>{''.join(traits) or '<li>Close to the overall mean in every column.'}</ul>"
            f"{_table(['', table.unit, 'distance', *table.names[:MOST_COLUMNS]], rows)}\n"
        )
