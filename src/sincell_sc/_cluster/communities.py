"""Louvain and Leiden communities (Blondel et al. 2008; Traag, Waltman and van Eck 2019).

igraph has both, but holds the GIL, and its Leiden aborts the interpreter on Ctrl-C (python-igraph 1.0).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compute.jit import kernel
from .._compute.lanes import prefetch
from .._compute.runner import interruptible

_LEIDEN_ITERATIONS = 2
_LONG_ENTRIES = 10_000_000  # from which one round of moves may take a second


class _Level(NamedTuple):
    """A graph whose nodes stand for groups of cells. `strength` counts the links inside a group too."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    strength: np.ndarray

    @classmethod
    def of(cls, graph: sparse.csr_array, strength: np.ndarray) -> "_Level":
        arrays = (graph.indptr, np.uint64), (graph.indices, np.uint32), (graph.data, np.float64)
        indptr, indices, weights = (np.require(values, dtype, ["C", "W"]) for values, dtype in arrays)
        return cls(indptr, indices, weights, strength)

    def merged(self, parts: np.ndarray) -> "_Level":
        n_nodes = len(parts)
        n_parts = parts.max() + 1
        links = sparse.csr_array((self.weights, parts[self.indices], self.indptr.astype(np.int32)), (n_nodes, n_parts))
        members = sparse.csc_array((np.ones(n_nodes), parts, np.arange(n_nodes + 1, dtype=np.int32))).tocsr()
        return _Level.of(members @ links, np.bincount(parts, self.strength))


class _Scratch(NamedTuple):
    """Working arrays with an entry for each node or group, made here since a kernel that allocates compiles slowly."""

    sums: np.ndarray
    counts: np.ndarray
    seen: np.ndarray
    flags: np.ndarray

    @classmethod
    def zeros(cls, n_nodes: int) -> "_Scratch":
        counts = np.zeros((2, n_nodes), np.int32)
        return cls(np.zeros((4, n_nodes)), counts, np.zeros(n_nodes + 1, np.uint32), np.zeros(n_nodes, np.bool_))


