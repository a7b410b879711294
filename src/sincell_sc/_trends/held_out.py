"""The cells of a trajectory, placed on it again without some of the genes.

A cell takes the lineages and times of its nearest other cells, which are found without those genes. So the trajectory
keeps its branches however it was inferred, and a cell's own noise in a held-out gene does not move it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._space import Expression, Points, pca
from .._space.pca import uses_gene_scatter

_COMPONENTS = 30
_CELLS_PER_COMPONENT = 10  # with fewer, the components would fit any order of the cells
_LANDMARKS = 5  # along a lineage; enough to tell its stretches apart
_NEIGHBOURS = 10  # more would blur a rare fate into the lineages beside it
_MOST_AXES = 10
_MOST_EXPLAINED = 0.99  # keeps the scale of a noiseless axis finite
_RANK_TOLERANCE = 1e-8
_PCA_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Placer:
    """The values that a trajectory was inferred from, and its `time` and `weights`: cells x lineages, never NaN."""

    data: Expression
    time: np.ndarray
    weights: np.ndarray
    stretches: np.ndarray
    n_comps: int

    @classmethod
    def of(cls, data: Expression, time: np.ndarray, weights: np.ndarray) -> Placer:
        """Do the work that all folds share."""
        if uses_gene_scatter(data):
            data.gene_scatter()
        time = np.where(weights > 0, time, 0)
        most = int(np.clip(weights.any(axis=1).sum() // _CELLS_PER_COMPONENT, 1, _COMPONENTS))
        return cls(data, time, weights, _stretches(time, weights), _count_above_noise(data, most))

    def without(self, held_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the time and weights that the cells have without the columns of a mask."""
        cells = np.flatnonzero(self.weights.any(axis=1))
        data = self.data.with_genes(self.data.genes[~held_out[self.data.genes]])
        scores = pca(data, self.n_comps, tolerance=_PCA_TOLERANCE).scores[cells]
        nearest, _ = Points(_telling_axes(scores, self.stretches)).nearest(min(_NEIGHBOURS, len(cells) - 1))
        time, weights = np.zeros((2, *self.weights.shape))
        for others in cells[nearest].T:
            weights[cells] += self.weights[others]
            time[cells] += self.weights[others] * self.time[others]
        return time / np.where(weights > 0, weights, np.nan), weights / nearest.shape[1]


def _count_above_noise(data: Expression, most: int) -> int:
    """Return how many components of the standardised genes exceed the Marchenko-Pastur edge; at least one.

    Among components of noise, the trajectory would pick the very mixture that the held-out genes happen to follow.
    """
    found = pca(data, most, scale=True, tolerance=_PCA_TOLERANCE)
    left = found.total_variance - np.r_[0, np.cumsum(found.variance)[:-1]]
    noise = left / (data.n_genes - np.arange(len(left)))
    above = found.variance > noise * (1 + np.sqrt(data.n_genes / data.n_cells)) ** 2
    return max(int(np.r_[above, False].argmin()), 1)


def _stretches(time: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the broken lines along each lineage, on the cells that have weight."""
    cells = weights.any(axis=1)
    shares = weights[cells] / weights[cells].sum(axis=1, keepdims=True)
    columns = []
    for own_time, share in zip(time[cells].T, shares.T, strict=True):
        if share.any():
            landmarks = np.linspace(own_time[share > 0].min(), own_time[share > 0].max(), _LANDMARKS)
            columns += [share * np.interp(own_time, landmarks, peak) for peak in np.eye(_LANDMARKS)]
    return _orthonormal(np.column_stack(columns))


def _telling_axes(scores: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Return the canonical variates of `scores` with the trajectory, each as long as its signal is over its noise.

    Plain components would also find neighbours by the cell cycle, the batch and noise.
    """
    whitened = _orthonormal(scores)
    axes, correlations, _ = np.linalg.svd(whitened.T @ stretches, full_matrices=False)
    explained = np.minimum(correlations[:_MOST_AXES] ** 2, _MOST_EXPLAINED)
    return whitened @ axes[:, :_MOST_AXES] * np.sqrt(explained / (1 - explained))


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    vectors, values, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    return vectors[:, values > _RANK_TOLERANCE * values[0]]
