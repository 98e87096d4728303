"""The text of Yandex contest 69765, problem D: n, then n points, then k, then k centres."""

import math
import re
from typing import NamedTuple

import numpy as np

from truemeans.core import limits
from truemeans.core.types import Array

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_COUNT = re.compile(r"\+?[0-9]{1,18}(\.0*)?")
MOST_POINTS = 10**8
LONGEST_QUOTE = 40


class Problem(NamedTuple):
    points: Array
    centers: Array


class _Line(NamedTuple):
    number: int
    words: list[str]

    def fault(self, expected: str) -> ValueError:
        found = " ".join(self.words)
        found = found if len(found) <= LONGEST_QUOTE else found[:LONGEST_QUOTE] + "..."
        return ValueError(f"line {self.number}: expected {expected}, but found {found!r}")


def read_problem(text: str) -> Problem:
    lines = _lines(text)
    if not lines:
        raise ValueError("the input is empty: expected n, n points, k and k centres")
    points = _counted_block(lines, "points", None, "")
    rest = lines[len(points) + 1 :]
    after = f" after the {len(points)} points that line {lines[0].number} announces"
    if not rest:
        raise ValueError(f"line {lines[-1].number}: the input ends{after}, with no centres")
    centers = _counted_block(rest, "centres", points.shape[1], after)
    if extra := rest[len(centers) + 1 :]:
        raise extra[0].fault(
            f"the end after the {len(centers)} centres that line {rest[0].number} announces"
        )
    return Problem(points, centers)


def read_answer(text: str, problem: Problem) -> Array:
    k, d = problem.centers.shape
    lines = _lines(text)
    if len(lines) > k:
        raise lines[k].fault(f"the end after {k} centres")
    if len(lines) < k:
        last = lines[-1].number if lines else 1
        raise ValueError(f"line {last}: the answer ends after {len(lines)} of its {k} centres")
    return np.array([_coordinates(line, d, "a centre") for line in lines])


def write_answer(centers: Array) -> str:
    return "\n".join(" ".join(map(repr, center)) for center in centers.tolist())


def _lines(text: str) -> list[_Line]:
    numbered = enumerate(map(str.split, text.splitlines()), 1)
    return [_Line(number, words) for number, words in numbered if words]


def _counted_block(lines: list[_Line], name: str, d: int | None, after: str) -> Array:
    head = lines[0]
    if len(head.words) != 1 or not _COUNT.fullmatch(head.words[0]) or not float(head.words[0]):
        raise head.fault(f"the number of {name} (1 or more){after}")
    count = int(head.words[0].partition(".")[0])
    if count > MOST_POINTS:
        raise head.fault(f"at most {MOST_POINTS:,} {name}")
    body = lines[1 : count + 1]
    one_of = f"one of the {count} {name} that line {head.number} announces"
    rows = [_coordinates(line, d or len(body[0].words), one_of) for line in body]
    if len(rows) < count:
        raise ValueError(
            f"line {head.number} announces {count} {name}, but the input ends after {len(rows)},"
            f" at line {lines[-1].number}"
        )
    return np.array(rows)


def _coordinates(line: _Line, d: int, what: str) -> list[float]:
    if len(line.words) != d:
        raise line.fault(f"{d} coordinate(s) for {what}")
    values = [float(word) if _NUMBER.fullmatch(word) else math.nan for word in line.words]
    for word, value in zip(line.words, values, strict=True):
        if math.isnan(value):
            raise _Line(line.number, [word]).fault("a number such as -1.5")
        if abs(value) > limits.LARGEST_VALUE:
            raise _Line(line.number, [word]).fault(f"a magnitude up to {limits.LARGEST_VALUE:g}")
    return values
