"""The similarity of two hierarchies: Spearman's correlation of their weighted path lengths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._checks import check_pairwise
from .._graph import Graph, pair_distances
from .._stats.ranks import centred_ranks, correlate_ranks

#: Up to this many cells the similarity uses every pair by default.
EXACT_CELLS = 500
#: Most cells for which it may be asked to.
MAX_EXACT_CELLS = 10_000

_SOURCES = 320
_TARGETS = 384


@dataclass(frozen=True)
class Pairs:
    """Pairs of cells: `sources[s]` with each of `targets[indptr[s] : indptr[s + 1]]`.

    A sample has few sources, and errs by what is special about them. Pairs `of_two_sources` err twice as much in the
    same direction, so comparing them with the others cancels that error.
    """

    sources: np.ndarray
    indptr: np.ndarray
    targets: np.ndarray
    of_two_sources: np.ndarray | None = None

    @property
    def exact(self) -> bool:
        """Whether these are all pairs."""
        return self.of_two_sources is None

    @classmethod
    def choose(cls, order: np.ndarray, exact: bool = False) -> Pairs:
        """Return all pairs of cells, or a fixed sample of them; `order` lists the cells along a hierarchy."""
        n_cells = len(order)
        if n_cells < 3:
            raise ValueError(f"A similarity compares path lengths, so it needs at least 3 cells; there are {n_cells}.")
        if exact or n_cells <= EXACT_CELLS:
            check_pairwise("The exact similarity", n_cells, "Leave out `exact=True`.", MAX_EXACT_CELLS)
            sources = np.arange(n_cells - 1)
            targets = np.concatenate([np.arange(source + 1, n_cells, dtype=np.int32) for source in sources])
            return cls(sources, np.append(0, np.cumsum(n_cells - 1 - sources)), targets)

        # Both ends are spread evenly through the hierarchy, which errs less than a simple random sample.
        sources = ((np.arange(_SOURCES) + 0.5) * n_cells / _SOURCES).astype(np.int64)
        steps = (np.arange(_TARGETS) + np.random.default_rng(0).random((_SOURCES, _TARGETS))) * (n_cells - 1) / _TARGETS
        anywhere = (sources[:, None] + 1 + steps.astype(np.int64)) % n_cells
        following = sources[(np.arange(_SOURCES)[:, None] + np.arange(1, _SOURCES // 2 + 1)) % _SOURCES]
        targets = order[np.hstack([anywhere, following])].astype(np.int32)
        of_two_sources = np.tile(np.arange(targets.shape[1]) >= _TARGETS, _SOURCES)
        return cls(order[sources], np.arange(_SOURCES + 1) * targets.shape[1], targets.ravel(), of_two_sources)

    def renumbered(self, cells: np.ndarray) -> Pairs:
        """Return the same pairs in a graph where cell i is the node `cells[i]`."""
        return replace(self, sources=cells[self.sources], targets=cells.astype(np.int32)[self.targets])

    def lengths(self, graph: Graph) -> np.ndarray:
        """Return each pair's path length."""
        return pair_distances(graph, self.sources, self.indptr, self.targets)

    def rank(self, values: np.ndarray) -> list[np.ndarray]:
        """Rank one value a pair, for `correlate`."""
        if self.of_two_sources is None:
            return [centred_ranks(values)]
        return [centred_ranks(values[~self.of_two_sources]), centred_ranks(values[self.of_two_sources])]

    def correlate(self, first: list[np.ndarray], second: list[np.ndarray]) -> float:
        """Return Spearman's correlation over all pairs of cells, or its estimate."""
        found = [correlate_ranks(*ranks) for ranks in zip(first, second, strict=True)]
        return found[0] if self.exact or np.isnan(found[1]) else float(np.clip(2 * found[0] - found[1], -1, 1))

    def among(self, cells: np.ndarray, n_cells: int) -> tuple[Pairs, np.ndarray]:
        """Return the pairs within a subset, numbered by position in it, and which pairs those are."""
        position = np.full(n_cells, -1, np.int32)
        position[cells] = np.arange(len(cells))
        has_source = position[self.sources] >= 0
        kept = np.repeat(has_source, np.diff(self.indptr)) & (position[self.targets] >= 0)
        indptr = np.append(0, np.cumsum(kept)[self.indptr[1:][has_source] - 1])
        sources = position[self.sources[has_source]].astype(np.int64)
        targets = position[self.targets[kept]]
        return Pairs(sources, indptr, targets, None if self.of_two_sources is None else self.of_two_sources[kept]), kept


@dataclass(frozen=True)
class PathReference:
    """A hierarchy's path lengths, ranked once, for comparison with many others."""

    n_cells: int
    pairs: Pairs
    lengths: np.ndarray
    ranks: list[np.ndarray]

    @classmethod
    def of(cls, graph: Graph, exact: bool = False) -> PathReference:
        """Rank the paths of a connected graph."""
        pairs = Pairs.choose(graph.breadth_first()[0], exact)
        lengths = pairs.lengths(graph)
        return cls(graph.n_nodes, pairs, lengths, pairs.rank(lengths))

    @classmethod
    def between(cls, graph: Graph, cells: np.ndarray, exact: bool = False) -> PathReference:
        """Rank the paths between `cells`, listed along `graph`, for graphs that have those as their first nodes."""
        pairs = Pairs.choose(np.arange(len(cells)), exact)
        lengths = pairs.renumbered(cells).lengths(graph)
        return cls(len(cells), pairs, lengths, pairs.rank(lengths))

    def similarity(self, graph: Graph, cells: np.ndarray | None = None) -> float:
        """Compare with a graph on the same cells, or on the subset `cells`; NaN if all paths are equally long."""
        pairs = self.pairs
        ranks = self.ranks
        if cells is not None:
            pairs, kept = pairs.among(cells, self.n_cells)
            ranks = pairs.rank(self.lengths[kept])
        return pairs.correlate(ranks, pairs.rank(pairs.lengths(graph)))


def spread_through(graph: Graph, n_cells: int) -> np.ndarray:
    """Return `n_cells` cells at even steps along a hierarchy."""
    return graph.breadth_first()[0][((np.arange(n_cells) + 0.5) * graph.n_nodes / n_cells).astype(np.int64)]


def compare_graphs(graphs: Sequence[Graph], cells: list[np.ndarray] | None, exact: bool) -> tuple[np.ndarray, Pairs]:
    """Return the square table of similarities. `cells` gives the positions of the same cells in each graph."""
    cells = cells or [np.arange(graph.n_nodes) for graph in graphs]
    pairs = Pairs.choose(np.argsort(np.argsort(graphs[0].breadth_first()[0])[cells[0]]), exact)
    ranks = [pairs.rank(pairs.renumbered(own).lengths(graph)) for graph, own in zip(graphs, cells, strict=True)]
    similarity = np.eye(len(graphs))
    for i, j in zip(*np.triu_indices(len(graphs), 1), strict=True):
        similarity[i, j] = similarity[j, i] = pairs.correlate(ranks[i], ranks[j])
    return similarity, pairs
