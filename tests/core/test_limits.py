"""What is past a limit, or cannot fit in memory, is refused before anything large is made."""

import re
import sys
import zipfile

import numpy as np
import pytest
import scipy.sparse
from helpers import run_python

import truemeans
from truemeans.core import machine


def repeated(n, d=1):
    return np.broadcast_to(np.float32(1), (n, d))


def wide(d, n=50):
    return scipy.sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n))), shape=(n, d))


FITS = {
    "kmeans": truemeans.kmeans,
    "choose_k": lambda X, k: truemeans.choose_k(X, [2, k]),
    "kmeans_batch": lambda X, k: truemeans.kmeans_batch([X], k),
    "kmeans_plusplus": truemeans.kmeans_plusplus,
    "KMeans": lambda X, k: truemeans.KMeans(k).fit(X),
    "MiniBatchKMeans": lambda X, k: truemeans.MiniBatchKMeans(k).partial_fit(X),
    "BisectingKMeans": lambda X, k: truemeans.BisectingKMeans(k).fit(X),
}


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda with_swap=False: 10**8)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_every_fit_keeps_to_the_limits(fit, little_memory):
    with pytest.raises(ValueError, match="the limit is 16,777,216"):
        fit(repeated(2**25), 2**24 + 1)
    with pytest.raises(ValueError, match="sparse input may have 1,073,741,824"):
        fit(wide(2**30 + 1), 3)
    with pytest.raises(MemoryError, match=r"would take [\d,]+ MB of memory, but 100 MB is free"):
        fit(wide(10**7), 3)
    with pytest.raises(MemoryError, match="1,000,000,000 rows to 3 centres"):
        fit(repeated(10**9), 3)


def test_given_centres(little_memory):
    with pytest.raises(ValueError, match="the limit is 16,777,216"):
        truemeans.assign([1, 2], repeated(2**24 + 1))
    with pytest.raises(MemoryError, match="init, made dense, would take"):
        truemeans.kmeans(wide(10**7), init=wide(10**7))
    with pytest.raises(MemoryError, match="the table of distances"):
        truemeans.KMeans.from_centers(np.arange(1000.0)[:, None]).transform(repeated(10**5))


def test_endless_ks():
    with pytest.raises(ValueError, match="up to 10,000 values of k"):
        truemeans.choose_k(repeated(10**6), range(2, 10**12))


def test_a_models_header(tmp_path, monkeypatch):
    path, model = tmp_path / "model", truemeans.Model(centers=np.ones((2, 3)))
    model.save(path)
    with zipfile.ZipFile(path) as honest, zipfile.ZipFile(tmp_path / "boast", "w") as boast:
        boast.writestr(
            "model.json", honest.read("model.json").replace(b"  2,", b"  2000000000000,")
        )
        boast.writestr("centers.f64", honest.read("centers.f64"))
    with pytest.raises(ValueError, match="do not have the shape that its header gives"):
        truemeans.load(tmp_path / "boast")
    monkeypatch.setattr("truemeans.io.formats.archive.LARGEST_HEADER", 100)
    for use in (truemeans.load, model.save):
        with pytest.raises(ValueError, match="a header may have 100 bytes"):
            use(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_under_a_cap_on_the_address_space():
    script = """
        import resource, numpy as np, psutil, truemeans
        cap = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        try:
            truemeans.kmeans(np.broadcast_to(1.0, (1000, 100_000)), 500)
        except MemoryError as error:
            print(error)
    """
    assert re.search(r"take 1,800 MB of memory, but (1,000|9\d\d) MB is free", run_python(script))
