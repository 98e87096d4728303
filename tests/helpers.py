"""Awkward data, and the comparison with the oracle."""

import os
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
import reference

import truemeans
from truemeans.backends.local import backend, planner, waiting
from truemeans.core import costs, resources
from truemeans.cpu import team
from truemeans.cpu.team import members

# Filters, threads and bounds then serve inputs that would be too small for them.
EAGER_PLANNING = [
    (waiting, "plain_serves", lambda *_: False),
    (backend, "MOST_CELLS_MADE_DENSE", 0),
    (planner, "FEWEST_ROWS_TO_FILTER", 0),
    (planner, "FEWEST_PAIRS_FOR_BOUNDS", 0),
    (planner, "MOST_WORK_UNFILTERED", 0),
    (planner, "PACKING_FOR_A_CELL", 0),
    (planner, "PACKING_FOR_A_ROW", 0),
    (planner, "BYTES_PER_THREAD", 0),
    (costs, "LABEL_BY_BOXES", costs.Cost()),
    (costs, "WORTH_A_THREAD", 100),
    (resources, "LEAST_WORK_FOR_THREADS", 100),
    (team, "SHORTEST_SPAN", 100),
    (members, "most_threads", lambda: 8),
]


def force_look(set_attribute, method):
    """Make the screen always take this first look. Gives the list of its working spaces."""
    from truemeans.cpu.looks import choosing, sketches
    from truemeans.cpu.screen import labeller, spaces

    made = []

    def chosen(X, n, centers, frame, top, thread_count):
        if method == "bytes":
            look, axes = choosing.Bytes(thread_count, *centers.shape), None
        else:
            points = np.clip((centers - frame.origin[: X.shape[1]]) * frame.scale, -1, 1)
            axes = sketches.leading_axes(points.astype(np.float32), 11)
            look = choosing.Sketches(thread_count, len(centers), axes)
        return choosing.Look(look, choosing.Choice(0, 0, 0, axes), 0.5)

    def listed(*shape):
        made.append(spaces.look_space(*shape))
        made[-1].finalists[:] = 0
        return made[-1]

    set_attribute(labeller, "choose_look", chosen)
    set_attribute(labeller, "look_space", listed)
    set_attribute(choosing, "FOR_A_PAIR", 0)
    return made


def near_ties(random, centers, n):
    """Rows between two centres, off the bisector by anything from nothing to a hundredth."""
    first, second = centers[random.integers(len(centers), size=(2, n))]
    nudge = random.normal(size=(n, 1)) * 10.0 ** random.uniform(-18, -2, (n, 1))
    return (first + second) / 2 + nudge * (first - second)


def blobs(random, n, d, count=12, spread=3):
    centers = spread * random.normal(size=(count, d))
    return centers[random.integers(count, size=n)] + random.normal(size=(n, d))


def _sprinkled(random, X, share, values):
    return np.where(random.random(X.shape) < share, random.choice(values, X.shape), X)


KINDS = {
    "blobs": blobs,
    "lattice": lambda r, n, d: r.integers(3, size=(n, d)).astype(float),
    "binary": lambda r, n, d: (r.random((n, d)) < 0.15).astype(float),
    "tenths": lambda r, n, d: r.integers(-9, 10, (n, d)) / 10,
    "duplicates": lambda r, n, d: blobs(r, 9, d)[r.integers(9, size=n)],
    "offset": lambda r, n, d: blobs(r, n, d) + 10.0 ** r.integers(3, 16),
    "far blobs": lambda r, n, d: blobs(r, n, d) + r.choice([-3e5, 3e5], (n, 1)),
    "outliers": lambda r, n, d: _sprinkled(r, blobs(r, n, d), 0.03 / d, [1e9, 9.97e36, -1e30]),
    "specks": lambda r, n, d: _sprinkled(r, blobs(r, n, d), 0.05, [1e-290, 5e-324, -0.0, 1e-40]),
    "units": lambda r, n, d: blobs(r, n, d) * 10.0 ** r.integers(-8, 9, d),
    "tails": lambda r, n, d: r.standard_cauchy((n, d)) ** 3,
    "tiny": lambda r, n, d: blobs(r, n, d) * 1e-30,
    "sorted": lambda r, n, d: np.sort(blobs(r, n, d), axis=0),
}

WEIGHTS = {
    "none": lambda r, n: None,
    "whole": lambda r, n: np.append(r.integers(4, size=n - 1), 1),
    "tenths": lambda r, n: np.full(n, 0.1),
    "wild": lambda r, n: np.append(10.0 ** r.uniform(-30, 10, n - 1), 1),
}


def assert_same(result, answer):
    np.testing.assert_array_equal(result.labels, answer.labels)
    np.testing.assert_array_equal(result.centers, answer.centers)
    assert (result.n_iter, result.stopped_by) == (answer.n_iter, answer.stopped_by)
    assert result.inertia == pytest.approx(answer.inertia, rel=1e-9, abs=0)
    assert (
        result.sizes.tolist() == np.bincount(answer.labels, minlength=len(answer.centers)).tolist()
    )


def check(X, init, *, given=None, threads=3, memory=None, **rules):
    """Fit `given`, which is X in some other form, and compare with the oracle."""
    given = X if given is None else given
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "only .* can be filled")
        result = truemeans.kmeans(given, init=init, threads=threads, memory=memory, **rules)
    answer = reference.lloyd(X, init, **rules)
    assert_same(result, answer)
    labels = truemeans.assign(given, result.centers, metric=result.metric, threads=threads)
    np.testing.assert_array_equal(labels, answer.labels)
    return result


def methods(result):
    return {sweep.method for sweep in result.sweeps}


def run_python(script, *arguments, **settings):
    """The output of a script that must succeed in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    environment = {**os.environ, **settings}
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, check=False, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
