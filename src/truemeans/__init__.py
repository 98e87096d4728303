"""Exact, fast k-means. Names load on first use, so that importing costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truemeans.algorithms.lloyd import Step
    from truemeans.api import k_means_clustering, kmeans
    from truemeans.choosing import Choice, choose_k
    from truemeans.labelling import assign
    from truemeans.olympiad import euclidean_distance
    from truemeans.result import Result

__version__ = "0.1.0"
__all__ = [
    "Choice",
    "Result",
    "Step",
    "assign",
    "choose_k",
    "euclidean_distance",
    "k_means_clustering",
    "kmeans",
]

_MODULES = {
    "Choice": "choosing",
    "choose_k": "choosing",
    "Result": "result",
    "Step": "algorithms.lloyd",
    "assign": "labelling",
    "euclidean_distance": "olympiad",
    "k_means_clustering": "api",
    "kmeans": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
