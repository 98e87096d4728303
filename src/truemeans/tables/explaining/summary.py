"""What the commands print: for people, or as JSON."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.blocks import label_counts
from truemeans.io.display import printable
from truemeans.tables.explaining.typesetting import as_dates, as_degrees, narrower_way, rounded
from truemeans.tables.preparing.features import Features
from truemeans.tables.preparing.recipe import PLACE, Recipe, Treatment
from truemeans.tables.reading.table import counted, listed

if TYPE_CHECKING:
    from truemeans.tables.result import TableResult

MOST_NAMED, MOST_SHOWN, MOST_DESCRIBED = 50, 30, 100
LONGEST_EXAMPLE = 90
SHAKY = 0.6  # Below this stability, Hennig (2007) would not trust a cluster.


def account(features: Features, recipe: Recipe) -> list[str]:
    """Which rows and columns were used, why the others were not, and what was done to them."""
    table, used, rows = features.table, len(features.X), len(features.is_used)
    share = counted(rows, "row") if used == rows else f"{used:,} of {counted(rows, 'row')}"
    lines = [f"{table.name}: used {share} and {counted(len(features.used), 'column')}."]
    lines.append(f"Columns: {listed(features.names, MOST_NAMED)}")
    if features.left_out:
        reasons = [f"{column} ({reason})" for column, reason in features.left_out.items()]
        lines.append(f"Left out: {listed(reasons, MOST_NAMED)}")
    if table.header is None and table.array is None and table.frame is None:
        lines.append(f"No header was found, so the first {table.unit} is data.")
    return [printable(line) for line in [*lines, *features.notes, *in_words(recipe)]]


def in_words(recipe: Recipe) -> list[str]:
    def sentence(text: str, chosen: list[Treatment]) -> list[str]:
        is_all = len(chosen) == len(recipe.treatments) > 2
        return (
            [text.format("the columns" if is_all else listed([each.name for each in chosen]))]
            if chosen
            else []
        )

    def those(test: Any) -> list[Treatment]:
        return [each for each in recipe.treatments if test(each)]

    return [
        *sentence(
            "Took the logarithm of {}, so that ratios count; centres are geometric means.",
            those(lambda t: t.offset is not None),
        ),
        *sentence(
            "Treated {} as places on the Earth"
            + (", with distances in km." if recipe.is_in_km else "."),
            those(lambda t: t.kind in PLACE),
        ),
        *sentence(
            "Treated {} as categories; a centre shows the commonest.",
            those(lambda t: t.kind == "category"),
        ),
        *sentence(
            "Standardised {}, so that no unit outweighs the others; --no-standardize keeps their"
            " units.",
            those(lambda t: t.scale != 1),
        ),
        *sentence(
            "Moved the most extreme cells of {} inwards, so that they take no cluster.",
            those(lambda t: t.is_clipping),
        ),
    ]


def as_json(features: Features, recipe: Recipe, **more: Any) -> str:
    entries = {
        "columns": features.names,
        "left_out": features.left_out,
        "rows": len(features.is_used),
        "rows_used": len(features.X),
        "rows_filled": np.count_nonzero(features.filled),
        **more,
        "recipe": in_words(recipe),
        "notes": features.notes,
        "warnings": features.warnings,
    }
    return json.dumps(entries, allow_nan=False, default=lambda array: array.tolist())


def centers_for_json(result: "TableResult") -> Array:
    """In the file's units, with categories and dates as text."""
    centers = result.centers_in_units.astype(object)
    for each, span in result.recipe.spans():
        if each.kind in ("category", "date"):
            centers[:, span.start] = _shown(each, centers[:, span.start].astype(float))
    return centers


def palette(result: "TableResult") -> Array:
    features, colours = result.features, result.centers_in_units
    if result.metric == "cosine" or features.names != features.table.names:
        # Such centres are no colours, so each cluster gets the mean of its pixels.
        assert features.table.array is not None
        pixels, labels = features.table.array[features.is_used], result.used_labels
        sums = [np.bincount(labels, channel, len(colours)) for channel in pixels.T]
        colours = np.transpose(sums / np.maximum(1, result.sizes))
    return colours.round().clip(0, 255).astype(np.uint8)


def _shown(each: Treatment, values: Array) -> list[str]:
    if each.kind == "category":
        return [each.categories[int(code)] if np.isfinite(code) else "" for code in values]
    if each.kind in PLACE:
        return as_degrees(values)
    return as_dates(values) if each.kind == "date" else rounded(values)


