"""What the user has said about a table's columns."""

import csv
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truemeans.io import inputs
from truemeans.tables.preparing.recipe import Recipe
from truemeans.tables.reading.table import Table

STEPS = ("fill", "codes", "log", "clip", "scale", "sphere")
WORDS = (*STEPS, *(f"no-{step}" for step in STEPS), "category", "day-first", "month-first")
ALL_COLUMNS = "*"


class Overrides:
    """The steps of the recipe that are switched on or off, for a column or for all."""

    def __init__(self, given: Mapping[str, str] | str | None, names: Sequence[str]) -> None:
        given = {ALL_COLUMNS: given} if isinstance(given, str) else given or {}
        self.words: dict[str, set[str]] = {}
        for key, text in given.items():
            words = set(text.replace(",", " ").split())
            if unknown := words - set(WORDS):
                raise ValueError(f"a recipe has no step {min(unknown)!r}, only {', '.join(WORDS)}")
            name = (
                key
                if key == ALL_COLUMNS
                else names[inputs.positions_of([key], names, allows_numbers=True)[0]]
            )
            self.words.setdefault(name, set()).update(words)

    def wants(self, name: str, step: str, usual: bool = False) -> bool:
        for key in (name, ALL_COLUMNS):
            if said := self.words.get(key, set()) & {step, f"no-{step}"}:
                return step in said
        return usual


class Request(NamedTuple):
    columns: Sequence[str] | None = None  # None leaves the choice to us.
    exclude: Sequence[str] = ()
    weights: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    overrides: Mapping[str, str] | str | None = None
    memory: int | None = None
    recipe: Recipe | None = None  # One that was learnt before, and that says what the columns are.
    likely_decimal: str | None = None
    expected_count: int | None = None  # Of columns. If just so many are numbers, all are used.
    offered: Sequence[str] | None = None  # The only columns to choose from.
    is_strict: bool = False  # Whether a row without a number is an error.


class Listed(str):
    """Names with commas between them, as on a command line; or one name that holds a comma."""

    def parts(self) -> list[str]:
        cells = next(csv.reader([" ".join(self.splitlines())], skipinitialspace=True), [])
        return [name for name in cells if name]


def positions_in(table: Table, wanted: Sequence[str], allows_numbers: bool = True) -> list[int]:
    lists = (
        each.parts() if isinstance(each, Listed) and each not in table.names else [each]
        for each in wanted
    )
    return inputs.positions_of(
        [name for each in lists for name in each], table.names, "it", allows_numbers
    )
