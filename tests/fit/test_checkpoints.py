"""A fit that is killed resumes, and ends on the same bits."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import assert_same, blobs

from truemeans import kmeans
from truemeans.fit import checkpoints

X = np.random.default_rng(0).random((3000, 6))
KEPT = Path(__file__).with_name("checkpoints")
KILLED = """
import os, sys, numpy as np, truemeans, truemeans.fit.checkpoints
truemeans.fit.checkpoints.SHARE_FOR_WRITING = 1e9
X = np.random.default_rng(0).random((3000, 6))
truemeans.kmeans(X, 20, init="random", checkpoint=sys.argv[1],
                 callback=lambda step: step.n_iter == 5 and os.kill(os.getpid(), 9))
"""


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SHARE_FOR_WRITING", 1e9)
    return tmp_path / "fit.checkpoint"


def test_after_kill_9(path):
    killed = subprocess.run([sys.executable, "-c", KILLED, path], check=False)
    steps = []
    result = kmeans(X, 20, init="random", checkpoint=path, threads=1, callback=steps.append)
    assert (killed.returncode, steps[0].n_iter) == (-signal.SIGKILL, 5)
    assert_same(result, kmeans(X, 20, init="random"))


@pytest.mark.parametrize(
    "options",
    [
        {"init": X[:9]},
        {"init": X[:9], "max_iter": 4},
        {"init": X[:9], "tol": 0.03, "weights": np.arange(3000) % 4},
        {"k": 300, "metric": "cosine", "seed": 4},
        {"k": 9, "init": "k-means++", "X": scipy.sparse.csr_array(X)},
    ],
)
def test_stopping_at_every_step_changes_nothing(path, options):
    options = {"X": X, **options}
    expected = kmeans(**options)
    for stop in range(1, expected.n_iter + 1):
        kmeans(**options, checkpoint=path, callback=lambda step, stop=stop: step.n_iter >= stop)
    assert_same(kmeans(**options, checkpoint=path), expected)
    again = kmeans(**options, checkpoint=path)
    assert_same(again, expected)
    assert len(again.sweeps) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[::-1]}, "other data or weights"),
        ({"weights": np.arange(3000)}, "other data or weights"),
        ({"k": 4, "seed": 1}, r"other settings \(k, seed\)"),
        ({"tol": 0.1}, r"\(tol\)"),
        ({"metric": "cosine"}, r"\(metric\)"),
        ({"max_size": 2000}, "does not combine"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_kept(path, changes, message):
    kmeans(X, 3, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        kmeans(**{"X": X, "k": 3, **changes}, checkpoint=path)
    assert path.read_bytes() == before


def test_another_kind_of_file_is_refused_and_kept(path):
    kmeans(blobs(np.random.default_rng(0), 30, 2), 2).save(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="is not a truemeans checkpoint"):
        kmeans(X, 3, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("version", range(1, checkpoints.FORMAT.version + 1))
def test_a_file_of_each_version_resumes(path, version):
    shutil.copy(KEPT / f"v{version}.checkpoint", path)
    rows, steps = np.arange(40.0)[:, None] ** 2, []
    result = kmeans(rows, init=rows[:3], checkpoint=path, callback=steps.append)
    assert steps[0].n_iter == 3
    assert_same(result, kmeans(rows, init=rows[:3]))


def test_a_resumed_fit_equals_the_oracle(path):
    kmeans(X, init=X[:9], max_iter=8, checkpoint=path, callback=lambda step: step.n_iter == 4)
    assert_same(kmeans(X, init=X[:9], max_iter=8, checkpoint=path), reference.lloyd(X, X[:9], 8))


@pytest.mark.parametrize(
    "changes",
    [
        {"shape": [1, 3]},
        {"n_iter": -1},
        {"n_iter": 301},
        {"rules": {"max_iter": []}},
        {"rules": {"max_iter": 9, "tol": -1}},
    ],
    ids=str,
)
def test_an_edited_checkpoint_is_refused(path, changes):
    header, centers = checkpoints.FORMAT.read(KEPT / "v1.checkpoint", lambda *contents: contents)
    checkpoints.FORMAT.write(path, centers, header | changes)
    rows = np.arange(40.0)[:, None] ** 2
    with pytest.raises(ValueError, match="is damaged"):
        kmeans(rows, init=rows[:3], checkpoint=path)
