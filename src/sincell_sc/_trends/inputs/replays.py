"""The trajectories that this package stored: their entries, their names, their genes and their verdicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._lineages.stored.replay import cells_in_a_cloud, lineages_origin
from ..._lineages.stored.rooted import find_rooted, rooted_keys
from ..._space import Expression
from ..._store.records import Record, is_placed, read
from ..._store.replay import NotReplayableError, Origin
from ..._store.source import Source
from ..._trajectory.stored.structure import cells_without_trajectory

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Inferred:
    """A stored trajectory: its `obsm` entries, its one-column summary in `obs`, and readers of what lies behind it."""

    record: Record
    key: str
    method: str
    pseudotime: str
    weights: str
    summary: str
    origin: Callable[[], Origin]
    unordered_cells: Callable[[], np.ndarray | None]  # those that were found to form no trajectory
    is_placed: bool  # on the tree of a reference

    def entries(self, pseudotime: str | None, weights: str | None) -> tuple[str, str | None]:
        """Return the entries that a user means. The summary, unless it comes with the stored weights, is one column."""
        if pseudotime == self.summary != self.pseudotime and weights != self.weights:
            return self.summary, weights
        return self.pseudotime, weights or self.weights


def inferred_trajectories(adata: AnnData) -> Iterator[Inferred]:
    """Yield the rooted trajectories, the default one first."""
    for key in rooted_keys(adata):
        found = find_rooted(adata, key)
        if (hierarchy := found.hierarchy) is None:
            readers = partial(lineages_origin, adata, key), partial(_unordered_on_lineages, adata, key)
        else:
            readers = partial(_hierarchy_origin, adata, hierarchy), partial(cells_without_trajectory, adata, hierarchy)
        entries = found.time_entry, found.weights_entry, found.time_column
        placed = hierarchy is not None and is_placed(adata, hierarchy)
        yield Inferred(found.record, key, found.method, *entries, *readers, placed)


def _unordered_on_lineages(adata: AnnData, key: str) -> np.ndarray | None:
    """Ask the default hierarchy's verdict first: unlike the lineages' support, it allows for depth."""
    unordered = cells_without_trajectory(adata, "hierarchy")
    return cells_in_a_cloud(adata, key) if unordered is None else unordered


def _hierarchy_origin(adata: AnnData, key: str) -> Origin:
    source = Source.reread(adata, read(adata, key, "tl.hierarchy"))
    if source.genes is None:
        raise NotReplayableError(f"its hierarchy was built from use_rep={source.use_rep!r}")
    return Origin(source.genes, Expression(source.matrix))
