"""Rows in files, folders, HDF5 and Zarr give the bits of the fit in memory."""

import errno
import os
import sys
import tracemalloc

import dask.array
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse
import zarr
from helpers import KINDS, assert_same, blobs, methods, run_python

from truemeans import assign, kmeans
from truemeans.algorithms.search.effort import EFFORTS, Effort
from truemeans.backends import cosine
from truemeans.backends.local import planner
from truemeans.core import paging, scratch
from truemeans.cpu.screen import engine as screen
from truemeans.io import inputs


def folder_of(write, suffix):
    def form(X, path):
        path.mkdir()
        (path / "_SUCCESS").touch()
        for number, part in zip([1, 2, 9, 10], np.split(X, [700, 700, 1501]), strict=True):
            write(part, path / f"part.{number}{suffix}")
        return path

    return form


def npy(X, path):
    np.save(path.with_suffix(".npy") if not path.suffix else path, X)
    return str(path) if path.suffix else f"{path}.npy"


def parquet(X, path):
    pl.from_numpy(X, orient="row").write_parquet(path, row_group_size=400)
    return path


def embeddings(X, path):
    frame = pl.DataFrame({"vector": X})
    frame.with_columns(pl.col("vector").arr.to_list()).write_parquet(path)
    return path


class Sliced:
    """The least that an array read by slices must offer."""

    def __init__(self, X, _=None):
        self.X, self.shape, self.dtype, self.rows_read = X, X.shape, X.dtype, 0

    def __getitem__(self, rows):
        self.rows_read += len(self.X[rows])
        return self.X[rows]


FORMS = {
    "npy": npy,
    "memmap": lambda X, path: np.load(npy(np.asfortranarray(X), path), mmap_mode="r"),
    "parquet": parquet,
    "embeddings": embeddings,
    "npy folder": folder_of(npy, ".npy"),
    "parquet folder": folder_of(parquet, ".parquet"),
    "hdf5": lambda X, path: h5py.File(path, "w").create_dataset("X", data=X, chunks=(300, 2)),
    "zarr": lambda X, path: zarr.create_array(path, data=X, chunks=(300, 2)),
    "sliced": Sliced,
    "dask without a client": lambda X, _: dask.array.from_array(X, ((5, 0, len(X) - 5), 2)),
}


@pytest.fixture
def small_scale(compiled, monkeypatch):
    """Treat a few thousand rows as if they were many millions."""
    monkeypatch.setattr(planner, "CELLS_THAT_SURELY_FIT", 0)
    monkeypatch.setattr(cosine, "MOST_CELLS_COPIED", 0)
    monkeypatch.setattr(screen, "CELLS_IN_A_RUN", 0)
    monkeypatch.setattr(screen, "ROWS_FOR_A_CENTER", 11)
    monkeypatch.setattr(paging, "LEAST_ROOM", 2**19)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("d", "memory"), [(3, "100kB"), (20, "100kB"), (20, None)])
def test_every_form_gives_the_same_bits(small_scale, tmp_path, form, d, memory):
    X = KINDS["outliers"](np.random.default_rng(0), 20_000, d).astype(np.float32)
    stored = FORMS[form](X, tmp_path / "data")
    options = {"max_iter": 9, "weights": np.arange(len(X)) % 3, "empty": "relocate"}
    for metric in ("euclidean", "cosine"):
        expected = kmeans(X, init=X[:30], metric=metric, **options)
        result = kmeans(stored, init=X[:30], metric=metric, memory=memory, threads=3, **options)
        assert_same(result, expected)
        assert methods(result) & {"bounds", "boxes"}
        found = assign(stored, result.centers, metric=metric, memory=memory, return_distances=True)
        wanted = assign(X, result.centers, metric=metric, return_distances=True)
        np.testing.assert_array_equal(np.asarray(found[0]), wanted[0])
        np.testing.assert_array_equal(np.asarray(found[1]), wanted[1])


def test_stored_rows_are_read_once_and_stay_within_the_budget(tmp_path):
    X = blobs(np.random.default_rng(0), 400_000, 24).astype(np.float32)
    stored, options = Sliced(X), {"init": X[:40], "max_iter": 8, "threads": 1}
    expected = kmeans(X, **options)
    tracemalloc.start()
    result = kmeans(stored, memory="8MB", labels_file=tmp_path / "labels.npy", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stored.rows_read, "bounds" in methods(result)) == (len(X), True)
    assert peak < 8e6
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), expected.labels)
    assert [path.name for path in tmp_path.iterdir()] == ["labels.npy"]


