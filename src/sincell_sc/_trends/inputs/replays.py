"""The trajectories that this package stored: their entries, their names, their genes and their verdicts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ..._lineages.stored.replay import cells_in_a_cloud, lineages_origin
from ..._space import Expression
from ..._store.keys import Keys
from ..._store.records import Record, read, stored_keys
from ..._store.replay import NotReplayableError, Origin
from ..._store.source import Source
from ..._trajectory.stored.structure import cells_without_trajectory

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Inferred:
    """A stored trajectory: its `obsm` entries, its one-column summary in `obs`, and readers of what lies behind it."""

    record: Record
    pseudotime: str
    weights: str
    summary: str
    origin: Callable[[], Origin]
    unordered_cells: Callable[[], np.ndarray | None]  # those that were found to form no trajectory

    def entries(self, pseudotime: str | None, weights: str | None) -> tuple[str, str | None]:
        """Return the entries that a user means. The summary, unless it comes with the stored weights, is one column."""
        if pseudotime == self.summary != self.pseudotime and weights != self.weights:
            return self.summary, weights
        return self.pseudotime, weights or self.weights


def inferred_trajectories(adata: AnnData) -> Iterator[Inferred]:
    """Yield the stored lineages and then the stored pseudotimes, those under the default keys first."""
    for key in sorted(stored_keys(adata, "tl.lineages"), key=lambda key: key != "lineages"):
        name = Keys(key).pseudotime
        readers = partial(lineages_origin, adata, key), partial(_unordered_on_lineages, adata, key)
        yield Inferred(read(adata, key, "tl.lineages"), name, Keys(key).weights, name, *readers)
    for name in sorted(stored_keys(adata, "tl.pseudotime"), key=lambda name: name != "hierarchy_pseudotime"):
        record = read(adata, name, "tl.pseudotime")
        key = record.settings["key"]
        readers = partial(_hierarchy_origin, adata, key), partial(cells_without_trajectory, adata, key)
        yield Inferred(record, Keys(key).lineage_pseudotime, Keys(key).lineage_weights, name, *readers)


def _unordered_on_lineages(adata: AnnData, key: str) -> np.ndarray | None:
    """Ask the default hierarchy's verdict first: unlike the lineages' support, it allows for depth."""
    unordered = cells_without_trajectory(adata, "hierarchy")
    return cells_in_a_cloud(adata, key) if unordered is None else unordered


def _hierarchy_origin(adata: AnnData, key: str) -> Origin:
    source = Source.reread(adata, read(adata, key, "tl.hierarchy"))
    if source.genes is None:
        raise NotReplayableError(f"its hierarchy was built from use_rep={source.use_rep!r}")
    return Origin(source.genes, Expression(source.matrix))
