"""Weighted graphs on cells: spanning trees, neighbour graphs, path lengths and layouts."""

from .graph import Graph, component_labels
from .neighborhoods import imc_graph, neighbor_graph
from .paths import distances_from, pair_distances
from .spanning import complete, minimum_spanning_tree, spanning_forest

__all__ = [
    "Graph",
    "complete",
    "component_labels",
    "distances_from",
    "imc_graph",
    "minimum_spanning_tree",
    "neighbor_graph",
    "pair_distances",
    "spanning_forest",
]
