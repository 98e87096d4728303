"""Labels on a GPU: bounds, then the screen, then the referee."""

import numpy as np
import torch

from truemeans.backends.gpu import packing, screen
from truemeans.backends.gpu.launching import launch
from truemeans.backends.gpu.limbs import GpuSums
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.core.types import Array, Sweep
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums

# For each program of the screen. These have not been tuned on a card.
TILING = {"BLOCK": 128, "CENTERS": 64, "num_warps": 4, "num_stages": 3}
SHORTLIST_TILING = {"BLOCK": 64, "CENTERS": 32}  # Larger ones spill registers.
MOST_PAIRS_MARKED = 2**24
SMALLEST_SQUARE = 1e-300  # Above whatever underflow can hide.
SPARE = screen.SPARE.value


class GpuLabeller:
    """Each row keeps a bound above its own distance and one below all others (Hamerly, 2010)."""

    def __init__(self, rows: DeviceMatrix) -> None:
        n, d = rows.shape
        self.rows, self.frame = rows, packing.frame_for(rows)
        self.packed = packing.packed(rows, self.frame)
        self.found = rows.empty(n, dtype=torch.int32).zero_()
        self.upper, self.lower = rows.empty(n).fill_(torch.inf), rows.empty(n).zero_()
        self.centers: torch.Tensor | None = None
        width = packing.width_for(d)
        step = width if width <= packing.WIDEST_AT_ONCE else packing.COLUMNS_IN_A_STEP
        self.constants = {"WIDTH": width, "STEP": step, **TILING}

    def label(self, given: Array) -> Sweep:
        (n, d), k, centers = self.rows.shape, len(given), self.rows.upload(given).clone()
        if self.centers is not None:
            # By the triangle inequality. A move too small to square is far below the errors.
            moves = (centers - self.centers).norm(dim=1) * (self.frame[0] * (1 + SPARE))
            self.upper.add_(moves[self.found]).mul_(1 + 2.0**-50)
            self.lower.sub_(moves.max()).mul_(1 - 2.0**-50)
        self.centers, packed = centers, packing.packed(DeviceMatrix(centers), self.frame)
        spread = screen.accumulation_error(d)
        relative = packed.errors / (packed.squared_norms.sqrt() + screen.TINY.value)
        margins = torch.stack([relative.new_full((), spread), relative.max()])
        bases = (packed.squared_norms * (1 - spread)).float()
        self.screened = packed.halves, packed.steps, bases, k, margins
        due = self._undecided()
        launch(
            screen.screen,
            len(due),
            due,
            len(due),
            *self.packed,
            *packed,
            bases,
            k,
            margins,
            self.found,
            self.upper,
            self.lower,
            **self.constants,
        )
        doubtful = self._undecided()
        for ids in doubtful.split(max(1, MOST_PAIRS_MARKED // k)) if len(doubtful) else ():
            self._referee(ids)
        return Sweep("gpu", len(due) / n, len(doubtful) / n)

    def squares(self) -> torch.Tensor:
        assert self.centers is not None
        return self.rows.squares(None, self.centers, self.found)

    def _undecided(self) -> torch.Tensor:
        return (self.upper < self.lower).logical_not_().nonzero()[:, 0]

    def several_nearest(self, fellows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """After `label`, and spoiling its bounds: (n, m) labels and squared distances.

        `fellows` has each centre's m nearest. Those of a row's own bound its m-th distance.
        """
        assert self.centers is not None
        (k, top), labels, squares = fellows.shape, [], []
        for ids in torch.arange(len(self.rows), device=self.rows.device).split(
            max(1, MOST_PAIRS_MARKED // k)
        ):
            known = self.rows.squares(
                ids.repeat_interleave(top), self.centers, fellows[self.found[ids].long()].ravel()
            )
            reach = (known.view(-1, top).amax(dim=1) + SMALLEST_SQUARE).sqrt()
            self.upper[ids] = reach * (self.frame[0] * (1 + SPARE))
            places, rivals, found = self._in_reach(ids)
            order = found.argsort(stable=True)
            order = order[places[order].argsort(stable=True)]
            firsts = torch.searchsorted(places, ids - ids[0])[:, None]
            chosen = order[firsts + torch.arange(top, device=ids.device)]
            labels.append(rivals[chosen].int())
            squares.append(found[chosen])
        return torch.cat(labels), torch.cat(squares)

    def _in_reach(self, ids: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The pairs that may lie within `upper`: places in `ids`, centres, and rule 1's squares."""
        assert self.centers is not None
        marks = self.rows.empty(len(ids), len(self.centers), dtype=torch.int8)
        given = (ids, len(ids), *self.packed, *self.screened, self.upper, marks)
        launch(screen.shortlist, len(ids), *given, **self.constants | SHORTLIST_TILING)
        places, rivals = marks.nonzero().T.contiguous()
        return places, rivals, self.rows.squares(ids[places], self.centers, rivals)

    def _referee(self, ids: torch.Tensor) -> None:
        """Their bounds still overlap afterwards, so the next sweep looks at them again."""
        count, k = len(ids), self.screened[3]
        places, rivals, squares = self._in_reach(ids)
        least = self.rows.empty(count).fill_(torch.inf).scatter_reduce_(0, places, squares, "amin")
        nearest = torch.where(squares == least[places], rivals, k)
        first = torch.full_like(ids, k).scatter_reduce_(0, places, nearest, "amin")
        self.found[ids] = first.int()


class GpuEngine(GpuLabeller):
    def __init__(self, rows: DeviceMatrix, grid: Grid, k: int) -> None:
        super().__init__(rows)
        self.sums = GpuSums(rows, grid, k)
        self.on_host: dict[str, Array] = {}

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        self.swept_centers, self.on_host, record = centers, {}, self.label(centers)
        return self.sums.follow(self.found), record

    def labels(self) -> Array:
        if "labels" not in self.on_host:
            self.on_host["labels"] = self.found.cpu().numpy().copy()
        return self.on_host["labels"]

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        """For the last sweep's centres, all are fetched at once: many blocks will ask in turn."""
        rows, span = self.rows, slice(start, start + len(labels))
        if centers is not self.swept_centers or not np.array_equal(labels, self.labels()[span]):
            return (
                rows.part(span)
                .squares(None, rows.upload(centers), rows.upload(labels))
                .cpu()
                .numpy()
            )
        if "squares" not in self.on_host:
            self.on_host["squares"] = self.squares().cpu().numpy()
        return self.on_host["squares"][span].copy()
