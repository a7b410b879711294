"""A small graph in the space of cell states: the curves of a backbone."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._compute.jit import kernel
from .._graph import Graph, component_labels


@dataclass(frozen=True)
class Skeleton:
    """`nodes` (nodes x dimensions) with their `shares` of the cells, and `edges` (edges x 2) between them."""

    nodes: np.ndarray
    shares: np.ndarray
    edges: np.ndarray

    @property
    def degree(self) -> np.ndarray:
        """Number of edges at each node."""
        return np.bincount(self.edges.ravel(), minlength=len(self.nodes))

    @property
    def lengths(self) -> np.ndarray:
        """Length of each edge."""
        return np.linalg.norm(self.nodes[self.edges[:, 0]] - self.nodes[self.edges[:, 1]], axis=1)

    @property
    def parts(self) -> np.ndarray:
        """The connected part of each node."""
        return component_labels(len(self.nodes), *self.edges.T)

    def graph(self) -> Graph:
        """Return the graph with its edge lengths."""
        return Graph.from_edges(len(self.nodes), (self.edges[:, 0], self.edges[:, 1], self.lengths))

    def along(self, chain: list[int]) -> np.ndarray:
        """Return each node's distance from the start of a chain."""
        return np.append(0, np.cumsum(np.linalg.norm(np.diff(self.nodes[chain], axis=0), axis=1)))

    def respaced(self, spacing: float) -> Skeleton:
        """Return the same shape and density with evenly spaced nodes between its tips and forks."""
        paths = chains(len(self.nodes), self.edges)
        flat = np.concatenate(paths)
        bounds = np.cumsum([0, *map(len, paths)])
        ends = np.unique(np.append(flat[bounds[:-1]], flat[bounds[1:] - 1]))
        room = len(ends) + 3 * len(paths) + int(self.lengths.sum() / spacing)
        nodes = np.empty((room, self.nodes.shape[1]))
        shares = np.full(room, 1e-12)
        edges = np.empty((room, 2), np.int64)
        nodes[: len(ends)] = self.nodes[ends]
        number = np.searchsorted(ends, flat)
        mass = self.shares[flat] / np.where(np.isin(flat, ends), np.maximum(self.degree[flat], 1), 1)
        n_nodes, n_edges = _respace(
            self.nodes[flat], mass, number, bounds, float(spacing), len(ends), nodes, shares, edges, np.zeros(len(flat))
        )
        return Skeleton(nodes[:n_nodes], shares[:n_nodes], edges[:n_edges])


def chains(n_nodes: int, edges: np.ndarray) -> list[list[int]]:
    """Return the paths between tips and forks. A ring starts and ends at one node; a lone node is a path too."""
    neighbours: list[list[int]] = [[] for _ in range(n_nodes)]
    for first, second in edges.tolist():
        neighbours[first].append(second)
        neighbours[second].append(first)
    found = [[node] for node in range(n_nodes) if not neighbours[node]]
    walked: set[tuple[int, int]] = set()
    for start in sorted(range(n_nodes), key=lambda node: len(neighbours[node]) == 2):
        for following in neighbours[start]:
            if (start, following) not in walked:
                path = [start, following]
                while len(neighbours[path[-1]]) == 2 and path[-1] != start:
                    path.append(sum(neighbours[path[-1]]) - path[-2])
                walked.update(pairwise(path), pairwise(path[::-1]))
                found.append(path)
    return found


@kernel
def _respace(
    points: np.ndarray,
    mass: np.ndarray,
    number: np.ndarray,
    bounds: np.ndarray,
    spacing: float,
    n_nodes: int,
    nodes: np.ndarray,
    shares: np.ndarray,
    edges: np.ndarray,
    along: np.ndarray,
) -> tuple[int, int]:
    """Add evenly spaced nodes along each path of `points`, whose ends are the nodes `number`; return the counts.

    Each point's `mass` is spread over the stretch that is nearest to it, and each node takes that of its own stretch.
    """
    n_edges = 0
    for path in range(len(bounds) - 1):
        start = bounds[path]
        last = bounds[path + 1] - 1
        if start == last:
            shares[number[start]] += mass[start]
            continue
        for point in range(start + 1, last + 1):
            squared = 0.0
            for dim in range(points.shape[1]):
                squared += (points[point, dim] - points[point - 1, dim]) ** 2
            along[point] = along[point - 1] + squared**0.5 + 1e-9
        # Two chains between the same forks, or a loop, need nodes of their own to stay apart.
        n_steps = max(int(along[last] / spacing + 0.5), 3 if number[start] == number[last] else 2)
        step = along[last] / n_steps
        point = start + 1
        previous = -1
        for place in range(n_steps + 1):
            node = number[start] if place == 0 else number[last] if place == n_steps else n_nodes
            if node == n_nodes:
                while along[point] < place * step:
                    point += 1
                blend = (along[point] - place * step) / (along[point] - along[point - 1])
                for dim in range(points.shape[1]):
                    nodes[node, dim] = blend * points[point - 1, dim] + (1 - blend) * points[point, dim]
                n_nodes += 1
            for other in range(start, last + 1):
                low, high = along[max(other - 1, start)] + along[other], along[other] + along[min(other + 1, last)]
                overlap = min(high, (2 * place + 1) * step) - max(low, (2 * place - 1) * step)
                shares[node] += mass[other] * max(overlap, 0.0) / (high - low)
            if place:
                edges[n_edges, 0] = previous
                edges[n_edges, 1] = node
                n_edges += 1
            previous = node
    return n_nodes, n_edges
