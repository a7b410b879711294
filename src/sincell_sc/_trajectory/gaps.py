"""Where cells thin out along a skeleton: valleys between groups, and gaps between separate trajectories."""

from dataclasses import replace

import numpy as np

from .._compute.jit import kernel
from .._graph import component_labels
from .._space import Points
from .._states.depth import residuals
from .._states.mixture import nearest_centre
from .elastic import Curves
from .skeleton import Skeleton

#: A group of cells is drawn out if its variance along some direction is this many times the noise.
ELONGATED = 1.8

#: Two Gaussians any closer leave no valley to speak of.
MIN_GAP = 4.0

_GAP_DEPTH = 0.2
_MAX_NODES = 400


def thirds(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Count the cells that fall on each third of a segment."""
    step = end - start
    return np.histogram((points - start) @ step, 3, (0, step @ step or 1))[0]


def elongation(points: np.ndarray, groups: np.ndarray, covariates: np.ndarray | None = None) -> np.ndarray:
    """Return each group's largest variance that `covariates` do not explain, less what few cells give by chance."""
    found = np.zeros(groups.max() + 1)
    for group in np.flatnonzero(np.bincount(groups) >= 10):
        inside = groups == group
        design = np.ones((inside.sum(), 1)) if covariates is None else covariates[inside]
        rest = residuals(points[inside], design)
        chance = (1 + np.sqrt(points.shape[1] / len(rest))) ** 2
        radius = np.linalg.norm(rest, axis=1)
        rest = rest[radius <= np.quantile(radius, 0.95)]  # a few strays do not make a continuum
        found[group] = np.linalg.eigvalsh(rest.T @ rest / len(rest))[-1] / chance
    return found


def _islands(points: np.ndarray, curves: Curves) -> np.ndarray:
    """Group the cells by splitting a tree where their density falls, beyond doubt, far under the mean on both sides."""
    tree = curves.skeleton.respaced(max(1, curves.skeleton.lengths.sum() / _MAX_NODES))
    nearest = nearest_centre(points @ curves.whitening, tree.nodes)
    counts = np.bincount(nearest, minlength=len(tree.nodes))
    crossing = counts[tree.edges].sum(axis=1)
    empty = crossing == 0
    void = component_labels(len(counts), *tree.edges[empty].T)
    void_length = np.bincount(void[tree.edges[empty, 0]], tree.lengths[empty], len(counts))
    width = np.where(empty, np.maximum(1, void_length[void[tree.edges[:, 0]]] / 2), 1)

    island = np.arange(len(counts))
    order = np.argsort(-crossing, kind="stable")
    _flood(tree.edges[order], crossing[order].astype(np.float64), width[order], 2.0 * counts, island)
    return np.unique(island[nearest], return_inverse=True)[1]


@kernel
def _flood(edges: np.ndarray, crossing: np.ndarray, width: np.ndarray, mass: np.ndarray, island: np.ndarray) -> None:
    """Go through the edges from the densest, and join their two islands unless the edge is a gap between them."""
    n_nodes = np.ones(len(island))
    for edge in range(len(edges)):
        first, second = island[edges[edge, 0]], island[edges[edge, 1]]
        lower = min(mass[first] / n_nodes[first], mass[second] / n_nodes[second])
        if crossing[edge] > _GAP_DEPTH * lower or (lower * width[edge]) ** 0.5 - crossing[edge] ** 0.5 < 3:
            mass[first] += mass[second]
            n_nodes[first] += n_nodes[second]
            for node in range(len(island)):
                island[node] = first if island[node] == second else island[node]


def cut_gaps(points: np.ndarray, tree: Skeleton, curves: Curves) -> Skeleton:
    """Remove the edges of `tree` that cross empty space, except those that the shape of the data vouches for.

    Between trajectories, a gap stays bridged if it continues both in a straight line. Between discrete stages, it
    stays if no other pair of stages is about as near.
    """
    islands = _islands(points, curves)
    island = islands[nearest_centre(tree.nodes, points)]
    gaps = np.flatnonzero((island[tree.edges[:, 0]] != island[tree.edges[:, 1]]) & (tree.lengths >= MIN_GAP))
    if not len(gaps):
        return tree
    drawn_out = elongation(points, islands) >= ELONGATED
    vouched = [
        (_continues if drawn_out[island[tree.edges[gap]]].all() else _is_next_stage)(tree, island, gap)
        for gap in gaps.tolist()
    ]
    return replace(tree, edges=np.delete(tree.edges, gaps[~np.array(vouched)], axis=0))


def _continues(tree: Skeleton, island: np.ndarray, gap: int) -> bool:
    for own, other in (tree.edges[gap], tree.edges[gap, ::-1]):
        across = tree.nodes[other] - tree.nodes[own]
        behind = tree.nodes[own] - tree.nodes
        near = (island == island[own]) & (np.linalg.norm(behind, axis=1) <= max(np.linalg.norm(across), 6))
        heading = tree.shares[near] @ behind[near]
        if heading @ across < 0.5 * np.linalg.norm(heading) * np.linalg.norm(across) or not heading.any():
            return False
    return True


def _is_next_stage(tree: Skeleton, island: np.ndarray, gap: int) -> bool:
    first, second = tree.edges[gap]
    side = component_labels(len(island), *np.delete(tree.edges, gap, axis=0).T)
    left, right = np.flatnonzero(side == side[first]), np.flatnonzero(side == side[second])
    rivals = (island[left] != island[first])[:, None] | (island[right] != island[second])
    space = Points(tree.nodes)
    length = tree.lengths[gap]
    ends = island[tree.edges]
    n_gaps = np.bincount(ends[ends[:, 0] != ends[:, 1]].ravel())
    margin = 1.1 if n_gaps[ends[gap]].max() <= 2 else 1.35  # a fork is the stronger claim
    extent = max(space.between(left, left).max(), space.between(right, right).max())
    return length <= extent and space.between(left, right)[rivals].min(initial=np.inf) >= margin * length
