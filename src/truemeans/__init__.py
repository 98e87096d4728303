"""Exact, fast k-means. Names load on first use, so that importing costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truemeans.algorithms.lloyd import Step as Step
    from truemeans.api.assign import assign as assign
    from truemeans.api.batch import BatchResult as BatchResult
    from truemeans.api.batch import kmeans_batch as kmeans_batch
    from truemeans.api.choose_k import Choice as Choice
    from truemeans.api.choose_k import choose_k as choose_k
    from truemeans.api.kmeans import k_means_clustering as k_means_clustering
    from truemeans.api.kmeans import kmeans as kmeans
    from truemeans.api.model import Model as Model
    from truemeans.api.result import Result as Result
    from truemeans.estimators.bisecting import BisectingKMeans as BisectingKMeans
    from truemeans.estimators.functions import k_means as k_means
    from truemeans.estimators.functions import kmeans_plusplus as kmeans_plusplus
    from truemeans.estimators.kmeans import KMeans as KMeans
    from truemeans.estimators.minibatch import MiniBatchKMeans as MiniBatchKMeans
    from truemeans.estimators.patching import patch_sklearn as patch_sklearn
    from truemeans.estimators.patching import unpatch_sklearn as unpatch_sklearn
    from truemeans.olympiad import euclidean_distance as euclidean_distance
    from truemeans.pictures.plots import plot_choice as plot_choice
    from truemeans.pictures.plots import plot_clusters as plot_clusters
    from truemeans.pictures.plots import plot_steps as plot_steps
    from truemeans.tables.fit import fit_table as fit_table
    from truemeans.tables.model import TableModel as TableModel
    from truemeans.tables.model import load as load
    from truemeans.tables.result import TableResult as TableResult

__version__ = "0.3.0"

_MODULES = {
    "BatchResult": "api.batch",
    "BisectingKMeans": "estimators.bisecting",
    "Choice": "api.choose_k",
    "KMeans": "estimators.kmeans",
    "MiniBatchKMeans": "estimators.minibatch",
    "Model": "api.model",
    "Result": "api.result",
    "Step": "algorithms.lloyd",
    "TableModel": "tables.model",
    "TableResult": "tables.result",
    "assign": "api.assign",
    "choose_k": "api.choose_k",
    "euclidean_distance": "olympiad",
    "fit_table": "tables.fit",
    "k_means": "estimators.functions",
    "k_means_clustering": "api.kmeans",
    "kmeans": "api.kmeans",
    "kmeans_batch": "api.batch",
    "kmeans_plusplus": "estimators.functions",
    "load": "tables.model",
    "patch_sklearn": "estimators.patching",
    "plot_choice": "pictures.plots",
    "plot_clusters": "pictures.plots",
    "plot_steps": "pictures.plots",
    "unpatch_sklearn": "estimators.patching",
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
