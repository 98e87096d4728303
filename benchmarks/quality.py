"""Looks for cliffs in quality: our SSE from nothing but k, beside the peers' on many kinds of data.

The peers take most of an hour, so their results are kept with the data. Delete them to run afresh.
"""

import json
import os
import signal
import time
import warnings

import numpy as np
import scipy.sparse

from benchmarks.quality_cases import cases
from benchmarks.workloads import CACHE

KEPT = CACHE / "quality"
SEEDS = 3
SECONDS_FOR_MORE_SEEDS = 5
# A peer's minute is counted in processor time, so that other work on the machine cannot shorten it.
SECONDS_ALLOWED = 60 * os.cpu_count()
# A peer that repeats scikit-learn's fit ten times or more is not started if five would be too slow.
FEWEST_REPEATS = 5
LIMIT, CLOSE, LIMIT_FOR_FAST = 0.5, 0.05, 10  # In percent.


def _scikit_learn(X, k, weights, seed, n_init=1):
    from sklearn.cluster import KMeans

    return KMeans(k, n_init=n_init, random_state=seed).fit(X, None, weights).cluster_centers_


def _ten_starts(X, k, weights, seed):
    return _scikit_learn(X, k, weights, seed, n_init=10)


def _e_means(X, k, weights, seed):
    from faiss.contrib.e_means import NumpyEmeans

    if weights is not None or scipy.sparse.issparse(X):
        return None
    return NumpyEmeans(X.shape[1], k, seed=seed).train(np.ascontiguousarray(X, np.float32))[0]


def _breathing(X, k, weights, seed):
    from bkmeans import BKMeans

    if scipy.sparse.issparse(X):
        return None
    return BKMeans(n_clusters=k, random_state=seed).fit(X, None, weights).cluster_centers_


PEERS = {
    "scikit-learn": _scikit_learn,
    "n_init=10": _ten_starts,
    "e-means": _e_means,
    "bkmeans": _breathing,
}


def _out_of_time(*_):
    raise TimeoutError


def _peer_result(fit, X, k, weights):
    """The mean SSE and processor time, or None if the peer cannot take the case in time."""
    from truemeans import kmeans

    signal.signal(signal.SIGPROF, _out_of_time)
    times, costs = [], []
    while len(times) < SEEDS and sum(times) < SECONDS_FOR_MORE_SEEDS:
        began = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, SECONDS_ALLOWED)
        try:
            centers = fit(X, k, weights, len(times))
        except TimeoutError:
            centers = None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if centers is None:
            return None
        times.append(time.process_time() - began)
        # By rule 1, as the usual expansion of the square loses the tight clusters among far ones.
        costs.append(kmeans(X, init=centers, max_iter=0, weights=weights).inertia)
    return {"sse": np.mean(costs), "seconds": np.mean(times)}


def peer_results(case):
    path = KEPT / f"{case}.json"
    if not path.exists():
        (X, weights), found = case.load(), {}
        for name, fit in PEERS.items():
            repeats = fit in (_ten_starts, _breathing)
            first = found.get("scikit-learn", {"seconds": np.inf})
            if repeats and FEWEST_REPEATS * first["seconds"] > SECONDS_ALLOWED:
                continue
            if result := _peer_result(fit, X, case.k, weights):
                found[name] = result
        KEPT.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())


def our_result(X, k, weights, effort):
    """The mean SSE and processor time."""
    from truemeans import kmeans

    began = time.process_time()
    runs = [kmeans(X, k, weights=weights, effort=effort, seed=seed) for seed in range(SEEDS)]
    seconds = (time.process_time() - began) / SEEDS
    return np.mean([run.inertia for run in runs]), seconds


def _percent_above(sse, other):
    return 100 * (sse / other - 1) if other else 0.0 if sse == 0 else np.inf


def _summarise(title, excesses, fast_excesses):
    excesses, count = np.array(excesses), len(excesses)
    print(
        f"{title}: {count} cases; worst {excesses.max():+.2f}%, median {np.median(excesses):+.2f}%;"
        f" {np.sum(excesses > LIMIT)} over {LIMIT}%, {np.sum(excesses <= CLOSE)} within {CLOSE}%;"
        f' "fast": worst {max(fast_excesses):+.1f}%,'
        f" {np.sum(np.array(fast_excesses) > LIMIT_FOR_FAST)} over {LIMIT_FOR_FAST}%"
    )


def report(words):
    """Print the cases whose names hold all of `words`, worst first. "seen" and "unseen" count."""
    warnings.simplefilter("ignore")
    table = []
    for case in cases():
        group = "unseen" if case.is_unseen else "seen"
        if not all(f" {word} " in f" {case} {group} " for word in words):
            continue
        peers, (X, weights) = peer_results(case), case.load()
        best = min(peers, key=lambda name: peers[name]["sse"])
        sse, seconds = our_result(X, case.k, weights, "balanced")
        usual = peers.get("scikit-learn", peers[best])
        fast = _percent_above(our_result(X, case.k, weights, "fast")[0], usual["sse"])
        excess = _percent_above(sse, peers[best]["sse"])
        table.append((excess, fast, group, str(case), best, usual["seconds"] / seconds))
    print(f"{'case':40}{'default':>10}  {'best peer':14}{'speed':>8}{'fast':>10}")
    print(f"{'':66}{'against scikit-learn':>20}")
    for excess, fast, group, name, best, speed in sorted(table, reverse=True):
        print(f"{name:40}{excess:+9.2f}%  {best:14}{speed:7.1f}x{fast:+9.1f}%  {group}")
    for title in ("seen", "unseen", "all"):
        if chosen := [row[:2] for row in table if title in (row[2], "all")]:
            _summarise(title, *zip(*chosen, strict=True))
