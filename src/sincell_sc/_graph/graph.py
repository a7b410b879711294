"""An undirected graph in which 0 is a valid edge length."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._compute.jit import kernel

if TYPE_CHECKING:
    import igraph


@dataclass(frozen=True)
class Graph:
    """Adjacency lists: node i is `lengths[e]` from `indices[e]` for e in `indptr[i] : indptr[i + 1]`."""

    indptr: np.ndarray
    indices: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_edges(cls, n_nodes: int, *edge_lists: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Graph:
        """Unite lists of (first, second, length). Of repeated edges the first counts."""
        first, second, length = (
            np.concatenate(parts, dtype=dtype)
            for parts, dtype in zip(zip(*edge_lists, strict=True), (np.int64, np.int64, np.float64), strict=True)
        )
        indptr = np.zeros(n_nodes + 1, np.int64)
        indices = np.empty(2 * len(first), np.int64)
        lengths = np.empty(2 * len(first))
        _fill_lists(first, second, length, np.empty(n_nodes, np.int64), indptr, indices, lengths)
        return cls(indptr, indices[: indptr[-1]], lengths[: indptr[-1]])

    @property
    def n_nodes(self) -> int:
        """Number of nodes."""
        return len(self.indptr) - 1

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each edge once, as (first, second, length) with first < second."""
        first = np.repeat(np.arange(self.n_nodes), np.diff(self.indptr))
        once = first < self.indices
        return first[once], self.indices[once], self.lengths[once]

    def components(self) -> np.ndarray:
        """Return each node's connected component, numbered in order of first appearance."""
        first, second, _ = self.edges()
        return component_labels(self.n_nodes, first, second)

    def breadth_first(self, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes in breadth-first order from `start`, then other components; and their parents, or -1."""
        order = np.empty(self.n_nodes, np.int64)
        parent = np.full(self.n_nodes, -2)
        _breadth_first(self.indptr, self.indices, int(start), order, parent)
        return order, parent

    def to_sparse(self, values: np.ndarray | None = None) -> sparse.csr_matrix:
        """Return the symmetric matrix of the lengths, zeros stored, or of `values` given in their place."""
        data = self.lengths if values is None else values
        return sparse.csr_matrix((data, self.indices, self.indptr), shape=(self.n_nodes,) * 2).sorted_indices()

    def to_igraph(self) -> igraph.Graph:
        """Return the graph with its lengths as the edge attribute `weight`, edges sorted by their ends."""
        import igraph

        first, second, length = self.edges()
        order = np.argsort(first * self.n_nodes + second)
        graph = igraph.Graph(n=self.n_nodes, edges=zip(first[order].tolist(), second[order].tolist(), strict=True))
        graph.es["weight"] = length[order].tolist()
        return graph


def component_labels(n_nodes: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the components that some edges form, numbered in order of first appearance."""
    component = np.arange(n_nodes)
    join(component, first, second)
    return (np.cumsum(component == np.arange(n_nodes)) - 1)[component]


def join(component: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge components along edges in turn and return which edges joined two.

    `component` names each node's component by its lowest node, and is updated in place.
    """
    joined = np.empty(len(first), np.bool_)
    _join(component, np.ascontiguousarray(first, np.int64), np.ascontiguousarray(second, np.int64), joined)
    return joined


@kernel
def _join(parent: np.ndarray, first: np.ndarray, second: np.ndarray, joined: np.ndarray) -> None:
    for edge in range(len(first)):
        a = first[edge]
        b = second[edge]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        joined[edge] = a != b
        parent[max(a, b)] = min(a, b)
    for node in range(len(parent)):  # a parent has the lower index, so it is already final
        parent[node] = parent[parent[node]]


@kernel
def _fill_lists(
    first: np.ndarray,
    second: np.ndarray,
    length: np.ndarray,
    scratch: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for edge in range(len(first)):
        indptr[first[edge] + 1] += 1
        indptr[second[edge] + 1] += 1
    for node in range(len(scratch)):
        scratch[node] = indptr[node]
        indptr[node + 1] += indptr[node]
    for edge in range(len(first)):
        a = first[edge]
        b = second[edge]
        indices[scratch[a]] = b
        lengths[scratch[a]] = length[edge]
        scratch[a] += 1
        indices[scratch[b]] = a
        lengths[scratch[b]] = length[edge]
        scratch[b] += 1

    for node in range(len(scratch)):  # from here on: the last node that listed this one
        scratch[node] = -1
    kept = start = 0
    for node in range(len(scratch)):
        scratch[node] = node
        for entry in range(start, indptr[node + 1]):
            other = indices[entry]
            if scratch[other] != node:
                scratch[other] = node
                indices[kept] = other
                lengths[kept] = lengths[entry]
                kept += 1
        start = indptr[node + 1]
        indptr[node + 1] = kept


@kernel
def _breadth_first(indptr: np.ndarray, indices: np.ndarray, start: int, order: np.ndarray, parent: np.ndarray) -> None:
    n_queued = unseen = 0
    for position in range(len(order)):
        if position == n_queued:
            while parent[unseen] != -2:
                unseen += 1
            root = unseen if position else start
            order[position] = root
            parent[root] = -1
            n_queued += 1
        node = order[position]
        for entry in range(indptr[node], indptr[node + 1]):
            if parent[indices[entry]] == -2:
                order[n_queued] = indices[entry]
                parent[indices[entry]] = node
                n_queued += 1
