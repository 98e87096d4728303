"""The GPU back end against the oracle."""

import json
import sys
import warnings

import numpy as np
import pytest
import reference
import scipy.sparse
import torch
from helpers import KINDS, WEIGHTS, assert_same, blobs, near_ties
from test_docs import run_page

from truemeans import (
    BisectingKMeans,
    KMeans,
    MiniBatchKMeans,
    Result,
    assign,
    choose_k,
    kmeans,
    kmeans_batch,
    load,
)
from truemeans.algorithms.search.annealing import anneal
from truemeans.algorithms.search.effort import EFFORTS, Effort
from truemeans.algorithms.seeding import no_report
from truemeans.backends.gpu import engine, launching, packing, rows, streaming
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.backends.gpu.search.annealing import GpuAnnealer
from truemeans.backends.open import open_backend
from truemeans.cli import main
from truemeans.core.resources import Resources
from truemeans.cpu.sums.limbs import grid_for, range_of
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


@pytest.fixture
def early_bounds(monkeypatch):
    monkeypatch.setattr(engine, "FEWEST_CENTERS_FOR_BOUNDS", 2)
    monkeypatch.setattr(engine, "FEWEST_SWEEPS_FOR_BOUNDS", 2)
    monkeypatch.setattr(engine, "SWEEPS_BEFORE_SORTING", 1)
    monkeypatch.setattr(rows, "SECONDS_AT_ONCE", np.inf)


@pytest.mark.parametrize(
    ("kind", "d"), [("blobs", 2), ("outliers", 3), ("duplicates", 2), ("blobs", 130)]
)
def test_bounds_skip_centres_and_change_no_bit(early_bounds, kind, d):
    X = KINDS[kind](np.random.default_rng(0), 900 * SCALE, d)
    sweeps = check(X, X[:12], max_iter=7).sweeps
    if kind == "blobs":
        assert max(sweep.refereed for sweep in sweeps) < 0.1
        assert sweeps[-1].computed < 0.8


def test_bounds_that_do_not_pay_are_dropped(early_bounds):
    X = np.random.default_rng(0).normal(size=(700 * SCALE, 30))
    sweeper = sweeper_for(X, 4)
    sweeper.label(sweeper.rows.upload(X[:4]))
    listed = sweeper.run(16, sweeper.no_shifts, False, np.inf)[:, 0, launching.LISTED.value]
    assert listed[0] > 0
    assert sweeper.bounds is None


def sweeper_for(X, k):
    matrix = DeviceMatrix(torch.from_numpy(X).to(DEVICE))
    return engine.GpuSweeper(
        matrix, grid_for(range_of(matrix.magnitudes(), len(X), None, 1), None), k, 99, False
    )


@pytest.fixture
def waits(monkeypatch):
    """Lists each time that our code takes a value from a tensor, or gives one from the host."""
    found = []

    def counting(method):
        def counted(tensor, *given, **named):
            if "truemeans" in sys._getframe(1).f_globals["__name__"]:
                found.append(method.__name__)
            return method(tensor, *given, **named)

        return counted

    for name in ("numpy", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__"):
        monkeypatch.setattr(torch.Tensor, name, counting(getattr(torch.Tensor, name)))
    monkeypatch.setattr(torch, "from_numpy", counting(torch.from_numpy))
    monkeypatch.setattr(rows, "SECONDS_AT_ONCE", np.inf)
    return found


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_host_waits_less_than_once_in_two_sweeps(waits, metric):
    line = np.linspace(0, 1, 256)  # From one end, centres take long to spread along it.
    X, counts = torch.tensor(np.c_[np.cos(line), np.sin(line)], device=DEVICE), []
    for max_iter in (2, 18):
        waits.clear()
        assert (
            kmeans(X, init=X[:4], max_iter=max_iter, metric=metric, device="cuda").n_iter
            == max_iter
        )
        counts.append(len(waits))
    assert 0 < counts[1] - counts[0] < 16 / 2


def test_further_problems_add_no_wait(waits):
    Xs, counts = (
        torch.tensor(blobs(np.random.default_rng(0), 500, 4).reshape(5, 100, 4), device=DEVICE),
        [],
    )
    for problems in (1, 5):
        waits.clear()
        kmeans_batch(Xs[:problems], init=Xs[:problems, :3], max_iter=3, device="cuda")
        counts.append(len(waits))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 0},
        {"max_iter": 9},
        {"max_iter": 9, "tol": 0.02, "weights": np.arange(400).reshape(4, 100) % 3},
        {"max_iter": 3, "empty": "relocate"},
        {"max_iter": 4, "metric": "cosine"},
    ],
)
def test_each_problem_of_a_batch_stops_by_its_own_rules(early_bounds, options):
    random = np.random.default_rng(0)
    Xs = np.stack([KINDS[kind](random, 100, 3) for kind in ("blobs", "offset", "tails", "blobs")])
    starts = Xs[:, :4].copy()
    starts[3, 1] = starts[3, 0]  # An empty cluster.
    found, wanted = (
        kmeans_batch(Xs, init=starts, device=each, **options) for each in ("cuda", "cpu")
    )
    for ours, theirs in zip(found, wanted, strict=True):
        assert_same(ours, theirs)
        assert ours.score == pytest.approx(theirs.score)


