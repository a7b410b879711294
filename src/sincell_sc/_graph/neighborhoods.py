"""Graphs of nearest neighbours. All cells tied with the k-th count, so the order of the cells does not matter."""

from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._space import Space
from .._space.space import Edges, check_edges
from .graph import Graph, join

_SPARE = 4  # neighbours listed beyond k, which show ties and outlast a few rounds of merging


class _NeighborLists(NamedTuple):
    """The nearest neighbours of some cells: one row a cell, nearest first."""

    cells: np.ndarray
    neighbors: np.ndarray
    distances: np.ndarray


def neighbor_graph(space: Space, k: int, *, mutual: bool) -> Graph:
    """Link two cells if one, or with `mutual` each, is among the `k` nearest of the other."""
    check_edges(space.n_cells * k // 2)
    edges = _links(space, k, np.arange(space.n_cells), *space.nearest(k + 1), mutual=mutual)
    return Graph.from_edges(space.n_cells, edges)


def imc_graph(space: Space, k: int) -> Graph:
    """Return the iterative mutual clustering: link mutual neighbours between components until one is left."""
    check_edges(space.n_cells * k // 2)
    component = np.arange(space.n_cells)
    edge_lists = []
    index, distance = space.nearest(k + _SPARE)
    while component.any():
        edge_lists.append(_links(space, k, component, index, distance, mutual=True))
        if not join(component, *edge_lists[-1][:2]).any():
            raise ValueError("The distances between cells overflow. Pass values on a log scale.")
    return Graph.from_edges(space.n_cells, *edge_lists)


def _links(
    space: Space, k: int, component: np.ndarray, index: np.ndarray, distance: np.ndarray, *, mutual: bool
) -> Edges:
    """Return the edges to each cell's `k` nearest outside its component, renewing the lists that have run out."""
    every = np.arange(space.n_cells)
    radius = np.empty(space.n_cells)
    cells = np.flatnonzero(_set_radii(every, index, distance, component, k, radius))
    if len(cells):
        index[cells], distance[cells] = space.nearest(index.shape[1], cells, component)
    lists = []
    cells = every
    while len(cells):
        tied = _set_radii(cells, index, distance, component, k, radius)
        complete = ~tied if tied.any() else slice(None)  # a slice copies nothing
        lists.append(_NeighborLists(cells[complete], index[complete], distance[complete]))
        cells = cells[tied]
        if len(cells):
            width = min(4 * index.shape[1], space.n_cells)
            check_edges(len(cells) * width // 8)
            index, distance = space.nearest(width, cells, component)

    size = sum(listed.neighbors.size for listed in lists)
    first = np.empty(size, np.int64)
    second = np.empty(size, np.int64)
    length = np.empty(size)
    n_edges = 0
    for listed in lists:
        n_edges = _append_edges(listed, component, radius, mutual, (first, second, length), n_edges)
    return first[:n_edges].copy(), second[:n_edges].copy(), length[:n_edges].copy()


@kernel(allocates=True)
def _set_radii(
    cells: np.ndarray, index: np.ndarray, distance: np.ndarray, component: np.ndarray, k: int, radius: np.ndarray
) -> np.ndarray:
    """Set each cell's `radius` to its k-th listed distance out of its component; say which lists end too early."""
    too_short = np.empty(len(cells), np.bool_)
    for row in range(len(cells)):
        cell = cells[row]
        n_outside = 0
        radius[cell] = np.inf
        for place in range(index.shape[1]):
            n_outside += index[row, place] >= 0 and component[index[row, place]] != component[cell]
            if n_outside == k:
                radius[cell] = distance[row, place]
                break
        too_short[row] = index[row, -1] >= 0 and distance[row, -1] <= radius[cell]
    return too_short


@kernel
def _append_edges(
    lists: _NeighborLists, component: np.ndarray, radius: np.ndarray, mutual: bool, edges: Edges, n_edges: int
) -> int:
    """Write the links within each cell's `radius` after the first `n_edges` of `edges`, and return the new count."""
    cells, index, distance = lists
    first, second, length = edges
    for row in range(len(cells)):
        cell = cells[row]
        for place in range(index.shape[1]):
            other = index[row, place]
            gap = distance[row, place]
            if other < 0 or gap > radius[cell]:
                break
            if component[other] != component[cell] and (not mutual or gap <= radius[other]):
                first[n_edges] = cell
                second[n_edges] = other
                length[n_edges] = gap
                n_edges += 1
    return n_edges
