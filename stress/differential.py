"""Random fits against the oracle: python -m stress.differential SECONDS [FIRST_CASE]

A case depends on its number alone, so `0 NUMBER` repeats one that failed.
"""

import collections
import contextlib
import itertools
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import dask.array
import numpy as np
import pandas as pd
import scipy.sparse
from scipy.optimize import linear_sum_assignment

import truemeans

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import helpers
import reference

DTYPES = ["f8"] * 8 + ["f4"] * 5 + ["f2", ">f8", "u1", "i2", "i4", "i8", "u8", "?"]
MEMORIES = [None, None, 0, 10**4, 10**5, 10**6, 10**7]
MOST_CELLS, MOST_WORK = 300_000, 2 * 10**7


def pick(random, choices):
    return list(choices)[random.integers(len(choices))]


def up_to(random, most):
    """As often small as large."""
    return int((max(1, most) + 1) ** random.random())


def saved(X, path):
    np.save(path, X)
    return path


def in_parts(X, folder):
    for i, part in enumerate(np.array_split(X, 3)):
        saved(part, folder / f"{i}.npy")
    return folder


def numeric(X):
    """In a dtype that SciPy and pandas hold."""
    return X.astype(np.float32 if X.dtype.char == "e" else X.dtype.char)


FORMS = {
    "array": lambda X, _: X,
    "columns": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "sparse": lambda X, _: scipy.sparse.csr_array(numeric(X)),
    "frame": lambda X, _: pd.DataFrame(numeric(X)),
    "file": lambda X, folder: saved(X, folder / "X.npy"),
    "folder": in_parts,
    "dask": lambda X, _: dask.array.from_array(X, (len(X) // 3 + 1, -1)),
}


def rows(random):
    d = pick(random, [1, 2, 3, 4, up_to(random, 40), up_to(random, 40), up_to(random, 700)])
    n = max(up_to(random, min(40_000, MOST_CELLS // d)) for _ in range(2))
    X, dtype = helpers.KINDS[pick(random, helpers.KINDS)](random, n, d), pick(random, DTYPES)
    if random.random() < 0.2:
        X *= random.random(X.shape) < 0.2
    if random.random() < 0.3:
        X[n // 2 :] = helpers.near_ties(random, X[:20], n - n // 2)
    if np.dtype(dtype).kind == "f":
        largest = min(1e100, float(np.finfo(dtype).max))
        return X.clip(-largest, largest).astype(dtype)
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (X * pick(random, [1, 30])).round().clip(low * 0.99, max(1, high * 0.99)).astype(dtype)


def resources(random):
    return {"threads": pick(random, [1, 2, 3, 7]), "memory": pick(random, MEMORIES)}


def from_given_centers(random, X, given, k, rules, folder):
    start = X[random.integers(len(X), size=k)].astype(float)
    start += random.normal(size=start.shape) * pick(random, [0, 0, 1, 1e4])
    if rules["metric"] == "cosine":
        start[np.abs(start).max(axis=1) < 1e-100] = 1
    rules |= {"tol": pick(random, [0, 0, 1e-4, 0.1]), "empty": pick(random, ["keep", "relocate"])}
    rules["max_iter"], more = pick(random, [0, 1, 3, 12, 40]), {}
    if random.random() < 0.15:
        more = {"checkpoint": folder / "state"}
        truemeans.kmeans(given, init=start, callback=lambda step: step.n_iter > 2, **rules, **more)
    result = truemeans.kmeans(given, init=start, **resources(random), **rules, **more)
    answer = reference.lloyd(X, start, **rules)
    helpers.assert_same(result, answer)
    labels = truemeans.assign(given, result.centers, metric=result.metric, **resources(random))
    np.testing.assert_array_equal(labels, answer.labels)
    return result


def twice(random, given, k, options):
    """A seeded fit, which must not depend on its threads or memory."""
    init = pick(random, ["auto", "auto", "k-means++", "random"])
    effort = pick(random, ["fast", "fast", "balanced"]) if init == "auto" else "balanced"
    options = options | {"init": init, "effort": effort, "seed": int(random.integers(99))}
    first, second = (truemeans.kmeans(given, k, **options, **resources(random)) for _ in range(2))
    np.testing.assert_array_equal(first.centers, second.centers)
    np.testing.assert_array_equal(first.labels, second.labels)
    return first


def from_a_seed(random, X, given, k, rules, _):
    result = twice(random, given, min(k, len(X)), rules)
    answer = reference.lloyd(
        X, result.centers, max_iter=int(result.stopped_by == "unchanged"), **rules
    )
    helpers.assert_same(result, answer._replace(n_iter=result.n_iter, stopped_by=result.stopped_by))
    return result


def under_size_limits(random, X, _, k, rules, __):
    X = X[:200]
    (n, _), k = X.shape, min(k, len(X), 12)
    least, most = int(random.integers(n // k + 1)), -(-n // k) + up_to(random, 9) - 1
    weights = None if rules["weights"] is None else rules["weights"][-n:]
    result = twice(random, X, k, {"min_size": least, "max_size": most, "weights": weights})
    assert least <= result.sizes.min() <= result.sizes.max() <= most
    costs = reference.distances(X, result.centers) * (1 if weights is None else weights[:, None])
    seats = np.repeat(costs, most, axis=1)
    # Stand-ins fill the spare seats, but never one of a cluster's first `least`.
    spare = np.tile(np.where(np.arange(most) < least, np.inf, 0), (k * most - n, k))
    cheapest = costs[np.arange(n), linear_sum_assignment(np.vstack([seats, spare]))[1][:n] // most]
    assert result.inertia <= cheapest.sum() + 1e-9 * costs.max()
    return result


def through_the_estimators(random, X, _, k, rules, __):
    kind = pick(random, [truemeans.KMeans, truemeans.MiniBatchKMeans, truemeans.BisectingKMeans])
    given = FORMS[pick(random, ["array", "columns", "sparse"])](X, None)
    options = {"random_state": 1, "metric": rules["metric"], "max_iter": 5}
    first, second = (
        kind(min(k, len(X), 40), threads=count, **options).fit(given, None, rules["weights"])
        for count in (1, 3)
    )
    np.testing.assert_array_equal(first.cluster_centers_, second.cluster_centers_)
    np.testing.assert_array_equal(first.labels_, second.predict(given))
    if kind is not truemeans.BisectingKMeans:
        answer = reference.lloyd(X, first.cluster_centers_, max_iter=0, **rules)
        np.testing.assert_array_equal(first.labels_, answer.labels)


TRIALS = [from_given_centers] * 7 + [from_a_seed] * 2 + [under_size_limits, through_the_estimators]


def run_case(number):
    """Gives what ran: the trial, the form, and the engines."""
    random = np.random.default_rng(number)
    X, form, trial = rows(random), pick(random, FORMS), pick(random, TRIALS)
    k = up_to(random, min(400, MOST_WORK // X.size))
    weights = helpers.WEIGHTS[pick(random, ["none"] * 3 + [*helpers.WEIGHTS])](random, len(X))
    sizes = np.abs(X.astype(float)).max(axis=1)
    has_directions = sizes[-1] > 0 and sizes[sizes > 0].min() > 1e-100
    metric = "cosine" if has_directions and random.random() < 0.2 else "euclidean"
    if 0 < sizes.max() < 1e-100:
        return set()
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="error"))
        warnings.filterwarnings("ignore", r"only \d+ of the")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for setting in helpers.EAGER_PLANNING if random.random() < 0.6 else ():
            stack.enter_context(mock.patch.object(*setting))
        rules = {"weights": weights, "metric": metric}
        result = trial(random, X, FORMS[form](X, folder), k, rules, folder)
    return {trial.__name__, form, *(helpers.methods(result) if result else ())}


def main(seconds, first=0):
    end, ran, failed = time.monotonic() + seconds, collections.Counter(), []
    for number in itertools.count(first):
        try:
            ran.update(run_case(number))
        except Exception:
            failed.append(number)
            print(f"case {number} failed\n{traceback.format_exc(-3)}", flush=True)
        if time.monotonic() > end:
            break
    print(f"cases {first} to {number}: {dict(ran.most_common())}; failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
