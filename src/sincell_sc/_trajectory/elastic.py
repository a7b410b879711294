"""A skeleton as a model of the cells: each lies somewhere on smooth curves, plus Gaussian noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._states.mixture import likelihoods, recentre
from .skeleton import Skeleton

_SPACING = 1.5
_MAX_NODES = 160
_MIN_NOISE = 0.8


@dataclass(frozen=True)
class Curves:
    """A skeleton in the coordinates `points @ whitening`, in which the noise around it is 1."""

    skeleton: Skeleton
    whitening: np.ndarray


def relax(points: np.ndarray, skeleton: Skeleton, whitening: np.ndarray, n_steps: int) -> Curves:
    """Fit the nodes, their shares and the noise covariance by EM, with a penalty on bending; keep the topology."""
    skeleton = skeleton.respaced(max(_SPACING, skeleton.lengths.sum() / _MAX_NODES))
    n_cells = len(points)
    n_nodes = len(skeleton.nodes)
    stiffness = (30 / n_cells + 0.5 / n_nodes) * skeleton.bending()
    blur = 0.6 * np.eye(n_nodes) + 0.4 * skeleton.neighbour_mean()

    second_moment = np.dot(points.T, points) / n_cells
    points = points.astype(np.float32)
    nodes = skeleton.nodes @ np.linalg.inv(whitening)
    shares = skeleton.shares
    for _ in range(n_steps):
        means, mass = recentre(points, *likelihoods(points @ whitening.astype(np.float32), nodes @ whitening, shares))
        mass += 1e-9
        nodes = np.linalg.solve(np.diag(mass) + stiffness, mass[:, None] * means)
        offsets = means - nodes
        noise, axes = np.linalg.eigh(second_moment - (means.T * mass) @ means + (offsets.T * mass) @ offsets)
        whitening = (axes / np.sqrt(np.maximum(noise, _MIN_NOISE))) @ axes.T
        shares = blur @ mass
        shares /= shares.sum()
    return Curves(Skeleton(nodes @ whitening, shares, skeleton.edges), whitening)
