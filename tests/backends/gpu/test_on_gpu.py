"""The GPU back end against the oracle."""

import json
import warnings

import numpy as np
import pytest
import reference
import scipy.sparse
import torch
from helpers import KINDS, WEIGHTS, assert_same, blobs, near_ties
from test_docs import run_page

from truemeans import Result, assign, kmeans, kmeans_batch, load
from truemeans.algorithms.search.effort import EFFORTS, Effort
from truemeans.backends.gpu import engine, launching, packing
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.cli import main
from truemeans.io.inputs import on_host

DEVICE = launching.device_for("cuda")
# On a card the same tests run on far more rows.
SCALE = 1 if DEVICE.type == "cpu" else 12
# The interpreter works in NumPy, which warns of the infinities that kernels use on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:only .* can be filled")


def hosted(result):
    return Result(**{name: on_host(value) for name, value in vars(result).items()})


def check(X, init, given=None, **rules):
    given = torch.from_numpy(X).to(DEVICE) if given is None else given
    result = kmeans(given, init=init, device="cuda", **rules)
    assert {each.device for each in (result.centers, result.labels, result.sizes)} == {DEVICE}
    assert_same(hosted(result), reference.lloyd(X, init, **rules))
    labels = assign(given, result.centers, metric=result.metric, device="cuda")
    assert torch.equal(labels, result.labels)
    return result


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("d", "k", "weighting"), [(1, 3, "whole"), (5, 70, "none"), (33, 9, "wild")]
)
def test_it_equals_the_oracle(kind, d, k, weighting):
    random = np.random.default_rng(d)
    X, weights = KINDS[kind](random, 150 * SCALE, d), WEIGHTS[weighting](random, 150 * SCALE)
    check(
        X,
        X[:k],
        weights=weights,
        max_iter=3,
        empty=["keep", "relocate"][d == 5],
        tol=1e-3 * (d == 1),
    )


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.uint8, torch.bool]
)
def test_any_dtype_and_strides_are_read_in_place(dtype):
    stored = torch.from_numpy(abs(blobs(np.random.default_rng(0), 14, 200 * SCALE)) // 1.7 * 1.1)
    stored[0, :9] = torch.tensor([1e-40, 3e-39, 6e-8] * 3)  # Subnormal in one dtype or another.
    given = stored.to(dtype).to(DEVICE).T[:, ::2]
    X = given.cpu().double().numpy()
    check(X, X[:5] + 0.01, given, max_iter=3)


@pytest.mark.parametrize("d", [2, 100, 200])
@pytest.mark.parametrize("offset", [0, 30])
def test_near_ties_go_to_the_referee(d, offset):
    random = np.random.default_rng(0)
    centers = random.normal(size=(9, d)) + offset * (np.arange(9) > 5)[:, None]
    result = check(near_ties(random, centers, 250 * SCALE), centers, max_iter=0)
    assert 0 < result.sweeps[0].refereed < 1


def test_the_screen_decides_most_rows_and_bounds_skip_some(monkeypatch):
    monkeypatch.setattr(engine, "MOST_PAIRS_MARKED", 40)
    X = blobs(np.random.default_rng(0), 600 * SCALE, 6)
    sweeps = check(X, X[:12], max_iter=12).sweeps
    assert max(sweep.refereed for sweep in sweeps) < 0.05
    assert sweeps[-1].computed < 0.6


@pytest.mark.parametrize("d", [3, 128, 768])
def test_the_bounds_hold_where_truncation_all_goes_one_way(d):
    """Every product is positive, and a few large ones make the hardware drop bits of the rest."""
    random = np.random.default_rng(0)
    X = random.uniform(1, 2, (64 * SCALE + 5, d)) * 2.0 ** -random.choice([0, 6, 12], d)
    X = X.astype(np.float16).astype(float)
    centers, X = X[:5], np.r_[X[5:], np.zeros((3 * len(X), d))]  # The zeros become the origin.
    labeller = engine.GpuLabeller(DeviceMatrix(torch.from_numpy(X).to(DEVICE)))
    labeller.label(centers)
    distances = np.sort(np.sqrt(reference.distances(X, centers))) * float(labeller.frame[0])
    assert (on_host(labeller.upper) >= distances[:, 0]).all()
    assert (on_host(labeller.lower) <= distances[:, 1]).all()


def test_rows_beyond_the_frame_are_not_taken_for_near():
    X = np.r_[np.random.default_rng(0).normal(size=(99, 2)), [[1e20, 1e16]]]
    check(X, np.array([[1e16, 1e16], [1e20, 0], [0, 0]]), max_iter=0)


def test_packing_records_how_far_it_moved_each_row():
    X = KINDS["tails"](np.random.default_rng(0), 100, 7)
    rows = DeviceMatrix(torch.from_numpy(X).to(DEVICE))
    frame = packing.frame_for(rows)
    halves, steps, _, errors = (on_host(each).astype(float) for each in packing.packed(rows, frame))
    moved = (X - on_host(frame)[1:8]) * float(frame[0]) - halves[:, :7] * steps[:, None]
    assert np.linalg.norm(moved, axis=1) == pytest.approx(errors, rel=1e-3, abs=1e-9)
    assert (np.linalg.norm(moved, axis=1) <= errors).all()


@pytest.mark.parametrize("kind", ["blobs", "binary", "offset"])
def test_cosine(kind):
    X = KINDS[kind](np.random.default_rng(0), 200 * SCALE, 6)
    result = check(X, X[X.any(axis=1)][:7], metric="cosine", max_iter=3)
    options = {"metric": "cosine", "return_distances": True}
    found, wanted = (
        assign(X, result.centers, device=each, **options)[1] for each in ("cuda", "cpu")
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-15)


@pytest.mark.parametrize(
    ("d", "options"),
    [(1, {}), (4, {"effort": "fast"}), (4, {"init": "k-means++"}), (60, {})],
)
def test_seeding_finds_planted_clusters(d, options, monkeypatch):
    monkeypatch.setattr("truemeans.algorithms.search.strategy.MOST_WORK_UNCONDENSED", 0)
    brief = Effort().schedule._replace(passes=0, least_steps=30)
    monkeypatch.setitem(EFFORTS, "balanced", Effort(brief))
    X = np.repeat(90.0 * np.arange(3), 200)[:, None] + np.random.default_rng(0).normal(
        size=(600, d)
    )
    result = kmeans(X, 3, weights=1 + np.arange(600) % 2, device="cuda", **options)
    assert (type(result.labels), result.sizes.tolist()) == (np.ndarray, [200] * 3)
    assert {sweep.method for sweep in result.sweeps} == {"gpu"}


def test_batches_and_models(tmp_path):
    Xs = torch.from_numpy(blobs(np.random.default_rng(0), 300, 4).reshape(3, 100, 4)).to(DEVICE)
    batch = kmeans_batch(Xs, init=Xs[:, :5], max_iter=3, device="cuda")
    expected = kmeans_batch(on_host(Xs), init=on_host(Xs)[:, :5], max_iter=3)
    assert (batch.centers.device, batch.labels.shape) == (DEVICE, (3, 100))
    np.testing.assert_array_equal(on_host(batch.centers), expected.centers)
    np.testing.assert_array_equal(on_host(batch.predict(Xs)), expected.labels)
    batch[1].save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").centers, expected.centers[1])


class Exported:
    def __init__(self, array):
        self.strides = getattr(array, "strides", None)
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_dlpack_and_odd_views():
    X = blobs(np.random.default_rng(0), 100, 4)
    tensor = torch.from_numpy(X).to(DEVICE)
    check(X, X[:3], Exported(tensor), max_iter=2)
    check(-X, X[:3], torch.complex(tensor, tensor).conj().imag, max_iter=2)
    assert assign(X[:1][::-1], X[:3], device="cuda").tolist() == [0]
    with pytest.raises(ValueError, match="negative stride"):
        kmeans(Exported(X[::-1]), 2, device="cuda")


def test_the_command_line(tmp_path, capsys):
    X = blobs(np.random.default_rng(0), 100, 3)
    np.save(tmp_path / "X.npy", X)
    command = f"fit {tmp_path}/X.npy -k 4 --init random --device cuda --json -o {tmp_path}/out.csv"
    with warnings.catch_warnings(action="ignore"):
        assert main(command.split()) == 0
    numbered_by_size = json.loads(capsys.readouterr().out)["centers"]
    assert sorted(numbered_by_size) == sorted(kmeans(X, 4, init="random").centers.tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 2}, "min_size does not work on a GPU"),
        ({"memory": "1GB"}, "memory does not work on a GPU"),
        ({"checkpoint": "state"}, "checkpoint does not work on a GPU"),
        ({"X": scipy.sparse.eye_array(9)}, "does not take sparse"),
        ({"X": np.r_[np.ones((70, 2)), [[1, np.nan]]]}, "nan in row 70, column 1"),
        ({"X": torch.ones(2, 2, 2)}, "one row per point"),
    ],
)
def test_what_does_not_work_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        kmeans(**{"X": np.eye(9), "k": 2, "device": "cuda", **options})


def test_data_that_is_too_large_for_the_card(monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(packing, "packed", fail)
    with pytest.raises(MemoryError, match="too large for"):
        kmeans(np.eye(9), 2, device="cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_no_gpu_is_an_error(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET")
    with pytest.raises(RuntimeError, match="needs a GPU"):
        kmeans(np.eye(9), 2, device="cuda")


def test_the_manuals_example():
    assert run_page("gpu.md") == 1


@pytest.mark.parametrize("kind", ["blobs", "lattice", "duplicates", "outliers", "offset"])
def test_several_nearest_centres(kind, monkeypatch):
    monkeypatch.setattr(engine, "MOST_PAIRS_MARKED", 2000)
    X = KINDS[kind](np.random.default_rng(0), 100 * SCALE, 5)
    options = {"top": 6, "return_distances": True}
    found, wanted = (assign(X, X[:30], device=each, **options) for each in ("cuda", "cpu"))
    np.testing.assert_array_equal(found[0], wanted[0])
    np.testing.assert_allclose(found[1], wanted[1], rtol=1e-15)
