"""Shortest paths from many sources at once.

Sweeps run back and forth over the nodes and relax the distances to 32 sources together, in vector registers, until
nothing changes. A tree is done in two sweeps and a neighbour graph in about a dozen, many times sooner than
Dijkstra's algorithm source by source.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import WIDE, at_most, empty_lanes, load_wide, smaller, store
from .._compute.runner import in_threads
from .._matrix import blocks
from .graph import Graph

_TASK_ENTRIES = 2**17  # of the graph, times the batches of sources that one call sweeps


def distances_from(graph: Graph, sources: np.ndarray) -> np.ndarray:
    """Return the path lengths (nodes x sources); infinite where there is no path."""
    renumbered = _Renumbered.of(graph, len(sources))
    distances = np.empty((graph.n_nodes, len(sources)))
    for batch in blocks(len(sources), 1, WIDE):
        sweep = renumbered.new_sweep()
        _sweep(sweep, renumbered.place[sources[batch]])
        distances[:, batch] = sweep.found[renumbered.place, 0, : batch.stop - batch.start]
    return distances


def pair_distances(graph: Graph, sources: np.ndarray, indptr: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the path length to each target; `targets[indptr[s] : indptr[s + 1]]` belong to `sources[s]`."""
    renumbered = _Renumbered.of(graph, len(sources))
    lengths = np.empty(len(targets))

    def fill(part: slice) -> None:
        place = renumbered.place
        _fill_pairs(renumbered.new_sweep(), place[sources[part]], place, indptr[part.start :], targets, lengths)

    n_batches = max(1, _TASK_ENTRIES // max(1, len(graph.indices)))
    in_threads(fill, blocks(len(sources), 1, n_batches * WIDE))
    return lengths


class _Sweep(NamedTuple):
    """A graph in CSR form, and the working arrays of one thread's sweeps over it."""

    indptr: np.ndarray
    indices: np.ndarray
    lengths: np.ndarray
    stale: np.ndarray  # whether a node must be visited again
    clocks: np.ndarray  # when each node was last visited and last shortened, and room for a list of entries
    found: np.ndarray  # nodes x 1 x sources: the shortest distances so far


@dataclass(frozen=True)
class _Renumbered:
    """A graph renumbered in the order of the sweeps, so that neighbours lie together in memory."""

    graph: Graph
    place: np.ndarray  # each node's new number

    @classmethod
    def of(cls, graph: Graph, n_sources: int) -> _Renumbered:
        """Order a tree breadth first. Elsewhere paths turn back less often along the distance from one end."""
        order, _ = graph.breadth_first()
        if n_sources > 2 * WIDE and len(graph.indices) > 2 * graph.n_nodes:
            order = order[np.argsort(distances_from(graph, order[-1:])[order, 0], kind="stable")]
        place = np.empty_like(order)
        lists = (graph.indptr, graph.indices, graph.lengths)
        renumbered = [np.empty_like(each) for each in lists]
        _renumber(*lists, order, place, *renumbered)
        return cls(Graph(*renumbered), place)

    def new_sweep(self) -> _Sweep:
        """Return the graph with working arrays of its own."""
        graph = self.graph
        size = len(self.place)
        scratch = np.empty(size, np.bool_), np.empty((3, size), np.uint64), empty_lanes(size, 1, wide=True)
        return _Sweep(graph.indptr, graph.indices, graph.lengths, *scratch)


@kernel
def _renumber(
    indptr: np.ndarray,
    indices: np.ndarray,
    lengths: np.ndarray,
    order: np.ndarray,
    place: np.ndarray,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_lengths: np.ndarray,
) -> None:
    for number in range(len(order)):
        place[order[number]] = number
    new_indptr[0] = filled = 0
    for number in range(len(order)):
        for entry in range(indptr[order[number]], indptr[order[number] + 1]):
            new_indices[filled] = place[indices[entry]]
            new_lengths[filled] = lengths[entry]
            filled += 1
        new_indptr[number + 1] = filled


@kernel
def _sweep(sweep: _Sweep, sources: np.ndarray) -> None:
    """Fill `found` with the distances. A node reads only the neighbours that were shortened since its last visit."""
    indptr, indices, lengths, stale, clocks, found = sweep
    n_nodes = len(found)
    clock = 1
    visited = clocks[0]
    shortened = clocks[1]
    changed = clocks[2]
    for row in range(n_nodes):
        stale[row] = False
        visited[row] = 0
        shortened[row] = 0
        for lane in range(WIDE):
            found[row, 0, lane] = np.inf
    for lane in range(len(sources)):
        found[sources[lane], 0, lane] = 0.0
        shortened[sources[lane]] = clock
        for entry in range(indptr[sources[lane]], indptr[sources[lane] + 1]):
            stale[indices[entry]] = True

    backwards = unsettled = True
    while unsettled:
        unsettled = False
        for position in range(n_nodes):
            node = np.uint64(n_nodes - 1 - position if backwards else position)
            if not stale[node]:
                continue
            start, stop = np.uint64(indptr[node]), np.uint64(indptr[node + np.uint64(1)])
            n_changed = np.uint64(0)
            seen = visited[node]
            for entry in range(start, stop):
                changed[n_changed] = entry
                n_changed += np.uint64(shortened[np.uint64(indices[entry])] > seen)
            best = before = load_wide(found, node, 0)
            for turn in range(n_changed):
                best = smaller(best, load_wide(found, indices[changed[turn]], 0) + lengths[changed[turn]])
            clock += 1
            stale[node] = False
            visited[node] = clock
            if at_most(before, best) != (1 << WIDE) - 1:
                store(found, node, 0, best)
                unsettled = True
                shortened[node] = clock
                for entry in range(start, stop):
                    stale[np.uint64(indices[entry])] = True
        backwards = not backwards


@kernel
def _fill_pairs(
    sweep: _Sweep, sources: np.ndarray, place: np.ndarray, starts: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    found = sweep.found
    for source in range(len(sources)):
        if source % WIDE == 0:
            _sweep(sweep, sources[source : source + WIDE])
        for pair in range(np.uint64(starts[source]), np.uint64(starts[source + 1])):
            out[pair] = found[np.uint64(place[np.uint64(targets[pair])]), 0, source % WIDE]
