"""Where on a backbone each cell lies: a posterior over closely spaced nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._compute.jit import kernel
from .._matrix import blocks
from .._states.mixture import likelihoods
from .elastic import Curves
from .skeleton import Skeleton

_SPACING = 0.75
_MAX_NODES = 400


@dataclass(frozen=True)
class Placed:
    """Cells, in units of their noise, around a closely spaced skeleton."""

    skeleton: Skeleton
    points: np.ndarray

    @classmethod
    def on(cls, curves: Curves, points: np.ndarray) -> Placed:
        """Place cells that are in the coordinates which `curves` was fitted in."""
        skeleton = curves.skeleton
        return cls(skeleton.respaced(max(_SPACING, skeleton.lengths.sum() / _MAX_NODES)), points @ curves.whitening)

    def magnified(self, factor: float) -> Placed:
        """Return the same with a noise that is `factor` times smaller."""
        return Placed(replace(self.skeleton, nodes=factor * self.skeleton.nodes), factor * self.points)

    def posterior_mean(self, values: np.ndarray) -> np.ndarray:
        """Return for each cell the expected row of `values` (nodes x columns)."""
        return np.concatenate(
            [
                weights @ values / weights.sum(axis=1, dtype=np.float64, keepdims=True)
                for _, weights, _ in self._likelihoods()
            ]
        )

    def likeliest(self) -> np.ndarray:
        """Return each cell's most probable node."""
        return np.concatenate([weights.argmax(axis=1) for _, weights, _ in self._likelihoods()])

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return for each cell a node drawn from its posterior."""
        nodes = np.empty(len(self.points), np.uint16)
        for cells, weights, density in self._likelihoods():
            _first_above(weights, density * rng.random(len(density)), nodes[cells])
        return nodes

    def _likelihoods(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for cells in blocks(len(self.points), len(self.skeleton.nodes), 2**17):
            yield cells, *likelihoods(self.points[cells], self.skeleton.nodes, self.skeleton.shares)


@kernel
def _first_above(weights: np.ndarray, thresholds: np.ndarray, found: np.ndarray) -> None:
    for cell in range(len(weights)):
        node = 0
        total = weights[cell, 0]
        while total < thresholds[cell] and node + 1 < weights.shape[1]:
            node += 1
            total += weights[cell, node]
        found[cell] = node
