"""The trajectory, the values and the batches that switches are timed on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _store
from .._checks import listing
from .._graph.rooted import Rooted, find_lineage
from .._lineages.stored.replay import cells_in_a_cloud
from .._lineages.stored.rooted import read_rooted
from .._matrix import Matrix, dense, summarize_columns
from .._store.batches import read_batches
from .._store.depth import depth_before_slicing
from .._store.records import Record
from .._store.values import check_depth_is_known, find_counts
from .._trajectory.stored.structure import cells_without_trajectory
from .pools import Pools, Scale

if TYPE_CHECKING:
    from anndata import AnnData

LEAST_CELLS = 30

_MEMBER = 0.5  # of a cell's largest weight; the cells of a sister lineage would lend it their markers
_STRAYS = 0.005  # of the cells at each end count as lying at that end
_LEAST_BALANCING_GENES = 200  # fewer were chosen, and may all change


@dataclass(frozen=True)
class Course:
    """One lineage's `cells`, their `time` from 0 to 1, the pseudotimes that those two stand for, and its `forks`."""

    name: str
    cells: np.ndarray
    time: np.ndarray
    start: float
    end: float
    forks: list[float]


@dataclass(frozen=True)
class Ordering:
    """A rooted `tree` with its `key` and `method`, and the cells that cannot be told from a cloud."""

    tree: Rooted
    key: str
    method: str | None
    parents: tuple[Record, ...]
    batch_key: str | None = None
    unordered: np.ndarray | None = None

    @classmethod
    def read(cls, adata: AnnData, key: str | None, pseudotime: str | None) -> Ordering:
        """Read a stored trajectory, or take a column of `obs` for one lineage."""
        if pseudotime is None:
            rooted = read_rooted(adata, key)
            unordered = cells_without_trajectory(adata, rooted.hierarchy or "hierarchy")
            if rooted.hierarchy is None and unordered is None:
                unordered = cells_in_a_cloud(adata, rooted.key)
            return cls(rooted.tree, rooted.key, rooted.method, (rooted.record,), rooted.batch_key(adata), unordered)
        if key is not None:
            raise ValueError("Pass either the `key` of a stored trajectory or a `pseudotime` of your own, not both.")
        column = _store.read_column(adata, pseudotime, "pseudotime")
        if column.dtype.kind not in "fiu":
            raise ValueError(f"pseudotime={pseudotime!r} does not hold numbers. Convert it with `pandas.to_numeric`.")
        tree = Rooted.of(["1"], column.to_numpy(np.float64, na_value=np.nan), np.ones((adata.n_obs, 1)), [[0]])
        parent = _store.result_behind(adata, pseudotime, "obs")
        return cls(tree, pseudotime, None, () if parent is None else (parent,))

    def ordered_cells(self) -> np.ndarray:
        """Return the cells whose order is more than noise; refuse if there are none."""
        ordered = np.isfinite(self.tree.time) & (True if self.unordered is None else ~self.unordered)
        if self.unordered is not None and not ordered.any():
            raise ValueError(
                f"The cells of {self.key!r} cannot be told from one cloud, so there is no trajectory for genes to "
                "switch along. To time them along this order all the same, pass `require_trajectory=False`."
            )
        return np.asarray(ordered)

    def courses(self, chosen: np.ndarray, usable: np.ndarray) -> tuple[list[Course], list[str]]:
        """Return the `chosen` lineages, and the names of those with too few `usable` cells or times."""
        tree = self.tree
        members = (tree.weights >= _MEMBER * tree.weights.max(axis=1, keepdims=True)) & np.isfinite(tree.time)[:, None]
        courses, skipped = [], []
        for lineage in chosen:
            cells = np.flatnonzero(members[:, lineage] & usable)
            time = tree.time[cells]
            start, end = np.quantile(time, [_STRAYS, 1 - _STRAYS]) if len(cells) >= LEAST_CELLS else (0, 0)
            if start == end:
                skipped.append(tree.names[lineage])
                continue
            forks = [tree.segments[fork].end for fork in tree.forks if lineage in tree.segments[fork].lineages]
            time = np.clip((time - start) / (end - start), 0, 1)
            courses.append(Course(tree.names[lineage], cells, time, float(start), float(end), forks))
        if not courses:
            raise ValueError(
                f"Timing a switch takes {LEAST_CELLS} cells whose pseudotime differs and that are not empty, and the "
                f"lineages {listing(skipped)} of {self.key!r} have fewer. Choose other `lineages`, or another root."
            )
        return courses, skipped


@dataclass(frozen=True)
class Values:
    """All genes' `matrix`, from a `layer` on a `scale`, and each cell's `size`: its depth with counts, else 1."""

    matrix: Matrix
    layer: str | None
    scale: Scale
    size: np.ndarray
    is_selection: bool = False

    @classmethod
    def read(cls, adata: AnnData, layer: str | None) -> Values:
        """Read the counts if there are any, and else logarithms or scaled values."""
        if layer is None and (adata.X is None or _store.read_kind(adata).kind != "counts"):
            layer = find_counts(adata)
        if (stored := _store.read_kind(adata, layer)).kind != "counts":
            logs = _store.read_logs(adata, layer)
            scale: Scale = "scaled" if logs.stored.kind == "scaled" else "log"
            return cls(logs.matrix, logs.layer, scale, np.ones(adata.n_obs))
        check_depth_is_known(adata, layer, stored)
        counts = _store.read_counts(adata, layer, whole=False)
        recorded = depth_before_slicing(adata, totals := counts.totals, layer)
        is_selection = recorded is not None and adata.n_vars < _LEAST_BALANCING_GENES
        return cls(
            counts.matrix, layer, "counts", totals if recorded is None else recorded * (totals > 0), is_selection
        )

    def pools(self, course: Course, batch: np.ndarray) -> Pools:
        """Pool the cells of a lineage."""
        cells = course.cells
        pools = Pools.of(self.matrix, cells, course.time, self.size[cells], batch[cells], self.scale)
        if self.scale == "scaled":  # a gene's least value is what its zero has become
            zeros = np.outer(pools.size, dense(self.matrix.min(axis=0)))
            pools = replace(pools, sums=np.maximum(pools.sums - zeros, 0))
        pools = pools.without_batches()
        return pools.balanced() if self.scale == "counts" and not self.is_selection else pools

    def least_change(self, min_fold: float) -> np.ndarray:
        """Return what each gene must change by. Scaled values have no ratio, and are measured by their spread."""
        variance = summarize_columns(self.matrix).variance if self.scale == "scaled" else np.ones(self.matrix.shape[1])
        return np.asarray(np.log(min_fold) * np.sqrt(variance))


def read_batch_codes(adata: AnnData, batch_key: str | None) -> np.ndarray:
    """Return each cell's batch as a number."""
    return np.zeros(adata.n_obs, np.int64) if batch_key is None else read_batches(adata, batch_key).codes


def choose_lineages(names: list[str], lineages: Any) -> np.ndarray:
    """Return the positions among `names` of the `lineages`, which may be given by their numbers; all for None."""
    if lineages is None:
        return np.arange(len(names))
    wanted = np.atleast_1d(np.array(lineages, object))
    if not len(wanted):
        raise ValueError(f"`lineages` is empty. Choose among {listing(names, 50)}.")
    return np.unique([find_lineage(names, name, "lineages") for name in wanted])
