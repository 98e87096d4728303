"""`truemeans contest`: solve or judge Yandex contest 69765, problem D."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from truemeans.api.kmeans import kmeans
from truemeans.cli.outputs import check_outputs
from truemeans.io.formats import contest

MOST_ITERATIONS = 100_000
PASS_MARK = 0.95


def run(options: argparse.Namespace) -> str:
    check_outputs(options, [path for path in (options.file, options.judge) if path], ["steps"])
    problem = _read(options.file, contest.read_problem)
    steps = [problem.centers]
    reference = kmeans(
        problem.points,
        init=problem.centers,
        max_iter=MOST_ITERATIONS,
        callback=options.steps and (lambda step: steps.append(step.centers)),
    )
    if options.steps:
        from truemeans.pictures.plots import plot_steps

        plot_steps(problem.points, steps, options.steps)
    if options.judge is None:
        return contest.write_answer(reference.centers)
    answer = _read(options.judge, lambda text: contest.read_answer(text, problem))
    score = kmeans(problem.points, init=answer, max_iter=0).score
    points = 100 if score >= PASS_MARK * reference.score else 0
    return f"reference score: {reference.score:.6f}\nanswer score: {score:.6f}\npoints: {points}"


def _read[T](path: str, parse: Callable[[str], T]) -> T:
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
