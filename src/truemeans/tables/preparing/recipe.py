"""A recipe turns a table's values into the numbers that are clustered, and centres back again."""

import functools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from truemeans.core import paging
from truemeans.core.scratch import spool_within
from truemeans.core.types import Array

EARTH_RADIUS = 6371.0  # In km.
PLACE = ("latitude", "longitude")
KINDS = ("number", "date", "category", "vector", *PLACE)
TINY = 1e-300


@dataclass(frozen=True)
class Treatment:
    """What is done to one column, in this order. docs/models.md describes the fields."""

    name: str
    kind: str = "number"
    width: int = 1
    date_format: str | None = None
    code: float | None = None
    fill: float | None = None
    offset: float | None = None
    low: float | None = None
    high: float | None = None
    shift: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    landmarks: tuple[float, ...] = ()
    unit: str | None = None  # Such as "kg" or "$"; or None if it is not known.
    is_clipping: bool = False  # Whether any cell of the first table lay beyond `low` or `high`.

    @property
    def can_fill(self) -> bool:
        return self.fill is not None

    @property
    def features(self) -> int:
        """The number of columns that it becomes. A place has three, for its two columns."""
        return {"category": len(self.categories), "latitude": 2}.get(self.kind, self.width)


@dataclass(frozen=True)
class Recipe:
    treatments: tuple[Treatment, ...]

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.treatments]

    @property
    def changes_units(self) -> bool:
        return any(
            each.offset is not None or (each.shift, each.scale) != (0, 1) or each.kind in PLACE
            for each in self.treatments
        )

    @property
    def has_logs(self) -> bool:
        return any(each.offset is not None for each in self.treatments)

    @property
    def is_in_km(self) -> bool:
        return all(each.kind in PLACE and each.scale == 1 for each in self.treatments)

    @property
    def is_linear(self) -> bool:
        return all(each.kind == "number" and each.offset is None for each in self.treatments)

    def spans(self) -> Iterator[tuple[Treatment, slice]]:
        """Each treatment, with its columns among the table's values."""
        start = 0
        for each in self.treatments:
            yield each, slice(start, start := start + each.width)

    def of_each(self, name: str, usual: float) -> Array:
        """One field, for each column of the table's values."""
        given = (getattr(each, name) for each in self.treatments)
        return np.repeat(
            [usual if value is None else value for value in given],
            [each.width for each in self.treatments],
        )

    @functools.cached_property
    def _places(self) -> list[tuple[int, int]]:
        """The columns of each latitude and its longitude."""
        starts = [
            [span.start for each, span in self.spans() if each.kind == kind] for kind in PLACE
        ]
        return list(zip(*starts, strict=True))

    @functools.cached_property
    def _feature_columns(self) -> list[list[int]]:
        """For each treatment, its columns among the features."""
        ends = np.cumsum([each.features for each in self.treatments]).tolist()
        return [
            list(range(end - each.features, end))
            for each, end in zip(self.treatments, ends, strict=True)
        ]

    def apply(self, values: Array, has_gaps: bool = True, memory: int | None = None) -> Array:
        """The features. They are written over `values` if that is writable, and can hold them."""
        fills, offsets = self.of_each("fill", np.nan), self.of_each("offset", np.nan)
        low, high = self.of_each("low", -np.inf), self.of_each("high", np.inf)
        shifts, scales = self.of_each("shift", 0), self.of_each("scale", 1)
        if values.shape[1] != len(fills):
            raise ValueError(
                f"its rows have {values.shape[1]:,} numbers, but the model's have {len(fills):,}"
            )
        logged, clips = np.flatnonzero(~np.isnan(offsets)), np.isfinite([low, high]).any()
        expands = any(each.kind in ("category", *PLACE) for each in self.treatments)
        if not (has_gaps or clips or expands or self.changes_units):
            return values
        for pair in self._places:
            scales[list(pair)] = 1  # The three coordinates are scaled instead.
        in_place = values.flags.writeable and values.dtype == np.float64 and not expands
        spool = spool_within(memory)
        for rows in paging.blocks(len(values), values, width=2 * values.shape[1]):
            block = values[rows].astype(np.float64, copy=not in_place)
            if has_gaps:
                np.copyto(block, fills, where=np.isnan(block))
            if len(logged):
                block[:, logged] = np.log(np.maximum(block[:, logged] + offsets[logged], TINY))
            if clips:
                np.minimum(np.maximum(block, low, out=block), high, out=block)
            block -= shifts
            block /= scales
            if not in_place:
                spool.append(self._expanded(block) if expands else block)
        return values if in_place else spool.array()

    def _expanded(self, block: Array) -> Array:
        parts, partners = [], dict(self._places) | {b: a for a, b in self._places}
        for each, span in self.spans():
            cells = block[:, span]
            if each.kind == "category":
                # A gap gets the mean of the others, and a rare or a new category gets zeros.
                parts.append(np.where(cells < 0, each.shares, cells == np.arange(len(each.shares))))
            elif each.kind in PLACE:
                pair = (span.start, partners[span.start])
                north, east = np.radians(
                    block[:, pair if each.kind == "latitude" else pair[::-1]].T
                )
                around = np.cos(north) * [np.cos(east), np.sin(east)]
                axes = around.T if each.kind == "latitude" else np.sin(north)[:, None]
                parts.append(axes * (EARTH_RADIUS / each.scale))
            else:
                parts.append(cells)
        return np.concatenate(parts, axis=1)

    def undo(self, features: Array) -> Array:
        """In the file's units. A category is the code of the commonest, and a date is in days."""
        own = dict(
            zip((span.start for _, span in self.spans()), self._feature_columns, strict=True)
        )
        firsts = [own[span.start][: each.width] for each, span in self.spans()]
        places = [column for columns in firsts for column in columns]
        values = np.array(features[:, places], np.float64)
        values *= self.of_each("scale", 1)
        values += self.of_each("shift", 0)
        logged = ~np.isnan(offsets := self.of_each("offset", np.nan))
        values[:, logged] = np.exp(values[:, logged]) - offsets[logged]
        for each, span in self.spans():
            if each.kind == "category":
                values[:, span.start] = features[:, own[span.start]].argmax(axis=1)
        for north, east in self._places:
            x, y, z = features[:, own[north] + own[east]].T
            values[:, north], values[:, east] = np.degrees(
                [np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]
            )
        return values

    def feature_names(self) -> list[str]:
        return [each.name for each in self.treatments for _ in range(each.features)]

    def stored(self) -> list[dict[str, Any]]:
        """Without the fields that have their usual values."""
        usual = asdict(Treatment(""))
        return [
            {
                key: value
                for key, value in vars(each).items()
                if value != usual[key] or key == "name"
            }
            for each in self.treatments
        ]

    @classmethod
    def from_stored(cls, entries: list[dict[str, Any]], width: int) -> "Recipe":
        recipe = cls(tuple(_checked(Treatment(**entry)) for entry in entries))
        kinds = [each.kind for each in recipe.treatments]
        if (
            sum(each.features for each in recipe.treatments) != width
            or len({kinds.count(kind) for kind in PLACE}) > 1
        ):
            raise ValueError("its recipe does not fit its centres")
        return recipe


def _checked(given: Treatment) -> Treatment:
    lists: dict[str, Any] = {
        name: tuple(getattr(given, name)) for name in ("categories", "shares", "landmarks")
    }
    numbers = [
        given.code,
        given.fill,
        given.offset,
        given.low,
        given.high,
        *given.shares,
        *given.landmarks,
    ]
    is_valid = (
        given.kind in KINDS
        and all(isinstance(text, str) for text in (given.name, given.unit or "", *given.categories))
        and all(
            math.isfinite(each)
            for each in (given.shift, given.scale, *(each for each in numbers if each is not None))
        )
        and given.scale > 0
        and type(given.width) is int
        and (given.width == 1 or (given.kind == "vector" and given.width > 1))
        and len(given.shares) == len(given.categories or given.landmarks)
        and given.date_format in (None, "year-first", "day-first", "month-first")
    )
    if not is_valid:
        raise ValueError("its recipe is not valid")
    return replace(given, **lists)