@pytest.mark.parametrize(
    "options",
    [{}, {"effort": "fast"}, {"effort": "best"}, {"init": "k-means++"}, {"max_size": 5100}],
)
def test_very_many_rows_are_seeded_from_a_sample_even_if_sorted(tmp_path, monkeypatch, options):
    monkeypatch.setattr("truemeans.algorithms.search.effort.MOST_CELLS_SEARCHED", 0)
    for name, effort in EFFORTS.items():
        monkeypatch.setitem(EFFORTS, name, effort._replace(least_sample=3000))
    random = np.random.default_rng(0)
    X = np.repeat(40 * random.normal(size=(8, 6)), 5000, axis=0) + random.normal(size=(40_000, 6))
    result = kmeans(npy(X, tmp_path / "X"), 8, memory="200kB", **options)
    assert (result.sizes.tolist(), len(result.sweeps) <= 10) == ([5000] * 8, True)
    np.testing.assert_array_equal(result.centers, kmeans(X, 8, threads=1, **options).centers)


def test_far_rows_that_the_sample_missed_still_get_centres(monkeypatch):
    monkeypatch.setattr("truemeans.algorithms.search.effort.MOST_CELLS_SEARCHED", 0)
    monkeypatch.setitem(EFFORTS, "balanced", Effort(least_sample=0, sampled_rows=50))
    X = blobs(np.random.default_rng(0), 40_000, 6)
    X[:3] = 1e4 * np.eye(3, 6)
    assert np.count_nonzero(kmeans(X, 16).sizes == 1) == 3


@pytest.mark.parametrize("form", ["npy folder", "parquet", "sliced"])
@pytest.mark.parametrize("call", [lambda X: kmeans(X, 2), lambda X: assign(X, np.eye(9), memory=0)])
def test_a_bad_cell_is_named_by_its_row_in_the_whole(tmp_path, form, call):
    X = np.ones((4000, 9))
    X[3456, 7] = np.nan
    with pytest.raises(ValueError, match="nan in row 3456, column 7"):
        call(FORMS[form](X, tmp_path / "data"))


def test_files_that_cannot_be_read_are_named(tmp_path):
    def refused(error, message, path=tmp_path):
        with pytest.raises(error, match=message):
            kmeans(path, 1)

    refused(FileNotFoundError, "absent", tmp_path / "absent")
    refused(ValueError, "must hold .npy files or Parquet files")
    (tmp_path / "a.csv").write_text("1,2\n")
    refused(ValueError, "neither a .npy nor a Parquet", tmp_path / "a.csv")
    pl.DataFrame({"name": ["x"]}).write_parquet(tmp_path / "_t")
    refused(TypeError, "column 'name' of .* holds String", tmp_path / "_t")
    np.save(tmp_path / "a.npy", np.eye(2))
    np.save(tmp_path / "b.npy", np.eye(3))
    refused(ValueError, r"b.npy has shape \(3, 3\)")
    os.truncate(tmp_path / "b.npy", 140)
    refused(ValueError, "b.npy is damaged")


def test_labels_never_replace_the_input(tmp_path):
    path = npy(np.eye(3), tmp_path / "X")
    for X in (path, tmp_path, np.asarray(np.load(path, mmap_mode="r"))[1:]):
        with pytest.raises(
            ValueError, match=r"labels_file .* would (replace|become part of) the input"
        ):
            kmeans(X, 2, labels_file=path)
    with h5py.File(tmp_path / "h5", "w") as file, pytest.raises(ValueError, match="replace the"):
        kmeans(file.create_dataset("X", data=np.eye(3)), 2, labels_file=tmp_path / "h5")
    with pytest.raises(ValueError, match="replace the"):
        kmeans(path, 2, labels_file=tmp_path / "new", checkpoint=tmp_path / "new")
    assert assign(path, np.eye(3), labels_file=tmp_path / "out.npy").tolist() == [0, 1, 2]
    assert (np.load(path).shape, np.load(tmp_path / "out.npy").shape) == ((3, 3), (3,))


def test_a_full_scratch_disk_is_an_error_that_says_what_to_do(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", fail, raising=False)
    with pytest.raises(OSError, match="set TMPDIR"):
        scratch.zeros(10**6, np.int32, paging.Budget(0))


def test_parquet_columns_go_by_name_and_an_index_is_not_one(tmp_path):
    frame = pd.DataFrame(blobs(np.random.default_rng(0), 500, 3), columns=list("abc")).sample(
        frac=1, random_state=0
    )
    frame.to_parquet(tmp_path / "fit")
    frame[list("cab")].assign(note="text").to_parquet(tmp_path / "other")
    result = kmeans(tmp_path / "fit", 4)
    assert_same(result, kmeans(frame, 4))
    np.testing.assert_array_equal(result.predict(tmp_path / "other"), result.labels)


def test_no_part_of_a_folder_is_passed_over(tmp_path):
    for folder in ("data", "elsewhere"):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "0.npy", np.eye(3))
    (tmp_path / "data/more").symlink_to(tmp_path / "elsewhere")
    assert len(kmeans(tmp_path / "data", 1).labels) == 6
    (tmp_path / "data/1.npy").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match=r"1\.npy"):
        kmeans(tmp_path / "data", 1)


