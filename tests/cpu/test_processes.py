"""Start-up, forks, signals, other processors, and the machine's limits."""

import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import helpers
import numpy as np
import pytest
from helpers import blobs, run_python

import truemeans
from truemeans.core import machine

SET_UP = """
import os, sys, numpy as np, truemeans, truemeans.cpu.jit
X = np.random.default_rng(0).normal(size=(50_000, 8))
def fit(max_iter=8, **more):
    return truemeans.kmeans(X, init=X[:30], threads=2, max_iter=max_iter, **more).centers.tobytes()
"""


def test_small_jobs_load_no_kernels_until_they_add_up():
    script = """
        import sys, truemeans
        assert "numpy" not in sys.modules
        import numpy as np
        X = np.random.default_rng(0).random((999, 2))
        first = truemeans.kmeans(X, init=X[:9])
        assert not {"numba", "scipy", "joblib", "psutil", "tqdm"} & set(sys.modules)
        last = [truemeans.kmeans(X, init=X[:9]) for _ in range(200)][-1]
        assert (last.centers == first.centers).all() and last.inertia == first.inertia
        print(first.sweeps[-1].method, last.sweeps[-1].method)
    """
    assert run_python(script) == "plain exact\n"


def test_a_forked_child_fits_on_threads_of_its_own():
    script = """
import threading
expected = fit()
if not os.fork():
    os._exit(fit() != expected or threading.active_count() != 2)
print(os.wait()[1])
"""
    assert run_python(SET_UP + script) == "0\n"


def test_a_thread_that_outlives_the_main_one():
    script = """
import threading
expected = fit()
threading.Thread(target=lambda: (threading.main_thread().join(), print(fit() == expected))).start()
"""
    assert run_python(SET_UP + script) == "True\n"


def test_ctrl_c_leaves_the_centres_so_far():
    script = """
import signal, threading
def interrupt_soon(step):
    if step.n_iter == 3:
        threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    fit(max_iter=10_000, callback=interrupt_soon)
except KeyboardInterrupt as stop:
    print(stop.n_iter >= 3, stop.centers.tobytes() == fit(max_iter=stop.n_iter))
"""
    assert run_python(SET_UP + script) == "True True\n"


def test_fits_from_several_threads_at_once(compiled):
    tables = [blobs(np.random.default_rng(d), 20_000, d) for d in (2, 9, 3, 20)] * 3

    def fit(X):
        return truemeans.kmeans(X, init=X[:40], max_iter=8, threads=3).centers.tobytes()

    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(fit, tables)) == list(map(fit, tables))


LABEL_TWO_ROWS = """
import sys, numpy as np, truemeans, truemeans.cpu.jit
sys.stderr = sys.stdout
sys.stdout.isatty = lambda: True
print(truemeans.assign(np.array([1, 8], sys.argv[1]), [0, 9]))
"""
COMPILES = "truemeans: compiling kernels for this processor (a few seconds)\n[0 1]\n"


@pytest.fixture
def installed(tmp_path):
    source = Path(truemeans.__file__).parent
    shutil.copytree(source, tmp_path / "truemeans", ignore=shutil.ignore_patterns("__pycache__"))
    return {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}


def test_the_cache_serves_racing_processes_until_any_source_changes(installed, tmp_path):
    def label(dtype):
        return run_python(LABEL_TWO_ROWS, dtype, **installed)

    with ThreadPoolExecutor() as launchers:
        assert set(launchers.map(label, ["f4", "f8"])) == {COMPILES}
    assert label("f4") == label("f8") == "[0 1]\n"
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


EVERY_KERNEL = """
import sys; sys.path.insert(0, sys.argv[1])
import numpy as np, scipy.sparse, helpers, truemeans.cpu.jit
random = np.random.default_rng(0)
for d, form in ((3, np.asarray), (21, np.asarray), (21, scipy.sparse.csr_array)):
    for kind, weights in (("blobs", "none"), ("binary", "none"), ("outliers", "wild")):
        X = helpers.KINDS[kind](random, 5003, d)
        X[-900:] = helpers.near_ties(random, X[:61], 900)
        weights = helpers.WEIGHTS[weights](random, 5003)
        result = helpers.check(X, X[:61], given=form(X), max_iter=6, weights=weights)
        print(*helpers.methods(result))
X = helpers.blobs(random, 5003, 21)
truemeans.assign(X, np.broadcast_to(X[:61], (61, 21)))  # Read-only centres.
for rows, init in ((X[:301], "auto"), (X[:, :1].copy(), "auto"), (X, "k-means++")):
    print(*helpers.methods(truemeans.kmeans(rows, 9, init=init, max_iter=1)) - {"exact"})
"""


@pytest.mark.parametrize("features", ["", "+avx2,+fma"], ids=["portable", "avx2"])
def test_other_processors_with_bounds_checking(features):
    from truemeans.cpu.jit import FEATURES

    if features and (platform.machine() != "x86_64" or "avx2" not in FEATURES):
        pytest.skip("this processor has no AVX2")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_BOUNDSCHECK": "1"}
    ran = run_python(EVERY_KERNEL, Path(helpers.__file__).parent, **target)
    assert set(ran.split()) == {"boxes", "screen", "bounds", "sparse"}


def test_threads_honour_omp_num_threads(monkeypatch):
    monkeypatch.setattr(machine, "_cores", lambda _: 8)
    for setting, expected in [("3", 3), ("2,4", 2), ("64", 8), ("", 8), ("0", 8)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert machine.usable_threads() == expected


def test_free_memory_honours_a_container(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    (tmp_path / "memory.current").write_text("700\n")
    (tmp_path / "memory.stat").write_text("anon 500\nactive_file 150\ninactive_file 50\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert machine.free_memory() == 500
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.free_memory() > 10**6


def test_free_memory_honours_a_job_and_its_swap(monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=10**9))
    (tmp_path / "own").write_text("0::/slurm/job/step\n")
    (tmp_path / "slurm/job/step").mkdir(parents=True)
    files = {"max": 1000, "current": 700, "stat": "anon 700", "swap.max": 50, "swap.current": 10}
    for name, content in files.items():
        (tmp_path / f"slurm/job/memory.{name}").write_text(f"{content}\n")
    assert (machine.free_memory(), machine.free_memory(with_swap=True)) == (300, 340)


def test_a_damaged_kernel_is_compiled_again(installed, tmp_path):
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == COMPILES
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(path.read_bytes()[:-100])
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == COMPILES
    assert run_python(LABEL_TWO_ROWS, "f4", **installed) == "[0 1]\n"


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="sets x86's flags"
)
@pytest.mark.parametrize("flags", [0x8040, 0x6000], ids=["flush to zero", "round to zero"])
def test_the_callers_floating_point_flags_change_nothing_and_are_kept(flags):
    script = """
        import ctypes, sys, numpy as np, truemeans
        X = (np.random.default_rng(0).normal(size=(50_000, 8)) * 3e-5).astype(np.float16)
        start = X[:30].astype(float)
        def fit(threads):
            result = truemeans.kmeans(X, init=start, max_iter=5, threads=threads)
            return result.centers.tobytes(), truemeans.assign(X, start, threads=threads).tobytes()
        expected, library, state = fit(1), ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
        library.fegetenv(state)
        state[7] |= int(sys.argv[1])
        library.fesetenv(state)
        print(fit(1) == fit(2) == expected)
        library.fegetenv(state)
        print(state[7] & 0xE040)
    """
    assert run_python(script, flags) == f"True\n{flags}\n"