def counts(result: "TableResult") -> list[list[str]]:
    """The columns that every table of clusters starts with, each under its heading."""

    def shares(sizes: Array) -> list[str]:
        return [f"{share:.1%}" for share in sizes / sizes.sum()]

    k, earlier, weights = len(result.sizes), result.earlier, result.features.weights
    columns = [
        ["cluster", *map(str, range(k))],
        ["rows", *map(str, result.sizes)],
        ["share", *shares(result.sizes)],
    ]
    if earlier is not None and earlier.sizes is not None:
        columns.append(["model's share", *shares(earlier.sizes)])
    if weights is not None:
        columns.append(["weight", *rounded(label_counts(result.used_labels, k, weights))])
    if result.known_stability is not None:
        columns.append(["stability", *(f"{each:.2f}" for each in result.known_stability)])
    if result.features.table.photo is not None:
        columns.append(["colour", *("#" + bytes(colour).hex() for colour in palette(result))])
    return columns


def _center_columns(result: "TableResult") -> tuple[list[list[str]], int]:
    """A wide table's most telling come first. Also gives how many are not shown."""
    spans = [(each, span.start) for each, span in result.recipe.spans() if each.kind != "vector"]
    if len(spans) > MOST_SHOWN:
        mean = result.sizes @ result.centers / result.sizes.sum()
        between = result.sizes @ np.square(result.centers - mean)
        starts = np.cumsum([0, *(each.features for each in result.recipe.treatments)])[:-1]
        telling = dict(zip(result.recipe.names, np.add.reduceat(between, starts), strict=True))
        spans.sort(key=lambda pair: -telling[pair[0].name])
    centers, columns = result.centers_in_units, []
    own = None if result.earlier is None or not spans else result.own_means
    for each, place in spans[:MOST_SHOWN]:
        if own is None:
            columns.append([each.name, *_shown(each, centers[:, place])])
        else:
            both = _shown(each, np.concatenate([own[:, place], centers[:, place]]))
            pairs = zip(both[: len(own)], both[len(own) :], strict=True)
            columns.append([each.name, *(f"{new} ({old})" for new, old in pairs)])
    return columns, max(0, len(spans) - MOST_SHOWN)


def verdicts(result: "TableResult") -> list[str]:
    lines = []
    if result.earlier is None:
        lines.append(
            f"Score: {result.score:.4f}, the share of the variance that the clusters explain."
        )
        if not result.converged:
            lines.append(
                f"The centres were still moving after {counted(result.n_iter or 0, 'iteration')}."
            )
    if (stability := result.known_stability) is not None:
        shaky = listed([str(cluster) for cluster in np.flatnonzero(stability < SHAKY)])
        verdict = f"; below {SHAKY}, do not rely on it (cluster {shaky})." if shaky else "."
        lines.append(
            f"Stability: how well a cluster comes back from resampled rows, from 0 to 1{verdict}"
        )
    return lines


def lines_for(result: "TableResult") -> list[str]:
    columns, more = _center_columns(result)
    lines = [*account(result.features, result.recipe), "", *narrower_way(counts(result) + columns)]
    if result.earlier is not None and columns:
        kind = ", geometric where logged" if result.recipe.has_logs else ""
        lines.append(
            f"Each value is these rows' own mean{kind}, with the model's centre in brackets."
        )
    if more:
        lines.append(f"These are the most telling columns; --json gives the other {more:,}.")
    if any(each.kind == "vector" for each in result.recipe.treatments):
        lines += _topics(result)
    return [*lines, "", *verdicts(result)] if verdicts(result) else lines


def _topics(result: "TableResult") -> list[str]:
    profile, lines = result.description, [""]
    for cluster in range(min(len(result.sizes), MOST_DESCRIBED)):
        traits = [each.sentences[cluster] for each in profile.traits_of(cluster)[:2]]
        name, texts = (
            ", ".join(profile.words[cluster]) or "; ".join(traits),
            profile.typical_texts(cluster)[:1],
        )
        if name or texts:
            lines.append(f"{cluster}: {name}".rstrip())
        for text in texts:
            shown = " ".join(text.split())
            lines.append(
                f'   "{shown[:LONGEST_EXAMPLE]}{"..." if len(shown) > LONGEST_EXAMPLE else ""}"'
            )
    return list(map(printable, lines)) if len(lines) > 1 else []
