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
_TARGETS = 192


@dataclass(frozen=True)
class Pairs:
    """Pairs of cells: `sources[s]` with each of `targets[indptr[s] : indptr[s + 1]]`."""

    sources: np.ndarray
    indptr: np.ndarray
    targets: np.ndarray
    exact: bool

    @classmethod
    def choose(cls, order: np.ndarray, exact: bool | None = None) -> Pairs:
        """Return all pairs of cells, or a fixed sample of them; `order` lists the cells along a hierarchy."""
        n_cells = len(order)
        if n_cells < 3:
            raise ValueError(f"A similarity compares path lengths, so it needs at least 3 cells; there are {n_cells}.")
        if exact or n_cells <= (EXACT_CELLS if exact is None else _SOURCES):
            check_pairwise("The exact similarity", n_cells, "Leave out `exact=True`.", MAX_EXACT_CELLS)
            sources = np.arange(n_cells - 1)
            targets = np.concatenate([np.arange(source + 1, n_cells, dtype=np.int32) for source in sources])
            return cls(sources, np.append(0, np.cumsum(n_cells - 1 - sources)), targets, True)

        # Both ends are spread evenly through the hierarchy, which errs less than a simple random sample.
        rng = np.random.default_rng(0)
        sources = ((np.arange(_SOURCES) + 0.5) * n_cells / _SOURCES).astype(np.int64)
        steps = (np.arange(_TARGETS) + rng.random((_SOURCES, _TARGETS))) * (n_cells - 1) / _TARGETS
        targets = order[(sources[:, None] + 1 + steps.astype(np.int64)) % n_cells]
        return cls(order[sources], np.arange(_SOURCES + 1) * _TARGETS, targets.astype(np.int32).ravel(), False)

    def lengths(self, graph: Graph) -> np.ndarray:
        """Return each pair's path length."""
        return pair_distances(graph, self.sources, self.indptr, self.targets)

    def among(self, cells: np.ndarray, n_cells: int) -> tuple[Pairs, np.ndarray]:
        """Return the pairs within a subset, numbered by position in it, and which pairs those are."""
        position = np.full(n_cells, -1, np.int32)
        position[cells] = np.arange(len(cells))
        has_source = position[self.sources] >= 0
        kept = np.repeat(has_source, np.diff(self.indptr)) & (position[self.targets] >= 0)
        indptr = np.append(0, np.cumsum(kept)[self.indptr[1:][has_source] - 1])
        return Pairs(
            position[self.sources[has_source]].astype(np.int64), indptr, position[self.targets[kept]], self.exact
        ), kept


@dataclass(frozen=True)
class PathReference:
    """A hierarchy's path lengths, ranked once, for comparison with many others."""

    n_cells: int
    pairs: Pairs
    ranks: np.ndarray

    @classmethod
    def of(cls, graph: Graph, exact: bool | None = None) -> PathReference:
        """Rank the paths of a connected graph."""
        pairs = Pairs.choose(graph.breadth_first()[0], exact)
        return cls(graph.n_nodes, pairs, centred_ranks(pairs.lengths(graph)))

    def similarity(self, graph: Graph, cells: np.ndarray | None = None) -> float:
        """Compare with a graph on the same cells, or on the subset `cells`; NaN if all paths are equally long."""
        pairs, ranks = self.pairs, self.ranks
        if cells is not None:
            pairs, kept = pairs.among(cells, self.n_cells)
            if not kept.any():
                return np.nan
            ranks = centred_ranks(ranks[kept])
        return correlate_ranks(ranks, centred_ranks(pairs.lengths(graph)))


def compare_graphs(
    graphs: Sequence[Graph], cells: list[np.ndarray] | None, exact: bool | None
) -> tuple[np.ndarray, Pairs]:
    """Return the square table of similarities. `cells` gives the positions of the same cells in each graph."""
    cells = cells or [np.arange(graph.n_nodes) for graph in graphs]
    pairs = Pairs.choose(np.argsort(np.argsort(graphs[0].breadth_first()[0])[cells[0]]), exact)
    ranks = [
        centred_ranks(
            replace(pairs, sources=own[pairs.sources], targets=own.astype(np.int32)[pairs.targets]).lengths(graph)
        )
        for graph, own in zip(graphs, cells, strict=True)
    ]
    similarity = np.eye(len(graphs))
    for i, j in zip(*np.triu_indices(len(graphs), 1), strict=True):
        similarity[i, j] = similarity[j, i] = correlate_ranks(ranks[i], ranks[j])
    return similarity, pairs
