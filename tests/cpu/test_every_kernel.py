"""Every kernel at work: here, and as it is built for processors with other instructions."""

import hashlib
import platform
from pathlib import Path

import helpers
import numpy as np
import pytest
import scipy.sparse

import truemeans


def exercise():
    """Compares fits with the oracle. Gives the methods that ran, and a digest of some searches."""
    random, ran = np.random.default_rng(0), set()
    for d, form in ((3, np.asarray), (21, np.asarray), (21, scipy.sparse.csr_array)):
        for kind, weighting in (("blobs", "none"), ("binary", "none"), ("outliers", "wild")):
            X = helpers.KINDS[kind](random, 2003, d)
            X[-400:] = helpers.near_ties(random, X[:61], 400)
            weights = helpers.WEIGHTS[weighting](random, 2003)
            ran |= helpers.methods(
                helpers.check(X, X[:61], given=form(X), max_iter=6, weights=weights)
            )
    helpers.check(X, X[:3], given=scipy.sparse.csr_array(X), max_iter=3)
    X = random.integers(-99, 99, (3003, 41)) / 8
    for method in ("bytes", "sketches"):
        with pytest.MonkeyPatch.context() as patch:
            helpers.force_look(patch.setattr, method)
            helpers.check(X[:700], X[:101], max_iter=4)
    truemeans.assign(X, np.broadcast_to(X[:61], (61, 41)), top=3)  # Read-only centres.
    searches = ((X[:301], 9), (X[:301], 14), (X[:, :1].copy(), 9), (X, 300))
    found = [truemeans.kmeans(rows, k, max_iter=1).centers for rows, k in searches]
    found.append(truemeans.kmeans(X, 9, init="k-means++", max_iter=1).centers)
    found.append(truemeans.kmeans(X[:301, :3], 5, max_size=61, max_iter=1).centers)
    return ran, hashlib.md5(b"".join(each.tobytes() for each in found)).hexdigest()


def test_on_this_processor(compiled):
    assert exercise()[0] >= {"boxes", "screen", "bounds", "sparse"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's features")
def test_without_vector_extensions_and_with_bounds_checking(compiled):
    script = """
        import sys; sys.path[:0] = sys.argv[1:]
        import helpers, test_every_kernel
        for setting in helpers.EAGER_PLANNING:
            setattr(*setting)
        print(test_every_kernel.exercise()[1])
    """
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_BOUNDSCHECK": "1"}
    here = Path(__file__).parent
    assert helpers.run_python(script, here, here.parent, **target).strip() == exercise()[1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's features")
@pytest.mark.parametrize("place", [2, 4], ids=["AVX-VNNI", "AVX-512 VNNI"])
def test_the_products_compile_to_vnni(place, tmp_path):
    """This holds on a processor that could not run them."""
    from truemeans.cpu.jit.target import PORTABLE_TARGETS

    script = """
        from truemeans.cpu.looks import coarse, sketches
        wanted = {coarse.score_coarsely: "vpdpbusd", sketches.score_sketches: "vpdpwssd"}
        for kernel, name in wanted.items():
            kernel.load()
            print(name in kernel.dispatcher.inspect_asm(kernel.signature))
    """
    cpu, features = PORTABLE_TARGETS[place]
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert helpers.run_python(script, NUMBA_CACHE_DIR=str(tmp_path), **target) == "True\nTrue\n"
