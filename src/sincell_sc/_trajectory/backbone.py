"""One fit of a backbone: smooth curves through the cells, with every arm that the cells call for."""

from dataclasses import replace

import numpy as np

from .._compute.jit import kernel
from .._states.mixture import spread_sample
from .elastic import Curves, relax
from .gaps import cut_gaps
from .skeleton import Skeleton, chains
from .sketch import close_loops, sheetness, sketch

_MAX_DEPTH = 6.0  # a cell farther than this from the rest of the backbone is no more evidence for an arm
# Genes are noisier where they are on, which splits a branch into strands up to this far apart. A shallower arm counts
# only if it is a large feature of the backbone, by this share of its length.
_STRANDS = 3.3
_LARGE_FEATURE = 0.075
_SKETCH_NOISE = 1.1  # at the mean noise, the states that are noisier than the others sprout twigs
_SHEET = 0.15  # share of the cells on sheets that calls for more noise, which is then added until they are gone
_MIN_SPANS, _MIN_SPAN_SHARE = (2.5, 5.0), 0.04  # forks any closer are one; between the two, by the backbone's length


def fit_size(n_states: int) -> int:
    """Return the most cells that a backbone is fitted to; the others are placed on it."""
    return max(2500, 80 * n_states)


def noise_level(points: np.ndarray, n_states: int) -> float:
    """Return the least noise, from 1 up, at which the states lie on curves and not on sheets.

    Real cells vary in more ways than one. What no curve can follow has to count as noise.
    """
    points = spread_sample(points, fit_size(n_states))
    level = 1.0
    allowed = _SHEET
    while level < 8 and sheetness(outline(points / level, n_states)) > allowed:
        level = 1.2 * level
        allowed = _SHEET / 5
    return level


def outline(points: np.ndarray, n_states: int) -> Skeleton:
    """Return a sketch from many more nodes than there are states."""
    found = sketch(points / _SKETCH_NOISE, max(2, min(max(24, 3 * n_states), len(points) // 5)))
    return replace(found, nodes=found.nodes * _SKETCH_NOISE)


def fit_backbone(points: np.ndarray, n_states: int, *, connect: bool = False) -> Curves:
    """Fit cells whose noise is about 1 in every direction. With `connect`, gaps do not separate parts."""
    points = spread_sample(points, fit_size(n_states))
    skeleton = outline(points, n_states)
    curves = _smoothed(points, skeleton)
    if not connect and len((cut := cut_gaps(points, skeleton, curves)).edges) < len(skeleton.edges):
        curves = _smoothed(points, cut)
    curves = _settled(points, curves)  # first, or a strand would close a loop with its own branch
    if (closed := close_loops(points @ curves.whitening, curves.skeleton)) is not curves.skeleton:
        curves = _settled(points, relax(points, closed, curves.whitening, 6))
    return curves


def arm_evidence(skeleton: Skeleton, arm: list[int], n_cells: int, min_depth: float = 0) -> float:
    """Return the log likelihood lost without an arm, over what the noisy flank of a branch would lose by chance.

    It stays under 1 for a small arm that is nowhere `min_depth` from the rest.
    """
    inside = np.zeros(len(skeleton.nodes), bool)
    inside[arm[:-1]] = True
    loss, depth, length = _measure_arm(skeleton.nodes, skeleton.shares, skeleton.edges, inside)
    evidence = n_cells * loss / (36 + 1.2 * n_cells / max(length, 1))
    return evidence if depth >= min(min_depth, _LARGE_FEATURE * length) else evidence / (1 + evidence)


def _smoothed(points: np.ndarray, outline: Skeleton) -> Curves:
    return relax(points, _pruned(outline, len(points), 0.4), np.eye(points.shape[1]), 10)


def _settled(points: np.ndarray, curves: Curves) -> Curves:
    """Prune and refit until every arm and fork holds."""
    while True:
        pruned = _joined_forks(_pruned(curves.skeleton, len(points), 1, _STRANDS))
        if len(pruned.nodes) == len(curves.skeleton.nodes):
            return curves
        curves = relax(points, pruned, curves.whitening, 6)


def _pruned(skeleton: Skeleton, n_cells: int, least: float, min_depth: float = 0) -> Skeleton:
    """Remove the arms whose evidence is under `least`, at each fork the weakest first; with `min_depth`, singly."""
    while True:
        arms = skeleton.arms()
        weakest: dict[int, list[int]] = {}
        for evidence, arm in sorted((arm_evidence(skeleton, arm, n_cells, min_depth), arm) for arm in arms):
            if evidence < least:
                weakest.setdefault(0 if min_depth else arm[-1], arm)  # of two strands, one has to stay
        if not weakest:
            return skeleton
        skeleton = skeleton.without([node for arm in weakest.values() for node in arm[:-1]])


def _joined_forks(skeleton: Skeleton) -> Skeleton:
    degree = skeleton.degree
    least = np.clip(_MIN_SPAN_SHARE * skeleton.lengths.sum(), *_MIN_SPANS)
    for chain in chains(len(degree), skeleton.edges):
        if min(degree[chain[0]], degree[chain[-1]]) > 2 and skeleton.along(chain)[-1] < least:
            return _joined_forks(skeleton.collapsed(chain))
    return skeleton


@kernel
def _measure_arm(
    nodes: np.ndarray, shares: np.ndarray, edges: np.ndarray, inside: np.ndarray
) -> tuple[float, float, float]:
    """Return half the mean squared, and the largest, distance from the nodes `inside` to the rest; and all length."""
    nearest = np.full(len(nodes), _MAX_DEPTH**2)
    length = 0.0
    for edge in range(len(edges)):
        start = edges[edge, 0]
        end = edges[edge, 1]
        span = 1e-12
        for dim in range(nodes.shape[1]):
            span += (nodes[end, dim] - nodes[start, dim]) ** 2
        length += span**0.5
        for node in range(0 if inside[start] or inside[end] else len(nodes)):
            if inside[node]:
                squared = along = 0.0
                for dim in range(nodes.shape[1]):
                    offset = nodes[node, dim] - nodes[start, dim]
                    squared = squared + offset**2
                    along = along + offset * (nodes[end, dim] - nodes[start, dim])
                foot = min(max(along / span, 0.0), 1.0)
                nearest[node] = min(nearest[node], squared - 2 * foot * along + foot**2 * span)
    loss = deepest = 0.0
    for node in range(len(nodes)):
        loss += inside[node] * shares[node] * nearest[node] / 2
        deepest = max(deepest, inside[node] * nearest[node])
    return loss, deepest**0.5, length
