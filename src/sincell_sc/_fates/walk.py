"""Where a random walk ends that steps from cell to neighbouring cell, and prefers later ones."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._matrix import blocks
from .._space import Points
from .._space.mnn import neighbor_matrix

_MOST_NEIGHBORS = 30
_FEWEST_NEIGHBORS = 5
_CELLS_PER_NEIGHBOR = 15  # in a small sample, more neighbours would reach across the arms
_STEP_BACK = 0.4  # of a step's weight. Pseudotime is noisy, and a walk that only goes forward follows that noise
_GIVING_UP = 1e-6  # the chance at each step, so that a walk ends even among cells that are cut off from every fate
_OUTSIDE_NEIGHBORS = 8


def absorb(
    points: np.ndarray, time: np.ndarray, weights: np.ndarray, mature: np.ndarray, ahead: np.ndarray
) -> np.ndarray:
    """Return the probabilities (cells x lineages) that a walk from each cell first meets the `mature` cells of each.

    A cell stands for `weights` cells. A walk that gives up takes any of the lineages that are `ahead` of its cell.
    """
    from scipy.sparse.linalg import splu

    n_lineages = ahead.shape[1]
    ends = (mature[:, None] == np.arange(n_lineages)).astype(np.float64)
    moving = np.flatnonzero(mature < 0)
    if not len(moving):
        return ends
    steps = (1 - _GIVING_UP) * transitions(points, time, weights)[moving]
    exits = steps @ ends + _GIVING_UP * ahead[moving] / ahead[moving].sum(axis=1, keepdims=True)
    system = sparse.csc_array(sparse.identity(len(moving)) - steps[:, moving])
    # The matrix is diagonally dominant and its pattern symmetric, so it needs no pivoting.
    solver = splu(system, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    ends[moving] = np.maximum(solver.solve(exits), 0)
    return ends / ends.sum(axis=1, keepdims=True)


def transitions(points: np.ndarray, time: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Return the probabilities of one step, between cells of which either is among the other's nearest."""
    n_cells = len(points)
    k = min(int(np.clip(n_cells // _CELLS_PER_NEIGHBOR, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS)), n_cells - 1)
    index, distance = Points(points).nearest(k)
    near = neighbor_matrix(index, n_cells, _nearness(distance))
    links = sparse.coo_array(near.maximum(near.T))
    values = links.data * weights[links.col] * np.where(time[links.col] < time[links.row], _STEP_BACK, 1)
    values /= np.bincount(links.row, values)[links.row]
    return sparse.csr_array((values, (links.row, links.col)), links.shape)


def extend(fitted_points: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return for other `points` the mean `values` of their nearest fitted cells."""
    space = Points(fitted_points)
    found = np.empty((len(points), values.shape[1]))
    for cells in blocks(len(points), _OUTSIDE_NEIGHBORS):
        index, distance = space.query(points[cells], min(_OUTSIDE_NEIGHBORS, len(values)))
        near = _nearness(distance)
        found[cells] = neighbor_matrix(index, len(values), near / near.sum(axis=1, keepdims=True)) @ values
    return found


def _nearness(distance: np.ndarray) -> np.ndarray:
    """Most of a distance is noise that all neighbours share, so only what exceeds the nearest one's counts."""
    excess = distance - distance[:, :1]
    return np.exp(-excess / np.maximum(excess.mean(axis=1, keepdims=True), 1e-300))
