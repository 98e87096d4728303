"""The page that describes each cluster. It holds its own picture, and runs no script."""

import base64
import io
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from truemeans.io.display import NO_TEX, cell, html_table, markup
from truemeans.pictures import canvas
from truemeans.tables.explaining import summary
from truemeans.tables.explaining.profile import Trait
from truemeans.tables.reading.table import counted

if TYPE_CHECKING:
    from truemeans.tables.result import TableResult

MOST_CLUSTERS, MOST_IN_A_NOTEBOOK = 100, 30
MOST_COLUMNS = 20
TRAITS, LONGEST_VALUE = 6, 60
RED, BLUE = "214,96,77", "67,147,195"
FULL_COLOUR_AT = 2.5  # In standard deviations.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(result: "TableResult") -> str:
    k, features = len(result.centers), result.features
    title = f"{counted(k, 'cluster')} in {Path(features.table.name).name}"
    picture, clusters = io.BytesIO(), _largest(result, MOST_CLUSTERS)
    canvas.save(result.plot(), picture, "png")
    style = resources.files(__package__).joinpath("report.css").read_text()
    hidden = len(result.description.traits) - MOST_COLUMNS
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{markup(title)}</title>
<style>{style}</style>
<h1>{markup(title)}</h1>
{"".join(f'<p class="lead">{markup(line)}</p>' for line in summary.verdicts(result))}
{"".join(f'<p class="warning">{markup(warning)}</p>' for warning in features.warnings)}
{_items(summary.account(features, result.recipe))}
<img alt="The rows, coloured by cluster"
 src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">
<h2>The clusters at a glance</h2>
<p>Each cluster's mean, or its most distinctive category: red above all rows, and blue below.
{_kind_of_means(result)}
The most telling columns come first, and those in italics were not clustered.
{f"There are {hidden:,} more columns." if hidden > 0 else ""}
{f"Only the {MOST_CLUSTERS} largest clusters are shown." if k > MOST_CLUSTERS else ""}</p>
{_overview(result, clusters)}
{"".join(_section(result, cluster) for cluster in clusters)}
</html>
"""


def _kind_of_means(result: "TableResult") -> str:
    logs, weights = result.recipe.has_logs, result.weight_column
    plain = "These are arithmetic means of the cells, so they differ from the centres. " * logs
    return plain + (f"Rows count by their <bdi>{markup(weights)}</bdi>." if weights else "")


def for_a_notebook(result: "TableResult") -> str:
    profile, (heads, *rows) = result.description, zip(*summary.counts(result), strict=True)

    def name(cluster: int) -> str:
        traits = [each.sentences[cluster] for each in profile.traits_of(cluster)[:3]]
        return "; ".join(filter(None, [", ".join(profile.words[cluster]), *traits]))

    clusters = _largest(result, MOST_IN_A_NOTEBOOK)
    table = html_table(
        [*heads, "what sets it apart"], ([*rows[each], name(each)] for each in clusters)
    )
    more = (
        [f"{len(rows) - len(clusters):,} smaller clusters are not shown."]
        if len(rows) > len(clusters)
        else []
    )
    above = summary.account(result.features, result.recipe)
    below = more + summary.verdicts(result)
    return f'<div class="{NO_TEX}">{_items(above)}{table}{_items(below)}</div>'


def _largest(result: "TableResult", count: int) -> list[int]:
    largest = np.sort(np.argsort(-result.sizes, kind="stable")[:count])
    return list(largest[result.sizes[largest] > 0].tolist())


def _items(lines: list[str]) -> str:
    return f"<ul>{''.join(f'<li><bdi>{markup(line)}</bdi>' for line in lines)}</ul>"


def _badge(result: "TableResult", cluster: int) -> str:
    colour = bytes((255 * canvas.colours(len(result.centers))[cluster]).astype(np.uint8)).hex()
    return f'<span class="dot" style="background:#{colour}"></span>'


def _overview(result: "TableResult", clusters: list[int]) -> str:
    profile, (heads, *counts) = result.description, zip(*summary.counts(result), strict=True)
    traits, has_words = profile.traits[:MOST_COLUMNS], any(profile.words)

    def shaded(trait: Trait, cluster: int) -> str:
        deviation = np.nan_to_num(trait.deviations[cluster])
        hue, depth = RED if deviation > 0 else BLUE, min(0.75, abs(deviation) / FULL_COLOUR_AT)
        slant = "" if trait.is_clustered else ";font-style:italic"
        text = f"<bdi>{markup(trait.values[cluster][:LONGEST_VALUE])}</bdi>"
        return f'<td style="background:rgba({hue},{depth:.2f}){slant}">{text}</td>'

    rows = [
        f'<th><a href="#cluster-{cluster}">{_badge(result, cluster)}{cluster}</a></th>'
        + "".join(map(cell, counts[cluster][1:]))
        + (cell(", ".join(profile.words[cluster][:5])) if has_words else "")
        + "".join(shaded(trait, cluster) for trait in traits)
        for cluster in clusters
    ]
    blanks = [""] * (len(heads) - 2 + has_words)
    overall = [trait.overall[0] if "%" not in trait.overall[0] else "" for trait in traits]
    rows.append("<th>all</th>" + "".join(map(cell, [len(result.features.X), *blanks, *overall])))
    return html_table(
        [*heads, *(["words"] if has_words else []), *(trait.column for trait in traits)], rows
    )


def _section(result: "TableResult", cluster: int) -> str:
    profile, size, features = result.description, result.sizes[cluster], result.features
    lines = [f"Words: {', '.join(profile.words[cluster])}"] if profile.words[cluster] else []
    lines += [trait.sentences[cluster] for trait in profile.traits_of(cluster)[:TRAITS]]
    facts = [counted(size, "row"), f"{size / len(features.X):.0%}"]
    if result.known_stability is not None:
        facts.append(f"stability {result.known_stability[cluster]:.2f}")
    quotes = "".join(
        f"<blockquote><bdi>{markup(' '.join(text.split())[:500])}</bdi></blockquote>"
        for text in profile.typical_texts(cluster)
    )
    rows = [
        f"<th>{kind}</th>" + "".join(map(cell, [line, f"{distance:.3g}", *cells]))
        for kind, line, distance, cells in profile.examples(cluster, MOST_COLUMNS)
    ]
    heads = ["", features.table.unit, "distance", *profile.names[:MOST_COLUMNS]]
    return (
        f'<h2 id="cluster-{cluster}">{_badge(result, cluster)}Cluster {cluster}'
        f" <small>{', '.join(facts)}</small></h2>"
        f"{_items(lines or ['Close to all the rows in every column.'])}"
        f"{quotes}{html_table(heads, rows)}\n"
    )
