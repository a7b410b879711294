"""Minimum spanning trees. Among equally long edges the lowest (i, j), with i < j, comes first."""

import numpy as np

from .._compute.jit import kernel
from .._space import Space
from .._space.space import Edges
from .graph import Graph, join

_CANDIDATES = 4


def minimum_spanning_tree(space: Space, neighbors: tuple[np.ndarray, np.ndarray] | None = None) -> Graph:
    """Return the exact tree by Borůvka's algorithm, with no n x n matrix.

    Each cell keeps a short list of its nearest cells, and searches again only when all of them have joined its
    component and it could still hold the component's shortest way out. `neighbors` is `space.nearest(k)`, if known.
    """
    n_cells = space.n_cells
    index, distance = space.nearest(_CANDIDATES) if neighbors is None else (part.copy() for part in neighbors)
    component = np.arange(n_cells)
    edge_lists: list[Edges] = []
    first = np.empty(n_cells, np.int64)
    second = np.empty(n_cells, np.int64)
    length = np.empty(n_cells)
    unsure = np.empty(n_cells, np.bool_)
    while not edge_lists or component.any():
        if _shortest_exits(index, distance, component, first, second, length, unsure):
            cells = np.flatnonzero(unsure)
            found, gaps = space.nearest(min(_CANDIDATES, index.shape[1]), cells, component)
            padding = np.minimum(np.arange(index.shape[1]), found.shape[1] - 1)
            index[cells] = found[:, padding]
            distance[cells] = gaps[:, padding]
            _shortest_exits(index, distance, component, first, second, length, unsure)
        exits = np.flatnonzero(length < np.inf)
        if n_cells > 1 and not len(exits):
            raise ValueError("The distances between cells overflow. Pass values on a log scale.")
        exits = exits[join(component, first[exits], second[exits])]
        edge_lists.append((first[exits], second[exits], length[exits]))
    return Graph.from_edges(n_cells, *edge_lists)


def complete(graph: Graph, tree: Graph) -> Graph:
    """Join the components of `graph` by those edges of the spanning `tree` that are needed, shortest first."""
    component = np.arange(graph.n_nodes)
    edges = graph.edges()
    join(component, *edges[:2])
    return Graph.from_edges(graph.n_nodes, edges, _joining_edges(tree, component))


def spanning_forest(graph: Graph) -> Graph:
    """Return the minimum spanning forest of a graph's own edges."""
    return Graph.from_edges(graph.n_nodes, _joining_edges(graph, np.arange(graph.n_nodes)))


def _joining_edges(graph: Graph, component: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, second, length = graph.edges()
    order = np.argsort(length)
    if not np.diff(length[order]).all():  # only ties need the slower sort
        order = np.lexsort((first * graph.n_nodes + second, length))
    kept = order[join(component, first[order], second[order])]
    return first[kept], second[kept], length[kept]


@kernel
def _shortest_exits(
    index: np.ndarray,
    distance: np.ndarray,
    component: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    length: np.ndarray,
    unsure: np.ndarray,
) -> int:
    """Record each component's shortest listed edge out of it; mark and count the cells that may hide a shorter one."""
    for cell in range(len(component)):
        length[cell] = np.inf
    for cell in range(len(component)):
        own = component[cell]
        unsure[cell] = True
        for place in range(index.shape[1]):
            other = index[cell, place]
            gap = distance[cell, place]
            if other >= 0 and component[other] != own:
                unsure[cell] = False
                a = min(cell, other)
                b = max(cell, other)
                if gap < length[own] or (
                    gap == length[own] and (a < first[own] or (a == first[own] and b < second[own]))
                ):
                    first[own] = a
                    second[own] = b
                    length[own] = gap
                break
    n_unsure = 0
    for cell in range(len(component)):
        unsure[cell] = unsure[cell] and distance[cell, -1] <= length[component[cell]]
        n_unsure += unsure[cell]
    return n_unsure
