"""Shortest paths from many sources at once.

Sweeps run back and forth over the nodes in breadth-first order and relax the distances to 64 sources together, in
vector registers, until nothing changes. A tree is done in two sweeps and a neighbour graph in a handful, several
times sooner than Dijkstra's algorithm source by source.
"""

from collections.abc import Iterator

import numpy as np

from .._jit import kernel
from .graph import Graph

_LANES = 64


def distances_from(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """Return the path lengths (nodes x sources); infinite where there is no path."""
    distances = np.empty((graph.n_nodes, len(sources)))
    for start, found in _batches(graph, np.asarray(sources, np.int64)):
        distances[:, start : start + _LANES] = found[:, : len(sources) - start]
    return distances


def pair_distances(graph: Graph, sources: np.ndarray, indptr: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the path length to each target; `targets[indptr[s] : indptr[s + 1]]` belong to `sources[s]`."""
    lengths = np.empty(len(targets))
    for start, found in _batches(graph, sources):
        _gather(found, indptr[start : start + _LANES + 1], targets, lengths)
    return lengths


def _batches(graph: Graph, sources: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    order, _ = graph.breadth_first()
    found, stale = np.empty((graph.n_nodes, _LANES)), np.zeros(graph.n_nodes, np.bool_)
    for start in range(0, len(sources), _LANES):
        _sweep(graph.indptr, graph.indices, graph.lengths, order, sources[start : start + _LANES], stale, found)
        yield start, found


@kernel
def _sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    order: np.ndarray,
    sources: np.ndarray,
    stale: np.ndarray,
    found: np.ndarray,
) -> None:
    n_nodes, best = len(order), np.empty(_LANES)
    visited, shortened, clock = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.int64), 1
    for row in range(n_nodes):
        for lane in range(_LANES):
            found[row, lane] = np.inf
    for lane in range(len(sources)):
        found[sources[lane], lane], shortened[sources[lane]] = 0.0, clock
        for entry in range(indptr[sources[lane]], indptr[sources[lane] + 1]):
            stale[indices[entry]] = True

    backwards = unsettled = True
    while unsettled:
        unsettled = False
        for position in range(n_nodes):
            node = np.uint64(order[n_nodes - 1 - position if backwards else position])
            if not stale[node]:
                continue
            stale[node] = False
            start, stop = indptr[node], indptr[node + np.uint64(1)]
            for lane in range(_LANES):
                best[lane] = found[node, lane]
            for entry in range(start, stop):
                other, length = np.uint64(indices[entry]), lengths[entry]
                if shortened[other] > visited[node]:
                    for lane in range(_LANES):
                        through = found[other, lane] + length
                        best[lane] = through if through < best[lane] else best[lane]
            clock += 1
            visited[node] = clock
            n_shorter = 0
            for lane in range(_LANES):
                n_shorter += best[lane] < found[node, lane]
                found[node, lane] = best[lane]
            if n_shorter:
                unsettled, shortened[node] = True, clock
                for entry in range(start, stop):
                    stale[indices[entry]] = True
        backwards = not backwards


@kernel
def _gather(found: np.ndarray, indptr: np.ndarray, targets: np.ndarray, lengths: np.ndarray) -> None:
    for lane in range(len(indptr) - 1):
        for pair in range(indptr[lane], indptr[lane + 1]):
            lengths[pair] = found[targets[pair], lane]
