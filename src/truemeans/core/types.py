"""The kinds of matrix, and the small values that every layer shares."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from typing_extensions import TypeIs

type Array = NDArray[Any]
type Span = tuple[int, int]  # A start and a stop.
# A search calls this with the steps done, the steps in all, and the centres so far.
type Report = Callable[[int, int, Array], None]


class Sliceable(Protocol):
    """Any matrix whose rows can be read by indexing, wherever it is stored."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def size(self) -> int: ...  # The number of cells that are stored.
    def __getitem__(self, key: Any, /) -> Any: ...


class CsrMatrix(Sliceable, Protocol):
    """What we use of SciPy's CSR format. Each row's columns ascend, and none is repeated."""

    data: Array
    indices: Array
    indptr: Array
    nnz: int
    dtype: np.dtype[Any]

    def __init__(self, parts: tuple[Any, ...], shape: tuple[int, ...]) -> None: ...
    def __add__(self, other: "CsrMatrix") -> "CsrMatrix": ...


class UnitMatrix:
    """A float64 matrix that is never stored: each stored row, divided by its length."""

    dtype = np.dtype(np.float64)

    def __init__(self, stored: Array, lengths: Array) -> None:
        self.stored, self.lengths = stored, lengths
        self.shape, self.size, self.nbytes = stored.shape, stored.size, stored.nbytes

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, key: Any) -> Array:
        rows = key[0] if isinstance(key, tuple) else key
        return np.divide(self.stored[key], self.lengths[rows, None], dtype=np.float64)  # type: ignore[no-any-return]


type Stored = Array | CsrMatrix  # What a caller's rows become.
type Dense = Array | UnitMatrix
type Matrix = Dense | CsrMatrix  # What the CPU's engines read.


def is_dense(X: Matrix) -> "TypeIs[Dense]":
    return isinstance(X, (np.ndarray, UnitMatrix))


def stacked(blocks: Sequence[Any]) -> Any:
    """Dense or sparse rows."""
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    return sys.modules["scipy.sparse"].vstack(blocks, format="csr")


def is_vector(cell: Any) -> bool:
    return isinstance(cell, np.ndarray | list | tuple) or hasattr(cell, "toArray")  # Spark's.


class Sweep(NamedTuple):
    """A record of one pass that labelled every row."""

    method: str
    computed: float = 1.0  # The share of the n x k pairs whose distance was estimated.
    refereed: float = 0.0  # The share of rows that the estimates left undecided.


class SizeLimits(NamedTuple):
    """The least and the most that each cluster may have: of rows, or else of weight."""

    least: Array
    most: Array
    total: float
    by_weight: bool = False

    @property
    def are_uniform(self) -> bool:
        return not (np.ptp(self.least) or np.ptp(self.most))

    def scaled(self, n: int, weights: Array | None) -> "SizeLimits":
        """For some of the rows. Counts are rounded outwards, so that they stay feasible."""
        part = float(weights.sum()) if self.by_weight and weights is not None else n
        least, most = self.least * part / self.total, self.most * part / self.total
        if not self.by_weight:
            least, most = np.floor(least), np.ceil(most)
        return SizeLimits(least, most, part, self.by_weight)

    def among(self, clusters: Array, loads: Array) -> "SizeLimits":
        """For the rows of some clusters, whose present loads stay allowed."""
        own = loads[clusters]
        least, most = np.minimum(self.least[clusters], own), np.maximum(self.most[clusters], own)
        return SizeLimits(least, most, float(own.sum()), self.by_weight)
