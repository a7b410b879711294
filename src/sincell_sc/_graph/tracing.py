"""Smooth curves through the cells of an embedding that bends and tears, as a UMAP does."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .graph import Graph
from .paths import distances_from

_MOST_CELLS = 5_000  # enough to find each node
_SMOOTHING = 0.035  # of the longest path: wiggles shorter than this are noise
_TENSION = 1e-3  # keeps a stretch without cells from running on
_CLUMP = 0.1  # of the embedding's extent: a node's cells that lie further off are in another clump
_REACH = 0.012  # of the extent, or the usual distance between neighbours: nearer to a cell is among the cells
_NEIGHBORS = 4
_NEARBY = 0.15  # of the longest path: the nodes whose cells may hold a node
_ROUNDS = 12


def trace(
    edges: np.ndarray, n_nodes: int, own: np.ndarray, points: np.ndarray, smoothing: float = _SMOOTHING
) -> np.ndarray:
    """Return positions for the nodes of a small graph, given the node `own` of each of the cells at `points`.

    Each node is drawn to the main clump of its cells, against the stiffness of the curve. A node that this leaves in
    empty space is then tied to the nearest cell of its stretch. A part of the graph without cells gets NaN.
    """
    some = slice(None, None, -(-len(own) // _MOST_CELLS))
    own = own[some]
    points = points[some]
    steps = distances_from(
        Graph.from_edges(n_nodes, (edges[:, 0], edges[:, 1], np.ones(len(edges)))), np.arange(n_nodes)
    )
    longest = np.where(np.isfinite(steps), steps, 0).max(axis=1)
    stiffness = _stiffness(edges, np.maximum(smoothing * longest, 0.7))
    counts = np.bincount(own, minlength=n_nodes)
    clump = _CLUMP * (np.ptp(points, axis=0).max() or 1)
    reach = _reach(points)

    def settle(pull: np.ndarray, pulled_to: np.ndarray) -> np.ndarray:
        return np.linalg.solve(np.diag(pull + 1e-9) + stiffness, pulled_to + 1e-9 * points.mean(axis=0))

    # Thin branches count as much as crowded ones.
    weights = even = 1 / np.maximum(counts, np.median(counts[counts > 0]))[own]
    for _ in range(_ROUNDS):
        pull = np.bincount(own, weights, n_nodes)
        pulled_to = np.column_stack([np.bincount(own, weights * axis, n_nodes) for axis in points.T])
        nodes = settle(pull, pulled_to)
        weights = even / (1 + np.square((points - nodes[own]) / clump).sum(axis=1)) ** 2

    to_cells = steps[:, own]
    is_foreign = to_cells > (to_cells.min(axis=1) + _NEARBY * longest)[:, None]
    for strength in np.geomspace(0.5, 2000, _ROUNDS):
        distance = np.where(is_foreign, np.inf, cdist(nodes, points))
        tie = strength * (distance.min(axis=1) > reach)
        pull += tie
        pulled_to += tie[:, None] * points[distance.argmin(axis=1)]
        nodes = settle(pull, pulled_to)
    return np.where(np.isfinite(to_cells).any(axis=1)[:, None], nodes, np.nan)


def is_astray(line: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Say for each point of a line whether it lies in space that the cells at `points` leave empty."""
    points = points[:: -(-len(points) // _MOST_CELLS)]
    return KDTree(points).query(line)[0] > 2 * _reach(points)


def resampled(line: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the points at some shares of a line's length."""
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1)))
    return np.column_stack([np.interp(shares * along[-1], along, axis) for axis in line.T])


def _reach(points: np.ndarray) -> float:
    apart = KDTree(points).query(points, [min(_NEIGHBORS + 1, len(points))])[0]
    return max(_REACH * np.ptp(points, axis=0).max(), float(np.median(apart)))


def _stiffness(edges: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the quadratic form that resists bends within `window` nodes. At a fork the branches are free to turn."""
    laplacian = np.zeros((len(window), len(window)))
    laplacian[edges, edges[:, ::-1]] = -1
    degree = -laplacian.sum(axis=1)
    np.fill_diagonal(laplacian, degree)
    bends = (laplacian * window[:, None] ** 2)[degree == 2]
    return bends.T @ bends + _TENSION * laplacian
