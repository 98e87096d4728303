"""Forks, signals, other callers, and the machine's limits."""

import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import threadpoolctl
from helpers import blobs, run_python

import truemeans
from truemeans.core import cores, machine
from truemeans.cpu import team

SET_UP = """
import os, sys, numpy as np, truemeans.backends.local.waiting, truemeans.cpu.team.members
truemeans.backends.local.waiting.plain_serves = lambda *_: False
truemeans.cpu.team.members.most_threads = lambda: 2
X = np.random.default_rng(0).normal(size=(50_000, 8))
def fit(max_iter=8, **more):
    return truemeans.kmeans(X, init=X[:30], threads=2, max_iter=max_iter, **more).centers.tobytes()
"""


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


def test_no_core_stays_busy_after_a_call():
    script = """
import time
fit()
time.sleep(0.1)
before = time.process_time()
time.sleep(0.3)
print(time.process_time() - before < 0.03)
"""
    assert run_python(SET_UP + script, OPENBLAS_NUM_THREADS="1") == "True\n"


def test_an_error_on_any_thread_reaches_the_caller_and_leaves_the_team_whole(compiled):
    def fail_late(worker, start, stop):
        time.sleep(1e-3)
        if stop == 64:
            raise OSError("the last span")

    with pytest.raises(OSError, match="the last span"):
        team.map_spans(fail_late, 64, 1e9, 4)
    spans = team.map_spans(lambda _, start, stop: range(start, stop), 1000, 1e9, 4)
    assert [place for span in spans for place in span] == list(range(1000))


def test_threads_honour_omp_num_threads_and_count_physical_cores(monkeypatch):
    monkeypatch.setattr(cores, "allowed_and_physical", lambda: (16, 8))
    monkeypatch.setattr(cores, "_limit_of_other_pools", lambda: 0)
    for setting, expected in [("3", 3), ("2,4", 2), ("64", 8), ("", 8), ("0", 8)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert cores.usable_threads() == expected


def test_threads_honour_threadpoolctl(monkeypatch):
    monkeypatch.setattr(cores, "allowed_and_physical", lambda: (8, 8))
    for name in ("OMP_NUM_THREADS", *cores.BLAS_SETTINGS):
        monkeypatch.delenv(name, raising=False)
    for limit in (1, 2):
        with threadpoolctl.threadpool_limits(limit):
            assert cores.usable_threads() == limit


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


FORKED_READER = """
import os, signal, sys, numpy as np, polars as pl

path, is_imported_first = sys.argv[1:]
if is_imported_first == "True":
    import truemeans
X = np.random.default_rng(0).integers(999, size=(300, 2)).astype(float)
mixed = pl.DataFrame({"a": X[:, 0].astype(int), "b": X[:, 1], "c": "text"})
frame = pl.DataFrame({"vector": X.tolist()})
frame.write_parquet(path)
pl.read_parquet(path)
if not os.fork():
    signal.alarm(60)
    import truemeans

    truemeans.kmeans(X, 1)
    sys.modules["truemeans.io.formats.forks"].SECONDS_FOR_AN_ANSWER = 0.3
    expected = truemeans.kmeans(X, 3).labels.tolist()
    fits = [truemeans.kmeans(each, 3) for each in (path, frame, pl.scan_parquet(path))]
    fits.append(truemeans.kmeans(mixed, 3, columns=["a", "b"]))
    print(all(each.labels.tolist() == expected for each in fits))
    try:
        truemeans.fit_table(path, 3)
    except RuntimeError as error:
        print("spawn" in str(error), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a fork is seen only after an import")
@pytest.mark.parametrize("is_imported_first", [True, False])
def test_a_forked_child_reads_parquet_after_its_parent_has_used_polars(tmp_path, is_imported_first):
    printed = run_python(FORKED_READER, tmp_path / "rows.parquet", is_imported_first)
    assert printed.split() == ["True", "True"]
