"""Replays of a large hierarchy that place only the cells whose paths are compared.

The default recipe fits a few thousand cells and hangs all others on them, so those others hardly change a path. A
thinned replay fits as many cells as a full one, and places a fixed sample beside them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._graph import Graph
from .._matrix import Matrix
from .._space import Expression
from .._states.sampling import FITTED_CELLS, representative_cells, shuffled_cells
from .recipe import Recipe
from .replicates import Replacement
from .similarity import PathReference, spread_through
from .support import Draw

#: Replays of more cells than this are thinned. With fewer, much of the data is fitted and little would be saved.
THINNED_ABOVE = 5 * FITTED_CELLS

_COMPARED_CELLS = 4000  # four times as many cost 60% more, and come no closer to full replays


def can_thin(recipe: Recipe, data: Expression, n_drawn: int) -> bool:
    """Return whether a replay of `n_drawn` cells has many that shape nothing."""
    n_usable = n_drawn * (1 - data.set_aside.mean())
    # A PCA of an embedding is much the same on a sample; any other reduction, and a clustering, needs every cell.
    on_fitted = recipe.weighs_genes or (data.embedding and recipe.representation.adaptive)
    return on_fitted and recipe.clustering is None and n_usable > THINNED_ABOVE


@dataclass(frozen=True)
class Thinning:
    """The cells that a replay holds, and each cell's `chance` of being among those `fitted`.

    The cells that are only `placed` start with those `compared`. The others are there to merge the batches.
    """

    compared: np.ndarray
    placed: np.ndarray
    fitted: np.ndarray
    chance: np.ndarray

    @classmethod
    def of(cls, data: Expression, graph: Graph) -> Thinning:
        """Choose the cells. One that was not fitted had the chance of a cell that it hangs on."""
        fitted, weights = representative_cells(data)
        chance = np.zeros(data.n_cells)
        chance[fitted] = 1 / weights
        chance = np.where(chance > 0, chance, chance[graph.indices[graph.indptr[:-1]]]) * ~data.set_aside
        placed = compared = spread_through(graph, _COMPARED_CELLS)
        if data.batches is not None:  # a merge seeks pairs among so many cells of each batch, and is worse with fewer
            order = shuffled_cells(data)
            landmarks = [order[data.batches[order] == batch][:FITTED_CELLS] for batch in np.unique(data.batches)]
            placed = np.concatenate([compared, np.setdiff1d(np.concatenate(landmarks), compared)])
        return cls(compared, placed, fitted, chance / chance.sum())

    def reference(self, graph: Graph) -> PathReference:
        """Return the paths between the compared cells in `graph`, thinned like a replay."""
        cells = np.union1d(self.compared, self.fitted)
        kept = graph.to_sparse()[cells][:, cells]
        thinned = Graph(kept.indptr.astype(np.int64), kept.indices.astype(np.int64), kept.data)
        return PathReference.between(thinned, np.searchsorted(cells, self.compared))

    def take(self, data: Expression, fitted: np.ndarray, rows: Callable[[np.ndarray], Matrix]) -> Expression:
        """Return the placed cells and then the other `fitted` ones, with the values that `rows` gives them."""
        cells = np.concatenate([self.placed, np.setdiff1d(fitted, self.placed)])
        batches = None if data.batches is None else data.batches[cells]
        return Expression(rows(cells), embedding=data.embedding, batches=batches, set_aside=~np.isin(cells, fitted))

    def as_fitted(self, data: Expression) -> Expression:
        """Return the cells for replays on fewer genes, which would choose much the same ones to fit."""
        return self.take(data, self.fitted, lambda cells: data.matrix[cells])


@dataclass(frozen=True)
class Refit:
    """Fit other cells, as any change of the cells leads to; with a `replacement`, swap some for replicates too."""

    thinning: Thinning
    replacement: Replacement | None = None

    def __call__(self, data: Expression, rng: np.random.Generator) -> Draw:
        """Draw the cells to fit."""

        def rows(cells: np.ndarray) -> Matrix:
            return data.matrix[cells] if self.replacement is None else self.replacement.rows(data.matrix, cells, rng)

        fitted = rng.choice(data.n_cells, len(self.thinning.fitted), replace=False, p=self.thinning.chance)
        return Draw(self.thinning.take(data, fitted, rows))
