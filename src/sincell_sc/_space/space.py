"""The interface through which clusterings and graphs see distances, and its form for coordinates."""

from abc import ABC, abstractmethod

import numpy as np

from .._matrix import blocks
from .._resample import run
from .neighbors import KDTree, build_tree, node_groups, search_tree
from .scan import scan, worth_scanning

#: Most edges in a graph of cells.
MAX_EDGES = 50_000_000

_QUERIES_PER_TASK = 2048

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


class Space(ABC):
    """Distances between `n_cells` cells."""

    n_cells: int

    @abstractmethod
    def between(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distances of `cells` (rows) to `others` (columns)."""

    @abstractmethod
    def _search(self, cells: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray) -> None: ...

    def nearest(
        self, k: int, cells: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `k` nearest other cells of each of `cells` (default: all), and their distances.

        Rows are sorted by (distance, index). With `groups`, only cells of another group count; where there are
        fewer than `k`, the row ends in -1 and infinity.
        """
        every = np.arange(self.n_cells)
        cells = every if cells is None else cells
        index, distance = _empty_lists(len(cells), k)
        self._search(cells, every if groups is None else groups, index, distance)
        return index, distance

    def matrix(self) -> np.ndarray:
        """Return all n x n distances. Call `check_pairwise` first."""
        every = np.arange(self.n_cells)
        distances = np.empty((self.n_cells, self.n_cells))
        for part in blocks(self.n_cells, self.n_cells):
            distances[part] = self.between(every[part], every)
        return distances

    def condensed(self) -> np.ndarray:
        """Return the distances of all pairs i < j, in SciPy's order. Call `check_pairwise` first."""
        every = np.arange(self.n_cells)
        distances, filled = np.empty(self.n_cells * (self.n_cells - 1) // 2), 0
        for part in blocks(self.n_cells, self.n_cells):
            pairs = self.between(every[part], every)[every[part, None] < every]
            distances[filled : filled + len(pairs)], filled = pairs, filled + len(pairs)
        return distances

    def within(self, radius: float) -> Edges:
        """Return the pairs i < j at most `radius` apart, and their distances."""
        every, found, n_edges = np.arange(self.n_cells), [], 0
        for part in blocks(self.n_cells, self.n_cells):
            distances = self.between(every[part], every[part.start :])
            first, second = np.nonzero(np.triu(distances <= radius, 1))
            found.append((first + part.start, second + part.start, distances[first, second]))
            n_edges += len(first)
            check_edges(n_edges)
        first, second, length = map(np.concatenate, zip(*found, strict=True))
        return first, second, length


class Points(Space):
    """Euclidean distances between rows of `coordinates`, searched through a k-d tree."""

    def __init__(self, coordinates: np.ndarray) -> None:
        self.coordinates = np.require(coordinates, np.float64, ["C", "W"])
        self.n_cells = len(coordinates)
        self._tree: KDTree | None = None

    @property
    def tree(self) -> KDTree:
        """The k-d tree, built on first use."""
        if self._tree is None:
            self._tree = build_tree(self.coordinates)
        return self._tree

    def between(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return the distances of `cells` (rows) to `others` (columns)."""
        from scipy.spatial.distance import cdist

        return cdist(self.coordinates[cells], self.coordinates[others])

    def query(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `k` cells nearest to each of some other `points`, and their distances, as `nearest` does."""
        index, distance = _empty_lists(len(points), k)
        points = np.require(points, np.float64, ["C", "W"])
        self._query(points, np.ones(len(points), np.int64), np.zeros(self.n_cells, np.int64), index, distance)
        return index, distance

    def within(self, radius: float) -> Edges:
        """Return the pairs i < j at most `radius` apart, and their distances."""
        if self.n_cells**2 <= MAX_EDGES:
            return super().within(radius)
        from scipy.spatial import KDTree as RangeTree

        tree, sample = RangeTree(self.coordinates), self.coordinates[:: self.n_cells // 1000]
        check_edges(int(tree.query_ball_point(sample, radius, return_length=True).mean() * self.n_cells / 2))
        pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        pairs = pairs[pairs["i"] < pairs["j"]]
        return pairs["i"], pairs["j"], pairs["v"]

    def _search(self, cells: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray) -> None:
        self._query(self.coordinates[cells], groups[cells], groups, index, distance)

    def _query(
        self, points: np.ndarray, own: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray
    ) -> None:
        if worth_scanning(points, self.n_cells):
            scan(self.coordinates, self.tree.order, groups, points, own, index, distance)
            return
        tree, node_group = self.tree, node_groups(self.tree, groups)
        if len(points) <= 2 * _QUERIES_PER_TASK:
            search_tree(tree, groups, node_group, points, own, index, distance)
        else:
            visit = build_tree(points).order  # queries that lie together read the same leaves

            def search(part: slice) -> None:
                rows = visit[part]
                found, squared = index[rows], distance[rows]
                search_tree(tree, groups, node_group, points[rows], own[rows], found, squared)
                index[rows], distance[rows] = found, squared

            list(run(search, blocks(len(points), 1, _QUERIES_PER_TASK), description="Neighbours", local=True))
        np.sqrt(distance, out=distance)


def check_edges(n_edges: int) -> None:
    """Refuse a graph with more than `MAX_EDGES` edges."""
    if n_edges > MAX_EDGES:
        raise ValueError(
            f"This would link about {n_edges:,} pairs of cells or more ({40e-9 * n_edges:,.0f} GB of memory); the "
            f"limit is {MAX_EDGES:,}. Link fewer: lower `max_distance`, `percent` or the number of neighbours, ask "
            "for more clusters, or remove duplicate cells."
        )


def _empty_lists(n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.full((n_queries, k), -1), np.full((n_queries, k), np.inf)
