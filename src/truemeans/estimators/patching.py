"""`patch_sklearn`: puts our estimators where scikit-learn and its users look for theirs."""

import importlib
from typing import Any

from truemeans.estimators.bisecting import BisectingKMeans
from truemeans.estimators.functions import k_means, kmeans_plusplus
from truemeans.estimators.kmeans import KMeans
from truemeans.estimators.minibatch import MiniBatchKMeans
from truemeans.estimators.private import IMPORTERS

OURS: list[Any] = [KMeans, MiniBatchKMeans, BisectingKMeans, k_means, kmeans_plusplus]

_replaced: dict[tuple[Any, str], Any] = {}


def patch_sklearn() -> None:
    """Make `sklearn.cluster` give our k-means, to your code and to scikit-learn's own.

    Call it before `from sklearn.cluster import KMeans`: a name that is already imported stays.
    """
    for module in map(importlib.import_module, IMPORTERS):
        for ours in OURS:
            if hasattr(module, name := ours.__name__):
                _replaced.setdefault((module, name), getattr(module, name))
                setattr(module, name, ours)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`."""
    while _replaced:
        (module, name), original = _replaced.popitem()
        setattr(module, name, original)
