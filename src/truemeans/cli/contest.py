"""`truemeans contest`: solve or judge Yandex contest 69765, problem D."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

MOST_ITERATIONS = 100_000
PASS_MARK = 0.95


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "contest",
        help="solve Yandex contest 69765, problem D",
        description="Read n, n points, k and k starting centres, one to a line. Run Lloyd's"
        " algorithm to convergence, and print the centres in their starting order.",
    )
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="by default, standard input"
    )
    parser.add_argument(
        "--judge", metavar="ANSWER", help="score the k centres in this file instead"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> str:
    from truemeans.api import kmeans
    from truemeans.formats import contest

    if options.file == options.judge == "-":
        raise ValueError("the problem and the answer cannot both come from standard input")
    problem = _read(options.file, contest.read_problem)
    reference = kmeans(problem.points, init=problem.centers, max_iter=MOST_ITERATIONS)
    if options.judge is None:
        return contest.write_answer(reference.centers)
    answer = _read(options.judge, lambda text: contest.read_answer(text, problem))
    score = kmeans(problem.points, init=answer, max_iter=0).score
    points = 100 if score >= PASS_MARK * reference.score else 0
    return f"reference score: {reference.score:.6f}\nanswer score: {score:.6f}\npoints: {points}"


def _read(path: str, parse: Callable[[str], T]) -> T:
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    name = "standard input" if path == "-" else path
    try:
        return parse(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}: line {line}: this is not UTF-8 text; save it as UTF-8"
        ) from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
