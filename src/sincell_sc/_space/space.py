"""The interface through which clusterings and graphs see distances, and its form for coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from .._compute.runner import in_threads
from .._matrix import blocks
from .neighbors import KDTree, build_tree, empty_lists, empty_scratch, node_groups, search_tree
from .scan import MAX_CELLS, Scanner

#: Most edges in a graph of cells.
MAX_EDGES = 50_000_000

_FEW_QUERIES = 512
_PROBES = 24
_QUERIES_PER_WALK = 2048
_QUERIES_PER_SCAN = 256
# The tree gives way to the scan when a query reads this many leaves x dimensions, plus this share of them all.
_SCAN_FROM = 250
_SCAN_SHARE = 0.02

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
        index, distance = _unfilled(len(cells), k)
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
        distances = np.empty(self.n_cells * (self.n_cells - 1) // 2)
        filled = 0
        for part in blocks(self.n_cells, self.n_cells):
            pairs = self.between(every[part], every)[every[part, None] < every]
            distances[filled : filled + len(pairs)] = pairs
            filled = filled + len(pairs)
        return distances

    def within(self, radius: float) -> Edges:
        """Return the pairs i < j at most `radius` apart, and their distances."""
        every = np.arange(self.n_cells)
        found = []
        n_edges = 0
        for part in blocks(self.n_cells, self.n_cells):
            distances = self.between(every[part], every[part.start :])
            first, second = np.nonzero(np.triu(distances <= radius, 1))
            found.append((first + part.start, second + part.start, distances[first, second]))
            n_edges += len(first)
            check_edges(n_edges)
        first, second, length = map(np.concatenate, zip(*found, strict=True))
        return first, second, length


class Points(Space):
    """Euclidean distances between rows of `coordinates`, searched through a k-d tree or a `Scanner`."""

    def __init__(self, coordinates: np.ndarray) -> None:
        self.coordinates = np.require(coordinates, np.float64, ["C", "W"])
        if not self.coordinates.size:  # the kernels do not check their bounds
            raise ValueError("There are no coordinates to measure distances in. Pass cells that differ in some genes.")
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
        index, distance = _unfilled(len(points), k)
        points = np.require(points, np.float64, ["C", "W"])
        self._query(points, np.ones(len(points), np.int64), np.zeros(self.n_cells, np.int64), index, distance)
        return index, distance

    def within(self, radius: float) -> Edges:
        """Return the pairs i < j at most `radius` apart, and their distances."""
        if self.n_cells**2 <= MAX_EDGES:
            return super().within(radius)
        from scipy import spatial

        tree = spatial.KDTree(self.coordinates)
        sample = self.coordinates[:: self.n_cells // 1000]
        check_edges(int(tree.query_ball_point(sample, radius, return_length=True).mean() * self.n_cells / 2))
        pairs = tree.sparse_distance_matrix(tree, radius, output_type="ndarray")
        pairs = pairs[pairs["i"] < pairs["j"]]
        return pairs["i"], pairs["j"], pairs["v"]

    def _search(self, cells: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray) -> None:
        is_all = np.array_equal(cells, np.arange(self.n_cells))
        self._query(self.coordinates if is_all else self.coordinates[cells], groups[cells], groups, index, distance)

    def _query(
        self, points: np.ndarray, own: np.ndarray, groups: np.ndarray, index: np.ndarray, distance: np.ndarray
    ) -> None:
        tree = self.tree
        node_group = node_groups(self.tree, groups)
        k = index.shape[1]

        def walk(rows: np.ndarray | slice) -> int:
            found = index[rows]
            squared = distance[rows]
            best = empty_lists(1, k)
            n_read = search_tree(
                tree, groups, node_group, points[rows], own[rows], best, found, squared, empty_scratch()
            )
            index[rows] = found
            distance[rows] = squared
            return n_read

        def scan(scanner: Scanner, rows: np.ndarray) -> None:
            found = index[rows]
            squared = distance[rows]
            doubtful = scanner.search(points[rows], own[rows], found, squared)
            index[rows] = found
            distance[rows] = squared
            walk(rows[doubtful])

        if len(points) <= _FEW_QUERIES:
            walk(slice(None))
        else:
            # Both searches give the same lists, so a few queries can find out which is the faster.
            probes = np.arange(0, len(points), len(points) // _PROBES)
            work = walk(probes) / len(probes) * points.shape[1]
            visit = tree.order if points is self.coordinates else build_tree(points).order  # neighbours read alike
            search: Callable[[np.ndarray], object]
            if work < _SCAN_FROM + _SCAN_SHARE * len(tree.leaves) * points.shape[1] or self.n_cells > MAX_CELLS:
                search = walk
                size = _QUERIES_PER_WALK
            else:
                scanner = Scanner.of(self.coordinates, tree.order, groups, points)
                search = partial(scan, scanner)
                size = _QUERIES_PER_SCAN
            in_threads(search, [visit[part] for part in blocks(len(points), 1, size)], description="Neighbours")
        np.sqrt(distance, out=distance)


def check_edges(n_edges: int) -> None:
    """Refuse a graph with more than `MAX_EDGES` edges."""
    if n_edges > MAX_EDGES:
        raise ValueError(
            f"This would link about {n_edges:,} pairs of cells or more ({40e-9 * n_edges:,.0f} GB of memory); the "
            f"limit is {MAX_EDGES:,}. Link fewer: lower `max_distance`, `percent` or the number of neighbours, ask "
            "for more clusters, or remove duplicate cells."
        )


def _unfilled(n_queries: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((n_queries, k), np.int64), np.empty((n_queries, k))
