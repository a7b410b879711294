"""One clustering method at several numbers of clusters or resolutions, on all cells or on a sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from .._cluster.clustering import Clustering
from .._cluster.communities import communities
from .._cluster.linkage import LINKAGES, Linkage, cut_linkage
from .._cluster.medoids import kmedoids
from .._compute.runner import interruptible
from .._space import Points
from .libraries import kmeans_labels, leidenalg_labels

Method = Literal["leiden", "louvain", "kmeans", "kmedoids", "ward", Linkage]
Flavor = Literal["sincell", "leidenalg"]

COMMUNITY_METHODS = ("leiden", "louvain")
PAIRWISE_METHODS = ("kmedoids", *LINKAGES)
PARTITION_METHODS = (*COMMUNITY_METHODS, "kmeans", *PAIRWISE_METHODS)

_KMEANS_STARTS = 10
_MAX_SINGLE_MATRIX = 4000  # cells; more are linked through their spanning tree


@dataclass(frozen=True)
class Cells:
    """Coordinates and, for a method on a graph, its weights: symmetric and at most 1, except for leidenalg."""

    coordinates: np.ndarray
    graph: sparse.csr_array | None = None

    def take(self, cells: np.ndarray) -> Cells:
        """Return some cells, with the edges between them."""
        return Cells(self.coordinates[cells], None if self.graph is None else self.graph[cells][:, cells])

    def distances(self) -> np.ndarray:
        """Return the condensed distances: 1 - similarity on a graph, else Euclidean."""
        from scipy.spatial.distance import pdist

        if self.graph is None:
            return interruptible(pdist, self.coordinates)
        n_cells = len(self.coordinates)
        first, second, weight = _edges(self.graph)
        distances = np.ones(n_cells * (n_cells - 1) // 2)
        distances[first * (2 * n_cells - first - 3) // 2 + second - 1] -= weight
        return distances


@dataclass(frozen=True)
class Partitioner:
    """One of `PARTITION_METHODS`, with its resolutions or its numbers of clusters."""

    method: str
    values: tuple[float, ...]
    flavor: Flavor = "sincell"

    def labels(self, cells: Cells, seed: int, n_starts: int = _KMEANS_STARTS) -> list[np.ndarray]:
        """Return the labels at each value. All values draw the same random numbers, so a sweep repeats single runs."""
        n_cells = len(cells.coordinates)
        if self.flavor == "leidenalg":
            return [leidenalg_labels(cells.graph, value, seed) for value in self.values]
        if self.method in COMMUNITY_METHODS:
            return [communities(cells.graph, self.method, value, np.random.default_rng(seed)) for value in self.values]
        counts = [min(int(value), n_cells) for value in self.values]
        if self.method == "kmeans":
            return [kmeans_labels(cells.coordinates, k, np.random.default_rng(seed), n_starts) for k in counts]
        if self.method == "single" and cells.graph is None and n_cells > _MAX_SINGLE_MATRIX:
            space = Points(cells.coordinates)
            return [Clustering("single", k).labels(space, np.random.default_rng(seed)) for k in counts]
        if self.method == "kmedoids":
            from scipy.spatial.distance import squareform

            distances = interruptible(squareform, cells.distances())
            return [kmedoids(distances, k) for k in counts]
        return cut_linkage(cells.distances(), self.method, counts)


def by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber clusters from the largest, without gaps."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _edges(graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    upper = sparse.triu(graph, k=1, format="coo")
    return upper.row.astype(np.int64), upper.col.astype(np.int64), upper.data