@pytest.mark.parametrize(("init", "metric"), [("random", "cosine"), ("k-means++", "euclidean")])
def test_a_batch_from_drawn_rows_runs_as_one_and_equals_single_calls(monkeypatch, init, metric):
    Xs, sizes = blobs(np.random.default_rng(0), 300, 3).reshape(3, 100, 3), []
    Xs[1, 2:] = Xs[1, 0]  # Too few distinct rows to fill its clusters.
    options = {"init": init, "metric": metric, "max_iter": 4, "seed": 5, "device": "cuda"}
    prepare = engine.GpuSweeper.__init__

    def noted(sweeper, X, *given):
        sizes.append(X.problems)
        prepare(sweeper, X, *given)

    monkeypatch.setattr(engine.GpuSweeper, "__init__", noted)
    with pytest.warns(UserWarning, match="can be filled"):
        found = kmeans_batch(Xs, 3, **options)
    assert sizes == [3, 1]
    for problem in (0, 2):
        assert_same(found[problem], kmeans(Xs[problem], 3, **options))


def test_a_fault_in_a_batch_names_its_problem():
    Xs = np.ones((3, 40, 2))
    Xs[2, 35, 1] = np.inf
    with pytest.raises(ValueError, match="problem 2: X has inf in row 35, column 1"):
        kmeans_batch(Xs, init=np.eye(2), device="cuda")


def test_a_mean_that_needs_fractions_takes_the_slow_path():
    X = np.c_[np.arange(40.0) ** 2, np.arange(40) % 7 * 1e-300]
    check(X, X[:3], max_iter=4)
    assert_same(
        kmeans_batch(X[None], init=X[:3], max_iter=4, device="cuda")[0],
        kmeans(X, init=X[:3], max_iter=4),
    )


