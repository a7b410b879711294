"""Where on a backbone each cell lies: a posterior over closely spaced nodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._matrix import blocks
from .._states.mixture import likelihoods
from .skeleton import Skeleton


@dataclass(frozen=True)
class Placed:
    """Cells, in units of their noise, around a closely spaced skeleton. With `parts`, each cell keeps to its own."""

    skeleton: Skeleton
    points: np.ndarray
    parts: np.ndarray | None = None

    def posterior_mean(self, values: np.ndarray) -> np.ndarray:
        """Return for each cell the expected row of `values` (nodes x columns)."""
        return np.concatenate(
            [weights @ values / weights.sum(axis=1, dtype=np.float64, keepdims=True) for weights in self._likelihoods()]
        )

    def likeliest(self) -> np.ndarray:
        """Return each cell's most probable node."""
        return np.concatenate([weights.argmax(axis=1) for weights in self._likelihoods()])

    def subset(self, cells: np.ndarray | slice) -> Placed:
        """Return some of the cells."""
        return Placed(self.skeleton, self.points[cells], None if self.parts is None else self.parts[cells])

    def _likelihoods(self) -> Iterator[np.ndarray]:
        skeleton = self.skeleton
        node_parts = skeleton.parts
        for cells in blocks(len(self.points), len(skeleton.nodes), 2**19):
            points = self.points[cells]
            parts = np.zeros(len(points), np.int64) if self.parts is None else self.parts[cells]
            weights = np.zeros((len(points), len(skeleton.nodes)), np.float32)
            for part in np.unique(parts):
                nodes = np.flatnonzero((node_parts == part) | (self.parts is None))
                rows = np.flatnonzero(parts == part)
                own = likelihoods(points[rows], skeleton.nodes[nodes], skeleton.shares[nodes])
                weights[np.ix_(rows, nodes)] = own
            yield weights
