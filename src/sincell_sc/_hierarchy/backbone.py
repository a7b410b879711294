"""One fit of a backbone: smooth curves through the cells, with every arm that the cells call for."""

import numpy as np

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
    return max(2500, 120 * n_states)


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
    rest = skeleton.edges[~np.isin(skeleton.edges, arm[:-1]).any(axis=1)]
    starts, steps = skeleton.nodes[rest[:, 0]], skeleton.nodes[rest[:, 1]] - skeleton.nodes[rest[:, 0]]
    offsets = skeleton.nodes[arm[:-1], None] - starts
    along = np.clip((offsets * steps).sum(axis=2) / np.maximum((steps**2).sum(axis=1), 1e-12), 0, 1)
    squared = ((offsets - along[..., None] * steps) ** 2).sum(axis=2).min(axis=1)
    loss = n_cells * skeleton.shares[arm[:-1]] @ np.minimum(squared, _MAX_DEPTH**2) / 2
    return float(loss / (36 + 1.2 * n_cells / max(skeleton.lengths.sum(), 1)))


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
