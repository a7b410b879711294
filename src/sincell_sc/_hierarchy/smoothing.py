"""The step that keeps the default hierarchy from following the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph import Graph, minimum_spanning_tree
from .._space import Points, Space
from .mixture import spread_sample

_OWN_SHARE = 0.03  # keeps cells with the same neighbours apart, so that no tie depends on rounding or on their order


@dataclass(frozen=True)
class Smoothing:
    """Replace each cell `n_rounds` times by the mean of its `n_neighbors` nearest; then link it to `n_links` others.

    The means are taken over at most `n_landmarks` of the cells. That keeps the time linear, and the neighbourhoods
    wide enough to average the noise away.
    """

    n_neighbors: int
    n_rounds: int
    n_links: int
    n_landmarks: int

    @classmethod
    def for_size(cls, n_cells: int) -> Smoothing:
        """Return the default for a number of cells."""
        most = max(1, n_cells // 6)
        return cls(min(30, most), 4, min(14, most), min(n_cells, max(5000, n_cells // 20)))

    def smooth(self, space: Points) -> Points:
        """Return the cells moved to the mean of their neighbourhoods."""
        cells = space.coordinates
        landmarks = space if space.n_cells <= self.n_landmarks else Points(spread_sample(cells, self.n_landmarks))
        mean = self._mean_of(landmarks, cells)
        among = mean if landmarks is space else self._mean_of(landmarks, landmarks.coordinates)
        points = landmarks.coordinates
        for _ in range(self.n_rounds - 1):
            points = among @ points
        return Points((1 - _OWN_SHARE) * (mean @ points) + _OWN_SHARE * cells)

    def _mean_of(self, landmarks: Points, cells: np.ndarray) -> sparse.csr_array:
        index, _ = landmarks.query(cells, min(self.n_neighbors, landmarks.n_cells))
        entries = np.full(index.size, 1 / index.shape[1]), index.ravel(), np.arange(len(cells) + 1) * index.shape[1]
        return sparse.csr_array(entries, (len(cells), landmarks.n_cells))

    def link(self, space: Space) -> Graph:
        """Return the spanning tree united with the links to the nearest cells."""
        index, distance = space.nearest(min(self.n_links, space.n_cells - 1))
        links = np.repeat(np.arange(space.n_cells), index.shape[1]), index.ravel(), distance.ravel()
        return Graph.from_edges(space.n_cells, minimum_spanning_tree(space, (index, distance)).edges(), links)
