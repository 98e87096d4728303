"""The stand-alone file and its twin in the package.

With OLYMPIAD_PYTHON set, the file also runs alone on that interpreter.
"""

import os
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import reference

import truemeans
from truemeans import olympiad

POINTS = [(2, 4), (2, 8), (2, 10), (10, 2), (10, 4), (10, 0)]
START = [(2, 2), (10, 1)]


@pytest.fixture(params=[truemeans, olympiad], ids=["package", "alone"])
def cluster(request):
    return request.param.k_means_clustering


def test_the_statement(cluster):
    answer = cluster(POINTS, 2, START, 10)
    assert answer == [(2.0, 7.3333), (10.0, 2.0)]
    assert {type(value) for centroid in answer for value in centroid} == {float}
    assert cluster((iter(point) for point in POINTS), 2, map(list, START), 10) == answer


def test_edge_cases(cluster):
    assert cluster(POINTS, 2, [(2.00004, 2), (10, 1)], 0) == [(2, 2), (10, 1)]
    assert cluster([(1,)], 3, [(0,), (2,), (7,)], 5) == [(1,), (2,), (7,)]
    assert cluster([(1,), (0.1,), (0.4,), (0.7,)], 2, [(0.1,), (0.4,)], 10) == [(0.1,), (0.7,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], 2, START, 1), "points is empty"),
        (([(1, 2), (3,)], 2, START, 1), "one length"),
        (([1, 2], 2, START, 1), "sequences of numbers"),
        (([(1, 2, 3)], 2, START, 1), "3 coordinates"),
        (([(1, np.nan)], 2, START, 1), "row 0"),
        ((POINTS, 3, START, 1), "k is 3"),
        ((POINTS, 0, [], 1), "at least 1"),
        ((POINTS, 2, START, -1), "negative"),
    ],
)
def test_errors(cluster, arguments, message):
    with pytest.raises(ValueError, match=message):
        cluster(*arguments)


@pytest.mark.parametrize("d", [1, 2, 9])
def test_digits_are_those_of_numpys_mean(cluster, either_engine, d):
    for seed in range(30):
        points = np.random.default_rng(seed).integers(1000, size=(40 + 30 * seed, d)) / 100
        centroids = points[:5].copy()
        for _ in range(6):
            labels = reference.assign(points, centroids)
            for label in set(labels):
                centroids[label] = points[labels == label].mean(axis=0)
        assert cluster(points, 5, points[:5], 6) == list(map(tuple, np.round(centroids, 4)))


def test_large_input_builds_no_table_of_differences(cluster):
    points = np.random.default_rng(0).random((20_000, 10))
    cluster(points, 200, points[:200], 1)
    tracemalloc.start()
    cluster(points, 200, points[:200], 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * points.nbytes


def test_euclidean_distance():
    assert truemeans.euclidean_distance((0, 0), np.array([3, 4], np.uint8)) == 5
    with pytest.raises(ValueError, match="different shapes"):
        truemeans.euclidean_distance((0, 0), (1,))


def test_the_file_runs_alone(tmp_path):
    python = os.environ.get("OLYMPIAD_PYTHON", sys.executable)
    shutil.copy(olympiad.__file__, tmp_path)

    def run(*arguments, text=""):
        options = {"cwd": tmp_path, "input": text.encode(), "capture_output": True}
        return subprocess.run([python, *arguments], check=True, **options).stdout.decode()

    points = np.random.default_rng(0).integers(100, 5000, (999, 2)) / 100
    lines = [f"{x} {y}" for x, y in points]
    printed = run("olympiad.py", text="\r\n".join(["\ufeff999", *lines, "", "9", *lines[:9]]))
    assert (
        np.loadtxt(printed.splitlines()).tolist()
        == reference.lloyd(points, points[:9]).centers.tolist()
    )
    script = (
        "from olympiad import *;"
        f"print(k_means_clustering({POINTS}, 2, {START}, 10), euclidean_distance([0], [2]))"
    )
    assert run("-c", script).strip() == "[(2.0, 7.3333), (10.0, 2.0)] 2.0"


@pytest.mark.parametrize(("text", "message"), [(" \n", "is empty"), ("3\n1 2\n", "ends early")])
def test_too_little_input_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        olympiad.solve_problem_d(text)
