"""Roughly how long each kind of work takes on one core. It steers speed only, never a result."""

from typing import NamedTuple


class Cost(NamedTuple):
    """Nanoseconds for each unit of a job on n rows, d columns and k centres."""

    row: float = 0
    cell: float = 0  # There are n x d.
    pair: float = 0  # Of a row and a centre: n x k.
    product: float = 0  # Of a cell and a centre's cell: n x d x k.
    call: float = 0

    def of(self, n: float, d: float = 0, k: float = 0) -> float:
        row, cell, pair, product, call = self
        return call + n * (row + cell * d + k * (pair + product * d))


WORTH_A_THREAD = 15_000  # The least work that repays handing it to another thread.

# NumPy and Python's integers, before the kernels are loaded.
LOADING_KERNELS, COMPILING_KERNELS = Cost(call=300e6), Cost(call=5e9)
PLAIN_LABELS = Cost(row=20, pair=1, product=2, call=20_000)
PLAIN_FIRST_SUMS, PLAIN_LATER_SUMS, PLAIN_MEANS = Cost(cell=300), Cost(cell=10), Cost(cell=200)

ANY_PASS = Cost(cell=0.8, product=0.05)  # Before an engine has been picked.
NUMPY_PASS = Cost(row=1, cell=0.5)
COPY, TRANSPOSE, SCAN, SORT = Cost(cell=0.4), Cost(cell=2), Cost(cell=0.15), Cost(row=1.5)
MEASURE, MOVE = Cost(row=0.5, cell=0.3), Cost(row=10, cell=1)
FOLLOW_LABELS, MEANS = Cost(row=1), Cost(row=40, cell=1)

EXACT = Cost(row=0.2, cell=0.2, pair=0.025, product=0.025)
ALL_PAIRS = Cost(cell=0.2, pair=1, product=0.012)
SCREEN = Cost(row=1, cell=0.04, pair=0.04, product=0.005)
RANK = Cost(pair=20, product=0.1)  # Here k is the number of nearest centres that are wanted.
PACK = Cost(cell=0.6)

Z_KEYS, Z_SORT, BUILD_BOXES = Cost(cell=1.5), Cost(row=4), Cost(row=3, cell=2)
FIRST_WALK = Cost(row=0.1, cell=0.1, pair=0.006, product=0.006)
WALK = Cost(row=12, cell=4, call=1)  # Here a "row" is a tile against one centre.
LABEL_BY_BOXES = Cost(row=20, cell=5, call=300_000)  # With the sorting and the building.

# For sparse rows, d is the mean number of stored cells, and k counts vectors of centres.
SPARSE = Cost(row=10, cell=1, pair=10, product=1)
TABULATE = Cost(cell=1)

DRAW = Cost(row=5)
VISIT = Cost(row=20, pair=3, product=0.02)  # Here k is the number of candidates.
DESCEND, PLAIN_DESCEND = Cost(pair=0.15, product=0.04), Cost(row=20, pair=4, product=0.15)
BLEND = Cost(row=3, cell=0.25)
BLEND_SPARSE_ROWS, SHRINK_MEANS = Cost(row=100), Cost(cell=0.5)
SURVEY_TRANSFERS = Cost(row=10, pair=0.2, product=0.04)
