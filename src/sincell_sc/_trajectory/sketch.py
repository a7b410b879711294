"""The first outline of a backbone: where cell states lie, and which of them cells connect.

Lengths are in standard deviations of the noise.
"""

from dataclasses import replace

import numpy as np

from .._graph import distances_from, minimum_spanning_tree
from .._space import Points
from .._states.mixture import likelihoods, nearest_centre, recentre, split_evenly
from .gaps import MIN_GAP, thirds
from .skeleton import Skeleton

_ROUNDS = 4
_STEPS = 8
_MIN_CELLS = 3.5  # at one state
_MIN_LOOP = 14.0


def sketch(points: np.ndarray, n_nodes: int) -> Skeleton:
    """Return the spanning tree of the states that explain the cells, given that the noise is 1.

    EM at the true noise level undoes the blur: its centres settle on the trajectory, not on the cloud around it.
    """
    nodes, shares = split_evenly(points, n_nodes)
    points = points.astype(np.float32)
    for turn in range(_ROUNDS):
        for _ in range(_STEPS):
            nodes, shares = recentre(points, *likelihoods(points, nodes, shares))
        nodes, shares = _merge_alike(nodes, shares, len(points))
        # Small states may yet merge into large ones, so they are dropped late.
        kept = shares >= min((_MIN_CELLS if turn >= 2 else 0.5) / len(points), shares.max())
        nodes = nodes[kept]
        shares = shares[kept] / shares[kept].sum()
    first, second, _ = minimum_spanning_tree(Points(nodes)).edges()
    return Skeleton(nodes, shares, np.column_stack([first, second]))


def sheetness(skeleton: Skeleton) -> float:
    """Return the share of the cells at states with a close neighbour that is far away along the skeleton."""
    if len(skeleton.nodes) < 8:
        return 0.0
    direct, around = _distances(skeleton)
    close = direct <= 1.3 * np.median(skeleton.lengths)
    return float(skeleton.shares @ (close & (around >= np.maximum(10, 3 * direct))).any(axis=1))


def close_loops(points: np.ndarray, skeleton: Skeleton) -> Skeleton:
    """Join a tip to a node that cells connect it with, although the way along the skeleton is long."""
    (direct, around) = _distances(skeleton)
    nearest = nearest_centre(points, skeleton.nodes)
    gap = np.where((around >= np.maximum(_MIN_LOOP, 4 * direct)) & np.isfinite(around), direct, np.inf)
    tips = np.flatnonzero(skeleton.degree == 1)
    for tip in tips[np.argsort(gap[tips].min(axis=1), kind="stable")]:
        other = gap[tip].argmin()
        near = (around[tip] < 2) | (around[other] < 2)
        short = gap[tip, other] < np.clip(0.05 * around[tip, other], 3, 10)  # few cells leave such holes by chance
        if short or (gap[tip, other] < np.inf and _is_populated(points[near[nearest]], *skeleton.nodes[[tip, other]])):
            return close_loops(points, replace(skeleton, edges=np.vstack([skeleton.edges, [tip, other]])))
    return skeleton


def _distances(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances between nodes: in a straight line, and along the skeleton."""
    every = np.arange(len(skeleton.nodes))
    return Points(skeleton.nodes).between(every, every), distances_from(skeleton.graph(), every)


def _is_populated(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Say whether the middle third of a segment holds about as many cells as its ends do."""
    first, middle, last = thirds(points, start, end)
    length = np.linalg.norm(end - start)
    return bool(middle > max(0.25 * min(first, last), 0.1 * max(first, last), length / 4 - 0.5))


def _merge_alike(nodes: np.ndarray, shares: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge states that nearly coincide, or whose few cells could be that far apart by chance."""
    every = np.arange(len(nodes))
    squared = Points(nodes).between(every, every) ** 2
    ward = n_cells * squared * np.outer(shares, shares) / np.add.outer(shares, shares)
    cost = np.minimum(squared / 1.3**2, np.where(squared < MIN_GAP**2, ward / (40 + 3 * nodes.shape[1]), np.inf))
    pairs = np.argwhere(np.triu(cost < 1, 1))
    nodes = nodes.copy()
    shares = shares.copy()
    touched = set[int]()
    for first, second in pairs[np.argsort(cost[tuple(pairs.T)], kind="stable")].tolist():
        if first not in touched and second not in touched:
            touched.update((first, second))
            total = shares[first] + shares[second]
            nodes[first] = (shares[first] * nodes[first] + shares[second] * nodes[second]) / total
            shares[first] = total
            shares[second] = 0
    return nodes, shares