def communities(graph: sparse.csr_array, method: str, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Return labels from 0 that maximise the modularity of symmetric similarities. The diagonal is ignored."""
    cells = _Level.of(graph, graph @ np.ones(graph.shape[0]) - graph.diagonal())
    labels = np.arange(graph.shape[0], dtype=np.int32)
    chance = resolution / (cells.strength.sum() or 1)
    for _ in range(_LEIDEN_ITERATIONS if method == "leiden" else 1):
        labels = _improve(cells, labels, chance, method == "leiden", rng)
    return labels.astype(np.int64)


def _improve(level: _Level, labels: np.ndarray, chance: float, refines: bool, rng: np.random.Generator) -> np.ndarray:
    """Move nodes between communities, merge each community or its refined parts into one node, and go on with those.

    Two groups gain from joining if the weight between them exceeds `chance` times the product of their strengths.
    """
    node_of_cell = np.arange(len(labels))
    while True:
        n_nodes = len(labels)
        arguments = *level, chance, rng.permutation(n_nodes), labels, _Scratch.zeros(n_nodes)
        if len(level.weights) > _LONG_ENTRIES:
            interruptible(_move, *arguments)
        else:
            _move(*arguments)
        parts = labels = _renumbered(labels)
        if labels.max() + 1 == n_nodes:
            return labels[node_of_cell]
        if refines:
            refined = np.arange(n_nodes, dtype=np.int32)
            _refine(*level, chance, rng.permutation(n_nodes), labels, refined, _Scratch.zeros(n_nodes))
            refined = _renumbered(refined)
            parts = refined if refined.max() + 1 < n_nodes else labels  # or the graph would never shrink
        level = level.merged(parts)
        node_of_cell = parts[node_of_cell]
        of_parts = np.empty(parts.max() + 1, np.int32)
        of_parts[parts] = labels
        labels = of_parts


def _renumbered(labels: np.ndarray) -> np.ndarray:
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


@kernel
def _move(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    strength: np.ndarray,
    chance: float,
    queue: np.ndarray,
    labels: np.ndarray,
    scratch: _Scratch,
) -> None:
    """Move each node in `queue` to its best community, or to an empty one, and queue the neighbours that it leaves."""
    n_nodes = len(labels)
    sums, counts, seen, queued = scratch
    totals = sums[0]
    links = sums[1]
    sizes = counts[0]
    unused = counts[1]
    for node in range(n_nodes):
        queued[node] = True
        totals[labels[node]] += strength[node]
        sizes[labels[node]] += 1
    n_unused = 0
    for node in range(n_nodes):
        unused[n_unused] = node
        n_unused += sizes[node] == 0

    head = 0
    n_queued = n_nodes
    while n_queued:
        node = queue[head]
        head = (head + 1) % n_nodes
        n_queued = n_queued - 1
        _fetch_row(indices, weights, indptr[queue[(head + 3) % n_nodes]])
        queued[node] = False
        own = labels[node]
        cost = chance * strength[node]
        n_seen = 0
        for entry in range(indptr[node], indptr[node + 1]):
            if indices[entry] != node and weights[entry] > 0:
                seen[n_seen] = label = np.uint32(labels[indices[entry]])
                n_seen += links[label] == 0
                links[label] += weights[entry]
        totals[own] -= strength[node]
        best = own
        most = links[own] - cost * totals[own] + 1e-10 * strength[node]  # rounding must not undo a move
        if most < 0 and sizes[own] > 1:
            best = unused[n_unused - 1]
            most = 0.0
        for place in range(n_seen):
            gain = links[seen[place]] - cost * totals[seen[place]]
            links[seen[place]] = 0.0
            if gain > most:
                best = np.int32(seen[place])
                most = gain
        totals[best] += strength[node]
        if best == own:
            continue

        n_unused -= sizes[best] == 0
        labels[node] = best
        sizes[best] += 1
        sizes[own] -= 1
        if sizes[own] == 0:
            unused[n_unused] = own
            totals[own] = 0.0
            n_unused = n_unused + 1
        for entry in range(indptr[node], indptr[node + 1]):
            other = indices[entry]
            if not queued[other] and labels[other] != best:
                queue[(head + n_queued) % n_nodes] = other
                queued[other] = True
                n_queued = n_queued + 1


@kernel
def _refine(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    strength: np.ndarray,
    chance: float,
    order: np.ndarray,
    labels: np.ndarray,
    parts: np.ndarray,
    scratch: _Scratch,
) -> None:
    """Join each node that is still alone to the best part of its community, if both are well linked to the rest."""
    n_nodes = len(labels)
    sums, _, seen, alone = scratch
    totals = sums[0]
    links = sums[1]
    whole = sums[2]  # each community's strength
    outward = sums[3]  # each part's links within its community
    for node in range(n_nodes):
        whole[labels[node]] += strength[node]
        inside = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            inside += weights[entry] * ((labels[indices[entry]] == labels[node]) & (indices[entry] != node))
        outward[node] = inside
        totals[node] = strength[node]
        alone[node] = True

    for node in order:
        community = whole[labels[node]]
        cost = chance * strength[node]
        n_seen = 0
        if not alone[node] or outward[node] < cost * (community - strength[node]):
            continue
        for entry in range(indptr[node], indptr[node + 1]):
            if labels[indices[entry]] == labels[node] and indices[entry] != node and weights[entry] > 0:
                seen[n_seen] = part = np.uint32(parts[indices[entry]])
                n_seen += links[part] == 0
                links[part] += weights[entry]
        best = -1
        most = 0.0
        between = 0.0
        for place in range(n_seen):
            part = seen[place]
            gain = links[part] - cost * totals[part]
            if gain >= most and outward[part] >= chance * totals[part] * (community - totals[part]):
                best = part
                most = gain
                between = links[part]
            links[part] = 0.0
        if best >= 0:
            parts[node] = best
            alone[node] = False
            alone[best] = False
            totals[best] += strength[node]
            outward[best] += outward[node] - 2 * between


@kernel(inner=True, inline="always")
def _fetch_row(indices: np.ndarray, weights: np.ndarray, start: int) -> None:
    for line in range(3):
        prefetch(indices, np.int64(start) + 16 * line)
        prefetch(weights, np.int64(start) + 16 * line)
        prefetch(weights, np.int64(start) + 16 * line + 8)
