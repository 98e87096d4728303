"""How many clusters the data holds."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truemeans.algorithms.candidates import candidates_among
from truemeans.algorithms.silhouette import Sample
from truemeans.api.stability import stability_of
from truemeans.backends.base import Rows
from truemeans.backends.local.backend import LocalBackend
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.open import open_backend, wants_gpu
from truemeans.core import limits, machine
from truemeans.core.choices import METRICS
from truemeans.core.types import Array
from truemeans.fit import options
from truemeans.fit.progress import Monitor
from truemeans.fit.run import fit_rows
from truemeans.fit.settings import Settings, settings_for
from truemeans.io import inputs
from truemeans.io.display import html_table, markup

MEANINGS = {
    "inertia": "the sum of squared distances to the centres. It always falls, so look for a bend.",
    "score": "the share of the variance that the clusters explain.",
    "silhouette": "how much nearer rows are to their own cluster than to the next, from -1 to 1.",
    "stability": "how well the weakest cluster comes back from resampled rows, from 0 to 1.",
}


@dataclass(frozen=True, eq=False)
class Choice:
    """A table with an entry for each k that was tried, and a suggestion. Print it to see both.

    Attributes:
        k: The suggested number of clusters; 1 if the data shows none.
        ks: The numbers that were tried, ascending.
        inertias, scores: As in `Result`.
        silhouettes: From -1 to 1, on a sample of 2,000 to 4,000 rows; NaN for one cluster.
        stabilities: If they were asked for: that of the least stable cluster, from 0 to 1.
        centers: The (k, d) centres for each k, to pass to `kmeans` as `init`.
        candidates: Up to three values of k, each with its reason. The first is `k`.
    """

    k: int
    ks: Array
    inertias: Array
    scores: Array
    silhouettes: Array
    centers: dict[int, Array] = field(repr=False)
    candidates: dict[int, str] = field(default_factory=dict)
    stabilities: Array | None = None

    @property
    def has_clusters(self) -> bool:
        return self.k > 1

    def _columns(self) -> dict[str, list[str]]:
        columns = {
            "k": [str(k) for k in self.ks],
            "inertia": [f"{each:.6g}" for each in self.inertias],
            "score": [f"{each:.4f}" for each in self.scores],
            "silhouette": [f"{each:.4f}" for each in self.silhouettes],
        }
        if self.stabilities is not None:
            columns["stability"] = [f"{each:.2f}" for each in self.stabilities]
        return columns

    def _remarks(self) -> list[str]:
        lines = [f"{name}: {MEANINGS[name]}" for name in list(self._columns())[1:]]
        lines += ["", *(f"k={k}: {reason}" for k, reason in self.candidates.items())]
        if self.has_clusters:
            return [*lines, f"Suggested k: {self.k}"]
        return [*lines, "The data shows no clusters: no k separates it better than uniform noise."]

    def __str__(self) -> str:
        rows = zip(*([name, *cells] for name, cells in self._columns().items()), strict=True)
        table = [f"{k:>6}" + "".join(f"{cell:>13}" for cell in cells) for k, *cells in rows]
        return "\n".join([*table, "", *self._remarks()])

    def _repr_html_(self) -> str:
        table = html_table(list(self._columns()), zip(*self._columns().values(), strict=True))
        return table + "<br>".join(map(markup, self._remarks()))


def choose_k(
    X: Any,
    ks: Iterable[int],
    *,
    effort: str = "balanced",
    seed: int | np.random.Generator | None = 0,
    weights: Any = None,
    metric: str = "euclidean",
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    stability: bool = False,
) -> Choice:
    """Cluster X for each k in `ks`, and suggest the one whose clusters stand furthest apart.

    Each fit is that of `kmeans` with the same arguments. `stability` costs five more, on a sample.
    """
    if not isinstance(ks, Iterable):
        raise TypeError(
            f"ks must list the numbers of clusters to try, such as range(2, 11), not {ks!r}"
        )
    if len(listed := list(itertools.islice(ks, limits.MOST_KS_TRIED + 1))) > limits.MOST_KS_TRIED:
        raise ValueError(f"up to {limits.MOST_KS_TRIED:,} values of k can be tried at once")
    metric, resources = (
        options.one_of(metric, "metric", *METRICS),
        options.resources(threads, memory),
    )
    # The silhouette needs each row's label and weight, so the rows are brought to this process.
    with LocalBackend(inputs.on_host(X), weights, metric, resources) as backend:
        n, d = backend.shape()
        counts = sorted({options.cluster_count(k, n) for k in listed})
        if not counts or counts[-1] < 2:
            raise ValueError("ks must hold at least one k of 2 or more")
        settings = settings_for(backend, counts[-1], effort=effort, seed=seed)
        machine.check_room(8 * sum(counts) * d, "the centres for every k", "try fewer")
        rows = backend.rows().checked()
        if not wants_gpu(X, device):
            return _choice_among(counts, rows, rows, settings, stability)
        with open_backend(X, weights, metric, resources, device) as fitting:
            fitting.check_options()
            return _choice_among(counts, rows, fitting.rows(), settings, stability)


def _choice_among(
    counts: list[int], rows: LocalRows, fitted: Rows, settings: Settings, stability: bool
) -> Choice:
    centers, inertias, scores, stabilities = {}, {}, {}, []
    refit: Any = {
        "metric": "cosine" if rows.is_cosine else "euclidean",
        "threads": rows.thread_count,
    }
    for k in sorted({1, *counts}):
        fit = fit_rows(fitted, settings._replace(k=k), Monitor(False, None))
        fit = fit._replace(labels=inputs.on_host(fit.labels))
        centers[k], inertias[k], scores[k] = fit.centers, fit.inertia, fit.score
        if stability and k in counts:
            stabilities.append(stability_of(rows.X, rows.weights, fit.labels, k, **refit).min())
    random = np.random.default_rng(settings.seed)
    sample = Sample(rows, fit.labels, random)
    silhouettes = {k: sample.silhouette(centers[k]) for k in counts}

    structureless, blur = sample.structureless(random)
    noise = LocalRows(structureless, None, rows.resources).checked()
    noise_sample = Sample(noise, np.zeros(noise.n, int), random, blur)

    def silhouette_of_noise(k: int) -> float:
        usual = settings._replace(k=min(k, noise.n), effort="balanced", seed=random)
        return noise_sample.silhouette(fit_rows(noise, usual, Monitor(False, None)).centers).mean

    candidates = candidates_among(inertias, silhouettes, silhouette_of_noise, noise.n)
    suggested = next(iter(candidates), 1)
    return Choice(
        suggested,
        np.array(counts),
        np.array([inertias[k] for k in counts]),
        np.array([scores[k] for k in counts]),
        np.array([silhouettes[k].mean for k in counts]),
        {k: centers[k] for k in sorted({suggested, *counts})},
        candidates,
        np.array(stabilities) if stability else None,
    )
