"""What sets each cluster apart, in the columns that were clustered and in the others."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from truemeans.backends.sampling import by_priority
from truemeans.core.types import Array
from truemeans.io.display import within_half_a_turn
from truemeans.tables.explaining.typesetting import as_dates, as_degrees, rounded
from truemeans.tables.preparing import kinds
from truemeans.tables.preparing.columns import Column, are_dates, markers_for, parse
from truemeans.tables.preparing.judging import why_left_out
from truemeans.tables.preparing.learning import place_of
from truemeans.tables.preparing.recipe import TINY
from truemeans.tables.reading.numerals import Style
from truemeans.tables.reading.table import as_text, rows_at

if TYPE_CHECKING:
    from truemeans.tables.result import TableResult

MOST_CELLS_READ, FEWEST_ROWS_READ, MOST_ROWS_READ = 2**22, 2000, 100_000
MOST_COLUMNS_READ = 2000
EXAMPLES, WORDS = 3, 8
MOST_CATEGORIES = 200
FEWEST_WORDS_IN_A_TEXT = 3
MOSTLY = 0.9
LEAST_TRAIT = 0.25  # In standard deviations.


class Trait(NamedTuple):
    """One column, with an entry for each cluster."""

    column: str
    values: list[str]
    overall: list[str]
    deviations: Array  # From the overall mean or share, in standard deviations.
    sentences: list[str]
    is_clustered: bool


class Profile:
    """A large table is described from a sample, in which small clusters have their share."""

    def __init__(self, result: "TableResult") -> None:
        features, labels, self.k = result.features, result.used_labels, len(result.centers)
        table, self.result = features.table, result
        positions = [each.position for each in features.columns if each.kind != "vector"]
        positions = positions[:MOST_COLUMNS_READ]
        count = min(
            MOST_ROWS_READ, max(FEWEST_ROWS_READ, MOST_CELLS_READ // max(1, len(positions)))
        )
        own = np.broadcast_to(1.0, len(labels)) if features.weights is None else features.weights
        boosts = 1 + result.sizes.mean() / np.maximum(result.sizes, 1)
        drawn, chances = by_priority(own, labels, boosts, count, np.random.default_rng(0))
        self.typical, self.unusual = _ends(labels, result.distances, self.k)
        self.ids = np.unique(np.concatenate([drawn, *self.typical, *self.unusual]))
        self.weights = np.zeros(len(self.ids))
        self.weights[np.searchsorted(self.ids, drawn)] = own[drawn] / chances
        self.labels = labels[self.ids]
        self.cells, self.lines = rows_at(
            table, np.flatnonzero(features.is_used)[self.ids], positions or [0]
        )
        self.names = [table.names[position] for position in positions]
        self.traits: list[Trait] = []
        self.text: pl.Series | None = None
        for position, cells in zip(positions, self.cells, strict=False):
            if trait := self._trait(features.columns[position], cells):
                self.traits.append(trait)
        self.traits.sort(key=lambda trait: -np.nansum(trait.deviations**2 * result.sizes))
        self.words: list[list[str]] = (
            [[] for _ in range(self.k)] if self.text is None else self._words(self.text)
        )

    def _trait(self, column: Column, cells: pl.Series) -> Trait | None:
        features = self.result.features
        reason, is_used = features.left_out.get(column.name, ""), column in features.used
        markers = markers_for(self.result.missing)
        if reason in ("identifier", "the index", "from an earlier run") or cells.dtype.is_nested():
            return None
        if column.name == self.result.weight_column:  # Its totals are shown instead.
            return None
        has_dates = (
            cells.dtype == pl.String and cells.to_frame().select(are_dates(pl.first())).item()
        )
        if column.kind == "date" or has_dates or cells.dtype.is_temporal():
            with contextlib.suppress(ValueError):  # Dates that were not asked for may be unclear.
                form = column.date_format or kinds.date_format_of(cells, column.name)
                return self._of_numbers(column, kinds.days_of(cells, form), is_used, are_days=True)
        numbers = None
        if column.kind == "number" and cells.dtype.is_numeric():
            numbers = cells.cast(pl.Float64).to_numpy()
        elif column.kind == "number" and cells.dtype == pl.String:
            parsed, is_missing = parse(cells, column.style or Style(), markers)
            if is_used or np.mean(~np.isnan(parsed) | is_missing) > MOSTLY:
                numbers = parsed
        if numbers is not None:
            is_unjudged = not is_used and column.slot is None
            heading = column.name if features.table.header else None
            if (
                is_unjudged
                and why_left_out(column, numbers, len(numbers), heading, "") == "identifier"
            ):
                return None
            return self._of_numbers(column, numbers, is_used)
        texts = as_text(cells).str.strip_chars()
        texts = texts.set(texts.str.to_lowercase().is_in(markers.words).fill_null(False), None)
        if texts.n_unique() <= min(MOST_CATEGORIES, len(texts) / 3) or is_used:
            return self._of_categories(column, texts, is_used)
        length = _mean_words(texts)
        if length >= FEWEST_WORDS_IN_A_TEXT and (
            self.text is None or length > _mean_words(self.text)
        ):
            self.text = texts
        return None

    def _of_numbers(
        self, column: Column, cells: Array, is_used: bool, are_days: bool = False
    ) -> Trait | None:
        is_gap = ~np.isfinite(cells) | np.isin(
            cells, [column.code or np.nan, *markers_for(self.result.missing).numbers]
        )
        cells, weights = np.where(is_gap, 0, cells), np.where(is_gap, 0, self.weights)
        if not weights.any() or not np.ptp(cells[~is_gap]):
            return None
        if is_longitude := place_of(column.name)[0] == "longitude" and np.abs(cells).max() <= 360:
            meridian = float(np.angle(weights @ np.exp(1j * np.radians(cells)), deg=True))
            cells = within_half_a_turn(cells, meridian)
        mass, overall = (
            np.bincount(self.labels, weights, self.k),
            np.average(cells, weights=weights),
        )
        means = np.bincount(self.labels, weights * cells, self.k) / np.where(mass > 0, mass, np.nan)
        spread = np.sqrt(np.average((cells - overall) ** 2, weights=weights)) or 1
        both = np.append(overall, means)
        both = within_half_a_turn(both, 0) if is_longitude else both
        shown, *values = (as_dates if are_days else as_degrees if is_longitude else rounded)(both)
        words = ("Late", "Early") if are_days else ("High", "Low")
        sentences = [
            f"{words[bool(mean < overall)]} {column.name}: {value} against {shown} overall"
            for mean, value in zip(means, values, strict=True)
        ]
        return Trait(
            column.name, values, [shown] * self.k, (means - overall) / spread, sentences, is_used
        )

    def _of_categories(self, column: Column, texts: pl.Series, is_used: bool) -> Trait | None:
        names = texts.drop_nulls().value_counts(sort=True)[:MOST_CATEGORIES, 0].sort().to_list()
        if len(names) < 2:
            return None
        codes = texts.replace_strict(names, range(len(names)), default=len(names)).to_numpy()
        counts = np.zeros((self.k, len(names) + 1))
        np.add.at(counts, (self.labels, codes), self.weights * texts.is_not_null().to_numpy())
        shares = counts[:, :-1] / np.maximum(counts.sum(axis=1, keepdims=True), TINY)
        overall = counts[:, :-1].sum(axis=0) / max(counts.sum(), TINY)
        # The category that a cluster has most in excess, so that a rare one cannot name it.
        best, rows = (shares - overall).argmax(axis=1), np.arange(self.k)
        own, usual = shares[rows, best], overall[best]
        values = [f"{share:.0%} {names[i]}" for share, i in zip(own, best, strict=True)]
        usuals = [f"{share:.0%}" for share in usual]
        sentences = [
            f"{column.name}: {value}, against {share} overall"
            for value, share in zip(values, usuals, strict=True)
        ]
        deviations = (own - usual) / np.sqrt(np.maximum(usual * (1 - usual), 0.1))
        return Trait(column.name, values, usuals, deviations, sentences, is_used)

    def _words(self, texts: pl.Series) -> list[list[str]]:
        """Those that are both common in a cluster and much commoner than elsewhere."""
        words = (
            texts.str.slice(0, 2000)
            .str.to_lowercase()
            .str.extract_all(r"\p{L}[\p{L}\p{M}\p{N}]{2,}")
            .list.unique()
        )
        frame = pl.DataFrame({"cluster": self.labels, "weight": self.weights, "word": words})
        mass = pl.Series(np.bincount(self.labels, self.weights, self.k))
        counts = (
            frame.explode("word", empty_as_null=False)
            .drop_nulls()
            .group_by("cluster", "word")
            .agg(pl.sum("weight"), pl.len())
        )
        inside = pl.col("weight") / pl.lit(mass).gather("cluster")
        overall = pl.sum("weight").over("word") / self.weights.sum()
        scored = counts.with_columns(
            score=(inside - overall) * (inside / overall).log(), more=inside > 1.5 * overall
        )
        best = scored.filter("more", pl.col("len") > 1).sort(
            pl.col("score").round(9), "word", descending=[True, False]
        )
        found = dict(best.group_by("cluster").agg(pl.col("word").head(WORDS)).iter_rows())
        return [found.get(cluster, []) for cluster in range(self.k)]

    def traits_of(self, cluster: int) -> list[Trait]:
        """The most telling first."""
        clear = [each for each in self.traits if abs(each.deviations[cluster]) >= LEAST_TRAIT]
        return sorted(clear, key=lambda each: -abs(each.deviations[cluster]))

    def examples(
        self, cluster: int, most_columns: int
    ) -> Iterator[tuple[str, int, float, list[str]]]:
        """Whether each is typical or unusual, its line, its distance, and its first cells."""
        for kind, ids in (("typical", self.typical[cluster]), ("unusual", self.unusual[cluster])):
            for row, place in zip(ids, np.searchsorted(self.ids, ids).tolist(), strict=True):
                shown = self.cells[place, : min(most_columns, len(self.names))]
                cells = [as_text(each).fill_null("")[0] for each in shown] if self.names else []
                yield kind, int(self.lines[place]), float(self.result.distances[row]), cells

    def typical_texts(self, cluster: int) -> list[str]:
        places = np.searchsorted(self.ids, self.typical[cluster])
        return [] if self.text is None else self.text.gather(places).drop_nulls().to_list()

    def as_frame(self) -> pl.DataFrame:
        rows: list[tuple[object, ...]] = []
        for cluster in range(self.k):
            if words := ", ".join(self.words[cluster]):
                rows.append((cluster, self.text_name, words, None, None, False, f"Words: {words}"))
            for each in sorted(
                self.traits, key=lambda each: -np.nan_to_num(abs(each.deviations[cluster]))
            ):
                found = (
                    each.values[cluster],
                    each.overall[cluster],
                    float(each.deviations[cluster]),
                )
                rows.append(
                    (cluster, each.column, *found, each.is_clustered, each.sentences[cluster])
                )
        schema = {
            "cluster": int,
            "column": str,
            "value": str,
            "overall": str,
            "deviation": float,
            "clustered": bool,
            "sentence": str,
        }
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def text_name(self) -> str:
        return "" if self.text is None else self.result.features.table.names[int(self.text.name)]


def _mean_words(texts: pl.Series) -> float:
    counts = texts.head(1000).str.count_matches(r"\p{Han}|\p{L}+").drop_nulls()
    return float(counts.sum()) / max(1, len(counts))


def _ends(labels: Array, distances: Array, k: int) -> tuple[list[Array], list[Array]]:
    """For each cluster, its nearest rows and its farthest."""
    members = np.split(
        np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=k))[:-1]
    )
    ranked = [ids[np.argsort(distances[ids], kind="stable")] for ids in members]
    return [ids[:EXAMPLES] for ids in ranked], [ids[EXAMPLES:][::-1][:EXAMPLES] for ids in ranked]
