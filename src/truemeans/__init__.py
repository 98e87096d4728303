"""Exact, fast k-means. Names load on first use, so that importing costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truemeans.algorithms.lloyd import Step as Step
    from truemeans.api import k_means_clustering as k_means_clustering
    from truemeans.api import kmeans as kmeans
    from truemeans.batching import BatchResult as BatchResult
    from truemeans.batching import kmeans_batch as kmeans_batch
    from truemeans.choosing import Choice as Choice
    from truemeans.choosing import choose_k as choose_k
    from truemeans.estimators.bisecting import BisectingKMeans as BisectingKMeans
    from truemeans.estimators.functions import k_means as k_means
    from truemeans.estimators.functions import kmeans_plusplus as kmeans_plusplus
    from truemeans.estimators.kmeans import KMeans as KMeans
    from truemeans.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from truemeans.labelling import assign as assign
    from truemeans.model import Model as Model
    from truemeans.model import load as load
    from truemeans.olympiad import euclidean_distance as euclidean_distance
    from truemeans.pictures.plots import plot_choice as plot_choice
    from truemeans.pictures.plots import plot_clusters as plot_clusters
    from truemeans.pictures.plots import plot_steps as plot_steps
    from truemeans.result import Result as Result

__version__ = "0.3.0"

_MODULES = {
    "BatchResult": "batching",
    "BisectingKMeans": "estimators.bisecting",
    "Choice": "choosing",
    "KMeans": "estimators.kmeans",
    "MiniBatchKMeans": "estimators.minibatch",
    "Model": "model",
    "Result": "result",
    "Step": "algorithms.lloyd",
    "assign": "labelling",
    "choose_k": "choosing",
    "euclidean_distance": "olympiad",
    "k_means": "estimators.functions",
    "k_means_clustering": "api",
    "kmeans": "api",
    "kmeans_batch": "batching",
    "kmeans_plusplus": "estimators.functions",
    "load": "model",
    "plot_choice": "pictures.plots",
    "plot_clusters": "pictures.plots",
    "plot_steps": "pictures.plots",
}
if not TYPE_CHECKING:
    __all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
