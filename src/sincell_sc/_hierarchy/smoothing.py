"""The step that keeps the default hierarchy from following the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._graph import Graph, minimum_spanning_tree
from .._space import Points, Space


@dataclass(frozen=True)
class Smoothing:
    """Replace each cell `n_rounds` times by the mean of its `n_neighbors` nearest; then link it to `n_links` others."""

    n_neighbors: int
    n_rounds: int
    n_links: int

    @classmethod
    def for_size(cls, n_cells: int) -> Smoothing:
        """Return the default for a number of cells."""
        return cls(max(1, min(30, n_cells // 6)), 4, max(1, min(14, n_cells // 6)))

    def smooth(self, space: Points) -> Points:
        """Return the cells moved to the mean of their neighbourhoods."""
        index, _ = space.query(space.coordinates, min(self.n_neighbors, space.n_cells))
        indptr = np.arange(space.n_cells + 1) * index.shape[1]
        mean = sparse.csr_array((np.full(index.size, 1 / index.shape[1]), index.ravel(), indptr), (space.n_cells,) * 2)
        points = space.coordinates
        for _ in range(self.n_rounds):
            points = mean @ points
        return Points(points)

    def link(self, space: Space) -> Graph:
        """Return the spanning tree united with the links to the nearest cells."""
        index, distance = space.nearest(min(self.n_links, space.n_cells - 1))
        links = np.repeat(np.arange(space.n_cells), index.shape[1]), index.ravel(), distance.ravel()
        return Graph.from_edges(space.n_cells, minimum_spanning_tree(space, (index, distance)).edges(), links)
