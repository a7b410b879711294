"""The step that keeps the default hierarchy from following the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph import Graph, minimum_spanning_tree
from .._space import Points, Space
from .._space.mnn import neighbor_matrix
from .mixture import spread_cells, spread_sample

_OWN_SHARE = 0.03  # keeps cells with the same neighbours apart, so that no tie depends on rounding or on their order
_LANDMARK_LINKS = 4
_FEWEST_LANDMARKS = 5000
_MOST_LANDMARKS = 20_000


@dataclass(frozen=True)
class Smoothing:
    """Replace each cell `n_rounds` times by the mean of its `n_neighbors` nearest; then link it to `n_links` others.

    The means are taken over, and the links lead to, at most `n_landmarks` of the cells. That keeps the time linear,
    and the neighbourhoods wide enough to average the noise away.
    """

    n_neighbors: int
    n_rounds: int
    n_links: int
    n_landmarks: int

    @classmethod
    def for_size(cls, n_cells: int) -> Smoothing:
        """Return the default for a number of cells."""
        most = max(1, n_cells // 6)
        n_landmarks = min(n_cells, max(_FEWEST_LANDMARKS, n_cells // 20), _MOST_LANDMARKS)
        return cls(min(30, most), 4, min(14, most), n_landmarks)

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
        return neighbor_matrix(index, landmarks.n_cells, np.full(index.size, 1 / index.shape[1]))

    def link(self, space: Space) -> Graph:
        """Return the spanning tree united with the links to the nearest cells; among many, that of the landmarks."""
        if isinstance(space, Points) and space.n_cells > self.n_landmarks:
            cells = spread_cells(space.coordinates, self.n_landmarks)
            landmarks = Points(space.coordinates[cells])
            first, second, length = self.link(landmarks).edges()
            index, distance = landmarks.query(space.coordinates, _LANDMARK_LINKS)
            links = np.repeat(np.arange(space.n_cells), _LANDMARK_LINKS), cells[index.ravel()], distance.ravel()
            return Graph.from_edges(space.n_cells, (cells[first], cells[second], length), links)
        index, distance = space.nearest(min(self.n_links, space.n_cells - 1))
        links = np.repeat(np.arange(space.n_cells), index.shape[1]), index.ravel(), distance.ravel()
        return Graph.from_edges(space.n_cells, minimum_spanning_tree(space, (index, distance)).edges(), links)
