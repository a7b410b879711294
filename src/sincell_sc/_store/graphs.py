"""Graphs in `obsp`, in the form that scanpy's `neighbors_key` reads."""

from typing import Any

import numpy as np
from scipy import sparse

from .._graph import Graph
from .keys import Keys


def graph_entries(key: str, graph: Graph) -> dict[str, sparse.csr_matrix]:
    """Return the lengths, and the strictly positive similarities that say which edges exist."""
    positive = graph.lengths[graph.lengths > 0]
    typical = np.median(positive) if len(positive) else 1.0
    return {
        Keys(key).distances: graph.to_sparse(),
        Keys(key).connectivities: graph.to_sparse(typical / (typical + graph.lengths)),
    }


def neighbors_entry(key: str, method: str, n_neighbors: int = 2) -> dict[str, Any]:
    """Return what scanpy looks for in `uns[neighbors_key]`."""
    return {
        "connectivities_key": Keys(key).connectivities,
        "distances_key": Keys(key).distances,
        "params": {"n_neighbors": n_neighbors, "method": method},
    }


def read_graph(pattern: Any, lengths: Any) -> Graph:
    """Return the graph with an edge wherever `pattern` is positive. An absent length is 0."""
    upper = sparse.triu(pattern, k=1, format="coo")
    first, second = upper.row[upper.data > 0], upper.col[upper.data > 0]
    length = np.asarray(sparse.csr_matrix(lengths)[first, second]).ravel() if len(first) else np.empty(0)
    return Graph.from_edges(upper.shape[0], (first, second, length))
