"""One fit of a backbone: smooth curves through the cells, with every arm that the cells call for."""

import numpy as np

from .._jit import kernel
from .elastic import Curves, relax
from .gaps import cut_gaps
from .mixture import spread_sample
from .skeleton import Skeleton, chains
from .sketch import close_loops, sheetness, sketch

_MAX_DEPTH = 6.0  # a cell farther than this from the rest of the backbone is no more evidence for an arm
_SHEET = 0.15  # share of the cells on sheets that calls for more noise, which is then added until they are gone
_MIN_SPAN = 2.5  # forks any closer are one fork


def fit_size(n_states: int) -> int:
    """Return the most cells that a backbone is fitted to; the others are placed on it."""
    return max(2500, 80 * n_states)


def noise_level(points: np.ndarray, n_states: int) -> float:
    """Return the least noise, from 1 up, at which the states lie on curves and not on sheets.

    Real cells vary in more ways than one. What no curve can follow has to count as noise.
    """
    points, level = spread_sample(points, fit_size(n_states)), 1.0
    while level < 8 and sheetness(outline(points / level, n_states)) > (_SHEET if level == 1 else _SHEET / 5):
        level *= 1.2
    return level


def outline(points: np.ndarray, n_states: int) -> Skeleton:
    """Return a sketch from many more nodes than there are states."""
    return sketch(points, max(2, min(max(24, 3 * n_states), len(points) // 5)))


def fit_backbone(points: np.ndarray, n_states: int, *, connect: bool = False) -> Curves:
    """Fit cells whose noise is about 1 in every direction. With `connect`, gaps do not separate parts."""
    points = spread_sample(points, fit_size(n_states))
    skeleton = outline(points, n_states)
    curves = _smoothed(points, skeleton)
    if not connect and len((cut := cut_gaps(points, skeleton, curves)).edges) < len(skeleton.edges):
        curves = _smoothed(points, cut)
    if (closed := close_loops(points @ curves.whitening, curves.skeleton)) is not curves.skeleton:
        curves = relax(points, closed, curves.whitening, 6)
    while len((pruned := _joined_forks(_pruned(curves.skeleton, len(points), 1))).nodes) < len(curves.skeleton.nodes):
        curves = relax(points, pruned, curves.whitening, 6)
    return curves


def arm_evidence(skeleton: Skeleton, arm: list[int], n_cells: int) -> float:
    """Return the log likelihood lost without an arm, over what the noisy flank of a branch would lose by chance."""
    inside = np.zeros(len(skeleton.nodes), bool)
    inside[arm[:-1]] = True
    loss, length = _loss_and_length(skeleton.nodes, skeleton.shares, skeleton.edges, inside)
    return n_cells * loss / (36 + 1.2 * n_cells / max(length, 1))


def _smoothed(points: np.ndarray, outline: Skeleton) -> Curves:
    return relax(points, _pruned(outline, len(points), 0.4), np.eye(points.shape[1]), 10)


def _pruned(skeleton: Skeleton, n_cells: int, least: float) -> Skeleton:
    """Remove the arms whose evidence is under `least`, at each fork the weakest first."""
    while True:
        arms = skeleton.arms()
        weakest: dict[int, list[int]] = {}
        for evidence, arm in sorted((arm_evidence(skeleton, arm, n_cells), arm) for arm in arms):
            if evidence < least:
                weakest.setdefault(arm[-1], arm)
        if not weakest:
            return skeleton
        skeleton = skeleton.without([node for arm in weakest.values() for node in arm[:-1]])


def _joined_forks(skeleton: Skeleton) -> Skeleton:
    degree = skeleton.degree
    for chain in chains(len(degree), skeleton.edges):
        if min(degree[chain[0]], degree[chain[-1]]) > 2 and skeleton.along(chain)[-1] < _MIN_SPAN:
            return _joined_forks(skeleton.collapsed(chain))
    return skeleton


@kernel
def _loss_and_length(
    nodes: np.ndarray, shares: np.ndarray, edges: np.ndarray, inside: np.ndarray
) -> tuple[float, float]:
    """Return half the mean squared distance from the nodes `inside` to the other edges, and the length of all edges."""
    nearest, length = np.full(len(nodes), _MAX_DEPTH**2), 0.0
    for edge in range(len(edges)):
        start, end, span = edges[edge, 0], edges[edge, 1], 1e-12
        for dim in range(nodes.shape[1]):
            span += (nodes[end, dim] - nodes[start, dim]) ** 2
        length += span**0.5
        for node in range(0 if inside[start] or inside[end] else len(nodes)):
            if inside[node]:
                squared = along = 0.0
                for dim in range(nodes.shape[1]):
                    offset = nodes[node, dim] - nodes[start, dim]
                    squared, along = squared + offset**2, along + offset * (nodes[end, dim] - nodes[start, dim])
                foot = min(max(along / span, 0.0), 1.0)
                nearest[node] = min(nearest[node], squared - 2 * foot * along + foot**2 * span)
    loss = 0.0
    for node in range(len(nodes)):
        loss += inside[node] * shares[node] * nearest[node] / 2
    return loss, length
