"""What a fit returns."""

from dataclasses import dataclass, field

from truemeans.api.model import Model
from truemeans.backends.dataset import Stop
from truemeans.core.types import Array, Sweep
from truemeans.io import inputs
from truemeans.io.display import html_table

MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Model):
    """A clustering. Everything in it belongs to `centers`, over all rows.

    Attributes:
        centers: (k, d) float64.
        labels: (n,) int32, each row's cluster: its nearest centre, unless sizes were limited.
        sizes: (k,) int64, the number of rows with each label.
        inertia: The weighted sum of squared distances from the rows to their centres.
        score: The share of the data's variance that the centres explain, from 0 to 1.
        n_iter: The updates made, counting a last one that changed nothing.
        stopped_by: "unchanged", "tol", "max_iter" or "callback".
        sweeps: For each pass over the rows, the method that ran and how much it skipped.
    """

    labels: Array = field(repr=False)
    sizes: Array
    inertia: float
    score: float
    n_iter: int
    stopped_by: Stop
    sweeps: tuple[Sweep, ...] = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether the centres stopped moving, altogether or to within `tol`."""
        return self.stopped_by in ("unchanged", "tol")

    def _repr_html_(self) -> str:
        (k, d), centers = self.centers.shape, inputs.on_host(self.centers[:MOST_SHOWN, :MOST_SHOWN])
        names = self.columns if self.columns and len(self.columns) == d else range(d)
        each = enumerate(zip(self.sizes.tolist(), centers, strict=False))
        rows = (
            [cluster, size, *(f"{cell:.4g}" for cell in center)] for cluster, (size, center) in each
        )
        more = (
            f" The first {MOST_SHOWN} clusters and columns are shown."
            if max(k, d) > MOST_SHOWN
            else ""
        )
        return (
            html_table(["cluster", "rows", *names[:MOST_SHOWN]], rows)
            + f"<p>k={k}, d={d}. Inertia {self.inertia:.6g}; the clusters explain"
            f" {self.score:.1%} of the"
            f" variance. Stopped by {self.stopped_by!r} after {self.n_iter} updates.{more}</p>"
        )