def test_a_callback_sees_each_step_and_can_stop():
    X, steps = blobs(np.random.default_rng(0), 200, 3), []
    result = kmeans(
        X, init=X[:5], device="cuda", callback=lambda s: steps.append(s.centers) or s.n_iter == 2
    )
    assert result.stopped_by == "callback"
    np.testing.assert_array_equal(
        steps, [kmeans(X, init=X[:5], max_iter=n).centers for n in (1, 2)]
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_that_exceed_the_card_are_streamed(monkeypatch, metric):
    X, uploads = blobs(np.random.default_rng(0), 300, 6), []
    X[7] = 0
    monkeypatch.setattr(launching, "free_bytes", lambda _: 70_000)
    pack = packing.packed
    monkeypatch.setattr(
        packing, "packed", lambda own, frames: uploads.append(len(own)) or pack(own, frames)
    )
    options = {"init": X[:5], "max_iter": 3, "metric": metric, "weights": np.arange(300) % 3}
    result = kmeans(X, device="cuda", **options)
    assert_same(result, reference.lloyd(X, **options))
    np.testing.assert_array_equal(
        assign(X, result.centers, metric=metric, device="cuda"), result.labels
    )
    assert 0 < max(uploads) < 150


@pytest.mark.parametrize(("metric", "is_weighted"), [("euclidean", False), ("cosine", True)])
def test_annealing_on_the_card_alone_finds_planted_clusters(monkeypatch, metric, is_weighted):
    monkeypatch.setattr(rows, "FEWEST_ROWS_TO_FILL_A_CARD", 0)
    random = np.random.default_rng(0)
    means = 9 * random.normal(size=(6, 20))
    X = np.repeat(means, 90, axis=0) + random.normal(size=(540, 20))
    weights = 1 + np.arange(540) % 2 if is_weighted else None
    schedule = Effort().schedule._replace(passes=0, least_steps=30, revival_interval=2)

    def annealed():
        with open_backend(X, weights, metric, Resources(), "cuda") as backend:
            own = backend.rows()
            start = own.take(np.array([0, 1, 90, 91, 180, 270]))  # Two clusters have none.
            return anneal(own, start, schedule, np.random.default_rng(0), no_report).centers

    centers = annealed()
    assert sorted(assign(means, centers, metric=metric)) == list(range(6))
    if not is_weighted:
        np.testing.assert_array_equal(annealed(), centers)


def test_annealing_gives_tied_rows_to_one_of_their_own_centres():
    start = 9 * np.random.default_rng(0).normal(size=(70, 8))
    start[67] = start[50]
    X = DeviceMatrix(torch.tensor(np.repeat(start, 8, axis=0), device=DEVICE))
    annealer = GpuAnnealer(X, None, False, start, np.random.default_rng(0))
    for _ in range(annealer.batches):
        annealer.absorb(0.0)
    np.testing.assert_allclose(annealer.outcome()[0], start, atol=0.05)


def test_rows_that_float16_would_blur_are_annealed_as_they_are(monkeypatch):
    monkeypatch.setattr(rows, "FEWEST_ROWS_TO_FILL_A_CARD", 0)
    X = np.random.default_rng(0).normal(size=(540, 8))
    X[:25], X[25:50] = X[:25] + 1e6, X[25:50] + 2e6
    schedule = Effort().schedule._replace(passes=0, least_steps=4, spare_work=0)
    with open_backend(X, None, "euclidean", Resources(), "cuda") as backend:
        found = anneal(
            backend.rows(), X[[0, 25, 99]], schedule, np.random.default_rng(0), no_report
        )
    np.testing.assert_allclose(np.sort(found.centers[:, 0]), [0, 1e6, 2e6], atol=3)


def test_the_estimator_and_choose_k(monkeypatch):
    X, sweepers = blobs(np.random.default_rng(0), 120, 2).astype(np.float32), []
    model, local = (KMeans(3, init=X[:3], device=each).fit(X) for each in ("cuda", None))
    np.testing.assert_array_equal(model.cluster_centers_, local.cluster_centers_)
    np.testing.assert_array_equal(model.predict(X), local.labels_)
    np.testing.assert_array_equal(model.transform(X), local.transform(X))
    assert model.score(X) == pytest.approx(local.score(X))
    pack = packing.packed
    monkeypatch.setattr(packing, "packed", lambda *given: sweepers.append(1) or pack(*given))
    X = np.repeat(50 * np.eye(3), 40, axis=0) + X[:, :1] / 9
    assert choose_k(X, [2, 3, 4], effort="fast", device="cuda").k == 3
    assert sweepers


@pytest.mark.parametrize("d", [3, 128, 768])
def test_the_bounds_hold_where_truncation_all_goes_one_way(d):
    """Every product is positive, and a few large ones make the hardware drop bits of the rest."""
    random = np.random.default_rng(0)
    X = random.uniform(1, 2, (64 * SCALE + 5, d)) * 2.0 ** -random.choice([0, 6, 12], d)
    X = X.astype(np.float16).astype(float)
    centers, X = X[:5], np.r_[X[5:], np.zeros((3 * len(X), d))]  # The zeros become the origin.
    sweeper = sweeper_for(X, 5)
    sweeper.label(sweeper.rows.upload(centers))
    sweeper._start_bounds()
    sweeper.label(sweeper.rows.upload(centers))  # This leaves margins.
    order, bounds = on_host(sweeper.tiles.order)[: len(X)], sweeper.bounds
    distances = np.sqrt(reference.distances(X[order], centers)) * float(sweeper.frames[0, 0])
    assert (on_host(sweeper.found.uppers)[: len(X)] >= distances.min(axis=1)).all()
    tiles = np.arange(len(X)) // 128
    margins, radii = (on_host(each).astype(float)[tiles] for each in (-bounds.gaps, bounds.radii))
    gaps = (np.sqrt(radii[:, None] ** 2 + margins) - radii[:, None])[:, :5]
    is_known = margins[:, :5] > 0
    assert (gaps + on_host(bounds.references)[: len(X), None] <= distances)[is_known].all()
    assert is_known.any()


def test_rows_beyond_the_frame_are_not_taken_for_near():
    X = np.r_[np.random.default_rng(0).normal(size=(99, 2)), [[1e20, 1e16]]]
    check(X, np.array([[1e16, 1e16], [1e20, 0], [0, 0]]), max_iter=0)


def test_packing_records_how_far_it_moved_each_row():
    X = KINDS["tails"](np.random.default_rng(0), 100, 7)
    sweeper = sweeper_for(X, 1)
    halves, _, errors = (on_host(each)[:100].astype(float) for each in sweeper.tiles[:3])
    scale, *origin = on_host(sweeper.frames[0])
    moved = np.clip((X - origin) * scale, -(2**14), 2**14) - halves[:, :7]
    assert np.linalg.norm(moved, axis=1) == pytest.approx(errors, rel=1e-3, abs=1e-7)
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


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(BisectingKMeans, {}), (MiniBatchKMeans, {"batch_size": 100, "max_iter": 2})],
)
def test_the_other_estimators_give_the_cpus_bits(monkeypatch, kind, options, metric):
    monkeypatch.setattr(rows, "FEWEST_ROWS_TO_FILL_A_CARD", 150)
    monkeypatch.setattr(streaming, "LEAST_PRODUCTS_FOR_A_CARD", 0)
    X, packed, pack = blobs(np.random.default_rng(0), 200, 3), [], packing.packed
    monkeypatch.setattr(packing, "packed", lambda *given: packed.append(1) or pack(*given))
    model, local = (
        kind(3, random_state=0, metric=metric, device=each, **options).fit(
            X, None, 1 + X[:, 0] ** 2
        )
        for each in ("cuda", None)
    )
    assert len(packed) > 1
    np.testing.assert_array_equal(model.cluster_centers_, local.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, local.labels_)
    np.testing.assert_array_equal(model.predict(X), local.labels_)
    assert model.inertia_ == pytest.approx(local.inertia_)


