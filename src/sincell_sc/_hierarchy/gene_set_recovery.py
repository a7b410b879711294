"""How much of a hierarchy some genes could recover, without rebuilding it.

The path lengths are laid out on a few axes. Each gene is taken for a noisy measurement of a cell's place on them, and
a set's recovery is the share of the axes' variance that the best linear estimate from its genes would explain. As in a
rebuilt hierarchy, a gene adds little where the set already has many like it, and a noisy gene adds little anywhere.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._graph import Graph, pair_distances
from .._space import Expression
from .similarity import spread_through
from .support import Score

_MOST_CELLS = 20_000  # a gene's correlation with an axis is then known to 0.007
_LANDMARKS = 128
_AXES = 12
_CELLS_PER_AXIS = 4  # with fewer, the axes would fit any gene
_SHARED_NOISE = 0.2  # of the mean gene's, so that a gene that is seldom seen is not blown up


@dataclass(frozen=True)
class Recovery:
    """The `loadings` of each column of the matrix on the axes, in units of its noise, and each axis's share."""

    loadings: np.ndarray
    shares: np.ndarray
    n_cells: int

    @classmethod
    def of(cls, data: Expression, graph: Graph) -> Recovery:
        """Regress the genes on the axes of `graph`."""
        cells = np.arange(data.n_cells)
        if data.n_cells > _MOST_CELLS:
            cells = spread_through(graph, _MOST_CELLS)
            data = data.with_cells(cells).with_genes(data.genes)
        axes, variance = _axes(graph, cells, data.batches)
        slopes = data.back_project(axes) / np.sqrt(len(cells) - 1)
        total = data.summary.variance[data.genes]
        noise = np.maximum(total - np.square(slopes).sum(axis=1), 1e-6 * total.mean())
        loadings = np.zeros((data.matrix.shape[1], len(variance)))
        loadings[data.genes] = slopes / np.sqrt(noise + _SHARED_NOISE * noise.mean())[:, None]
        return cls(loadings, variance / (variance.sum() or np.nan), len(cells))

    def __call__(self, genes: np.ndarray, rng: np.random.Generator) -> Score:
        """Score one set, given as columns of the matrix, as a `Rebuilder` would; nothing is left to chance."""
        loadings = self.loadings[np.sort(genes)]
        unexplained = np.linalg.inv(np.eye(len(self.shares)) + loadings.T @ loadings).diagonal()
        return Score(float(1 - unexplained @ self.shares), False)


def _axes(graph: Graph, cells: np.ndarray, batches: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return orthonormal axes of the path lengths of `cells`, by landmark scaling, and their relative variances.

    They are centred in each batch, so that a gene does not follow them merely by differing between batches.
    """
    landmarks = spread_through(graph, min(_LANDMARKS, graph.n_nodes))
    indptr = np.arange(len(landmarks) + 1) * len(cells)
    lengths = pair_distances(graph, landmarks, indptr, np.tile(cells.astype(np.int32), len(landmarks)))
    squared = np.square(lengths.reshape(len(landmarks), -1).T)
    squared -= squared.mean(axis=1, keepdims=True)
    batches = np.zeros(len(cells), np.int64) if batches is None else batches
    for batch in np.unique(batches):
        squared[batches == batch] -= squared[batches == batch].mean(axis=0)
    axes, variance, _ = np.linalg.svd(squared, full_matrices=False)
    n_axes = int(np.clip(len(cells) // _CELLS_PER_AXIS, 1, _AXES))
    return axes[:, :n_axes], variance[:n_axes]
