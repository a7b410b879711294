"""Leiden and Louvain communities through igraph."""

import numpy as np

from .._graph import Graph
from .._graph.seeding import seeded_igraph


def communities(graph: Graph, method: str, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Return labels that maximise modularity; the graph's lengths are read as similarities."""
    network = graph.to_igraph()
    with seeded_igraph(int(rng.integers(2**63))):
        if method == "louvain":
            found = network.community_multilevel(weights="weight", resolution=resolution)
        else:
            found = network.community_leiden("modularity", weights="weight", resolution=resolution, n_iterations=2)
    return np.array(found.membership)
