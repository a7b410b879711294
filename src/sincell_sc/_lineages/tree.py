"""The minimum spanning tree of the clusters, and its paths from the root to the leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from .._graph import Graph, spanning_forest
from .clusters import Clusters, cluster_distances
from .recipe import TreeRecipe


@dataclass(frozen=True)
class Tree:
    """A tree or a forest of clusters. `edges` lead away from the root; `paths` are the lineages, longest first."""

    edges: np.ndarray
    lengths: np.ndarray
    paths: list[list[int]]

    @property
    def roots(self) -> list[int]:
        """The root of each tree."""
        return list(dict.fromkeys(path[0] for path in self.paths))


def cluster_tree(
    points: np.ndarray, clusters: Clusters, recipe: TreeRecipe, starts: Sequence[int] = (), ends: Sequence[int] = ()
) -> Tree:
    """Span the clusters so that `ends` are leaves, and root each tree at the first of `starts` that it holds."""
    distances = cluster_distances(points, clusters, recipe)
    omega = np.inf if recipe.omega is False else recipe.omega
    if omega is True:
        omega = recipe.omega_scale * np.median(span(distances).lengths) if len(distances) > 1 else np.inf
    graph = span(distances, ends, omega)
    component = graph.components()
    degree = np.diff(graph.indptr)
    paths = []
    for part in range(component.max() + 1):
        leaves = np.flatnonzero((component == part) & (degree <= 1)).tolist()
        given = [start for start in starts if component[start] == part]
        candidates = given[:1] or [leaf for leaf in leaves if leaf not in ends] or leaves
        paths += max((_paths(graph, root, leaves) for root in candidates), key=lambda found: sum(map(len, found)))
    paths.sort(key=len, reverse=True)
    steps = dict.fromkeys(step for path in paths for step in pairwise(path))
    edges = np.array(list(steps), np.int64).reshape(-1, 2)
    return Tree(edges, distances[edges[:, 0], edges[:, 1]], paths)


def span(distances: np.ndarray, ends: Sequence[int] = (), omega: float = np.inf) -> Graph:
    """Return the minimum spanning forest with no edge above `omega` and at most one edge at each of `ends`."""
    n_clusters = len(distances)
    inner = ~np.isin(np.arange(n_clusters), ends)
    allowed = np.outer(inner, inner)
    reach = np.where(inner, distances, np.inf)
    cost = {end: min(reach[end].min(), omega) for end in ends}
    # Two ends form a tree of their own if that is cheaper than what each would do alone.
    if omega < np.inf or not inner.any():
        for a, b in sorted(combinations(cost, 2), key=lambda pair: distances[pair]):
            if a in cost and b in cost and distances[a, b] + omega <= cost[a] + cost[b]:
                allowed[a, b] = True
                del cost[a], cost[b]
    for end in cost:
        allowed[end, reach[end].argmin()] = inner.any()
    first, second = np.nonzero(np.triu((allowed | allowed.T) & (distances <= omega), 1))
    return spanning_forest(Graph.from_edges(n_clusters, (first, second, distances[first, second])))


def _paths(graph: Graph, root: int, leaves: list[int]) -> list[list[int]]:
    parent = graph.breadth_first(root)[1].tolist()
    paths = [[leaf] for leaf in leaves if leaf != root] or [[root]]
    for path in paths:
        while path[-1] != root:
            path.append(parent[path[-1]])
    return [path[::-1] for path in paths]