def test_what_dask_chunks_share_is_computed_once():
    loads = []
    X = blobs(np.random.default_rng(0), 4000, 3)
    rows = dask.array.from_array(X, (100, -1)).map_blocks(
        lambda chunk: loads.append(1) or chunk, meta=X[:0]
    )
    assert len(kmeans(rows - rows.mean(axis=0), init=X[:3]).labels) == 4000
    assert len(loads) == 40


@pytest.mark.parametrize("d", [3, 12])
def test_a_fit_through_scratch_files_equals_the_oracle(small_scale, tmp_path, d):
    X = blobs(np.random.default_rng(0), 20_000, d).astype(np.float32)
    result = kmeans(npy(X, tmp_path / "X"), init=X[:30], max_iter=7, memory="100kB", threads=3)
    assert paging.is_mapped(result.labels)
    assert_same(result, reference.lloyd(X, X[:30], max_iter=7))


@pytest.mark.parametrize(
    ("d", "k", "options"),
    [
        (3, 20, {}),
        (12, 6, {"init": "k-means++", "metric": "cosine"}),
        (40, 40, {"effort": "fast"}),
        (64, 200, {}),
        (6, 5, {"max_size": 1700}),
    ],
)
def test_windows_change_no_bit_of_a_seeded_fit(small_scale, tmp_path, monkeypatch, d, k, options):
    X = blobs(np.random.default_rng(0), 8000, d).astype(np.float32)
    options = options | {"weights": np.arange(len(X)) % 3, "max_iter": 4}
    expected, drops = kmeans(X, k, **options), []
    monkeypatch.setattr(paging, "LEAST_ROOM", X.nbytes)
    monkeypatch.setattr(paging, "MOST_IN_A_BLOCK", 1500)
    monkeypatch.setattr(scratch, "SMALLEST_FILE", 20_000)
    monkeypatch.setattr(paging.Budget, "drop_pages", lambda _: drops.append(1))
    assert_same(kmeans(npy(X, tmp_path / "X"), k, memory=0, **options), expected)
    assert drops


def test_sparse_rows_that_are_read_by_slices_go_to_scratch_files(small_scale):
    X = scipy.sparse.random_array((9000, 300), density=0.05, format="csr", rng=0)

    class SparseSlices:
        shape, dtype, __getitem__ = X.shape, X.dtype, X.__getitem__

    assert paging.is_mapped(inputs.as_rows(SparseSlices(), memory=0))
    for options in ({"init": X[:9].toarray(), "metric": "cosine"}, {"k": 9, "effort": "fast"}):
        assert_same(
            kmeans(SparseSlices(), memory=0, max_iter=3, **options),
            kmeans(X, max_iter=3, **options),
        )


RESIDENT_GROWTH = """
import re, sys, numpy as np, truemeans
from pathlib import Path

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

rows, weights = sys.argv[1:]
top = np.load(rows, mmap_mode="r")[:70_000].copy()
for options in ({"init": top[:30]}, {"k": 30, "effort": "fast", "metric": "cosine"}):
    truemeans.kmeans(top, weights=np.arange(len(top)), max_iter=6, **options)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    truemeans.kmeans(rows, weights=weights, memory="100MB", max_iter=6, **options)
    print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_the_budget_holds_mapped_pages_and_all_that_grows_with_the_rows(tmp_path):
    X = np.tile(blobs(np.random.default_rng(0), 50_000, 8).astype(np.float32), (160, 1))
    weights = np.resize(np.arange(3, dtype=np.uint8), len(X))
    growths = run_python(RESIDENT_GROWTH, npy(X, tmp_path / "X"), npy(weights, tmp_path / "w"))
    assert X.nbytes > 250e6
    assert 10e6 < max(map(int, growths.split())) < 100e6


def test_a_budget_that_one_columns_optimum_would_break_is_refused(tmp_path):
    path = npy(np.arange(2e6), tmp_path / "X")
    with pytest.raises(MemoryError, match=r'one column would take 200 MB.*effort="fast"'):
        kmeans(path, 3, memory="50MB")
    assert kmeans(path, 3, memory="50MB", effort="fast").score > 0.88


def test_no_compact_copy_is_kept_where_the_cache_cannot_hold_it_too(
    small_scale, tmp_path, monkeypatch
):
    X, files = blobs(np.random.default_rng(0), 20_000, 32), []
    path, on_disk = npy(X, tmp_path / "X"), scratch.on_disk
    monkeypatch.setattr(
        scratch, "on_disk", lambda *given: files.append(on_disk(*given)) or files[-1]
    )
    for free, has_copy in ((2 * X.nbytes, True), (X.nbytes, False)):
        monkeypatch.setattr(planner.machine, "free_memory", lambda free=free, **_: free)
        files.clear()
        assert_same(
            kmeans(path, init=X[:30], max_iter=6, memory=0), kmeans(X, init=X[:30], max_iter=6)
        )
        assert any(each.nbytes >= 2 * X.size for each in files) == has_copy