def test_a_search_on_the_card_suits_pytorchs_deterministic_mode(monkeypatch):
    monkeypatch.setattr(rows, "FEWEST_ROWS_TO_FILL_A_CARD", 0)
    monkeypatch.setattr("truemeans.algorithms.search.strategy._suits_swaps", lambda *_: False)
    X = blobs(np.random.default_rng(0), 520 * SCALE, 4)
    usual = kmeans(X, 5, effort="fast", device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        assert_same(kmeans(X, 5, effort="fast", device="cuda"), usual)
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_table_on_the_card_answers_as_one_on_the_host():
    random = np.random.default_rng(0)
    X, labels = 1e9 + blobs(random, 90, 5), random.integers(7, size=90).astype(np.int32)
    weights, answers = random.integers(3, size=90) * (labels != 3) * 1.0, []
    for device in ("cuda", "cpu"):
        with open_backend(X, None, "euclidean", Resources(), device) as backend:
            table = backend.rows().table(np.arange(90))
            means, mass = table.means_of(labels, weights, 7)
            squares = table.own_squares(means, labels), table.least_squares(means)
            answers.append([on_host(means), mass, *squares, table.rivals(1 + weights)])
    for ours, theirs in zip(*answers, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_rows_with_two_three_or_very_many_rivals_are_settled_under_bounds(early_bounds):
    X = np.random.default_rng(0).integers(3, size=(300 * SCALE, 2)) * 2.0
    ring = np.exp(2j * np.pi * np.arange(70) / 70)[np.random.default_rng(0).permutation(70)]
    centers = np.r_[np.c_[ring.real, ring.imag] / 2, [[2, 3], [2, 5], [3, 4], [4, 1], [4, -1]]]
    sweeper = sweeper_for(X, len(centers))
    for _ in range(3):
        turn = on_host(sweeper.label(sweeper.rows.upload(centers)))[0]
        wanted = reference.distances(X, centers).argmin(axis=1)
        np.testing.assert_array_equal(on_host(sweeper.labels()[0]), wanted)
    assert 0 < turn[launching.UNLISTED.value] < turn[launching.DOUBTS.value]
