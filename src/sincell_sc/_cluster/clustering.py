"""The clustering step of a recipe."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._checks import check_choice, check_count, check_number, check_pairwise, warn
from .._graph import Graph, component_labels, minimum_spanning_tree, neighbor_graph
from .._space import Space
from .._space.space import check_edges
from .communities import communities
from .linkage import LINKAGES, cut_linkage
from .medoids import kmedoids

CLUSTERINGS = ("mutual_knn", "knn", "cutoff", "percent", "kmedoids", "leiden", *LINKAGES)

_PARTITIONS = ("kmedoids", *LINKAGES)


@dataclass(frozen=True)
class Clustering:
    """One of `CLUSTERINGS`. `k` counts neighbours, or clusters for k-medoids and the linkages."""

    method: str
    k: int = 0
    threshold: float = 0.0  # `max_distance`, `percent` or Leiden's `resolution`

    @classmethod
    def resolve(
        cls,
        method: str,
        n_cells: int,
        *,
        k: int | None = None,
        max_distance: float | None = None,
        percent: float | None = None,
        resolution: float | None = None,
    ) -> Clustering:
        """Check a user's options and fill in the defaults."""
        check_choice("cluster", method, CLUSTERINGS)
        if method == "percent" or (method in _PARTITIONS and method != "single"):
            check_pairwise(f"The clustering {method!r}", n_cells, 'Use "leiden" or "mutual_knn".')
        if method == "cutoff":
            if max_distance is None:
                raise ValueError('The clustering "cutoff" needs `max_distance`, the longest distance to link.')
            return cls(method, threshold=check_number("max_distance", max_distance))
        if method == "percent":
            return cls(method, threshold=check_number("percent", 10 if percent is None else percent, 0, 100))
        if method == "leiden":
            threshold = check_number("resolution", 1 if resolution is None else resolution, above=True)
            return cls(method, resolve_k(k, 15, n_cells), threshold)
        return cls(method, resolve_k(k, 3, n_cells))

    def labels(self, space: Space, rng: np.random.Generator) -> np.ndarray:
        """Return each cell's cluster, as a code from 0."""
        k = min(self.k, space.n_cells)
        if self.method == "kmedoids":
            return kmedoids(space.matrix(), k)
        if self.method == "single":
            first, second, length = minimum_spanning_tree(space).edges()
            merges = np.lexsort((second, first, length))[: space.n_cells - k]
            return component_labels(space.n_cells, first[merges], second[merges])
        if self.method in LINKAGES:
            return cut_linkage(space.condensed(), self.method, [k])[0]
        return self.graph(space, rng).components()

    def graph(self, space: Space, rng: np.random.Generator) -> Graph:
        """Return the graph whose components are the clusters. Leiden keeps the neighbour links inside a community."""
        if self.method in _PARTITIONS:
            check_edges(space.n_cells * (space.n_cells // self.k - 1) // 2)
            return _cliques(space, self.labels(space, rng))
        if self.method == "cutoff":
            return Graph.from_edges(space.n_cells, space.within(self.threshold))
        if self.method == "percent":
            return Graph.from_edges(space.n_cells, space.within(_percentile_distance(space, self.threshold)))
        graph = neighbor_graph(space, min(self.k, space.n_cells - 1), mutual=self.method == "mutual_knn")
        if self.method != "leiden":
            return graph
        label = communities(graph.to_sparse(np.ones_like(graph.lengths)), "leiden", self.threshold, rng)
        first, second, length = graph.edges()
        inside = label[first] == label[second]
        return Graph.from_edges(space.n_cells, (first[inside], second[inside], length[inside]))


def resolve_k(k: int | None, default: int, n_cells: int) -> int:
    """Return a valid `k`: at most one less than the number of cells, with a warning if the user asked for more."""
    if k is not None and check_count("k", k) >= n_cells:
        warn(f"k={k} is not below the number of cells ({n_cells}). Using k={n_cells - 1}.")
    return min(int(k or default), n_cells - 1)


def _percentile_distance(space: Space, percent: float) -> float:
    n_links = int(percent * (space.n_cells * (space.n_cells - 1) // 2) / 100 + 1e-9)
    if n_links == 0:
        return -1.0
    check_edges(n_links)
    distances = space.condensed()
    distances.partition(n_links - 1)
    return float(distances[n_links - 1])


def _cliques(space: Space, label: np.ndarray) -> Graph:
    sizes = np.bincount(label)
    check_edges(int(sizes @ (sizes - 1)) // 2)
    edge_lists = []
    for cells in np.split(np.argsort(label, kind="stable"), np.cumsum(sizes)[:-1]):
        first, second = np.triu_indices(len(cells), 1)
        edge_lists.append((cells[first], cells[second], space.between(cells, cells)[first, second]))
    return Graph.from_edges(space.n_cells, *edge_lists)
