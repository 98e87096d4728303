"""What a first call waits for, and the cache of kernels."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import run_python

import truemeans
from truemeans.cpu.jit import ahead

SMALL_JOBS = """
import hashlib, sys, numpy as np, scipy.sparse
from truemeans import *
from truemeans.backends.local import waiting
from truemeans.core import costs
if sys.argv[1] == "compiled":
    waiting.plain_serves = lambda *_: False
costs.LOADING_KERNELS = costs.Cost(call=1e12)  # One process runs many first calls here.
random = np.random.default_rng(0)
X = random.normal(size=(2000, 20)) + random.normal(size=(7, 20))[random.integers(7, size=2000)]
some, weights = X[:300, :4], random.random(300)
found = [
    kmeans(X, 10).centers,
    kmeans(some.astype(np.float16), 3, weights=weights).centers,
    kmeans((some * 9).astype(np.int8), 4, metric="cosine").centers,
    kmeans(scipy.sparse.csr_array(some * (some > 0)), 5, effort="fast").centers,
    kmeans(some, 6, init="k-means++").centers,
    assign(some, some[:9], top=2),
    KMeans(3, random_state=0).fit(some).transform(some),
    MiniBatchKMeans(3, random_state=0).fit(some).cluster_centers_,
    BisectingKMeans(4, random_state=0).fit(some).predict(some),
]
print("numba" in sys.modules, *(hashlib.md5(each.tobytes()).hexdigest() for each in found))
"""


def test_small_jobs_need_no_kernels_for_the_same_bits():
    cold, warm = (run_python(SMALL_JOBS, way).split() for way in ("plain", "compiled"))
    assert (cold[0], warm[0]) == ("False", "True")
    assert cold[1:] == warm[1:]


def test_small_jobs_load_no_kernels_and_use_those_that_are_ready():
    script = """
        import sys, truemeans
        assert "numpy" not in sys.modules
        import numpy as np
        X = np.random.default_rng(0).random((999, 2))
        first = truemeans.kmeans(X, init=X[:9])
        assert not {"numba", "scipy", "joblib", "psutil", "tqdm"} & set(sys.modules)
        import truemeans.cpu.jit.ahead as ahead, truemeans.backends.local.waiting as waiting
        for kernel in ahead.kernels_of(waiting.SMALL_FIT):
            kernel.load()
        last = truemeans.kmeans(X, init=X[:9])
        assert (last.centers == first.centers).all() and last.inertia == first.inertia
        print(first.sweeps[-1].method, last.sweeps[-1].method)
    """
    assert run_python(script) == "plain exact\n"


@pytest.mark.parametrize("form", ["np.asarray", "scipy.sparse.csr_array"])
def test_the_small_steps_of_a_large_fit_use_kernels_whatever_else_is_cached(form):
    script = f"""
        import numpy as np, scipy.sparse, truemeans
        from truemeans.cpu.jit import ahead
        from truemeans.cpu.small import plain
        ahead.are_ready = lambda _: False
        plain.PlainLabeller.__init__ = None
        X = {form}(np.random.default_rng(0).random((9000, 30)))
        print(len(truemeans.kmeans(X, 40).centers))
    """
    assert run_python(script) == "40\n"


LABEL_TWO_ROWS = """
import sys, numpy as np, truemeans.backends.local.waiting
truemeans.backends.local.waiting.plain_serves = lambda *_: False
sys.stderr = sys.stdout
sys.stdout.isatty = lambda: True
print(truemeans.assign(np.array([1, 8], sys.argv[1]), [0, 9]))
"""
COMPILES = f"{ahead.NOTICE}\n[0 1]\n"


@pytest.fixture
def installed(tmp_path):
    source = Path(truemeans.__file__).parent
    shutil.copytree(source, tmp_path / "truemeans", ignore=shutil.ignore_patterns("__pycache__"))
    return {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}


def test_the_cache_serves_racing_processes_until_any_source_changes(installed, tmp_path):
    def label(dtype):
        return run_python(LABEL_TWO_ROWS, dtype, **installed)

    with ThreadPoolExecutor() as launchers:
        assert COMPILES in set(launchers.map(label, ["f4", "f8"]))
    assert label("f4") == label("i2") == "[0 1]\n"
    with (tmp_path / "truemeans/cpu/simd/lanes.py").open("a") as source:
        source.write("# Edited.\n")
    assert label("f4") == COMPILES


def test_nowhere_to_write_a_cache(installed, tmp_path):
    # A file in the folder's place stops root too.
    for package in (tmp_path / "truemeans/cpu").rglob("__init__.py"):
        (blocked := package.with_name("__pycache__")).touch()
    settings = {**installed, "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert run_python(LABEL_TWO_ROWS, "f8", **settings) == COMPILES
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_damaged_kernel_is_compiled_again(installed, tmp_path):
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == COMPILES
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == COMPILES
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == "[0 1]\n"


def test_without_numbas_internals_its_public_ways_serve(installed):
    blocked = "import sys; sys.modules['truemeans.cpu.jit.pipeline'] = None"
    script = f"{blocked}{LABEL_TWO_ROWS}print(truemeans.cpu.jit.kernels.HAS_INTERNALS)"
    assert run_python(script, "f4", **installed) == f"{COMPILES}False\n"


def test_portable_kernels_serve_this_processor(installed):
    script = """
        import truemeans.cli, truemeans.cpu.jit.ahead as ahead, truemeans.cpu.jit.target as target
        ahead.all_modules = lambda: ["exact.distances", "magnitudes", "shortlists"]
        target.PORTABLE_TARGETS[:] = [target.PORTABLE_HOST]
        assert truemeans.cli.main(["compile", "--portable"]) == 0
    """
    assert "kernels are ready" in run_python(script, **installed)
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == "[0 1]\n"


def test_a_cache_that_cannot_be_written_is_still_read(installed):
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == COMPILES
    refusing = """
import tempfile, truemeans.cpu.jit.cache
def refuse(**_):
    raise PermissionError
tempfile.TemporaryFile = refuse
assert truemeans.cpu.jit.cache.writable_folder() is None"""
    assert run_python(refusing + LABEL_TWO_ROWS, "f4", **installed) == "[0 1]\n"


def test_a_small_dask_part_has_the_kernels_sums_even_if_none_is_cached(monkeypatch):
    import dask.array
    import numpy as np
    from distributed import Client

    monkeypatch.setattr("truemeans.backends.local.waiting._kernels_in_use", set())
    monkeypatch.setattr(ahead, "are_ready", lambda _: False)
    X = np.random.default_rng(0).random((200, 3))
    with Client(processes=False, dashboard_address=None):
        found = truemeans.kmeans(dask.array.from_array(X, 100), init=X[:4])
    assert found.centers.tobytes() == truemeans.kmeans(X, init=X[:4]).centers.tobytes()
