"""Averaging each cell over its neighbours, which keeps a graph from following the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._graph import Graph, minimum_spanning_tree
from .._space import Points, Space
from .._space.mnn import neighbor_matrix

_MOST_NEIGHBORS = 20  # more would pull in the tip of a rare fate
_FEWEST_NEIGHBORS = 12  # unless that is over an eighth of the cells
_OWN_SHARE = 0.03  # keeps cells with the same neighbours apart, so that no tie depends on rounding or on their order
_LINKS = 14  # as many as in scanpy's graph
_UNSHARPENED = 0.5  # of the way back: sharpened cells alone would have no neighbours outside their own fine state
_OUTSIDE_LINKS = 4


@dataclass(frozen=True)
class Smoothed:
    """The smoothed `cells`, each one's `neighbors` among the fitted ones, and the matrix that takes their `mean`."""

    cells: np.ndarray
    neighbors: np.ndarray
    mean: sparse.csr_array


def smooth(points: np.ndarray, fitted: np.ndarray, guide: np.ndarray | None = None) -> Smoothed:
    """Replace every cell twice by the mean of its nearest `fitted` cells.

    A neighbour counts by the neighbours that it shares with the cell, so a small group is not drawn into a large one.
    """
    n_fitted = len(fitted)
    k = int(np.clip(2 / 3 * np.sqrt(n_fitted), max(3, min(_FEWEST_NEIGHBORS, n_fitted // 8)), _MOST_NEIGHBORS))
    guide = points if guide is None else points + _UNSHARPENED * (guide - points)
    neighbors, _ = Points(guide[fitted]).query(guide, min(k, max(1, n_fitted // 3)))
    weights = np.empty(neighbors.shape)
    _count_shared(neighbors, neighbors[fitted], np.full(n_fitted, -1), weights)
    mean = neighbor_matrix(neighbors, n_fitted, weights / weights.sum(axis=1, keepdims=True))
    cells = mean @ (mean[fitted] @ points[fitted])
    cells += _OWN_SHARE * (points - cells)
    return Smoothed(cells, neighbors, mean)


def link(space: Space, fitted: np.ndarray | None = None, neighbors: np.ndarray | None = None) -> Graph:
    """Unite the spanning tree of the cells with their mutual neighbours.

    Smoothed cells draw apart where they are sparse, so they also keep the `neighbors` that they were averaged over.
    Cells that were not `fitted` hang on the nearest that were.
    """
    if not isinstance(space, Points) or fitted is None or neighbors is None:
        index, distance = space.nearest(min(_LINKS, max(1, space.n_cells // 6)))
        first, place = _mutual(index)
        tree = minimum_spanning_tree(space, (index, distance))
        return Graph.from_edges(space.n_cells, tree.edges(), (first, index[first, place], distance[first, place]))
    points = space.coordinates
    first, second, length = link(Points(points[fitted])).edges()
    cell, place = _mutual(neighbors[fitted, :_LINKS])
    others = np.setdiff1d(np.arange(len(points)), fitted, assume_unique=True)
    pairs = [(fitted[cell], fitted[neighbors[fitted[cell], place]])]
    if len(others):
        pairs += [
            (others, fitted[near])
            for near in Points(points[fitted]).query(points[others], min(_OUTSIDE_LINKS, len(fitted)))[0].T
        ]
    links = ((a[a != b], b[a != b], np.linalg.norm(points[a] - points[b], axis=1)[a != b]) for a, b in pairs)
    return Graph.from_edges(len(points), (fitted[first], fitted[second], length), *links)


def _mutual(index: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the places in lists of neighbours that are returned. A stray cell would join two stretches otherwise."""
    return np.nonzero((index[index] == np.arange(len(index))[:, None, None]).any(axis=2))


@kernel
def _count_shared(neighbors: np.ndarray, theirs: np.ndarray, listed_by: np.ndarray, counts: np.ndarray) -> None:
    for cell in range(len(neighbors)):
        for neighbor in neighbors[cell]:
            listed_by[neighbor] = cell
        for place in range(neighbors.shape[1]):
            shared = 1e-9
            for other in theirs[neighbors[cell, place]]:
                shared += listed_by[other] == cell
            counts[cell, place] = shared
