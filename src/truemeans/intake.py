"""Brings rows to where a fit will run, and hands its answers back in the caller's kind."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from truemeans import inputs, labelling, options, paging
from truemeans.formats import arrays
from truemeans.formats.dask_chunks import client_for, is_dask
from truemeans.matrices import DeviceRows, RemoteRows
from truemeans.on_dask import lazy
from truemeans.protocols import Array, Matrix
from truemeans.result import Result


def opened(
    X: Any, weights: Any, memory: int | None, device: Any = None
) -> contextlib.AbstractContextManager[tuple[Matrix, Array | None]]:
    """The rows and weights, in the form that `fit` takes."""
    if type(X) is np.ndarray and memory is None and device is None:
        return contextlib.nullcontext(_in_place(X, weights, None))
    return _brought(X, weights, memory, device)


def _in_place(X: Any, weights: Any, memory: int | None) -> tuple[Matrix, Array | None]:
    rows = inputs.as_rows(X, memory=memory)
    return rows, inputs.as_weights(weights, rows.shape[0]) if rows.shape[0] else None


@contextlib.contextmanager
def _brought(
    X: Any, weights: Any, memory: int | None, device: Any
) -> Iterator[tuple[Matrix, Array | None]]:
    if options.gpu_wanted(X, device):
        from truemeans.on_gpu.tensors import on_card

        with on_card(X, device and str(device)) as on_gpu:
            yield on_gpu, inputs.as_weights(weights, len(on_gpu)) if len(on_gpu) else None
    elif (client := client_for(X)) is not None:
        from truemeans.on_dask.rows import on_workers

        with on_workers(X, weights, client) as held:
            yield held, None
    else:
        with paging.kept_within(memory if arrays.is_stored(X) or paging.is_mapped(X) else None):
            yield _in_place(X, weights, memory)


def answered_like(X: Any, rows: Matrix, result: Result) -> Result:
    """A tensor gets tensors on its own device, and a Dask collection a Dask array of labels."""
    if isinstance(rows, DeviceRows):
        from truemeans.on_gpu.tensors import like

        arrays_like = {
            name: like(X, getattr(result, name)) for name in ("centers", "labels", "sizes")
        }
        return dataclasses.replace(result, **arrays_like)
    if not is_dask(X):
        return result
    if not isinstance(rows, RemoteRows):
        return dataclasses.replace(result, labels=lazy.chunked_like(X, result.labels))
    # By rule 6 they follow from the centres, so the workers need keep nothing.
    label = functools.partial(
        labelling.assign, centers=result.centers.copy(), metric=result.metric, threads=1
    )
    return dataclasses.replace(
        result, labels=lazy.for_each_chunk(X, label, np.int32, lengths=rows.lengths)
    )
